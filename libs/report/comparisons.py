"""Tables with one column for each run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, NamedTuple

from ..errors import first_few
from ..evaluation.events.schema import EVENTS_TO_JUDGE
from ..evaluation.schema import Group, Results
from ..evaluation.summaries import KIND_NAMES, group_name, protocol_entries
from ..formats.text_tables import TextTable
from ..structures import Annotations
from .runs import ReportedRun, Scores, scored
from .settings import setting_texts

Values = Mapping[str, float | None]
_SAME_TASK = ("videos", "instances", "classes", "class_agnostic")
_SAME_PROTOCOL = (*_SAME_TASK, "cap", "fusion", "skipped_videos")
_RECALL_NOTE = (
    "Recall@5x is the share of instances that are found if a video may have five detections for each, the best of "
    "their class. It is averaged over classes and thresholds."
)


class Cell(NamedTuple):
    text: str
    change: str = ""  # from the first run
    verdict: str = ""  # "better" or "worse"
    share: float = 0  # of the table's largest value in its unit, for the bar


@dataclass(frozen=True)
class Comparison:
    title: str
    heading: str  # of the first column
    runs: Sequence[ReportedRun]
    rows: dict[str, list[Cell]]
    note: str = ""
    instances: Mapping[str, str] = field(default_factory=dict)  # on which each row rests

    def changed_columns(self) -> list[bool]:
        """Whether each run has changes from the first to show."""
        return [any(cells[n].change for cells in self.rows.values()) for n in range(len(self.runs))]

    def cell(self, row: str, run: ReportedRun) -> Cell:
        return self.rows[row][[each.number for each in self.runs].index(run.number)]

    def table(self) -> TextTable:
        """With the columns that the page shows."""
        columns = [[self.heading, *self.rows]]
        if self.instances:
            columns.append(["Instances", *(self.instances[name] for name in self.rows)])
        for n, (run, changed) in enumerate(zip(self.runs, self.changed_columns(), strict=True)):
            columns.append([run.name, *(cells[n].text for cells in self.rows.values())])
            if changed:
                columns.append([f"Change: {run.name}", *(cells[n].change for cells in self.rows.values())])
        header, *rows = zip(*columns, strict=True)
        return TextTable(self.title, header, rows, self.note)


def comparisons(runs: list[ReportedRun]) -> dict[str, Comparison]:
    """By short name. Empty if no run has been scored."""
    columns, results = [run for run, _ in scored(runs)], [scores.results for _, scores in scored(runs)]
    if not results:
        return {}
    tasks = [_task(scores) for _, scores in scored(runs)]
    comparable = [task == tasks[0] for task in tasks]

    def compare(
        title: str,
        heading: str,
        read: Callable[[Results], Values],
        note: str,
        scale: int = 100,
        better: int = 1,
        unit: Callable[[str], str] = lambda name: "%",
    ) -> Comparison:
        values = [read(each) for each in results]
        largest: dict[str, float] = {}
        for name, value in (entry for column in values for entry in column.items()):
            largest[unit(name)] = max(largest.get(unit(name), 1e-12), abs(value or 0))
        rows: dict[str, list[Cell]] = {}
        for name in dict.fromkeys(name for column in values for name, value in column.items() if value is not None):
            rows[name] = cells = []
            for n, column in enumerate(values):
                value, base = column.get(name), values[0].get(name)
                if value is None:
                    cells.append(Cell("-"))
                    continue
                cell = Cell(f"{scale * value:.2f}", share=abs(value) / largest[unit(name)])
                if n and base is not None and comparable[n]:
                    change = round(scale * (value - base), 2) + 0.0  # adding 0 turns -0 into 0
                    verdict = "better" if change * better > 0 else "worse" if change * better < 0 else ""
                    cell = cell._replace(change=f"{change:+.2f}", verdict=verdict)
                cells.append(cell)
        return Comparison(title, heading, columns, rows, note)

    tables = {
        "scores": compare("mAP (%)", "tIoU", _scores, ""),
        "recall": compare("Recall (%)", "Measure", _recall, _RECALL_NOTE),
        "boundaries": compare(
            "Mean boundary error",
            "Boundary",
            _boundaries,
            "Each instance is compared with the detection of its class that overlaps it most.",
            scale=1,
            better=-1,
            unit=lambda name: name.partition(", ")[2],
        ),
        "groups": compare(
            "Average mAP (%) by length and density",
            "Group",
            _groups,
            "Thirds of the instances by length, and halves of the videos by boundaries a minute.",
        ),
        "false_positives": compare(
            "Average mAP (%) gained by removing each kind",
            "False positive",
            lambda each: {KIND_NAMES[kind]: errors.average_gain for kind, errors in each.false_positives.items()},
            "Kinds as in Alwassel et al., ECCV 2018.",
            better=0,
        ),
        "classes": compare(
            "Average AP (%) of each class",
            "Class",
            lambda each: {name: scores.average_AP for name, scores in each.per_class.items()},
            _class_note(results[0]),
        ),
    }
    class_sizes = [{name: scores.instances for name, scores in each.per_class.items()} for each in results]
    group_sizes = [{name: group.instances for name, group in _named_groups(each).items()} for each in results]
    for key, sizes in (("classes", class_sizes), ("groups", group_sizes)):
        tables[key] = replace(tables[key], instances={name: _size(name, sizes) for name in tables[key].rows})
    return tables


def _size(row: str, sizes: Sequence[Mapping[str, int]]) -> str:
    """One number or, where the runs were scored on different instances, each run's."""
    counts = [str(own.get(row, 0)) for own in sizes]
    return counts[0] if len(set(counts)) == 1 else " / ".join(counts)


