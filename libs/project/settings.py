"""The settings that `tadkit init` writes for a data set: the recipe, or that of a checkpoint to fine-tune."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from ..config import Config, validate
from ..datasets import VideoDataset
from ..engine.checks import check_config
from ..errors import TadkitError
from ..formats.findings import refuse
from ..structures import Annotations
from .recipe import recipe

log = logging.getLogger(__name__)


def project_settings(
    values: dict[str, Any], annotations: Annotations, checkpoint: Path | None, tuned: Config | None
) -> dict[str, Any]:
    """The recipe for the training videos; when fine-tuning, with the checkpoint's model in place of the recipe's."""
    kept: dict[str, Any] = {}
    if tuned is not None:
        if (width := values["dataset"]["input_dim"]) != tuned.dataset.width:
            raise TadkitError(
                f"{checkpoint}: it was trained on features of {tuned.dataset.width} channels, but these have {width}. "
                "Use features from the same extractor."
            )
        kept = {"force_upsampling": tuned.dataset.force_upsampling, "max_seq_len": tuned.dataset.max_seq_len}
    plain = validate(Config, values | {"dataset": values["dataset"] | kept}, "the new config")
    dataset = VideoDataset(plain, plain.train_split, training=True, strict=False, source=annotations)
    segments = [dataset.clip(n).segments for n in range(len(dataset))]
    actions = np.concatenate([np.zeros(0), *(each.lengths for each in segments)])
    if not len(actions):
        refuse(check_config(plain, annotations).problems, limit=None)
        raise TadkitError(
            f"{annotations.path}: no training segment lies within its features. Check --fps and --stride."
        )
    sizes = dataset.lengths, actions, np.concatenate([each.labels for each in segments])
    forced = None if plain.thins_rows else 1
    if tuned is None:
        return recipe(*sizes, rate=forced)
    wanted = forced or tuned.dataset.downsample_rate
    settings = recipe(*sizes, rate=wanted, crop=tuned.dataset.max_seq_len)
    if (rate := settings["dataset"]["downsample_rate"]) < wanted:
        log.info(f"These segments are short, so downsample_rate is {rate}, where the checkpoint has {wanted}.")
    settings["model"] = tuned.model.model_dump(exclude_defaults=True)
    settings["dataset"] |= kept | {"input_dim": tuned.dataset.input_dim}
    # Whether droppath is 0 decides which weights the model has.
    settings["train_cfg"] |= {"droppath": tuned.train_cfg.droppath, "init_from": str(checkpoint)}
    return settings | tuned.model_dump(include={"model_name"}, exclude_defaults=True)
