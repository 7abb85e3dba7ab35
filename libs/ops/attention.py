"""Multi-head self-attention within each clip of a packed sequence."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .packing import Level

_BLOCK = 32  # queries that share one gathered set of keys
_MASKED = -1e9  # finite, so that a query outside every clip gives a number


class Neighbourhood:
    """The keys that each query of a level may see: those of its own clip, at most `radius` slots away if that is set.

    Queries go in blocks, each with one small matrix product, so time and memory grow linearly with length.
    """

    def __init__(self, level: Level, radius: int | None) -> None:
        self.level, self.radius = level, radius
        if radius is None:
            return
        count, device = level.clip.shape[0], level.clip.device
        first = torch.arange((count + _BLOCK - 1) // _BLOCK, device=device)[:, None] * _BLOCK
        queries, keys = torch.arange(_BLOCK, device=device), torch.arange(-radius, _BLOCK + radius, device=device)
        self.distance = keys - queries[:, None]  # (block, window)
        self.queries, self.keys = (first + queries).clamp(max=count - 1), (first + keys).clamp(0, count - 1)
        real = (self.keys == first + keys) & level.valid[self.keys]
        owner = torch.where(real, level.clip[self.keys], -1)
        allowed = (level.clip[self.queries][:, :, None] == owner[:, None]) & (self.distance.abs() <= radius)
        self.bias = (~allowed[:, None]).to(level.keep.dtype) * _MASKED  # (blocks, 1, block, window)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, relative: Tensor | None = None) -> Tensor:
        """Inputs and result are (n, heads, d). `relative` (heads, 2 radius + 1) is added to the scores by distance."""
        if self.radius is None:
            return self._attend_globally(query, key, value)
        count = query.shape[0]
        query, key, value = _gather(query, self.queries), _gather(key, self.keys), _gather(value, self.keys)
        bias = self.bias
        if relative is not None:
            bias = bias + relative[:, (self.distance + self.radius).clamp(0, 2 * self.radius)]
        scores = torch.add(bias, query @ key.transpose(2, 3), alpha=query.shape[3] ** -0.5)
        return (scores.softmax(dim=3) @ value).transpose(1, 2).flatten(0, 1)[:count]

    def _attend_globally(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        dtype = (
            torch.float32 if query.is_cpu else query.dtype
        )  # the CPU's bfloat16 backward pass is several times slower
        parts, mask = self.level.unpack(torch.stack([query, key, value], dim=1).to(dtype))
        queries, keys, values = parts.permute(2, 0, 3, 1, 4).unbind()
        mixed = F.scaled_dot_product_attention(queries, keys, values, attn_mask=mask[:, None, None])
        return self.level.pack(mixed.transpose(1, 2)).to(query.dtype)


def _gather(x: Tensor, index: Tensor) -> Tensor:
    """From (n, heads, d) and (blocks, m) to (blocks, heads, m, d)."""
    return x.index_select(0, index.flatten()).unflatten(0, index.shape).transpose(1, 2)
