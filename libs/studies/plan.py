"""A study in an output folder: where each of its runs is, and what has been found so far."""

import logging
from dataclasses import dataclass
from pathlib import Path

from ..config import Config
from ..errors import TadkitError
from ..evaluation import Results, read_results
from ..evaluation.results import METRICS
from .columns import Column, study_columns
from .design.folds import Fold, copied_videos, divide, is_grouped, training_annotations
from .design.study_file import Study, Trial
from .identity import (
    Fingerprints,
    KeyedFolder,
    count_of_other_code,
    digest,
    measurement_key,
    scoring_place,
    training_place,
)
from .measurements import read_measurements, write_measurements

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PlannedRun:
    trial: Trial
    training: KeyedFolder
    scoring: KeyedFolder  # inside the training folder, one for each way of scoring
    measurement: str  # the key of its figures of efficiency
    fold: Fold | None

    @property
    def cfg(self) -> Config:
        """What is trained and scored."""
        return self.fold.config() if self.fold else self.trial.cfg

    @property
    def scored(self) -> bool:
        return (self.scoring.folder / METRICS).exists()  # it is written last


class Plan:
    def __init__(self, study: Study, out: Path, files: Fingerprints | None = None) -> None:
        self.study, self.out, self.columns = study, out.absolute(), study_columns(study)
        self._files = files or Fingerprints()
        self.fold_units: set[str] = set()  # what the folds are made of: videos or groups
        self._folds: dict[str, list[tuple[str, ...]]] = {}  # of each data set
        self._divided: set[tuple[str, str]] = set()  # the data sets and variants that those folds are known to fit
        self.runs = [self._planned(trial) for trial in study.trials]
        self.runs_of_other_code = count_of_other_code(self.out / "runs", self._files)
        self.trains = not all(column.measured for column in self.columns)
        self.measures = any(column.measured for column in self.columns)
        self._results: dict[Path, Results] = {}
        stored = read_measurements(self.file("efficiency.json")) if self.measures else {}
        names = {run.measurement for run in self.runs}
        self.measurements = {name: values for name, values in stored.items() if name in names}
        self._check_twins()

    def file(self, suffix: str) -> Path:
        return self.out / f"{self.study.name}.{suffix}"

    def outputs(self) -> list[Path]:
        """The files that are named after the study, and so may meet a user's own."""
        suffixes = ["md", "tex", "csv", "runs.csv"]
        if self.measures:
            suffixes.append("efficiency.json")
        return [self.file(suffix) for suffix in suffixes]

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
        source = self.measurements.get(run.measurement) if column.measured else self.results(run)
        return None if source is None else column.read(source)

    def save_measurements(self) -> None:
        write_measurements(self.file("efficiency.json"), self.measurements)

    def _planned(self, trial: Trial) -> PlannedRun:
        cfg, place = trial.cfg, f"{self.study.path}: {trial.dataset}"
        try:
            data = self._files.training(cfg)
            self._files.scoring(cfg)
        except TadkitError as error:
            raise TadkitError(f"{place}: {error}\nFor other data, give --data [NAME=]CONFIG.") from None
        fold = None
        if trial.fold is not None:
            try:
                held_out = self._folds_of(trial)[trial.fold - 1]
            except TadkitError as error:
                raise TadkitError(f"{place}: {error}") from None
            name = digest([data, self._files.training_code, cfg.train_split, held_out])
            fold = Fold(cfg, held_out, self.out / "runs" / f"fold_{name}.json")
        training = training_place(cfg, self.out / "runs", self._files, fold.path.stem if fold else None)
        scoring = scoring_place(fold.config() if fold else cfg, training.folder, self._files)
        return PlannedRun(trial, training, scoring, measurement_key(cfg, scoring.folder), fold)

    def _folds_of(self, trial: Trial) -> list[tuple[str, ...]]:
        """A data set is divided once, by its first variant's labels, so that the two runs of a pair share a fold."""
        if (trial.dataset, trial.variant) not in self._divided:
            if trial.cfg.test_cfg.ext_score_file:
                raise TadkitError(
                    "folds are scored on training videos, and test_cfg.ext_score_file is for validation videos. "
                    "Set it to null."
                )
            annotations = training_annotations(trial.cfg)
            if trial.dataset not in self._folds:
                group_by, copies = self.study.groups[trial.dataset], copied_videos(trial.cfg, list(annotations.videos))
                self._folds[trial.dataset] = divide(annotations, self.study.folds, group_by, copies)
                self.fold_units.add("group" if is_grouped(annotations, group_by) else "video")
            if set(annotations.videos) != {video for fold in self._folds[trial.dataset] for video in fold}:
                raise TadkitError(
                    f"{trial.variant} has other training videos than the first variant, so they cannot share folds. "
                    "Make it a data set of its own."
                )
            self._divided.add((trial.dataset, trial.variant))
        return self._folds[trial.dataset]

    def _check_twins(self) -> None:
        keys = {
            (run.trial.dataset, run.trial.variant): run.measurement if self.measures else str(run.scoring.folder)
            for run in self.runs
        }
        owners: dict[tuple[str, str], str] = {}
        for (dataset, variant), key in keys.items():
            if (owner := owners.setdefault((variant, key), dataset)) != dataset:
                raise TadkitError(
                    f"{self.study.path}: {variant} is the same run on {owner} and on {dataset}, and would count twice. "
                    "Remove one of the two data sets."
                )
            if (baseline := self.study.baselines[variant]) and keys[dataset, baseline] == key:
                _log.warning(
                    "%s: %s on %s is the same run as its baseline, %s. Is BMA off, or does --set undo its changes?",
                    *(self.study.name, variant, dataset, baseline),
                )
