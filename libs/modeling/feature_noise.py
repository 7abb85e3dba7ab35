"""Noise for the input features, for training on data sets so small that a detector would learn them by heart."""

import torch

from ..ops.packing import Batch, Level

_PERIOD = 16  # steps between independent draws
_ROWS = 64  # of the batch, that each draw mixes


@torch.no_grad()
def with_noise(batch: Batch, steps: Level, strength: float) -> Batch:
    """Add slowly varying Gaussian noise with `strength` squared times the covariance of the batch's own features.

    Features vary in few directions and change slowly, so a detector would simply average white noise away. This noise
    looks like what an extractor does on a new video: it leans towards other actions for a while. `steps` is level 0.
    """
    x, device = batch.features, batch.features.device
    clips = torch.randint(batch.starts.shape[0], (_ROWS,), device=device)
    rows = batch.starts[clips] + (torch.rand(_ROWS, device=device) * batch.lengths[clips]).long()
    deviations = x.index_select(0, rows).float() - x.sum(dim=0, dtype=torch.float32) / batch.lengths.sum()
    weights = torch.randn(x.shape[0] // _PERIOD + 3, _ROWS, device=device) * (strength / _ROWS**0.5)
    place = torch.arange(x.shape[0], device=device) / _PERIOD + torch.rand((), device=device)
    weights = torch.lerp(weights[place.long()], weights[place.long() + 1], place.frac()[:, None]) * steps.keep
    return batch._replace(features=torch.addmm(x, weights.to(x.dtype), deviations.to(x.dtype)))
