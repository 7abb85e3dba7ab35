"""One table of what each config key affects. Checkpoints, resuming and studies all compare configs through it."""

from collections.abc import Mapping
from enum import Flag, auto
from typing import Any

from .schema import Config
from .section import dotted


class Affects(Flag):
    NOTHING = 0
    DATA = auto()  # says what the data is, as opposed to how a detector is trained on it
    ROWS = auto()  # what a row of the model's input means. A checkpoint is refused with other values
    OUTPUTS = auto()  # what given weights compute. A checkpoint is refused with other values
    STEPS = auto()  # what each training step does. A run is not resumed in place with other values
    WEIGHTS = auto()  # the weights at the end of a run. A study trains again
    SCORES = auto()  # the score of given weights. A study scores again
    SPEED = auto()  # only how long the work takes


_TRAINING = Affects.STEPS | Affects.WEIGHTS
_MODEL = Affects.OUTPUTS | _TRAINING
_ROWS = Affects.ROWS | _TRAINING
_FILES = Affects.DATA | Affects.WEIGHTS  # files may move under a run, which compares their content instead

# A key that is not listed is treated like its section.
KEYS: dict[str, Affects] = {
    "init_rand_seed": _TRAINING,
    "dataset_name": Affects.DATA | _TRAINING,
    "devices": Affects.NOTHING,
    "output_folder": Affects.NOTHING,
    "train_split": Affects.DATA | _TRAINING,
    "val_split": Affects.DATA | Affects.SCORES,
    "model_name": _MODEL,
    "dataset.json_file": _FILES,
    "dataset.feat_folder": _FILES,
    "dataset.file_prefix": _FILES,
    "dataset.file_ext": _FILES,
    "dataset.input_dim": Affects.DATA | _ROWS,
    "dataset.feat_stride": Affects.DATA | _ROWS,
    "dataset.num_frames": Affects.DATA | _ROWS,
    "dataset.extractor": Affects.DATA | _ROWS,
    "dataset.train_extractor": _TRAINING,
    "dataset.train_extractor.enabled": _ROWS,
    "dataset.train_extractor.method": _ROWS,
    "dataset.train_extractor.stages": _ROWS,
    "dataset.train_extractor.adapter_ratio": _ROWS,
    "dataset.train_extractor.cache_gb": Affects.SPEED,
    "dataset.train_extractor.chunk_frames": Affects.WEIGHTS,  # it changes the rounding
    "dataset.pose": Affects.DATA | _ROWS,
    "dataset.pose.body_size": Affects.DATA | _TRAINING,  # new files may come in another unit
    "dataset.sensor": Affects.DATA | _ROWS,
    "dataset.sensor.time_column": Affects.DATA | _TRAINING,  # and with another clock
    "dataset.sensor.time_unit": Affects.DATA | _TRAINING,
    "dataset.sensor.time_zero": Affects.DATA | _TRAINING,
    "dataset.drop_channels": Affects.DATA | _ROWS,
    "dataset.raw_signal": Affects.DATA | _TRAINING,
    "dataset.default_fps": Affects.DATA | _TRAINING,
    "dataset.missing_features": Affects.DATA | _TRAINING,
    "dataset.classes": Affects.DATA | _TRAINING,
    "dataset.num_classes": Affects.DATA | _MODEL,
    "dataset.tiou_thresholds": Affects.DATA | Affects.SCORES,
    "dataset.standardise": _TRAINING,  # a checkpoint brings its own statistics
    "dataset.add_rates": _ROWS,
    "dataset.downsample_rate": _ROWS,
    "dataset.thinning": _ROWS,
    "dataset.force_upsampling": _ROWS,
    "dataset.max_seq_len": _TRAINING,
    "dataset.trunc_thresh": _TRAINING,
    "dataset.crop_ratio": _TRAINING,
    "loader": _TRAINING,
    "loader.num_workers": Affects.SPEED,
    "model": _MODEL,
    "model.max_buffer_len_factor": Affects.SCORES,
    "model.regression_range": _TRAINING,
    "model.afsd.refine_tiou": _TRAINING,
    "model.afsd.refine_best": _TRAINING,
    "model.afsd.refine_loss": _TRAINING,
    "model.afsd.contrastive_weight": _TRAINING,
    "model.tridet.init_std": _TRAINING,
    "model.tridet.iou_power": _TRAINING,
    "model.tridet.input_noise": _TRAINING,
    "train_cfg": _TRAINING,
    "train_cfg.head_empty_cls": Affects.NOTHING,  # training sets it from the labels
    "train_cfg.init_from": Affects.WEIGHTS,
    "train_cfg.keep_checkpoints": Affects.NOTHING,
    "train_cfg.val_every": Affects.NOTHING,
    "test_cfg": Affects.SCORES,
    "test_cfg.plain_words": Affects.NOTHING,
    "test_cfg.ext_score_file": Affects.DATA | Affects.SCORES,
    "opt": _TRAINING,
    "opt.early_stop_epochs": Affects.WEIGHTS,
    "runtime": Affects.SPEED,
    "runtime.precision": Affects.WEIGHTS,
    "runtime.compile": Affects.WEIGHTS,  # it changes the rounding and the random draws
}


def settings(cfg: Config, wanted: Affects, *, defaults: bool = True) -> dict[str, Any]:
    """The dotted keys that affect any of `wanted`, with their values. Sections that are not in use are left out.

    Without `defaults`, so are the keys that have their default value.
    """
    values = dotted(cfg.model_dump(mode="json", exclude_defaults=not defaults))
    unused = tuple(f"{section}." for section in cfg.unused_sections)
    return {key: value for key, value in values.items() if affects(cfg, key) & wanted and not key.startswith(unused)}


def affects(cfg: Config, key: str) -> Affects:
    listed = key
    while "." in listed and listed not in KEYS:
        listed = listed.rpartition(".")[0]
    effects = KEYS[listed]
    if key.startswith("dataset.train_extractor.") and not cfg.dataset.train_extractor.enabled:
        return effects if key.endswith(".enabled") else Affects.NOTHING
    if key == "dataset_name" and cfg.dataset.force_upsampling:  # it decides whether the rows are resized
        effects |= Affects.ROWS
    if key == "dataset.default_fps" and (cfg.dataset.sensor or cfg.dataset.pose):  # they are resampled to this rate
        effects |= Affects.ROWS
    if key == "dataset.max_seq_len" and (cfg.resizes_rows or cfg.model.use_abs_pe):  # it sets a row's length or place
        effects |= Affects.ROWS
    return effects


def changes(old: Config, new: Config, wanted: Affects) -> list[str]:
    """A line `key: old -> new` for each key that affects any of `wanted` and differs."""
    before, after = settings(old, wanted), settings(new, wanted)
    # A section that only one config uses is switched by another key, and that one is named.
    unused = tuple(f"{section}." for section in (*old.unused_sections, *new.unused_sections))
    stated_before, stated_after = dotted(old.model_dump(mode="json")), dotted(new.model_dump(mode="json"))
    keys = [key for key in before | after if not key.startswith(unused) or _is_switch(key)]
    return differences(
        {key: stated_before.get(key, "absent") for key in keys}, {key: stated_after.get(key, "absent") for key in keys}
    )


def _is_switch(key: str) -> bool:
    return key.startswith("train_cfg.") and key.endswith((".enabled", ".weight"))


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """A line `key: old -> new` for each value that differs in two mappings."""
    pairs = {key: (old.get(key, "absent"), new.get(key, "absent")) for key in {**old, **new}}
    return [f"{key}: {before} -> {after}" for key, (before, after) in pairs.items() if before != after]
