"""The kernel for `assign` in modeling/targets.py. A program compares some points with all segments of their clips."""

# mypy: disable-error-code="no-untyped-def"
import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..packing import Batch, Points
from .tiles import load_vector, tile, tiling

_UNMATCHED = tl.constexpr(1e30)


@triton.jit(do_not_specialize=["count"])
def _assign(
    level_ptr, stride_ptr, clip_ptr, position_ptr, valid_ptr, segments_ptr, labels_ptr, ranges_ptr,
    classes_ptr, offsets_ptr, positive_ptr, count, classes, radius,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    rows, columns = tile(tl.program_id(0), ROWS, COLUMNS)
    exists = rows < count
    position, stride = load_vector(position_ptr, rows, count), tl.maximum(load_vector(stride_ptr, rows, count), 1)
    ranges_ptr += 2 * tl.load(level_ptr + rows, mask=exists, other=0)
    at = tl.load(clip_ptr + rows, mask=exists, other=0).to(tl.int32) * WIDTH + columns
    label = tl.load(labels_ptr + at, mask=columns < WIDTH, other=-1).to(tl.int32)
    start = tl.load(segments_ptr + 2 * at, mask=columns < WIDTH, other=0.0)
    end = tl.load(segments_ptr + 2 * at + 1, mask=columns < WIDTH, other=0.0)

    left, right = position - start, end - position
    reach = tl.maximum(left, right)
    matched = (tl.minimum(left, right) > 0) & (reach >= tl.load(ranges_ptr)) & (reach <= tl.load(ranges_ptr + 1))
    matched &= tl.abs(position - (start + end) * 0.5) < stride * radius
    matched &= (label >= 0) & (load_vector(valid_ptr, rows, count) > 0)
    lengths = tl.where(matched, end - start, _UNMATCHED)
    shortest = tl.min(lengths, axis=1, keep_dims=True)
    tl.store(classes_ptr + rows * classes + label, 1.0, mask=matched & (lengths <= shortest + 1e-3))

    chosen = columns == tl.min(tl.where(lengths == shortest, columns, COLUMNS), axis=1, keep_dims=True)
    positive = shortest < _UNMATCHED
    to_start = tl.sum(tl.where(chosen, left, 0.0), axis=1, keep_dims=True)
    to_end = tl.sum(tl.where(chosen, right, 0.0), axis=1, keep_dims=True)
    tl.store(offsets_ptr + 2 * rows, tl.where(positive, to_start / stride, 1.0), mask=exists)
    tl.store(offsets_ptr + 2 * rows + 1, tl.where(positive, to_end / stride, 1.0), mask=exists)
    tl.store(positive_ptr + rows, positive, mask=exists)


def assign(
    points: Points, batch: Batch, ranges: Tensor, radius: float | None, classes: int
) -> tuple[Tensor, Tensor, Tensor]:
    count = len(points.clip)
    inputs = (
        points.level,
        points.stride,
        points.clip,
        points.position,
        points.valid,
        batch.segments,
        batch.labels,
        ranges,
    )
    results = ranges.new_zeros(count, classes), ranges.new_empty(count, 2), ranges.new_empty(count, dtype=torch.bool)
    tiles, options = tiling(count, batch.labels.shape[1])
    radius = math.inf if radius is None else float(radius)
    _assign[(tiles,)](*(each.contiguous() for each in inputs), *results, count, classes, radius, **options)
    return results
