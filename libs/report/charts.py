"""The page's charts, as SVG. Runs are told apart by colour; the page has the legend."""

from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import LogLocator

from ..evaluation.schema import Results
from .drawing import export, figure
from .runs import ReportedRun, scored

OUTCOME_COLOURS = {
    "correct": "#3f9b7a",
    "duplicate": "#f0c64b",
    "wrong_label": "#d1495b",
    "localisation": "#4f86c6",
    "confusion": "#a987c9",
    "background": "#c3c9d2",
}
_CURVES = {
    "final_loss": "Total loss",
    "cls_loss": "Classification loss",
    "reg_loss": "Regression loss",
    "step_loss": "Step head's loss",
    "bma_loss": "BMA loss, weighted",
    "average_mAP": "Validation average mAP (%)",
    "learning_rate": "Learning rate",
}
MAX_CURVES, MAX_POINTS = 12, 100

Line = tuple[str, np.ndarray, np.ndarray]  # colour, x, y


def map_chart(runs: list[ReportedRun]) -> bytes:
    lines: list[Line] = []
    for run, scores in scored(runs):
        order = np.argsort(scores.results.tiou)
        lines.append((run.colour, np.take(scores.results.tiou, order), 100 * np.take(scores.results.mAP, order)))
    return _lines(lines, "tIoU threshold", (5.4, 2.6))


def training_charts(runs: list[ReportedRun]) -> dict[str, bytes]:
    """By title: one for each term that any run has logged."""
    rows = {run.colour: [*run.history.steps, *run.history.validation] for run in runs if run.history}
    logged = {key for each in rows.values() for row in each for key in row}
    keys = [key for key in _CURVES if key in logged]
    keys += sorted(key for key in logged - {*_CURVES, "detection_loss"} if key.endswith("_loss"))
    charts = {}
    for key in keys[:MAX_CURVES]:
        lines: list[Line] = []
        for colour, each in rows.items():
            if points := [(row["step"], row[key]) for row in each if key in row and "step" in row]:
                # Means of neighbouring rows keep a long run's curve readable and the page small.
                parts = np.split(np.array(points), range(0, len(points), -(-len(points) // MAX_POINTS))[1:])
                steps, values = np.array([part.mean(axis=0) for part in parts]).T
                lines.append((colour, steps, values * (100 if key == "average_mAP" else 1)))
        charts[_CURVES.get(key, key)] = _lines(lines, "Step", (3.7, 2.1), logarithmic=key.endswith("_loss"))
    return charts


def profile_chart(results: Results) -> bytes:
    with figure(3.7, 2.3) as drawing:
        axes, bottom = drawing.subplots(), np.zeros(1)
        for outcome, colour in OUTCOME_COLOURS.items():
            shares = 100 * np.array(results.profile[outcome])
            axes.bar([f"{n + 1}G" for n in range(len(shares))], shares, 0.86, bottom, color=colour)
            bottom = bottom + shares
        axes.set(ylim=(0, 100), ylabel="Share (%)")
        axes.margins(x=0.01)
        return export(drawing, "svg")


def _lines(lines: Sequence[Line], label: str, size: tuple[float, float], *, logarithmic: bool = False) -> bytes:
    with figure(*size) as drawing:
        axes = drawing.subplots()
        for colour, x, y in lines:
            axes.plot(x, y, color=colour, linewidth=1.5, alpha=0.85, marker="o" if len(x) <= 12 else "", markersize=4)
        axes.set_xlabel(label)
        axes.locator_params(nbins=5)
        values = np.concatenate([np.ones(0), *(y for _, _, y in lines)])
        if logarithmic and 0 < 20 * values.min(initial=np.inf) < values.max(initial=0):
            axes.set_yscale("log")
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 3) if values.max() < 1000 * values.min() else (1,)))
            axes.yaxis.set_major_formatter("{x:g}")
            axes.minorticks_off()
        axes.grid(axis="y")
        return export(drawing, "svg")
