"""Configs that were written for TriDet's release (dingfengshi/TriDet), put into tadkit's keys."""

import logging
from pathlib import Path
from typing import Any

from ..errors import TadkitError

_log = logging.getLogger(__name__)

_NAMES = {  # under `model` in the release: under `model.tridet` here
    "n_sgp_win_size": "window",
    "k": "window_factor",
    "sgp_mlp_dim": "mlp_dim",
    "init_conv_vars": "init_std",
    "num_bins": "bins",
    "boudary_kernel_size": "boundary_kernel_size",  # as the release spells it
    "iou_weight_power": "iou_power",
    "input_noise": "input_noise",
}
# The release's defaults, where tadkit has others.
_DEFAULTS = {"window_factor": 1.5, "init_std": 0.0, "iou_power": 1.0, "boundary_kernel_size": 3}
_FIXED = {"backbone_type": "SGP", "use_trident_head": True, "downsample_type": "max"}  # all that tadkit's TriDet does


def is_tridet_release(values: dict[str, Any]) -> bool:
    """Whether a file uses the release's keys. A stray `k` is no proof, but the release cannot run without SGP's two."""
    model = values.get("model")
    if not isinstance(model, dict):
        return False
    if "model_name" in values:
        has_release_key = any(key in model for key in (*_NAMES, "use_trident_head"))
        return values["model_name"] == "TriDet" and has_release_key
    return "n_sgp_win_size" in model or "sgp_mlp_dim" in model


def from_tridet_release(values: dict[str, Any], path: Path) -> dict[str, Any]:
    """The content of the file `path` in tadkit's keys, with the release's defaults for what it leaves out."""
    translated = {**values, "model_name": "TriDet", "model": _model(values["model"], path)}
    if values.get("dataset_name") == "hacs":
        translated["dataset_name"] = "anet"  # the same time grid and tIoU thresholds
        if isinstance(values.get("dataset"), dict):
            translated["dataset"] = _hacs_dataset(values["dataset"], path)
    return translated


def _model(release: dict[str, Any], path: Path) -> dict[str, Any]:
    model = dict(release)
    if "tridet" in model:
        raise TadkitError(f"{path}: it has both model.tridet and the keys of TriDet's release. Use one of the two.")
    for key, only in _FIXED.items():
        if (value := model.pop(key, only)) != only:
            raise _unsupported(path, f"model.{key}", value, f"tadkit's TriDet has only {only}")
    tridet: dict[str, Any] = dict(_DEFAULTS)
    for theirs, ours in _NAMES.items():
        if theirs in model:
            tridet[ours] = model.pop(theirs)
    if isinstance(tridet.get("window"), list):
        tridet["window"] = _one_window(tridet["window"], path)
    model["tridet"] = tridet
    return model


def _one_window(windows: list[Any], path: Path) -> Any:
    """The release takes a window for each level, and ignores the first."""
    if len(windows) < 2 or any(window != windows[1] for window in windows[2:]):
        raise TadkitError(
            f"{path}: model.n_sgp_win_size is {windows!r:.60}, but tadkit's TriDet has the same window on all levels. "
            "Give one number."
        )
    return windows[1]


def _hacs_dataset(release: dict[str, Any], path: Path) -> dict[str, Any]:
    """The release's HACS loader finds and unpacks the feature files by `backbone_type`."""
    dataset = dict(release)
    kind = dataset.pop("backbone_type", None)
    if kind == "tsp":
        dataset["file_prefix"] = "v_"
    elif kind is not None:
        _log.warning(
            "%s: tadkit needs one array of (rows, channels) for each video, directly in dataset.feat_folder. "
            "TriDet's HACS features are not laid out so; see data/README.md.",
            path,
        )
    return dataset


def _unsupported(path: Path, key: str, value: Any, reason: str) -> TadkitError:
    return TadkitError(f"{path}: {key} is {value!r:.40}, but {reason}. Remove the key to train that way.")
