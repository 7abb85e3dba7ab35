"""Statistics over each clip of a packed sequence, without its padding and without the other clips."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .packing import Level


def sum_by(x: Tensor, index: Tensor, rows: int) -> Tensor:
    """(rows, C) sums of the rows of (n, C) that have the same (n,) index."""
    # Not index_add: that exports to ONNX's ScatterND, whose rows must be distinct.
    return x.new_zeros(rows, x.shape[1]).scatter_add(0, index[:, None].expand_as(x), x)


class ClipGroups(NamedTuple):
    """Which of R groups, each one clip at one level, each of n slots is in. All other slots are in a last group."""

    group: Tensor  # (n,) from 0 to R
    share: Tensor  # (R + 1, 1) float32: 1 / the group's slots; 0 for the last

    @staticmethod
    def of(levels: Sequence[Level]) -> ClipGroups:
        """For the slots of `levels`, end to end."""
        clips = levels[0].starts.shape[0]
        index = [torch.where(each.valid, each.clip + n * clips, len(levels) * clips) for n, each in enumerate(levels)]
        return ClipGroups(torch.cat(index), F.pad(1 / torch.cat([each.lengths for each in levels]), (0, 1))[:, None])

    def mean(self, x: Tensor) -> Tensor:
        """From (n, C) to (R + 1, C), with 0 in the last row."""
        return sum_by(x, self.group, self.share.shape[0]) * self.share

    def spread(self, x: Tensor) -> Tensor:
        """From (R + 1, C) to (n, C)."""
        return x.index_select(0, self.group)


def group_norm(x: Tensor, clips: ClipGroups, groups: int, weight: Tensor, bias: Tensor) -> Tensor:
    """Group normalisation of each clip of (n, C), computed in float32 or better. Slots outside the clips become 0."""
    precise = x.to(torch.promote_types(x.dtype, torch.float32))
    mean, square = (
        clips.mean(power).unflatten(1, (groups, -1)).mean(dim=2, keepdim=True) for power in (precise, precise * precise)
    )
    # The affine map is folded into the few rows of statistics, so that the slots are passed over only once more.
    inside = clips.share[:, None] > 0
    scale = ((square - mean * mean).clamp(min=0) + 1e-5).rsqrt() * inside * weight.view(groups, -1)
    shift = bias.view(groups, -1) * inside - mean * scale
    return torch.addcmul(clips.spread(shift.flatten(1)), precise, clips.spread(scale.flatten(1))).to(x.dtype)
