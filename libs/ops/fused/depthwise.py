"""The kernels for `depthwise_norms`.

The parameters come as one table with a row for each of the S parts: the (C, TAPS) filter, the weight and the bias.
"""

# mypy: disable-error-code="no-untyped-def"
from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .normalisation import normalise, normalise_backward
from .tiles import load, load_vector, store, store_share, tile, tiling


@triton.jit
def _convolve(x_ptr, filter_ptr, rows, columns, count, STRIDE: tl.constexpr, TAPS: tl.constexpr, WIDTH: tl.constexpr):
    total = tl.zeros((rows.shape[0], columns.shape[1]), tl.float32)
    for tap in tl.static_range(TAPS):
        x = load(x_ptr, rows * STRIDE + tap - TAPS // 2, columns, count, WIDTH)
        total += x * load_vector(filter_ptr, columns * TAPS + tap, WIDTH * TAPS)
    return total


@triton.jit(do_not_specialize=["count", "results"])
def _depthwise(
    x_ptr, table_ptr, result_ptr, count, results, PARTS: tl.constexpr, STRIDE: tl.constexpr, TAPS: tl.constexpr,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    part = tl.program_id(0) % PARTS
    rows, columns = tile(tl.program_id(0) // PARTS, ROWS, COLUMNS)
    table_ptr += part * (TAPS + 2) * WIDTH
    normalised, _ = normalise(_convolve(x_ptr, table_ptr, rows, columns, count, STRIDE, TAPS, WIDTH), columns, WIDTH)
    weight = load_vector(table_ptr + TAPS * WIDTH, columns, WIDTH)
    bias = load_vector(table_ptr + (TAPS + 1) * WIDTH, columns, WIDTH)
    store(result_ptr + part * results * WIDTH, rows, columns, results, WIDTH, normalised * weight + bias)


@triton.jit(do_not_specialize=["count", "results"])
def _back_through_norms(
    x_ptr, table_ptr, gradient_ptr, for_convolved_ptr, shares_ptr, count, results,
    PARTS: tl.constexpr, STRIDE: tl.constexpr, TAPS: tl.constexpr,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """The gradients of the table and of the convolutions' results."""
    part = tl.program_id(0) % PARTS
    rows, columns = tile(tl.program_id(0) // PARTS, ROWS, COLUMNS)
    table_ptr += part * (TAPS + 2) * WIDTH
    shares_ptr += tl.program_id(0) * (TAPS + 2) * WIDTH
    convolved = _convolve(x_ptr, table_ptr, rows, columns, count, STRIDE, TAPS, WIDTH)
    normalised, factor = normalise(convolved, columns, WIDTH)
    gradient = load(gradient_ptr + part * results * WIDTH, rows, columns, results, WIDTH)
    store_share(shares_ptr + TAPS * WIDTH, columns, WIDTH, gradient * normalised)
    store_share(shares_ptr + (TAPS + 1) * WIDTH, columns, WIDTH, gradient)
    weight = load_vector(table_ptr + TAPS * WIDTH, columns, WIDTH)
    for_convolved = normalise_backward(gradient * weight, normalised, factor, WIDTH)
    store(for_convolved_ptr + part * results * WIDTH, rows, columns, results, WIDTH, for_convolved)
    for tap in tl.static_range(TAPS):
        x = load(x_ptr, rows * STRIDE + tap - TAPS // 2, columns, count, WIDTH)
        store_share(shares_ptr, columns * TAPS + tap, WIDTH * TAPS, for_convolved * x)


@triton.jit(do_not_specialize=["count", "results"])
def _back_through_filters(
    table_ptr, for_convolved_ptr, for_x_ptr, count, results,
    PARTS: tl.constexpr, STRIDE: tl.constexpr, TAPS: tl.constexpr,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    rows, columns = tile(tl.program_id(0), ROWS, COLUMNS)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for part in range(PARTS):
        for tap in tl.static_range(TAPS):
            centre = rows + TAPS // 2 - tap
            reader = tl.where(centre % STRIDE == 0, centre // STRIDE, -1)  # the result that read this row by this tap
            gradient = load(for_convolved_ptr + part * results * WIDTH, reader, columns, results, WIDTH)
            total += gradient * load_vector(table_ptr + part * (TAPS + 2) * WIDTH, columns * TAPS + tap, WIDTH * TAPS)
    store(for_x_ptr, rows, columns, count, WIDTH, total)


class _DepthwiseNorms(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, table: Tensor, stride: int) -> Tensor:
        (count, width), parts, results = x.shape, len(table), triton.cdiv(len(x), stride)
        tiles, options = tiling(results, width)
        ctx.options = {"PARTS": parts, "STRIDE": stride, "TAPS": table.shape[1] // width - 2, **options}
        ctx.save_for_backward(x, table)
        result = x.new_empty(parts, results, width)
        _depthwise[(tiles * parts,)](x, table, result, count, results, **ctx.options)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, table), (parts, results, width) = ctx.saved_tensors, gradient.shape
        (tiles, _), (input_tiles, _) = tiling(results, width), tiling(len(x), width)
        for_convolved, for_x, shares = (
            x.new_empty(gradient.shape),
            torch.empty_like(x),
            x.new_empty(tiles, *table.shape),
        )
        _back_through_norms[(tiles * parts,)](
            x, table, gradient.contiguous(), for_convolved, shares, len(x), results, **ctx.options
        )
        _back_through_filters[(input_tiles,)](table, for_convolved, for_x, len(x), results, **ctx.options)
        return for_x, shares.sum(dim=0), None


def depthwise_norms(
    x: Tensor, filters: Sequence[Tensor], weights: Sequence[Tensor], biases: Sequence[Tensor], stride: int
) -> Tensor:
    table = torch.cat([each.flatten() for part in zip(filters, weights, biases, strict=True) for each in part])
    return _DepthwiseNorms.apply(x.contiguous(), table.view(len(filters), -1), stride)
