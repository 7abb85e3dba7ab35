"""The kernels for `masked_max_pool`."""

# mypy: disable-error-code="no-untyped-def"
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .tiles import load, load_vector, store, tile, tiling


@triton.jit(do_not_specialize=["readable_ptr", "keep_ptr", "count", "results"])
def _pool(
    x_ptr, readable_ptr, keep_ptr, result_ptr, winners_ptr, count, results,
    STRIDE: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """`winners` is the place of each maximum in its window, or -1 where the result is not kept."""
    rows, columns = tile(tl.program_id(0), ROWS, COLUMNS)
    best, winner = tl.full((ROWS, COLUMNS), -1e9, tl.float32), tl.full((ROWS, COLUMNS), -1, tl.int32)
    kept = load_vector(keep_ptr, rows, results) > 0
    for place in tl.static_range(STRIDE + 1):
        source = rows * STRIDE + place - STRIDE // 2
        x = load(x_ptr, source, columns, count, WIDTH)
        wins = kept & (load_vector(readable_ptr, source, count) > 0) & (x > best)
        best, winner = tl.where(wins, x, best), tl.where(wins, place, winner)
    store(result_ptr, rows, columns, results, WIDTH, tl.where(kept, best, 0.0))
    store(winners_ptr, rows, columns, results, WIDTH, winner)


@triton.jit(do_not_specialize=["count", "results"])
def _pool_backward(
    winners_ptr, gradient_ptr, for_x_ptr, count, results,
    STRIDE: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    rows, columns = tile(tl.program_id(0), ROWS, COLUMNS)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for earlier in tl.static_range(2):  # neighbouring windows share a row
        window = (rows + STRIDE // 2) // STRIDE - earlier
        won = load(winners_ptr, window, columns, results, WIDTH) == rows + STRIDE // 2 - window * STRIDE
        total += tl.where(won, load(gradient_ptr, window, columns, results, WIDTH), 0.0)
    store(for_x_ptr, rows, columns, count, WIDTH, total)


class _MaxPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, readable: Tensor, keep: Tensor, stride: int) -> Tensor:
        result = x.new_empty(len(keep), x.shape[1])
        winners, (tiles, options) = torch.empty_like(result, dtype=torch.int8), tiling(*result.shape)
        _pool[(tiles,)](x, readable, keep, result, winners, len(x), len(result), STRIDE=stride, **options)
        ctx.shape, ctx.stride = x.shape, stride
        ctx.save_for_backward(winners)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (winners,), for_x, (tiles, options) = ctx.saved_tensors, gradient.new_empty(ctx.shape), tiling(*ctx.shape)
        _pool_backward[(tiles,)](
            winners, gradient.contiguous(), for_x, len(for_x), len(winners), STRIDE=ctx.stride, **options
        )
        return for_x, None, None, None


def masked_max_pool(x: Tensor, readable: Tensor, keep: Tensor, stride: int) -> Tensor:
    return _MaxPool.apply(x.contiguous(), readable.contiguous(), keep.contiguous(), stride)
