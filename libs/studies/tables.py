"""A study's tables: for reading (Markdown, LaTeX) and for further work (CSV)."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..formats.text_tables import TextTable
from ..ownership import write_outputs
from .columns import Column
from .plan import Plan
from .statistics import Repeat, Summary, across_datasets, fold_difference, paired_difference

_ALL = "all data sets"
_ABSENT = "n/a"


class _Cell(NamedTuple):
    value: Summary | None
    difference: Summary | None


class _Values:
    """What a study has found so far."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.baselines = plan, plan.study.baselines
        self.numbers: dict[tuple[str, str, str], dict[Repeat, float]] = defaultdict(dict)
        for run in plan.runs:
            for column in plan.columns:
                if (value := plan.value(run, column)) is not None:
                    trial = run.trial
                    repeat = Repeat(trial.dataset, trial.seed, trial.fold)
                    self.numbers[trial.variant, column.name, trial.dataset][repeat] = value
        datasets = plan.study.datasets
        self.groups = [(name, [name]) for name in datasets]
        if len(datasets) > 1:
            self.groups.insert(0, (_ALL, datasets))

    def cell(self, variant: str, column: Column, datasets: Sequence[str]) -> _Cell:
        own = self._numbers_of(variant, column, datasets)
        other = self._numbers_of(self.baselines[variant] or "", column, datasets)
        folds = self.plan.study.folds
        difference = fold_difference(own, other, datasets, folds) if folds else paired_difference(own, other)
        return _Cell(across_datasets(own, datasets), difference)

    def _numbers_of(self, variant: str, column: Column, datasets: Sequence[str]) -> dict[Repeat, float]:
        numbers: dict[Repeat, float] = {}
        for name in datasets:
            numbers.update(self.numbers.get((variant, column.name, name), {}))
        return numbers

    def columns(self, datasets: Sequence[str]) -> list[Column]:
        """Without those that cannot have a value, such as a tIoU that one of the data sets is not scored at."""
        trials = self.plan.study.trials
        scored = [{t for each in trials if each.dataset == name for t in each.cfg.tiou_thresholds} for name in datasets]
        return [column for column in self.plan.columns if column.tiou in {None, *set.intersection(*scored)}]


def study_tables(plan: Plan) -> list[TextTable]:
    """One over all data sets if there are several, then one for each."""
    values = _Values(plan)
    return [_table(values, name, datasets, first=not n) for n, (name, datasets) in enumerate(values.groups)]


def write_tables(plan: Plan) -> None:
    tables = study_tables(plan)
    write_outputs(
        {
            plan.file("md"): "\n".join(table.markdown() for table in tables),
            plan.file("tex"): "\n".join(table.latex() for table in tables),
            plan.file("csv"): _statistics(_Values(plan)).csv(),
            plan.file("runs.csv"): _runs(plan).csv(),
        }
    )


def _table(values: _Values, name: str, datasets: Sequence[str], *, first: bool) -> TextTable:
    columns, baselines = values.columns(datasets), values.baselines
    compared = list(dict.fromkeys(filter(None, baselines.values())))
    # With one column there is room to show each data set beside the mean of all.
    parts = datasets if len(datasets) > 1 and len(columns) == 1 else []
    names = ["Variant", "Baseline"] if len(compared) > 1 else ["Variant"]
    counted, paired = ("Folds", "Paired folds") if values.plan.study.folds else ("Seeds", "Pairs")
    header = [*names, *parts, *(column.heading for column in columns), counted]
    if compared:
        header += [*(f"Δ {column.heading}" for column in columns if not column.minor), paired]
    rows = []
    for variant, baseline in baselines.items():
        cells = [values.cell(variant, column, datasets) for column in columns]
        row = [variant, baseline or ""] if len(compared) > 1 else [variant]
        row += [_spread(values.cell(variant, columns[0], [part]).value) for part in parts]
        row += [*(_spread(cell.value) for cell in cells), _counts(cell.value for cell in cells)]
        if baseline:
            differences = [cell.difference for cell, column in zip(cells, columns, strict=True) if not column.minor]
            row += [*map(_difference, differences), _counts(differences)]
        rows.append(row + [""] * (len(header) - len(row)))
    note = _note(values.plan, compared) if first else ""
    return TextTable(f"{values.plan.study.title}: {name}", header, rows, note, len(names))


