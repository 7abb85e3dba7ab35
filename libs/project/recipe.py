"""The model and the schedule that `tadkit init` proposes, from the sizes of the data alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..structures import Segments

_CAP_STEPS = 2048
_MOST_STEPS = 2000  # of training, unless that is under `_ENOUGH_EPOCHS`
_FEWEST_EPOCHS, _ENOUGH_EPOCHS, _MOST_EPOCHS = 12, 20, 300
_EXAMPLES_OF_A_CLASS = 6000  # seen in all epochs together; after that, a model only learns its recordings by heart
_TOUCHING_ROWS, _TOUCHING_SHARE = 2, 0.125  # two actions touch if their gap is under this, or this share of the shorter
_MOST_TOUCHING = 0.02  # of a class's actions
_MANY_EXAMPLES = 100  # of a class


@dataclass(frozen=True)
class Sizes:
    """Of the training videos, in stored rows."""

    videos: np.ndarray  # the length of each
    actions: np.ndarray  # the length of each
    labels: np.ndarray  # of the actions
    channels: int
    raw: bool  # whether the rows are a raw signal
    repeats_apart: bool = False  # as `repeats_lie_apart` finds

    @property
    def short(self) -> float:
        """Most actions are at least this long, and so is the typical one of every class, however rare."""
        medians = [np.median(self.actions[self.labels == label]) for label in np.unique(self.labels)]
        return float(min(np.quantile(self.actions, 0.05), *medians))

    @property
    def long(self) -> float:
        return float(np.quantile(self.actions, 0.99))


def recipe(sizes: Sizes, *, rate: int | None = None, crop: int | None = None) -> dict[str, Any]:
    """Config sections. Fine-tuning asks for a `rate` (downsample_rate) and fixes `crop` (max_seq_len)."""
    rate = _rate(sizes, rate)
    steps, long = np.ceil(sizes.videos / rate), sizes.long / rate

    # Level l answers for actions that reach from 2^(l+1) to 2^(l+2) steps from their centre; the last has no limit.
    levels = min(max(int(math.log2(max(long, 1))) - 1, 4), 10)
    edges = [0, *(4 * 2**level for level in range(levels - 1)), 1_000_000]
    unit = 2**levels
    crop = crop or unit * math.ceil(min(max(512 / rate, 256, 1.25 * long), 8192, steps.max()) / unit)

    crops = int(np.ceil(steps / crop).sum())  # in an epoch
    epochs = _epochs(sizes, crops)
    batch = min(max(_power_below(crops * epochs / _MOST_STEPS), 2), 16, crops)
    much_to_learn = steps.sum() >= 200_000 and (sizes.channels >= 256 or len(sizes.actions) >= 10_000)
    width = 256 if much_to_learn else 128
    return {
        "dataset": {"downsample_rate": rate, "max_seq_len": crop, "crop_ratio": [0.9, 1.0]},
        "model": {
            "backbone_arch": [2, 2, levels - 1],
            "regression_range": [[edges[level], edges[level + 1]] for level in range(levels)],
            "n_mha_win_size": 9,
            "embd_dim": width,
            "fpn_dim": width,
            "head_dim": width,
            "embd_bias": True,
            "step_head": True,
            "members": 1,
        },
        "loader": {"batch_size": batch, "crop_overlap": 0.0},
        "opt": {
            "learning_rate": 0.0005 if much_to_learn else 0.001,
            "epochs": epochs - epochs // 10,
            "warmup_epochs": epochs // 10,
            "weight_decay": 0.05,
        },
        "train_cfg": {
            "init_loss_norm": 100,
            "clip_grad_l2norm": 1.0,
            **_augmentation(sizes),
            "val_every": math.ceil(epochs / 4),
            "keep_checkpoints": 1,
        },
        "test_cfg": {
            "min_score": 0.001,
            # Five detections for each action, at the density of actions in the data.
            "max_seg_num": max(2000, 1000 * math.ceil(len(sizes.actions) * _CAP_STEPS / steps.sum() / 200)),
            "cap_steps": _CAP_STEPS,
            "contrast": 1.0 if sizes.repeats_apart else 0.0,
            "plain_words": True,
        },
    }


def repeats_lie_apart(videos: Sequence[Segments]) -> bool:
    """Whether there are enough labels to show that an action is hardly ever followed at once by one of its class."""
    labels = np.concatenate([segments.labels for segments in videos])
    counts = np.bincount(labels)
    touching = np.zeros_like(counts)
    for segments in videos:
        ordered = segments[np.lexsort((segments.bounds[:, 0], segments.labels))]
        same_class = ordered.labels[1:] == ordered.labels[:-1]
        gaps = ordered.bounds[1:, 0] - ordered.bounds[:-1, 1]
        shorter = np.minimum(ordered.lengths[1:], ordered.lengths[:-1])
        close = gaps < np.maximum(_TOUCHING_ROWS, _TOUCHING_SHARE * shorter)
        np.add.at(touching, ordered.labels[1:][same_class & close], 1)
    return _has_many_examples(labels) and bool((touching <= _MOST_TOUCHING * counts).all())


def _has_many_examples(labels: np.ndarray) -> bool:
    """Whether half of all actions belong to classes that have many."""
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return bool(np.median(counts[classes]) >= _MANY_EXAMPLES)


def _augmentation(sizes: Sizes) -> dict[str, Any]:
    """With few examples of a class, a model needs it to the end."""
    if not sizes.raw:
        return {"feature_noise": 1.0}
    return {"feature_noise": 0.5, "speed_change": 1.4, "fade_augmentation": _has_many_examples(sizes.labels)}


def _rate(sizes: Sizes, wanted: int | None) -> int:
    """Rows in a step: two are enough, or four of a raw signal, and long actions may need more. Short ones limit it."""
    wanted = wanted or _power_below(max(sizes.long / 512, 4 if sizes.raw else 2))
    fewest_steps = 3 if sizes.raw else 4  # a raw signal's rows are stacked, so a step still knows their order
    return wanted if sizes.short / wanted >= fewest_steps else _power_below(sizes.short / fewest_steps)


def _epochs(sizes: Sizes, crops: int) -> int:
    wanted = _EXAMPLES_OF_A_CLASS * len(np.unique(sizes.labels)) / len(sizes.actions)
    affordable = max(_MOST_STEPS / max(crops // 2, 1), _ENOUGH_EPOCHS)
    return math.ceil(max(min(wanted, affordable, _MOST_EPOCHS), _FEWEST_EPOCHS))


def _power_below(value: float) -> int:
    """The largest power of two that is not over `value`, but at least 1."""
    return 2 ** int(math.log2(max(value, 1)))
