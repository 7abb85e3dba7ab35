"""Which annotated segment each point is trained to find."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.fused import gpu
from ..ops.packing import Batch, Points


class Targets(NamedTuple):
    classes: Tensor  # (P, K) 0 or 1; several are 1 where the shortest segments are equally long
    offsets: Tensor  # (P, 2) distances to the start and the end, in strides; 1 at points that are not positive
    positive: Tensor  # (P,) bool


def matches(position: Tensor, stride: Tensor, ranges: Tensor, segments: Tensor, radius: float | None) -> Tensor:
    """Whether a point may be trained on a segment. Arguments broadcast; `ranges` and `segments` end in a pair.

    The point must lie inside the segment, within `radius` strides of its centre (if given), and have the distance to
    its further end within the point's range.
    """
    left, right = position - segments[..., 0], segments[..., 1] - position
    reach = torch.maximum(left, right)
    matched = (torch.minimum(left, right) > 0) & (reach >= ranges[..., 0]) & (reach <= ranges[..., 1])
    if radius is not None:
        matched = matched & ((position - segments.mean(dim=-1)).abs() < stride * radius)
    return matched


@torch.no_grad()
def assign(points: Points, batch: Batch, ranges: Tensor, radius: float | None, classes: int) -> Targets:
    """Give each point the shortest segment that it matches. `ranges` is (levels, 2), in feature steps."""
    arguments = points, batch, ranges, radius, classes

    def with_kernel() -> Targets:
        from ..ops.fused import targets

        return Targets(*targets.assign(*arguments))

    def check() -> None:
        torch.testing.assert_close(with_kernel(), _assign(*arguments))

    if gpu.has_kernels(batch.features) and gpu.works("assign", ranges.device, [batch.labels.shape[1]], check):
        return with_kernel()
    return _assign(*arguments)


def _assign(points: Points, batch: Batch, ranges: Tensor, radius: float | None, classes: int) -> Targets:
    segments, labels = batch.segments.index_select(0, points.clip), batch.labels.index_select(0, points.clip)
    position, stride = points.position[:, None].float(), points.stride[:, None].float()
    matched = matches(position, stride, ranges[points.level, None], segments, radius)
    matched = matched & (labels >= 0) & points.valid[:, None]  # (P, G)
    lengths = torch.where(matched, segments[..., 1] - segments[..., 0], torch.inf)
    shortest, choice = lengths.min(dim=1, keepdim=True)
    chosen = (matched & (lengths <= shortest + 1e-3)).float()
    counts = chosen.new_zeros(chosen.shape[0], classes).scatter_add_(1, labels.clamp(min=0), chosen)
    start, end = segments.gather(1, choice[:, :, None].expand(-1, 1, 2)).unbind(dim=2)
    positive = shortest < torch.inf
    offsets = torch.where(positive, torch.cat([position - start, end - position], dim=1) / stride, 1)
    return Targets(counts.clamp(max=1), offsets, positive[:, 0])
