"""Noise for the input features, for training on data sets so small that a detector would learn them by heart."""

import torch
from torch import Tensor

from ..ops.packing import Batch, Level

_PERIODS = (4, 16, 64)  # steps between independent draws; each has an equal share of the variance
_ROWS = 64  # of the batch, that each draw mixes


@torch.no_grad()
def with_noise(batch: Batch, steps: Level, strength: float) -> Batch:
    """Add slowly varying Gaussian noise, drawn with `strength` squared times the covariance of the batch's features.

    Features vary in few directions and change slowly, so a detector would simply average white noise away. This noise
    looks like what an extractor does on a new video: it leans towards other actions for a moment, or for whole actions
    on end. `steps` is level 0.
    """
    x, device = batch.features, batch.features.device
    clips = torch.randint(batch.starts.shape[0], (_ROWS,), device=device)
    rows = batch.starts[clips] + (torch.rand(_ROWS, device=device) * batch.lengths[clips]).long()
    deviations = x.index_select(0, rows).float() - x.sum(dim=0, dtype=torch.float32) / batch.lengths.sum()
    weights = sum(_drift(x.shape[0], period, device) for period in _PERIODS) * steps.keep
    scale = strength / (_ROWS * len(_PERIODS)) ** 0.5
    return batch._replace(features=torch.addmm(x, weights.to(x.dtype), deviations.to(x.dtype), alpha=scale))


def _drift(length: int, period: int, device: torch.device) -> Tensor:
    """(length, _ROWS): straight lines between standard normal draws that are `period` steps apart."""
    knots = torch.randn(length // period + 3, _ROWS, device=device)
    place = torch.arange(length, device=device) / period + torch.rand((), device=device)
    return torch.lerp(knots[place.long()], knots[place.long() + 1], place.frac()[:, None])
