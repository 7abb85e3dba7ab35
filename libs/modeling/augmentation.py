"""Changes of speed for the clips of a training batch. Its shapes stay, so they run inside a CUDA graph."""

import math

import torch

from ..ops.packing import Batch, Level


@torch.no_grad()
def with_speed(batch: Batch, steps: Level, most: float, trunc_thresh: float) -> Batch:
    """Play each clip up to `most` times as fast or as slowly, with its segments.

    A faster clip gets shorter. Of a slower one, a random stretch is kept that fits its slots, and with it the segments
    that have `trunc_thresh` of their length inside.
    """
    draws = torch.rand(2, batch.starts.shape[0], device=batch.starts.device)
    stretch = ((2 * draws[0] - 1) * math.log(most)).exp()
    lengths = (batch.lengths * stretch).long().clamp(min=1).minimum(batch.lengths)
    skipped = draws[1] * (batch.lengths - lengths / stretch).clamp(min=0)  # old steps before the new clip

    clip, last = steps.clip, (batch.lengths - 1)[steps.clip]
    source = ((steps.position + 0.5) / stretch[clip] - 0.5 + skipped[clip]).clamp(min=0).minimum(last)
    below = source.long()
    before, after = (
        batch.features.index_select(0, batch.starts[clip] + row) for row in (below, (below + 1).minimum(last))
    )
    features = torch.lerp(before, after, source.frac()[:, None].to(batch.features.dtype))
    features = features * (steps.position < lengths[clip])[:, None]

    moved = (batch.segments + 0.5 - skipped[:, None, None]) * stretch[:, None, None] - 0.5
    inside = moved.clamp(min=-0.5).minimum(lengths[:, None, None] - 0.5)
    held, whole = inside.diff(dim=2)[..., 0], moved.diff(dim=2)[..., 0]
    labels = torch.where((held > 0) & (held >= trunc_thresh * whole), batch.labels, -1)
    return batch._replace(features=features, lengths=lengths, segments=inside, labels=labels)
