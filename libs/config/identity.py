"""Which settings of two configs must agree, and where they do not."""

from collections.abc import Mapping
from typing import Any

from .schema import Config

_FEATURE_KEYS = {"input_dim", "feat_stride", "num_frames", "downsample_rate", "force_upsampling", "extractor"}
_NOT_IN_TRAINING: dict[str, Any] = {
    **dict.fromkeys(("devices", "output_folder", "val_split", "test_cfg", "runtime"), True),
    "dataset": {"json_file", "feat_folder", "file_prefix", "file_ext", "tiou_thresholds"},
    "loader": {"num_workers"},
    "train_cfg": {"val_every", "init_from"},
    "opt": {"early_stop_epochs"},
}
_NOT_IN_FORWARD: dict[str, Any] = {
    "max_buffer_len_factor": True,
    "regression_range": True,
    "afsd": {"refine_tiou", "refine_best", "refine_loss", "contrastive_weight"},
    "tridet": {"init_std", "iou_power", "input_noise"},
}


def feature_settings(cfg: Config) -> dict[str, Any]:
    """What a row of features means. A model is only right on features with the settings that it was trained on."""
    return cfg.dataset.model_dump(mode="json", include=_FEATURE_KEYS)


def model_settings(cfg: Config) -> dict[str, Any]:
    """What decides the outputs for given weights."""
    model = cfg.model.model_dump(mode="json", exclude=_NOT_IN_FORWARD)
    for name in {"fcos", "afsd", "tridet"} - {cfg.model_name.lower()}:
        del model[name]
    return {"model_name": cfg.model_name, "model": model, "dataset": {"num_classes": cfg.dataset.num_classes}}


def training_settings(cfg: Config) -> dict[str, Any]:
    """What decides the course of training, leaving out where it runs and where its files lie."""
    return cfg.model_dump(mode="json", exclude=_NOT_IN_TRAINING)


def differences(old: Mapping[str, Any], new: Mapping[str, Any], *, prefix: str = "") -> list[str]:
    """A line `key: old -> new` for each value that differs in two nested mappings."""
    lines = []
    for key in {**old, **new}:
        before, after = old.get(key, "absent"), new.get(key, "absent")
        if isinstance(before, Mapping) and isinstance(after, Mapping):
            lines += differences(before, after, prefix=f"{prefix}{key}.")
        elif before != after:
            lines.append(f"{prefix}{key}: {before} -> {after}")
    return lines
