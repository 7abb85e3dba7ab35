"""Finding the pairs of intervals that overlap, without comparing all with all."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..errors import TadkitError
from ..structures import Detections

MAX_COMPARISONS = 2 * 10**9
MAX_PAIRS = 5 * 10**7
_CHUNK = 2**20  # comparisons held in memory at once


class Pairs(NamedTuple):
    """Overlapping (detection, instance) pairs, in order of detection."""

    detections: np.ndarray  # (P,) int64
    instances: np.ndarray  # (P,) int64
    tiou: np.ndarray  # (P,) float64, above 0

    def where(self, index: np.ndarray) -> Pairs:
        return Pairs(self.detections[index], self.instances[index], self.tiou[index])


def groups(segments: Detections) -> np.ndarray:
    """One number for each pair of class and video."""
    return segments.labels * len(segments.video_ids) + segments.videos


def overlapping(groups: np.ndarray, bounds: np.ndarray, true_groups: np.ndarray, true_bounds: np.ndarray) -> Pairs:
    """Every detection (N,), (N, 2) with every instance (G,), (G, 2) of the same group that it overlaps."""
    # NumPy orders complex numbers by real part, then imaginary part: here by group, then time, with no rounding.
    order = np.lexsort((true_bounds[:, 1], true_bounds[:, 0], true_groups))
    starts = (true_groups + 1j * true_bounds[:, 0])[order]
    reach = np.maximum.accumulate((true_groups + 1j * true_bounds[:, 1])[order])
    first = np.searchsorted(reach, groups + 1j * bounds[:, 0], side="right")
    counts = np.maximum(np.searchsorted(starts, groups + 1j * bounds[:, 1]) - first, 0)

    total = int(counts.sum())
    cuts = np.searchsorted(np.cumsum(counts), np.arange(_CHUNK, min(total, MAX_COMPARISONS), _CHUNK))
    parts, kept = [], 0
    for low, high in pairwise([0, *cuts, len(counts)]):
        if total > MAX_COMPARISONS or kept > MAX_PAIRS:
            raise TadkitError(
                f"Too many detections and instances overlap (the limit is {MAX_PAIRS:,} pairs). "
                "Keep fewer detections a video."
            )
        detections = np.repeat(np.arange(low, high), counts[low:high])
        instances = order[first[detections] + positions(counts[low:high])]
        (start, end), (true_start, true_end) = bounds[detections].T, true_bounds[instances].T
        common = np.minimum(end, true_end) - np.maximum(start, true_start)
        union = (end - start) + (true_end - true_start) - common
        real = common > 0
        parts.append((detections[real], instances[real], common[real] / union[real]))
        kept += len(parts[-1][0])
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def positions(counts: np.ndarray) -> np.ndarray:
    """0 to count - 1 for each count in turn: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def ranks(groups: np.ndarray) -> np.ndarray:
    """For each element, how many earlier ones are in its group."""
    order = np.argsort(groups, kind="stable")
    edges = np.flatnonzero(np.diff(groups[order])) + 1
    result = np.empty_like(order)
    result[order] = positions(np.diff(edges, prepend=0, append=len(groups)))
    return result
