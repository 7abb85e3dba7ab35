"""The learning rate, the EMA's rate and the strength of augmentation, as functions of the step (from 0)."""

import math
from typing import Any

from ...config.schema import OptConfig, TrainConfig

_FADE_START, _FADE_END = 0.4, 0.8  # shares of the schedule


def learning_rate(opt: OptConfig, step: int, steps_per_epoch: int) -> float:
    warmup = opt.warmup_epochs * steps_per_epoch if opt.warmup else 0
    if step < warmup:
        return opt.learning_rate * step / max(warmup - 1, 1)
    if opt.schedule_type == "multistep":
        passed = sum(epoch * steps_per_epoch <= step - warmup for epoch in opt.schedule_steps)
        return opt.learning_rate * opt.schedule_gamma**passed
    floor = opt.eta_min if opt.warmup else 0.0
    return (
        floor
        + (opt.learning_rate - floor) * (1 + math.cos(math.pi * (step - warmup) / (opt.epochs * steps_per_epoch))) / 2
    )


def ema_rate(train: TrainConfig, step: int) -> float:
    """The share of the new weights. Warming up, the average spans about the last tenth of the steps so far."""
    return max(1 - train.ema_decay, 9 / (10 + step) if train.ema_warmup else 0)


def faded_augmentation(opt: OptConfig, step: int, steps_per_epoch: int) -> float:
    """From 1 to 0, so that a model ends by learning exact boundaries on the recordings as they are."""
    progress = step / ((opt.epochs + opt.warmup_epochs) * steps_per_epoch)
    return min(max((_FADE_END - progress) / (_FADE_END - _FADE_START), 0), 1)


def scheduler_state(opt: OptConfig, step: int, steps_per_epoch: int) -> dict[str, Any]:
    """The schedule as ActionFormer's checkpoints state it, where 'epochs' count steps."""
    return {
        "warmup_epochs": opt.warmup_epochs * steps_per_epoch,
        "max_epochs": (opt.epochs + opt.warmup_epochs) * steps_per_epoch,
        "warmup_start_lr": 0.0,
        "eta_min": opt.eta_min,
        "base_lrs": [opt.learning_rate] * 2,
        "last_epoch": step,
    }
