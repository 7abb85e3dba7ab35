"""What a checkpoint needs to run on new videos: a config, class names and the rules for its events."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ...config import Config, load_config, with_overrides
from ...datasets import read_annotations
from ...datasets.classes import AGNOSTIC, output_classes
from ...errors import TadkitError
from ...evaluation.events import EventRules
from ..checkpoints import Checkpoint, load_checkpoint
from ..familiarity import FeatureStatistics
from .predictor import Predictor

_log = logging.getLogger(__name__)


class Trained(NamedTuple):
    path: Path  # of the checkpoint
    predictor: Predictor
    rules: EventRules
    validated: bool  # whether the thresholds come from validation videos
    feature_statistics: FeatureStatistics | None
    labelled_videos: frozenset[str]  # the ids of those that it was trained or tuned on


def open_trained(run: str | Path, config: str | Path | None, overrides: Mapping[str, Any]) -> Trained:
    checkpoint = load_checkpoint(run)
    cfg = _stored_config(checkpoint, overrides) if config is None else load_config(config, overrides)
    predictor = Predictor.load(checkpoint, cfg, checkpoint.classes or _class_names(cfg))
    known, threshold = checkpoint.calibration, checkpoint.threshold
    labelled = frozenset((*checkpoint.videos, *(known.tuned_on or ())))
    rules = known.rules(threshold)
    return Trained(checkpoint.path, predictor, rules, bool(threshold), known.feature_statistics, labelled)


def _stored_config(checkpoint: Checkpoint, overrides: Mapping[str, Any]) -> Config:
    if checkpoint.config is None:
        raise TadkitError(
            f"{checkpoint.path}: an ActionFormer checkpoint holds no config. Give the one that it was trained with, "
            "as --config FILE."
        )
    # The stored devices are those of the machine that trained it.
    return with_overrides(checkpoint.config, {"devices": "cuda:0", **overrides}, checkpoint.path)


def _class_names(cfg: Config) -> tuple[str, ...]:
    data = cfg.dataset
    if data.classes:
        return tuple(data.classes)
    if os.path.exists(data.json_file):
        return output_classes(read_annotations(data.json_file), data)
    if data.num_classes == 1:
        return AGNOSTIC
    _log.warning(
        "%s: not found, so the classes have numbers for names. Or list them in dataset.classes.", data.json_file
    )
    return tuple(f"class {n}" for n in range(data.num_classes))
