"""Multi-head self-attention within each clip of a packed sequence."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .fused.gpu import with_kernel
from .packing import Level, round_up

_MASKED = -1e9


def attend(qkv: Tensor, level: Level, radius: int | None, relative: Tensor | None = None) -> Tensor:
    """From (3, n, heads, d) queries, keys and values to (n, heads, d), which is arbitrary outside the clips.

    A query sees the keys of its own clip, at most `radius` slots away if that is set. `relative`
    (heads, 2 radius + 1) is added to the scores by distance.
    """
    if radius is None:
        return _global_attention(qkv, level)
    return window_attention(qkv, level.clip, level.valid, radius, relative)


def _suits_kernel(qkv: Tensor, clip: Tensor, valid: Tensor, radius: int, relative: Tensor | None) -> bool:
    """A window's keys and values have to fit in a GPU's shared memory."""
    return relative is None and radius <= 48 and qkv.shape[3] <= 128


@with_kernel("attention", _suits_kernel)
def window_attention(qkv: Tensor, clip: Tensor, valid: Tensor, radius: int, relative: Tensor | None) -> Tensor:
    """Queries go in blocks, each with one small matrix product, so time and memory grow linearly with length.

    The slots that are not `valid` count as one more clip, so every query sees at least itself.
    """
    (_, count, heads, width), device = qkv.shape, qkv.device
    window = round_up(4 * radius, 32)  # the keys of a block. A softmax is several times slower on ragged rows
    block = window - 2 * radius
    offsets = torch.arange(-radius, block + radius, device=device)
    slots = torch.arange((count + block - 1) // block, device=device)[:, None] * block + offsets
    keys, queries = slots.clamp(0, count - 1), slice(radius, radius + block)  # (blocks, window), and a part of that

    owner = torch.where(valid, clip, -1)[keys].masked_fill(keys != slots, -2)
    distance = offsets - offsets[queries, None]
    hidden = (owner[:, queries, None] != owner[:, None]) | (distance.abs() > radius)
    bias = hidden[:, None].to(qkv.dtype) * _MASKED  # (blocks, 1, block, window)
    if relative is not None:
        bias = bias + relative[:, (distance + radius).clamp(0, 2 * radius)]

    rows = keys[:, None] * heads + torch.arange(heads, device=device)[:, None]  # (blocks, heads, window)
    query, key, value = (
        part.index_select(0, index.flatten()).unflatten(0, index.shape)
        for part, index in zip(qkv.flatten(1, 2).unbind(), (rows[:, :, queries], rows, rows), strict=True)
    )
    scores = torch.add(bias, query @ key.mT, alpha=width**-0.5)
    mixed = (scores.softmax(dim=3) @ value).transpose(1, 2).flatten(0, 1)[:count]
    return mixed.clone(memory_format=torch.contiguous_format)  # torch.compile would compile again for each kind of view


def _global_attention(qkv: Tensor, level: Level) -> Tensor:
    dtype = torch.float32 if qkv.is_cpu else qkv.dtype  # the CPU's bfloat16 backward pass is several times slower
    parts, mask = level.unpack(qkv.transpose(0, 1).to(dtype))
    queries, keys, values = parts.permute(2, 0, 3, 1, 4).unbind()
    mixed = F.scaled_dot_product_attention(queries, keys, values, attn_mask=mask[:, None, None])
    return level.pack(mixed.transpose(1, 2)).to(qkv.dtype)
