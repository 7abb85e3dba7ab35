"""One self-contained HTML page that sets runs side by side."""

from .figure import Measures, transport_figure
from .page import render_page
from .runs import MAX_RUNS, Run, Scores, read_history

__all__ = ["MAX_RUNS", "Measures", "Run", "Scores", "read_history", "render_page", "transport_figure"]
