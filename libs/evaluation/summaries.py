"""One run's results as tables for people to read."""

from collections.abc import Iterable
from statistics import fmean

from ..formats.text_tables import TextTable
from .events import event_table
from .schema import AGREED, Group, Results

_TABLES = ("classes", "boundaries", "lengths", "densities", "false_positives", "events", "scores")
TABLE_FILES = ("metrics.md", "metrics.tex", *(f"metrics_{name}.csv" for name in _TABLES))
KIND_NAMES = {
    "correct": "Correct",
    "duplicate": "Duplicate",
    "wrong_label": "Wrong label",
    "localisation": "Localisation",
    "confusion": "Confusion",
    "background": "Background",
}


def summary_tables(results: Results) -> dict[str, TextTable]:
    """Tables by short name. The overall scores come last, where a terminal leaves them in view."""
    thresholds = [*(f"{threshold:g}" for threshold in results.tiou), "Average"]

    def percent(values: list[float] | None) -> list[str]:
        return [f"{100 * value:.2f}" for value in (*values, fmean(values))] if values else ["-"] * len(thresholds)

    def groups(title: str, members: dict[str, Group], unit: str) -> TextTable:
        rows = [[group_name(name, g, unit), str(g.instances), *percent(g.mAP)] for name, g in members.items()]
        return TextTable(title, ["Group", "Instances", *thresholds], rows)

    errors = results.boundary_errors
    units = {"Seconds": errors.seconds, "Feature steps": errors.steps}
    return {
        "classes": TextTable(
            "AP (%) of each class at each tIoU, and its average recall",
            ["Class", "Instances", *thresholds, "Recall@1x", "Recall@5x"],
            [
                [name, str(c.instances), *percent(c.AP), percent(c.recall_1x)[-1], percent(c.recall_5x)[-1]]
                for name, c in results.per_class.items()
            ],
        ),
        "boundaries": TextTable(
            "Mean boundary error",
            ["Unit", "Start (E_s)", "End (E_e)", "Both (E_b)"],
            [[unit, *(f"{value:.3f}" for value in (e.E_s, e.E_e, e.E_b))] for unit, e in units.items() if e],
            f"Over the {100 * errors.matched:.1f}% of instances that a detection of their class overlaps.",
        ),
        "lengths": groups("mAP (%) by action length", results.by_length, "s"),
        "densities": groups("mAP (%) by boundaries a minute", results.by_density, "a minute"),
        "false_positives": TextTable(
            "False positives, and the mAP (%) that removing them would gain",
            ["Kind", "Mean count", *thresholds],
            [[KIND_NAMES[k], f"{fmean(fp.count):.0f}", *percent(fp.gain)] for k, fp in results.false_positives.items()],
        ),
        **({"events": event_table(results.events)} if results.events else {}),
        "scores": TextTable(
            "Scores (%) at each tIoU",
            ["Measure", *thresholds],
            [
                *([name, *percent(values)] for name, values in agreement(results).items()),
                ["Recall@1x", *percent(results.recall_1x)],
                ["Recall@5x", *percent(results.recall_5x)],
                ["mAP", *percent(results.mAP)],
            ],
            "Protocol: " + ", ".join(f"{key} {value}" for key, value in protocol_entries(results)) + ".",
        ),
    }


def agreement(results: Results) -> dict[str, list[float]]:
    """Between two coders, at each threshold, with the measure for both last. Empty for a model's results."""
    if not (agreed := results.protocol.get(AGREED)):
        return {}
    first, second = results.protocol["detections"], results.protocol["instances"]
    return {
        "First coder's segments that are paired": [count / max(first, 1) for count in agreed],
        "Second coder's segments that are paired": [count / second for count in agreed],
        "Agreement (F1)": [2 * count / (first + second) for count in agreed],
    }


def table_files(results: Results) -> dict[str, str]:
    """The text of each of `TABLE_FILES`: all tables as Markdown and as LaTeX, and each as CSV."""
    tables = summary_tables(results)
    return {
        "metrics.md": "\n".join(table.markdown() for table in tables.values()),
        "metrics.tex": "\n".join(table.latex() for table in tables.values()),
        **{f"metrics_{name}.csv": table.csv() for name, table in tables.items()},
    }


def group_name(name: str, group: Group, unit: str) -> str:
    """Such as "Medium (1.5 to 4 s)"."""
    low, high = (None if limit is None else f"{round(limit, 2):g}" for limit in (group.low, group.high))
    if low is None:
        span = f"up to {high}"
    elif high is None:
        span = f"over {low}"
    else:
        span = f"{low} to {high}"
    return f"{name.capitalize()} ({span} {unit})"


def protocol_entries(results: Results) -> Iterable[tuple[str, str]]:
    """The protocol in words."""
    for key, value in results.protocol.items():
        if key == AGREED:
            continue
        if isinstance(value, bool):
            value = "yes" if value else "no"
        elif isinstance(value, list):
            value = " + ".join(map(str, value)) if len(value) <= 3 else len(value)
        yield key.replace("_", " "), "none" if value in (None, "") else str(value)
