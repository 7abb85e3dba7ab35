"""The kernels for `window_attention`. A program takes one head at a block of slots, with the window round that block.

No scores are stored. The backward pass finds them again, from the logarithm of each softmax's denominator.
"""

# mypy: disable-error-code="no-untyped-def"
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_BLOCK = tl.constexpr(32)


@triton.jit
def _places(rows, count, HEADS: tl.constexpr, WIDTH: tl.constexpr, COLUMNS: tl.constexpr):
    """Where this program's head has these rows in a (count, HEADS, WIDTH) tensor, and which of the places exist."""
    rows, columns = rows[:, None], tl.arange(0, COLUMNS)[None, :]
    return (rows * HEADS + tl.program_id(1)) * WIDTH + columns, (rows >= 0) & (rows < count) & (columns < WIDTH)


@triton.jit
def _owners(clip_ptr, valid_ptr, rows, count):
    exists = (rows >= 0) & (rows < count)
    owner = tl.where(
        tl.load(valid_ptr + rows, mask=exists, other=0), tl.load(clip_ptr + rows, mask=exists, other=0), -1
    )
    return tl.where(exists, owner, -2).to(tl.int32)


@triton.jit
def _scores(query, key, queries, keys, clip_ptr, valid_ptr, count, RADIUS: tl.constexpr, SCALE: tl.constexpr):
    together = (
        _owners(clip_ptr, valid_ptr, queries, count)[:, None] == _owners(clip_ptr, valid_ptr, keys, count)[None, :]
    )
    near = tl.abs(queries[:, None] - keys[None, :]) <= RADIUS
    return tl.where(together & near, tl.dot(query, tl.trans(key)) * SCALE, -1e9)


