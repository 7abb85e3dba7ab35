"""Telling when two files hold the same annotations, such as one export in two formats, or two versions of it."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from ...errors import TadkitError
from ...names import fold

TOLERANCE = 0.05  # seconds: formats round times to milliseconds or to frames


class Mark(NamedTuple):
    """A segment as it was read."""

    start: float
    end: float
    label: str


def repeated_files(
    marks: Mapping[str, Mapping[int, Sequence[Mark]]], files: Sequence[Path], *, allow_versions: bool = False
) -> dict[tuple[str, int], int]:
    """For each (video, file) whose segments are all those of an earlier file: that file.

    `marks` are by video, then by index in `files`.

    Files that repeat each other in one place and differ in another are refused: only the user knows which is right.
    """
    repeats: dict[tuple[str, int], int] = {}
    alike: set[tuple[int, int]] = set()
    differing: dict[tuple[int, int], str] = {}
    for video, by_file in marks.items():
        if len(by_file) < 2:
            continue
        times = {file: _times_by_label(each) for file, each in by_file.items()}
        for first, second in combinations(sorted(by_file), 2):
            shared = _count_shared(times[first], times[second])
            counts = len(by_file[first]), len(by_file[second])
            if 2 * shared >= min(counts):
                alike.add((first, second))
            if shared == max(counts) == min(counts):
                repeats.setdefault((video, second), first)
            else:
                differing.setdefault((first, second), video)
    conflicts = sorted(alike & differing.keys())
    if conflicts and not allow_versions:
        first, second = conflicts[0]
        raise TadkitError(
            f"{files[second]}: repeats segments of {files[first]}, but the two differ for '{differing[first, second]}'."
            " Give only one version of each video's annotations, or choose one with --coder and its file's name."
        )
    return repeats


def _times_by_label(marks: Sequence[Mark]) -> dict[str, list[tuple[float, float]]]:
    times: dict[str, list[tuple[float, float]]] = {}
    for mark in sorted(marks):
        times.setdefault(fold(mark.label), []).append((mark.start, mark.end))
    return times


def _count_shared(first: dict[str, list[tuple[float, float]]], second: dict[str, list[tuple[float, float]]]) -> int:
    """How many of the second's segments the first has too."""
    count = 0
    for label in first.keys() & second.keys():
        starts, ends = zip(*first[label], strict=True)
        for start, end in second[label]:
            near = range(bisect_left(starts, start - TOLERANCE), bisect_right(starts, start + TOLERANCE))
            count += any(abs(ends[n] - end) <= TOLERANCE for n in near)
    return count
