"""The look that all figures share. Matplotlib's global settings and windows are left alone."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

INK, MUTED, RULE = "#1c2430", "#5d6878", "#dfe3e9"
_STYLE: Any = {
    "font.size": 10,
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "text.parse_math": False,  # a label with dollar signs stays text
    "text.usetex": False,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": "#b9c0cb",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "grid.color": RULE,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "tadkit",  # the same runs give the same page
    "pdf.fonttype": 42,  # publishers refuse Type 3
}


@contextmanager
def figure(width: float, height: float) -> Iterator[Figure]:
    """Inches. Draw and `export` inside the block."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), layout="constrained")


def export(drawing: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    undated: Any = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    drawing.savefig(buffer, format=kind, dpi=160, metadata=undated)
    return buffer.getvalue()