def _class_note(results: Results) -> str:
    classes = results.per_class
    note = "Each class counts equally in mAP, however few instances it has."
    if few := sorted((own.instances, name) for name, own in classes.items() if own.instances < EVENTS_TO_JUDGE):
        names = first_few([f"{name} ({count})" for count, name in few])
        instances, rarest = few[0]
        step = 100 / len(classes) / max(instances, 1)
        note += f" Under {EVENTS_TO_JUDGE} instances: {names}. One instance of {rarest} is worth {step:.1f} points."
    return note


def protocols(runs: list[ReportedRun]) -> Comparison:
    entries = {run.number: dict(protocol_entries(scores.results)) for run, scores in scored(runs)}
    return _texts("Protocol", [run for run, _ in scored(runs)], list(entries.values()), only_differences=False)


def settings(runs: list[ReportedRun]) -> Comparison:
    known = [run for run in runs if run.settings]
    flat = setting_texts([run.settings or {} for run in known])
    return _texts("Settings that differ", known, flat, only_differences=True)


def protocol_differences(runs: list[ReportedRun]) -> list[str]:
    """What, apart from the detector, makes the runs' scores differ."""
    every = [scores for _, scores in scored(runs)]
    differences = []
    if len({tuple(scores.results.tiou) for scores in every}) > 1:
        differences.append("tIoU thresholds")
    for key in _SAME_PROTOCOL:
        if len({str(scores.results.protocol[key]) for scores in every if key in scores.results.protocol}) > 1:
            differences.append(key)
    if set(differences).isdisjoint(_SAME_TASK) and len({_instances(scores.truth) for scores in every}) > 1:
        differences.append("annotations (the counts are equal, but not the videos, labels or times)")
    return [name.replace("_", " ") for name in differences]


def _task(scores: Scores) -> tuple[Any, ...]:
    """What must be equal for a change in a score to mean anything."""
    return scores.results.tiou, bool(scores.results.protocol.get("class_agnostic")), _instances(scores.truth)


def _instances(truth: Annotations) -> frozenset[tuple[str, tuple[Any, ...]]]:
    """Each video's labels and times, whatever their order and the numbering of the classes."""
    videos = set()
    for key, video in truth.videos.items():
        labels = [truth.classes[label] for label in video.segments.labels]
        starts, ends = video.segments.bounds.T.tolist()
        videos.add((key, tuple(sorted(zip(labels, starts, ends, strict=True)))))
    return frozenset(videos)


def _texts(title: str, runs: list[ReportedRun], columns: list[dict[str, str]], *, only_differences: bool) -> Comparison:
    rows = {key: [Cell(column.get(key, "-")) for column in columns] for each in columns for key in each}
    return Comparison(
        title, "Key", runs, {k: row for k, row in rows.items() if not only_differences or len(set(row)) > 1}
    )


def _scores(results: Results) -> Values:
    return {
        **{f"{t:g}": value for t, value in zip(results.tiou, results.mAP, strict=True)},
        "Average": results.average_mAP,
    }


def _recall(results: Results) -> Values:
    return {
        "Recall@1x": fmean(results.recall_1x),
        "Recall@5x": fmean(results.recall_5x),
        "Overlapped by own class": results.boundary_errors.matched,
    }


def _boundaries(results: Results) -> Values:
    units = {"seconds": results.boundary_errors.seconds, "steps": results.boundary_errors.steps}
    return {
        f"{side}, {unit}": getattr(errors, key)
        for unit, errors in units.items()
        if errors
        for side, key in (("Start", "E_s"), ("End", "E_e"), ("Both", "E_b"))
    }


def _groups(results: Results) -> Values:
    return {name: group.average_mAP for name, group in _named_groups(results).items()}


def _named_groups(results: Results) -> dict[str, Group]:
    parts = ((results.by_length, "s"), (results.by_density, "a minute"))
    return {group_name(name, group, unit): group for groups, unit in parts for name, group in groups.items()}
