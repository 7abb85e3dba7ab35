"""AFSD's boundary pooling: the maximum of each channel over a region round a proposal's start or end."""

import torch
import torch.nn.functional as F
from torch import Tensor

_ROW_BITS = 16
MAX_REGION = 2**_ROW_BITS


def boundary_pool(x: Tensor, proposals: Tensor, widths: Tensor, starts: Tensor, lengths: Tensor, limit: int) -> Tensor:
    """(Q, C) maxima: of the first half of the channels round each start, and of the second half round each end.

    `x` is (n, C) and not negative, as after a ReLU. A proposal belongs to the clip that has `lengths` (Q,) rows from
    row `starts` (Q,). `proposals` (Q, 2) count rows from there, and `widths` (Q,) are their lengths. A region reaches a
    quarter of the width inwards and a tenth outwards, at least one row each, and is cut to the clip. No clip should
    have over `limit` rows, at most `MAX_REGION`: a longer region is cut to that. Only `x` gets a gradient.
    """
    proposals, widths = proposals.detach(), widths.detach()
    inner, outer = (widths / 4).clamp(min=1), (widths / 10).clamp(min=1)
    ends = torch.stack([proposals - torch.stack([outer, inner], 1), proposals + torch.stack([inner, outer], 1)])
    # Clamped as integers, so that even a NaN, which the trainer then reports, indexes inside the clip.
    first, last = (ends.round().long().clamp(min=0).minimum(lengths[:, None] - 1) + starts[:, None]).unbind()
    last = last.clamp(first, first + (limit - 1))
    sides = x.unflatten(1, (2, -1))
    if not x.requires_grad or torch.compiler.is_exporting():
        return _range_max(sides, first, last, limit).flatten(1)
    return sides.gather(0, _range_argmax(sides.detach(), first, last, limit)).flatten(1)


def _range_max(x: Tensor, first: Tensor, last: Tensor, limit: int) -> Tensor:
    """(Q, 2, H) maxima of (n, 2, H) over the rows from `first` to `last`, both (Q, 2) and included.

    A sparse table holds the maximum of every 1, 2, 4, ... neighbouring rows, and two of its entries cover any range.
    """
    rows, depth = x.shape[0], max((limit - 1).bit_length(), 1)
    table = [F.pad(x, (0, 0, 0, 0, 0, 2 ** (depth - 1)))]
    for level in range(depth - 1):
        table.append(torch.maximum(table[-1][: -(2**level)], table[-1][2**level :]))
    entries = torch.stack([part[:rows] for part in table]).flatten(0, 2)
    sizes = 2 ** torch.arange(depth, device=x.device)
    levels = ((last - first)[..., None] >= sizes[1:]).sum(dim=-1)
    index = (torch.stack([first, last + 1 - sizes[levels]]) + levels * rows) * 2 + torch.arange(2, device=x.device)
    return torch.maximum(*entries.index_select(0, index.flatten()).unflatten(0, index.shape).unbind())


def _range_argmax(x: Tensor, first: Tensor, last: Tensor, limit: int) -> Tensor:
    """The rows of `_range_max`. With those the backward pass is one scatter, and the table need not be kept for it."""
    # The bits of floats that are not negative sort as the floats do. The low bits of the row are appended to them.
    bits = x.view(torch.int16).int() if x.element_size() == 2 else x.float().view(torch.int32).long()
    rows = torch.arange(x.shape[0], device=x.device, dtype=bits.dtype) & (MAX_REGION - 1)
    keys = _range_max(torch.add(rows[:, None, None], bits, alpha=MAX_REGION), first, last, limit)
    origin = first[..., None].to(keys.dtype)
    return (((keys - origin) & (MAX_REGION - 1)) + origin).long()
