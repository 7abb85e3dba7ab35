"""The settings that `tadkit init` writes for a data set: the recipe, or that of a checkpoint to fine-tune."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from ..config import Config, validate
from ..datasets import VideoDataset
from ..datasets.features.statistics import clock_channels
from ..engine.checks import check_config
from ..errors import TadkitError, first_few
from ..formats.findings import refuse
from ..structures import Annotations
from .recipe import Sizes, recipe, repeats_lie_apart

log = logging.getLogger(__name__)

_INPUT_STAGE = {"thinning", "drop_channels", "add_rates", "standardise", "raw_signal"}
_MAX_STACKED_CHANNELS = 1024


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
    labels = np.concatenate([each.labels for each in segments])
    sizes = Sizes(
        dataset.lengths, actions, labels, plain.dataset.width, plain.dataset.is_raw, repeats_lie_apart(segments)
    )
    forced = None if plain.thins_rows else 1
    if tuned is None:
        settings = recipe(sizes, rate=forced)
        settings["dataset"].update(_input_stage(dataset, settings["dataset"]["downsample_rate"]))
        return settings
    wanted = forced or tuned.dataset.downsample_rate
    settings = recipe(sizes, rate=wanted, crop=tuned.dataset.max_seq_len)
    if tuned.dataset.thinning == "stack":  # the first layer has weights for each of the stacked rows
        settings["dataset"]["downsample_rate"] = wanted
    elif (rate := settings["dataset"]["downsample_rate"]) < wanted:
        log.info(f"These segments are short, so downsample_rate is {rate}, where the checkpoint has {wanted}.")
    settings["model"] = tuned.model.model_dump(exclude_defaults=True)
    settings["dataset"].update(kept, input_dim=tuned.dataset.input_dim)
    settings["dataset"].update(tuned.dataset.model_dump(include=_INPUT_STAGE, exclude_defaults=True))
    if tuned.dataset.thinning == "skip":  # the mean of some rows looks much like one of them, and misses nothing
        settings["dataset"]["thinning"] = "mean"
    # Whether droppath is 0 decides which weights the model has.
    settings["train_cfg"] |= {"droppath": tuned.train_cfg.droppath, "init_from": str(checkpoint)}
    return settings | tuned.model_dump(include={"model_name"}, exclude_defaults=True)


def _input_stage(dataset: VideoDataset, rate: int) -> dict[str, Any]:
    """The keys under `dataset` that say how the rows are prepared."""
    data = dataset.cfg.dataset
    try:
        clocks = clock_channels(dataset.videos)
    except TadkitError:  # the checks that follow name every damaged file
        clocks = []
    # Averaging would erase a raw signal's fast oscillations. A network's rows are wide, and much like their neighbours.
    stack = data.is_raw and 2 * data.width * rate <= _MAX_STACKED_CHANNELS
    keys: dict[str, Any] = {"thinning": "stack" if stack else "mean", "standardise": True}
    if data.is_raw and data.pose is None:  # the channels of poses include their rates
        keys["add_rates"] = True
    if clocks:
        keys["drop_channels"] = clocks
        names = first_few([f"channel {channel}" for channel in clocks])
        log.info(f"Left out, since it is only a clock or a row number: {names} (counted from 0).")
    return keys
