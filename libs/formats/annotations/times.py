"""Telling a few odd segments from a file whose times have been misread."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...structures import Video
from ..findings import Findings

SLIGHT = 0.05  # of a video's duration: rounded times overhang by this much in files that were read correctly


def inspect_times(
    path: Path,
    split: str,
    videos: Sequence[Video],
    limits: Sequence[float],
    findings: Findings,
    advice: str,
    effect: str = "",
) -> None:
    """A few odd segments are flaws. When most are odd, the file has been misread, and that is a problem.

    `limits` are the videos' lengths in seconds, or infinite. `advice` is for segments that exceed them.
    """
    counts = [len(video.segments) for video in videos]
    starts, ends = np.concatenate([video.segments.bounds for video in videos]).T
    owners, durations = np.repeat(np.array([video.id for video in videos], object), counts), np.repeat(limits, counts)
    empty = ends <= starts
    outside = ~empty & ((starts >= durations) | (ends <= 0))
    misplaced = outside | ~empty & ((ends > (1 + SLIGHT) * durations) | (starts < -SLIGHT * durations))
    swapped, units = "Are start and end swapped, or is the second a length?", f"Times must be in seconds. {advice}"
    for odd, lost, what, remedy in (
        (empty, empty, "do not end after they start", swapped),
        (misplaced, outside, "lie outside their video", units),
    ):
        if 2 * odd.sum() > len(odd):
            n = int(odd.argmax())
            where = f" of '{split}'" if split else ""
            partly = ", wholly or partly" if (odd != lost).any() else ""
            length = f" ({durations[n]:.5g} s long)" if np.isfinite(durations[n]) else ""
            findings.problems.append(
                f"{path}: {odd.sum()} of the {len(odd)} segments{where} {what}{partly}, such as {starts[n]:g} to "
                f"{ends[n]:g} s in {owners[n]}{length}. {remedy}"
            )
        else:
            findings.count(f"Segments that {what}", list(owners[lost]), effect + remedy)
    overhanging = ~empty & ~outside & ((ends > durations + 1e-3) | (starts < 0))
    findings.count("Segments that reach beyond their video", list(owners[overhanging]))