@triton.jit(do_not_specialize=["clip_ptr", "valid_ptr", "count"])
def _attend(
    qkv_ptr, clip_ptr, valid_ptr, result_ptr, log_total_ptr, count, RADIUS: tl.constexpr, WINDOW: tl.constexpr,
    SCALE: tl.constexpr, HEADS: tl.constexpr, WIDTH: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    first, part = tl.program_id(0) * _BLOCK, count * HEADS * WIDTH
    queries, keys = first + tl.arange(0, _BLOCK), first - RADIUS + tl.arange(0, WINDOW)
    at_queries, is_query = _places(queries, count, HEADS, WIDTH, COLUMNS)
    at_keys, is_key = _places(keys, count, HEADS, WIDTH, COLUMNS)
    query = tl.load(qkv_ptr + at_queries, mask=is_query, other=0.0)
    key = tl.load(qkv_ptr + part + at_keys, mask=is_key, other=0.0)
    value = tl.load(qkv_ptr + 2 * part + at_keys, mask=is_key, other=0.0)
    scores = _scores(query, key, queries, keys, clip_ptr, valid_ptr, count, RADIUS, SCALE)
    highest = tl.max(scores, axis=1)
    weights = tl.exp(scores - highest[:, None])
    total = tl.sum(weights, axis=1)
    tl.store(result_ptr + at_queries, tl.dot(weights.to(value.dtype), value) / total[:, None], mask=is_query)
    tl.store(log_total_ptr + queries * HEADS + tl.program_id(1), highest + tl.log(total), mask=queries < count)


@triton.jit
def _gradients(
    qkv_ptr, clip_ptr, valid_ptr, result_ptr, log_total_ptr, gradient_ptr, for_qkv_ptr, count, queries, keys,
    OF_QUERIES: tl.constexpr, RADIUS: tl.constexpr,
    SCALE: tl.constexpr, HEADS: tl.constexpr, WIDTH: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Store the gradients of the queries, or those of the keys and the values."""
    part = count * HEADS * WIDTH
    at_queries, is_query = _places(queries, count, HEADS, WIDTH, COLUMNS)
    at_keys, is_key = _places(keys, count, HEADS, WIDTH, COLUMNS)
    query = tl.load(qkv_ptr + at_queries, mask=is_query, other=0.0)
    key = tl.load(qkv_ptr + part + at_keys, mask=is_key, other=0.0)
    exists = (queries >= 0) & (queries < count)
    log_total = tl.load(log_total_ptr + queries * HEADS + tl.program_id(1), mask=exists, other=0.0)
    weights = tl.exp(_scores(query, key, queries, keys, clip_ptr, valid_ptr, count, RADIUS, SCALE) - log_total[:, None])

    gradient = tl.load(gradient_ptr + at_queries, mask=is_query, other=0.0)
    result = tl.load(result_ptr + at_queries, mask=is_query, other=0.0)
    value = tl.load(qkv_ptr + 2 * part + at_keys, mask=is_key, other=0.0)
    mean = tl.sum(gradient.to(tl.float32) * result.to(tl.float32), axis=1)  # of the weights' gradients, by the weights
    for_scores = (weights * (tl.dot(gradient, tl.trans(value)) - mean[:, None]) * SCALE).to(query.dtype)
    if OF_QUERIES:
        tl.store(for_qkv_ptr + at_queries, tl.dot(for_scores, key), mask=is_query)
    else:
        tl.store(for_qkv_ptr + part + at_keys, tl.dot(tl.trans(for_scores), query), mask=is_key)
        tl.store(for_qkv_ptr + 2 * part + at_keys, tl.dot(tl.trans(weights.to(query.dtype)), gradient), mask=is_key)


@triton.jit(do_not_specialize=["clip_ptr", "valid_ptr", "count"])
def _attend_backward(
    qkv_ptr, clip_ptr, valid_ptr, result_ptr, log_total_ptr, gradient_ptr, for_qkv_ptr, count,
    RADIUS: tl.constexpr, WINDOW: tl.constexpr,
    SCALE: tl.constexpr, HEADS: tl.constexpr, WIDTH: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """The block's slots are first the queries and then the keys, so no two programs write to one place."""
    first = tl.program_id(0) * _BLOCK
    block, window = first + tl.arange(0, _BLOCK), first - RADIUS + tl.arange(0, WINDOW)
    _gradients(
        qkv_ptr, clip_ptr, valid_ptr, result_ptr, log_total_ptr, gradient_ptr, for_qkv_ptr, count,
        block, window, True, RADIUS, SCALE, HEADS, WIDTH, COLUMNS,
    )  # fmt: skip
    _gradients(
        qkv_ptr, clip_ptr, valid_ptr, result_ptr, log_total_ptr, gradient_ptr, for_qkv_ptr, count,
        window, block, False, RADIUS, SCALE, HEADS, WIDTH, COLUMNS,
    )  # fmt: skip


class _WindowAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, clip: Tensor, valid: Tensor, radius: int) -> Tensor:
        _, count, heads, width = qkv.shape
        ctx.grid = triton.cdiv(count, _BLOCK.value), heads
        ctx.options = {
            "RADIUS": radius,
            "WINDOW": triton.next_power_of_2(_BLOCK.value + 2 * radius),
            "SCALE": width**-0.5,
            "HEADS": heads,
            "WIDTH": width,
            "COLUMNS": max(triton.next_power_of_2(width), 16),
            "num_warps": 8,
        }
        result, log_total = qkv.new_empty(count, heads, width), qkv.new_empty(count, heads, dtype=torch.float32)
        _attend[ctx.grid](qkv, clip, valid, result, log_total, count, **ctx.options)
        ctx.save_for_backward(qkv, clip, valid, result, log_total)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        for_qkv = gradient.new_empty(3, *gradient.shape)
        _attend_backward[ctx.grid](*ctx.saved_tensors, gradient.contiguous(), for_qkv, len(gradient), **ctx.options)
        return for_qkv, None, None, None


def window_attention(qkv: Tensor, clip: Tensor, valid: Tensor, radius: int, relative: None) -> Tensor:
    return _WindowAttention.apply(qkv.contiguous(), clip.contiguous(), valid.contiguous(), radius)
