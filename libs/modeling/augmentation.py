"""Changes of speed, and noise, for data sets so small that a detector would learn them by heart.

A batch's shapes stay as they are, so both run inside a CUDA graph.
"""

import torch
from torch import Tensor

from ..ops.packing import Batch, Level

_PERIODS = (4, 16, 64)  # steps between independent draws; each has an equal share of the variance
_ROWS = 64  # of the batch, that each draw mixes


def with_speed(batch: Batch, steps: Level, most: float | Tensor, trunc_thresh: float, stacked: int = 1) -> Batch:
    """Play each clip up to `most` times as fast or as slowly, with its segments.

    A faster clip gets shorter. Of a slower one, a random stretch is kept that fits its slots, and with it the segments
    that have `trunc_thresh` of their length inside. If a step holds `stacked` rows side by side, it is the rows that
    are resampled: mixing two such steps would show each sharp event twice.
    """
    draws = torch.rand(2, batch.starts.shape[0], device=batch.starts.device)
    stretch = most ** (2 * draws[0] - 1)
    lengths = (batch.lengths * stretch).long().clamp(min=1).minimum(batch.lengths)
    skipped = draws[1] * (batch.lengths - lengths / stretch).clamp(min=0)  # old steps before the new clip

    rows = batch.features.reshape(batch.features.shape[0] * stacked, -1)
    clip = steps.clip[:, None]
    first, last = batch.starts[clip] * stacked, batch.lengths[clip] * stacked - 1
    position = steps.position[:, None] * stacked + torch.arange(stacked, device=rows.device)  # (slots, stacked)
    source = ((position + 0.5) / stretch[clip] - 0.5 + skipped[clip] * stacked).clamp(min=0).minimum(last)
    below = source.long()
    before, after = (rows.index_select(0, (first + row).flatten()) for row in (below, (below + 1).minimum(last)))
    features = torch.lerp(before, after, source.frac().reshape(-1, 1).to(rows.dtype)).view_as(batch.features)
    features = features * (steps.position < lengths[steps.clip])[:, None]

    moved = (batch.segments + 0.5 - skipped[:, None, None]) * stretch[:, None, None] - 0.5
    inside = moved.clamp(min=-0.5).minimum(lengths[:, None, None] - 0.5)
    held, whole = inside.diff(dim=2)[..., 0], moved.diff(dim=2)[..., 0]
    labels = torch.where((held > 0) & (held >= trunc_thresh * whole), batch.labels, -1)
    return batch._replace(features=features, lengths=lengths, segments=inside, labels=labels)


def with_noise(batch: Batch, steps: Level, strength: float | Tensor) -> Batch:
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
    deviations = deviations.detach() * (strength / (_ROWS * len(_PERIODS)) ** 0.5)
    return batch._replace(features=torch.addmm(x, weights.to(x.dtype), deviations.to(x.dtype)))


def _drift(length: int, period: int, device: torch.device) -> Tensor:
    """(length, _ROWS): straight lines between standard normal draws that are `period` steps apart."""
    knots = torch.randn(length // period + 3, _ROWS, device=device)
    place = torch.arange(length, device=device) / period + torch.rand((), device=device)
    return torch.lerp(knots[place.long()], knots[place.long() + 1], place.frac()[:, None])
