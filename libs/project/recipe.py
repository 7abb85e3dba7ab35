"""The model and the schedule that `tadkit init` proposes, from the sizes of the data alone."""

import math
from typing import Any

import numpy as np

_CAP_STEPS = 2048


def recipe(
    rows: np.ndarray, actions: np.ndarray, labels: np.ndarray, *, rate: int | None = None, crop: int | None = None
) -> dict[str, Any]:
    """Config sections for training videos of these `rows` and actions of these lengths, both in stored feature steps.

    `labels` are the actions' classes. Fine-tuning asks for a `rate` (downsample_rate) and fixes `crop` (max_seq_len).
    """
    short, long = np.quantile(actions, [0.05, 0.99])
    short = min(short, *(np.median(actions[labels == label]) for label in np.unique(labels)))  # a rare class counts too
    rate = rate or _power_below(max(long / 512, 2))  # every second row is enough; long actions may need fewer still
    if short / rate < 4:
        rate = _power_below(short / 4)
    rows, long = np.ceil(rows / rate), long / rate

    # Level l answers for actions that reach from 2^(l+1) to 2^(l+2) steps from their centre; the last has no limit.
    levels = min(max(int(math.log2(max(long, 1))) - 1, 4), 10)
    edges = [0, *(4 * 2**level for level in range(levels - 1)), 1_000_000]
    window = 9
    unit = 2 ** (levels - 1) * (window - 1)  # the coarsest level must hold a whole attention window
    crop = crop or unit * math.ceil(min(max(512 / rate, 256, 2 * long), 8192, rows.max()) / unit)

    crops = int(np.ceil(rows / crop).sum())  # in an epoch
    batch = min(max(_power_below(crops / 64), 2), 16, crops)
    epochs = max(math.ceil(2000 / (crops // batch)), 20)
    width = 128 if rows.sum() < 200_000 else 256
    return {
        "dataset": {"downsample_rate": rate, "max_seq_len": crop, "crop_ratio": [0.9, 1.0]},
        "model": {
            "backbone_arch": [2, 2, levels - 1],
            "regression_range": [[edges[level], edges[level + 1]] for level in range(levels)],
            "n_mha_win_size": window,
            "embd_dim": width,
            "fpn_dim": width,
            "head_dim": width,
        },
        "loader": {"batch_size": batch, "crop_overlap": 0.0},
        "opt": {
            "learning_rate": 0.001 if width == 128 else 0.0005,
            "epochs": epochs - epochs // 10,
            "warmup_epochs": epochs // 10,
            "weight_decay": 0.05,
        },
        "train_cfg": {
            "init_loss_norm": 100,
            "clip_grad_l2norm": 1.0,
            "feature_noise": 1.0,
            "val_every": math.ceil(epochs / 5),
        },
        # Five detections for each action, at the density of actions in the data.
        "test_cfg": {
            "min_score": 0.001,
            "max_seg_num": max(2000, 1000 * math.ceil(len(actions) * _CAP_STEPS / rows.sum() / 200)),
            "cap_steps": _CAP_STEPS,
        },
    }


def _power_below(value: float) -> int:
    """The largest power of two that is not over `value`, but at least 1."""
    return 2 ** int(math.log2(max(value, 1)))
