"""The commented `config.yaml` that `tadkit init` writes."""

import math
from collections.abc import Mapping
from typing import Any

from ..config.yaml_files import dump_yaml

_OPENING = "# Written by `tadkit init`. Change what you like; `tadkit check` tests it against the data.\n"
_COMMENTS = {
    "root": "paths start from this file's folder",
    "dataset_name": "sets the scoring: thumos is mAP at tIoU 0.3 to 0.7",
    "output_folder": "each run gets a folder in here",
    "file_ext": "how the feature files' names end",
    "input_dim": "channels in a row of features",
    "default_fps": "frames a second",
    "feat_stride": "frames between rows",
    "num_frames": "frames that a row covers",
    "extractor": "so that `tadkit predict` treats new videos alike",
    "train_extractor": "see docs/extractor-training.md",
    "pose": "the skeleton, and how channels are derived from it; see docs/poses.md",
    "sensor": "the tables' clock and columns; see docs/sensors.md",
    "downsample_rate": "rows in a step of the model; 1 may suit very short actions",
    "thinning": "how those rows are joined: mean, or stack side by side",
    "standardise": "so that the channels' units do not matter",
    "add_rates": "each channel's rate of change is a channel too",
    "drop_channels": "these are only clocks or row numbers; counted from 0",
    "max_seq_len": "steps in a training crop; videos may be of any length",
    "backbone_arch": "the last number is the levels after the first",
    "regression_range": "steps from an action's centre to its ends, by level",
    "embd_dim": "the model's width; change these three together",
    "crop_overlap": "a long video gives several crops an epoch",
    "epochs": "raise it if the validation score is still rising, and lower it if that falls",
    "feature_noise": "against overfitting; lower it if the training loss stays high",
    "speed_change": "set 1 if your classes differ only a little in length",
    "fade_augmentation": "whether those two end before the run does, which makes boundaries more exact",
    "contrast": "prefers events that stand out from their surroundings; set 0 if repeats of a class may touch",
    "val_every": "epochs between validations; 0: never",
    "keep_checkpoints": "the latest so many",
    "members": "models that predict together; 3 is a little more accurate, and takes three times as long",
    "embd_bias": "so that the model can tell strong input from weak",
    "step_head": "finds events that are longer than any in training",
    "init_from": "the checkpoint to fine-tune",
    "max_seg_num": "detections kept for each cap_steps steps of a video",
}


def config_text(values: Mapping[str, Any]) -> str:
    lines = []
    for key, value in values.items():
        if isinstance(value, Mapping):
            lines += ["", f"{key}:", *(f"  {_line(*item)}" for item in value.items())]
        else:
            lines.append(_line(key, value))
    return _OPENING + "\n".join(lines) + "\n"


def _line(key: str, value: Any) -> str:
    return f"{key}: {_flow(value)}" + (f"  # {_COMMENTS[key]}" if key in _COMMENTS else "")


def _flow(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_flow, value)) + "]"
    return dump_yaml([value], default_flow_style=True, width=math.inf).strip()[1:-1]
