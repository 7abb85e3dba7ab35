"""The kernels for `add_branch`."""

# mypy: disable-error-code="no-untyped-def"
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .tiles import load, load_vector, store, store_share, tile, tiling


@triton.jit
def _gate(keep_ptr, clip_ptr, draws_ptr, drop, rows, count):
    draw = tl.load(draws_ptr + tl.load(clip_ptr + rows, mask=rows < count, other=0))
    return load_vector(keep_ptr, rows, count) * tl.where(draw >= drop, 1 / (1 - drop), 0.0)


@triton.jit(do_not_specialize=["keep_ptr", "clip_ptr", "count"])
def _add(
    skip_ptr, branch_ptr, scale_ptr, keep_ptr, clip_ptr, draws_ptr, result_ptr, drop, count,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    rows, columns = tile(tl.program_id(0), ROWS, COLUMNS)
    factor = load_vector(scale_ptr, columns, WIDTH) * _gate(keep_ptr, clip_ptr, draws_ptr, drop, rows, count)
    result = load(skip_ptr, rows, columns, count, WIDTH) + load(branch_ptr, rows, columns, count, WIDTH) * factor
    store(result_ptr, rows, columns, count, WIDTH, result)


@triton.jit(do_not_specialize=["keep_ptr", "clip_ptr", "count"])
def _add_backward(
    branch_ptr, scale_ptr, keep_ptr, clip_ptr, draws_ptr, gradient_ptr, for_branch_ptr, shares_ptr, drop, count,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    rows, columns = tile(tl.program_id(0), ROWS, COLUMNS)
    gated = load(gradient_ptr, rows, columns, count, WIDTH) * _gate(keep_ptr, clip_ptr, draws_ptr, drop, rows, count)
    store(for_branch_ptr, rows, columns, count, WIDTH, gated * load_vector(scale_ptr, columns, WIDTH))
    branch = load(branch_ptr, rows, columns, count, WIDTH)
    store_share(shares_ptr + tl.program_id(0) * WIDTH, columns, WIDTH, gated * branch)


class _AddBranch(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, drop: float, skip: Tensor, *others: Tensor) -> Tensor:
        ctx.drop = drop
        ctx.save_for_backward(*others)
        result, (tiles, options) = torch.empty_like(skip), tiling(*skip.shape)
        _add[(tiles,)](skip, *others, result, drop, len(skip), **options)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        gradient, (count, width) = gradient.contiguous(), gradient.shape
        tiles, options = tiling(count, width)
        for_branch, shares = torch.empty_like(gradient), gradient.new_empty(tiles, width)
        _add_backward[(tiles,)](*ctx.saved_tensors, gradient, for_branch, shares, ctx.drop, count, **options)
        return None, gradient, for_branch, shares.sum(dim=0), None, None, None


def add_branch(
    skip: Tensor, branch: Tensor, scale: Tensor, keep: Tensor, clip: Tensor, draws: Tensor, drop: float
) -> Tensor:
    return _AddBranch.apply(drop, *(each.contiguous() for each in (skip, branch, scale, keep, clip, draws)))
