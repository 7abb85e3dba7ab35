"""Videos of different lengths as one sequence, so that no layer works on padding.

Each video starts at a multiple of the coarsest stride, which lets every level of a pyramid be a plain strided view of
the one below. A video is followed by a short *halo* and then by a *gap* of zeros. The halo is for ActionFormer, whose
convolutions read the padding next to a video, where its norms have left their bias; its checkpoints rely on that.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor


def round_up(value: int, multiple: int) -> int:
    return (value + multiple - 1) // multiple * multiple


@dataclass(frozen=True)
class Packing:
    """How a detector wants its videos laid out. Lengths are in feature steps."""

    strides: tuple[int, ...]  # of every level, from 1
    radius: int  # slots that the widest kernel reaches to either side
    min_length: int  # the length to which a short video counts as padded
    divisor: int  # a longer video counts as padded to a multiple of this
    chunk: int  # a video longer than this is predicted in chunks of this length
    context: int  # steps at each inner end of a chunk that the neighbouring chunk covers too
    halo: bool = False  # whether layers read the padding next to a video
    keep_context: bool = False  # whether candidates from a chunk's context are kept, for NMS to merge

    def padded_length(self, length: int) -> int:
        return self.min_length if length <= self.min_length else round_up(length, self.divisor)

    def footprint(self, length: int, limit: int) -> int:
        """Slots that `length` steps take with halo and gap, if the padding ends `limit` steps from their start."""
        coarsest = self.strides[-1]
        body, margin = round_up(length, coarsest), self.radius * coarsest
        return body + self.halo * min(margin, max(round_up(limit, coarsest) - body, 0)) + margin


class Batch(NamedTuple):
    """B clips packed into N slots, with up to G segments each."""

    features: Tensor  # (N, D), zero outside the clips
    starts: Tensor  # (B,) first slot of each clip
    lengths: Tensor  # (B,) steps
    offsets: Tensor  # (B,) steps of the video before the clip; 0 except for chunks
    padded: Tensor  # (B,) `Packing.padded_length` of the video
    segments: Tensor  # (B, G, 2) steps from the start of the clip
    labels: Tensor  # (B, G); -1 where there is no segment
    span: int  # a multiple of the coarsest stride that no clip's length exceeds
    filmed: Any = ()  # each clip's pictures, until an extractor that is being trained has filled `features`

    def to(self, device: torch.device) -> Batch:
        moved = {name: tensor.to(device, non_blocking=True) for name, tensor in self.tensors().items()}
        return Batch(**moved, span=self.span, filmed=self.filmed)

    def tensors(self) -> dict[str, Tensor]:
        """The fields that are tensors, by name."""
        return {name: value for name, value in self._asdict().items() if isinstance(value, Tensor)}


class Level(NamedTuple):
    """The n = N / stride slots of one level of a pyramid."""

    stride: int
    clip: Tensor  # (n,) the clip that each slot belongs to or follows
    position: Tensor  # (n,) steps from the start of that clip
    valid: Tensor  # (n,) bool: inside the clip
    keep: Tensor  # (n, 1) `valid` as a factor for a layer's output
    readable: Tensor  # (n, 1) factor for a convolution's input: 1 inside the clip and its halo
    starts: Tensor  # (B,) first slot of each clip
    lengths: Tensor  # (B,) valid slots of each clip
    span: int  # no clip has more valid slots

    def unpack(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """From (n, ...) to (B, span, ...), with a (B, span) mask. Masked entries hold arbitrary values."""
        steps = torch.arange(self.span, device=x.device)
        index = (self.starts[:, None] + steps).clamp(max=x.shape[0] - 1)
        return x.index_select(0, index.flatten()).unflatten(0, index.shape), steps < self.lengths[:, None]

    def pack(self, x: Tensor) -> Tensor:
        """From (B, span, ...) to (n, ...). Slots that are not valid hold arbitrary values."""
        index = self.clip * self.span + (self.position // self.stride).clamp(max=self.span - 1)
        return x.flatten(0, 1).index_select(0, index)


class Points(NamedTuple):
    """The P slots of several levels, end to end, as shared heads see them. Fields are as in `Level`."""

    level: Tensor
    stride: Tensor
    clip: Tensor
    position: Tensor
    valid: Tensor
    keep: Tensor
    readable: Tensor


def pyramid(batch: Batch, packing: Packing) -> list[Level]:
    """Where the clips lie at every level. Shapes depend only on the batch's shapes."""
    device, counts = (
        batch.starts.device,
        [(batch.features.shape[0] + stride - 1) // stride for stride in packing.strides],
    )
    # All levels are worked out end to end, in the operators that one of them would take.
    strides = torch.stack([batch.starts.new_full((1,), stride) for stride in packing.strides])
    first_level = torch.arange(counts[0], device=device)
    slots = torch.cat([first_level[::stride] for stride in packing.strides])
    clip = (slots[:, None] >= batch.starts[1:]).sum(dim=1)
    position = slots - batch.starts[clip]
    beyond = position - batch.lengths[clip]
    valid = beyond < 0
    readable = keep = valid[:, None].to(batch.features.dtype)
    if packing.halo:
        reach = torch.cat([each.expand(count) for each, count in zip(packing.radius * strides, counts, strict=True)])
        readable = ((beyond < reach) & (position < (batch.padded - batch.offsets)[clip]))[:, None].to(keep.dtype)
    clips, positions, valids, keeps, readables = (
        each.split(counts) for each in (clip, position, valid, keep, readable)
    )
    lengths = (batch.lengths + strides - 1) // strides
    # A compiled block gets no views. It would be compiled again for level 0, whose views alone start at offset 0.
    return [
        Level(
            stride=stride,
            clip=clips[n].clone(),
            position=positions[n],
            valid=valids[n],
            keep=keeps[n].clone(),
            readable=readables[n],
            starts=batch.starts // stride,
            lengths=lengths[n],
            span=batch.span // stride,
        )
        for n, stride in enumerate(packing.strides)
    ]


def join(levels: Sequence[Level]) -> Points:
    return Points(
        torch.cat([torch.full_like(level.clip, n) for n, level in enumerate(levels)]),
        torch.cat([torch.full_like(level.clip, level.stride) for level in levels]),
        *(torch.cat([getattr(level, name) for level in levels]) for name in Points._fields[2:]),
    )


def slot_rows(starts: np.ndarray, lengths: np.ndarray, first_rows: np.ndarray, slots: int, blank: int) -> np.ndarray:
    """For each slot, the row to copy into it from a table where clip i begins at `first_rows[i]`; else `blank`."""
    clip = np.repeat(np.arange(len(starts)), np.diff(starts, append=slots))
    position = np.arange(slots) - starts[clip]
    return np.where(position < lengths[clip], first_rows[clip] + position, blank)
