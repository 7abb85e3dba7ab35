"""Cutting videos into the clips and batches in which they are predicted."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...ops.packing import Packing
from ...structures import Clip


class Chunk(NamedTuple):
    clip: Clip
    first: int  # the points from `first` to before `stop`, in steps of the video, are this chunk's to report
    stop: int
    last: bool  # of its video


def chunks(video: int, length: int, packing: Packing) -> Iterator[Chunk]:
    """A video in overlapping pieces. A point is reported by one that holds `packing.context` steps to each side."""
    margin = 0 if packing.keep_context else packing.context
    start = first = 0
    while start + packing.chunk < length:
        yield Chunk(Clip(video, start, packing.chunk), first, start + packing.chunk - margin, last=False)
        start += packing.chunk - 2 * packing.context
        first = start + margin
    yield Chunk(Clip(video, start, length - start), first, length, last=True)


def batches(pieces: Iterable[Chunk], packing: Packing, budget: int) -> Iterator[list[Chunk]]:
    """Neighbouring chunks that fit into `budget` slots together. They should come longest first."""
    group: list[Chunk] = []
    used = longest = 0
    for piece in pieces:
        size = packing.footprint(piece.clip.length, piece.clip.length + packing.chunk)
        # Some layers unpack the clips to the longest one's length, so that product is bounded too.
        if group and (used + size > budget or max(longest, size) * (len(group) + 1) > 2 * budget):
            yield group
            group, used, longest = [], 0, 0
        group.append(piece)
        used, longest = used + size, max(longest, size)
    if group:
        yield group