def _note(plan: Plan, compared: Sequence[str]) -> str:
    study = plan.study
    baseline = compared[0] if len(compared) == 1 else "the baseline"
    parts = [study.note.strip()]
    if study.folds:
        kinds = " or ".join(sorted(plan.fold_units))
        parts.append(
            f"Mean ± standard deviation over {study.folds} folds of the training videos, divided by {kinds}. "
            "Each fold is averaged over its seeds."
        )
        if compared:
            parts.append(
                f"Δ: the difference from {baseline}, paired by data set, fold and seed, with an approximate 95% t "
                "interval over folds, widened because they share training videos."
            )
    else:
        parts.append("Mean ± standard deviation over seeds.")
        if compared:
            parts.append(
                f"Δ: the difference from {baseline}, paired by data set and seed, with its 95% t interval where there "
                "are two pairs or more."
            )
    if plan.trains:
        parts += _notes_on_scores(plan, compared=bool(compared))
    if hardware := dict.fromkeys(each.hardware for each in plan.measurements.values()):
        parts.append(f"Measured on {'; '.join(hardware)}.")
    if study.overrides:
        changes = " ".join(f"{key}={json.dumps(value, default=str)}" for key, value in study.overrides.items())
        parts.append(f"Set for all runs: {changes}")
    return " ".join(filter(None, parts))


def _notes_on_scores(plan: Plan, *, compared: bool) -> list[str]:
    if plan.study.folds:
        notes = ["Scores are of the last epoch, on the held-out fold. The validation videos are not used."]
    else:
        subsets = ", ".join(dict.fromkeys(name for trial in plan.study.trials for name in trial.cfg.val_split))
        notes = [f"Scores are of the last epoch, on the subset '{subsets}'."]
        if compared:
            notes.append("A variant picked from this table is picked on that subset.")
    results = list(filter(None, map(plan.results, plan.runs)))
    if skipped := {video for each in results for video in each.protocol.get("skipped_videos", ())}:
        notes.append(f"Videos skipped for lack of features: {len(skipped)}.")
    if inflated := sum(bool(each.protocol.get("training_videos_scored")) for each in results):
        notes.append(f"Runs that score too high, having been trained on videos that they are scored on: {inflated}.")
    if len(results) < len(plan.runs):
        notes.append(f"Incomplete: {len(results)} of {len(plan.runs)} runs have finished.")
        if plan.runs_of_other_code:
            notes.append(
                f"Finished runs in this folder that are of other source code, and so do not count: "
                f"{plan.runs_of_other_code}."
            )
    return notes


def _spread(summary: Summary | None) -> str:
    if summary is None:
        return _ABSENT
    return f"{summary.mean:.2f}" + ("" if summary.deviation is None else f" ± {summary.deviation:.2f}")


def _difference(summary: Summary | None) -> str:
    if summary is None:
        return _ABSENT
    interval = summary.interval
    return f"{summary.mean:+z.2f}" + (" ({:+z.2f}, {:+z.2f})".format(*interval) if interval else "")


def _counts(summaries: Iterable[Summary | None]) -> str:
    counts = sorted({summary.count for summary in summaries if summary}) or [0]
    return str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"


def _statistics(values: _Values) -> TextTable:
    header = ["dataset", "variant", "column", "folds" if values.plan.study.folds else "seeds", "mean", "deviation"]
    header += ["baseline", "pairs", "difference", "low", "high"]
    rows = []
    for name, datasets in values.groups:
        columns = values.columns(datasets)
        for variant, baseline in values.baselines.items():
            for column in columns:
                value, difference = values.cell(variant, column, datasets)
                own = (value.count, value.mean, value.deviation) if value else (0, None, None)
                interval = (difference and difference.interval) or (None, None)
                paired = (difference.count, difference.mean, *interval) if difference else (0, None, None, None)
                rows.append([name, variant, column.name, *map(_number, own), baseline or "", *map(_number, paired)])
    return TextTable("", header, rows)


def _runs(plan: Plan) -> TextTable:
    rows = []
    for run in plan.runs:
        numbers = [_number(plan.value(run, column)) for column in plan.columns]
        folder = run.scoring.folder.relative_to(plan.out).as_posix() if plan.results(run) else ""
        repeat = [run.trial.seed, run.trial.fold] if plan.study.folds else [run.trial.seed]
        rows.append([run.trial.dataset, run.trial.variant, *map(str, repeat), *numbers, folder])
    repeats = ["seed", "fold"] if plan.study.folds else ["seed"]
    return TextTable("", ["dataset", "variant", *repeats, *(column.name for column in plan.columns), "folder"], rows)


def _number(value: float | None) -> str:
    return "" if value is None else str(value) if isinstance(value, int) else f"{value:z.6f}"
