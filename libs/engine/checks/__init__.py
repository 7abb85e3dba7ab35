"""Everything that can be found wrong with a config's data before training starts."""

import logging
from dataclasses import dataclass

import numpy as np

from ...config import Config
from ...datasets import VideoDataset
from ...datasets.classes import class_counts
from ...datasets.features.spec import FeatureSpec
from ...datasets.pieces import trained_on
from ...errors import TadkitError
from ...formats.findings import Findings, refuse
from ...structures import Annotations
from ...video import describe, read_manifest
from .features import inspect_features
from .segments import inspect_reach, inspect_segments
from .summary import summarise

log = logging.getLogger(__name__)

QUICK_VALUES = 2**29  # feature values that training reads beforehand; each later read is checked too


@dataclass
class CheckResult:
    datasets: list[VideoDataset]  # the training and validation videos, as far as they could be opened
    problems: list[str]
    flaws: list[str]

    def text(self) -> str:
        """The summary and the flaws, each followed by an empty line."""
        flaws = "\n  ".join(["Flaws that do not stop training:", *self.flaws]) if self.flaws else ""
        return "".join(f"{part}\n\n" for part in (summarise(self.datasets), flaws) if part)


def check_dataset(dataset: VideoDataset) -> None:
    """Raise one error with every problem of the data, and log its flaws."""
    findings = _inspect(dataset, QUICK_VALUES)
    for flaw in findings.flaws:
        log.warning("%s: %s", " + ".join(dataset.split), flaw)
    refuse(findings.problems)


def check_config(cfg: Config, source: Annotations | None = None) -> CheckResult:
    """Read all of the training and the validation data. Nothing is raised; the report has the problems."""
    report = CheckResult([], [], [])
    for split, training in ((cfg.train_split, True), (cfg.val_split, False)):
        try:
            report.datasets.append(dataset := VideoDataset(cfg, split, training=training, strict=False, source=source))
        except TadkitError as error:
            report.problems.append(str(error))
            continue
        source, findings = dataset.all_annotations, _inspect(dataset, np.inf)
        report.problems += findings.problems
        report.flaws += [f"{' + '.join(split)}: {flaw}" for flaw in findings.flaws]
    report.problems = list(dict.fromkeys(report.problems))
    return report


def _inspect(dataset: VideoDataset, budget: float) -> Findings:
    findings = Findings(list(dataset.problems))
    _inspect_extractor(dataset.cfg, findings)
    inspect_features(dataset, findings, budget)
    inspect_segments(dataset, findings)
    if dataset.training:
        inspect_reach(dataset, findings)
        try:
            _inspect_validation(dataset, dataset.all_annotations.select(dataset.cfg.val_split), findings)
        except TadkitError as error:
            findings.problems.append(str(error))
    return findings


def _inspect_extractor(cfg: Config, findings: Findings) -> None:
    data = cfg.dataset
    if not isinstance(data.feat_folder, str) or not (manifest := read_manifest(data.feat_folder)):
        return
    made = manifest.extractor
    differences = FeatureSpec.of_extractor(made).differences(FeatureSpec.of_dataset(data))
    if data.default_fps is None:  # each video's own rate would be used, and not the one that it was sampled at
        differences.append(f"default_fps: {made.fps} -> not set")
    if differences:
        findings.problems.append(
            f"{data.feat_folder}: the features were made with {describe(made)}, but the config differs "
            f"({'; '.join(differences)}). Make them agree."
        )


def _inspect_validation(dataset: VideoDataset, validation: Annotations, findings: Findings) -> None:
    shared = trained_on(dataset.annotations.videos, validation)
    findings.count("Training videos that are also in val_split", shared, "Its scores will be too high.")
    if dataset.agnostic:
        return
    counts = class_counts(dataset.annotations)
    findings.count(
        "Classes without a training segment",
        [name for n, name in enumerate(dataset.classes) if not counts[n]],
        "They cannot be learned.",
    )
