"""The kernels for `layer_norm`. The backward pass normalises again, which costs less than reading a stored result."""

# mypy: disable-error-code="no-untyped-def"
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..normalisation import EPSILON
from .tiles import load, load_vector, store, store_share, tile, tiling

_EPSILON = tl.constexpr(EPSILON)


@triton.jit
def normalise(x, columns, WIDTH: tl.constexpr):
    """Rows of mean 0 and deviation 1, and the factor that gave them that."""
    centred = tl.where(columns < WIDTH, x - tl.sum(x, axis=1, keep_dims=True) / WIDTH, 0.0)
    factor = tl.rsqrt(tl.sum(centred * centred, axis=1, keep_dims=True) / WIDTH + _EPSILON)
    return centred * factor, factor


@triton.jit
def normalise_backward(gradient, normalised, factor, WIDTH: tl.constexpr):
    along = tl.sum(gradient * normalised, axis=1, keep_dims=True)
    return (gradient - (tl.sum(gradient, axis=1, keep_dims=True) + normalised * along) / WIDTH) * factor


@triton.jit
def _masked(x, mask_ptr, rows, count):
    if mask_ptr is not None:
        x *= load_vector(mask_ptr, rows, count)
    return x


@triton.jit(do_not_specialize=["before_ptr", "after_ptr", "count"])
def _norm(
    x_ptr, weight_ptr, bias_ptr, before_ptr, after_ptr, result_ptr, count,
    RELU: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    rows, columns = tile(tl.program_id(0), ROWS, COLUMNS)
    x = _masked(load(x_ptr, rows, columns, count, WIDTH), before_ptr, rows, count)
    normalised, _ = normalise(x, columns, WIDTH)
    result = normalised * load_vector(weight_ptr, columns, WIDTH) + load_vector(bias_ptr, columns, WIDTH)
    if RELU:
        result = tl.where(result < 0, 0.0, result)  # unlike a maximum, this hands a NaN on
    store(result_ptr, rows, columns, count, WIDTH, _masked(result, after_ptr, rows, count))


@triton.jit(do_not_specialize=["before_ptr", "after_ptr", "count"])
def _norm_backward(
    x_ptr, weight_ptr, bias_ptr, before_ptr, after_ptr, gradient_ptr, for_x_ptr, shares_ptr, count,
    RELU: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    rows, columns = tile(tl.program_id(0), ROWS, COLUMNS)
    x = _masked(load(x_ptr, rows, columns, count, WIDTH), before_ptr, rows, count)
    normalised, factor = normalise(x, columns, WIDTH)
    weight = load_vector(weight_ptr, columns, WIDTH)
    gradient = _masked(load(gradient_ptr, rows, columns, count, WIDTH), after_ptr, rows, count)
    if RELU:
        gradient = tl.where(normalised * weight + load_vector(bias_ptr, columns, WIDTH) > 0, gradient, 0.0)
    shares_ptr += tl.program_id(0) * 2 * WIDTH
    store_share(shares_ptr, columns, WIDTH, gradient * normalised)
    store_share(shares_ptr + WIDTH, columns, WIDTH, gradient)
    for_x = normalise_backward(gradient * weight, normalised, factor, WIDTH)
    store(for_x_ptr, rows, columns, count, WIDTH, _masked(for_x, before_ptr, rows, count))


class _LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, relu: bool, x: Tensor, *others: Tensor | None) -> Tensor:
        ctx.relu = relu
        ctx.save_for_backward(x, *others)
        result, (tiles, options) = torch.empty_like(x), tiling(*x.shape)
        _norm[(tiles,)](x, *others, result, len(x), RELU=relu, **options)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, *others = ctx.saved_tensors
        tiles, options = tiling(*x.shape)
        for_x, shares = torch.empty_like(x), x.new_empty(tiles, 2, *weight.shape)
        _norm_backward[(tiles,)](
            x, weight, *others, gradient.contiguous(), for_x, shares, len(x), RELU=ctx.relu, **options
        )
        for_weight, for_bias = shares.sum(dim=0).unbind()
        return None, for_x, for_weight, for_bias, None, None


def layer_norm(
    x: Tensor, weight: Tensor, bias: Tensor, before: Tensor | None, after: Tensor | None, relu: bool
) -> Tensor:
    masks = (None if mask is None else mask.contiguous() for mask in (before, after))
    return _LayerNorm.apply(relu, x.contiguous(), weight, bias, *masks)
