"""A study in an output folder: where each of its runs is, and what has been found so far."""

import logging
from dataclasses import dataclass
from pathlib import Path

from ..errors import TadkitError
from ..evaluation import Results, read_results
from ..evaluation.results import METRICS
from .columns import Column, study_columns
from .identity import Fingerprints, KeyedFolder, scoring_place, training_place
from .measurements import read_measurements, write_measurements
from .study_file import Study, Trial

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PlannedRun:
    trial: Trial
    training: KeyedFolder
    scoring: KeyedFolder  # inside the training folder, one for each `test_cfg`

    @property
    def scored(self) -> bool:
        return (self.scoring.folder / METRICS).exists()  # it is written last


class Plan:
    def __init__(self, study: Study, out: Path, files: Fingerprints | None = None) -> None:
        self.study, self.out, self.columns = study, out.absolute(), study_columns(study)
        files = files or Fingerprints()
        self.runs: list[PlannedRun] = []
        for trial in study.trials:
            try:
                training = training_place(trial.cfg, self.out / "runs", files)
                self.runs.append(PlannedRun(trial, training, scoring_place(trial.cfg, training.folder, files)))
            except TadkitError as error:
                raise TadkitError(
                    f"{study.path}: {trial.dataset}: {error}\nFor other data, give --data [NAME=]CONFIG."
                ) from None
        self.trains = not all(column.measured for column in self.columns)
        self.measures = any(column.measured for column in self.columns)
        self._results: dict[Path, Results] = {}
        stored = read_measurements(self.file("efficiency.json")) if self.measures else {}
        names = {run.training.folder.name for run in self.runs}
        self.measurements = {name: values for name, values in stored.items() if name in names}
        self._check_twins()

    def file(self, suffix: str) -> Path:
        return self.out / f"{self.study.name}.{suffix}"

    def results(self, run: PlannedRun) -> Results | None:
        if run.scoring.folder not in self._results and run.scored:
            try:
                self._results[run.scoring.folder] = read_results(run.scoring.folder)
            except TadkitError as error:
                raise TadkitError(
                    f"{error}\nIf it is damaged, delete it; the study then scores that run again."
                ) from None
        return self._results.get(run.scoring.folder)

    def value(self, run: PlannedRun, column: Column) -> float | None:
        source = self.measurements.get(run.training.folder.name) if column.measured else self.results(run)
        return None if source is None else column.read(source)

    def save_measurements(self) -> None:
        write_measurements(self.file("efficiency.json"), self.measurements)

    def _check_twins(self) -> None:
        folders = {(run.trial.dataset, run.trial.variant): run.scoring.folder for run in self.runs}
        owners: dict[tuple[str, Path], str] = {}
        for (dataset, variant), folder in folders.items():
            if (owner := owners.setdefault((variant, folder), dataset)) != dataset:
                raise TadkitError(
                    f"{self.study.path}: {variant} is the same run on {owner} and on {dataset}, and would count twice. "
                    "Remove one of the two data sets."
                )
            if (baseline := self.study.baselines[variant]) and folders[dataset, baseline] == folder:
                _log.warning(
                    "%s: %s on %s is the same run as its baseline, %s. Is BMA off, or does --set undo its changes?",
                    *(self.study.name, variant, dataset, baseline),
                )
