"""What a checkpoint needs to run on new videos: a config, class names and a threshold."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ...config import Config, load_config, with_overrides
from ...datasets import read_annotations
from ...datasets.classes import AGNOSTIC, output_classes
from ...errors import TadkitError
from ..checkpoints import Checkpoint, load_checkpoint
from .predictor import Predictor

_log = logging.getLogger(__name__)
DEFAULT_THRESHOLD = 0.3


class Trained(NamedTuple):
    path: Path  # of the checkpoint
    predictor: Predictor
    threshold: float
    validated: bool  # whether `threshold` comes from validation videos


def open_trained(run: str | Path, config: str | Path | None, overrides: Mapping[str, Any]) -> Trained:
    checkpoint = load_checkpoint(run)
    cfg = _stored_config(checkpoint, overrides) if config is None else load_config(config, overrides)
    predictor = Predictor.load(checkpoint, cfg, checkpoint.classes or _class_names(cfg))
    return Trained(checkpoint.path, predictor, checkpoint.threshold or DEFAULT_THRESHOLD, bool(checkpoint.threshold))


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
