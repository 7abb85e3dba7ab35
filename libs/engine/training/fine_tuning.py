"""Starting a new model from a trained one, possibly for other classes."""

from collections.abc import Sequence
from typing import Any

import torch

from ...config import Config
from ...config.identity import Affects, changes, differences
from ...modeling.detectors import Detector, build_unseeded
from ..checkpoints import Checkpoint

# The weights can adapt to other classes and another time grid, but not to channels that mean something else.
_MAY_CHANGE = (
    *("dataset.num_classes", "dataset.feat_stride", "dataset.num_frames", "dataset.downsample_rate"),
    *("dataset.force_upsampling", "dataset.max_seq_len", "dataset_name", "dataset.drop_channels"),
    "dataset.default_fps",
    "dataset.thinning",  # stacking other rows changes the shapes, which are compared too
    *("dataset.extractor.fps", "dataset.extractor.window", "dataset.extractor.stride"),
)


@torch.no_grad()
def start_from(detector: Detector[Any], cfg: Config, classes: Sequence[str], checkpoint: Checkpoint) -> None:
    """Copy the checkpoint's EMA weights. A classifier's rows are copied by class name; new classes start afresh."""
    wider = cfg.model_copy(update={"dataset": cfg.dataset.model_copy(update={"num_classes": len(classes) + 1})})
    other = build_unseeded(wider).state_dict()
    old, new = checkpoint.weights(), detector.state_dict()
    classifiers = {name for name, value in new.items() if value.shape != other[name].shape}
    shapes = [
        {name: list(value.shape[1:] if name in classifiers else value.shape) for name, value in each.items()}
        for each in (old, new)
    ]
    settings = []
    if checkpoint.config is not None:
        settings = changes(checkpoint.config, cfg, Affects.OUTPUTS | Affects.ROWS)
        settings = [line for line in settings if not line.startswith(_MAY_CHANGE)]
        if not checkpoint.config.dataset.train_extractor.enabled:  # a trained extractor starts as the frozen one
            settings = [line for line in settings if not line.startswith("dataset.train_extractor.")]
    checkpoint.refuse(settings or differences(*shapes))

    known = {name: row for row, name in enumerate(checkpoint.classes or ())}
    for name, value in new.items():
        if name not in classifiers:
            value.copy_(old[name])
            continue
        first = len(value) - len(classes)  # a softmax head's first row is the background
        value[:first] = old[name][:first]
        for row, label in enumerate(classes):
            if label in known:
                value[first + row] = old[name][first + known[label]]
