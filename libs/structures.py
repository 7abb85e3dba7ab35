"""The values that pass between data, models and evaluation. NumPy only."""

import itertools
import math
from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from .errors import TadkitError, first_few
from .intervals import cut, union


@dataclass(frozen=True)
class TimeGrid:
    """Where a video's feature rows lie in time: row i is centred at (i * stride + window / 2) / fps seconds."""

    fps: float
    stride: float  # frames between rows
    window: float  # frames that one row covers
    duration: float  # seconds

    @property
    def offset(self) -> float:
        """Steps from the start of the video to the centre of row 0."""
        return self.window / (2 * self.stride)

    @property
    def step_seconds(self) -> float:
        return self.stride / self.fps

    def to_steps(self, seconds: np.ndarray) -> np.ndarray:
        return seconds * self.fps / self.stride - self.offset

    def to_seconds(self, steps: np.ndarray) -> np.ndarray:
        """Times are clamped to the video."""
        return np.clip((steps * self.stride + self.window / 2) / self.fps, 0, self.duration)


@dataclass(frozen=True)
class Segments:
    """Labelled intervals of one video. The holder says whether they are in seconds or in feature steps."""

    bounds: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))  # (N, 2) float64
    labels: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # (N,) class indices

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Any) -> Self:
        return replace(self, bounds=self.bounds[index], labels=self.labels[index])

    @property
    def lengths(self) -> np.ndarray:
        return self.bounds[:, 1] - self.bounds[:, 0]

    def within(self, times: np.ndarray) -> Self:
        """The parts that lie in a union of intervals."""
        rows, pieces = cut(self.bounds, times)
        return replace(self, bounds=pieces, labels=self.labels[rows])

    def cleaned(self, tolerance: float = 1e-3) -> Self:
        """Without intervals shorter than `tolerance`, and without repeats of an earlier one (ActionFormer's rule)."""
        keep = self.lengths >= tolerance
        if len(self) > 1:
            # Only intervals with a neighbour at almost the same start can be repeats, and there are few of those.
            order = np.lexsort((self.bounds[:, 0], self.labels))
            close = (np.diff(self.bounds[order, 0]) <= tolerance) & (np.diff(self.labels[order]) == 0)
            suspects = np.union1d(order[:-1][close], order[1:][close]) if close.any() else order[:0]
            suspects = suspects[keep[suspects]]
            keep[suspects] = _firsts(self.bounds[suspects], self.labels[suspects], tolerance)
        return self if keep.all() else self[keep]


def _firsts(bounds: np.ndarray, labels: np.ndarray, tolerance: float) -> list[bool]:
    """Whether each interval is kept: whether no earlier kept one of its label has both ends within `tolerance`."""
    # On a grid of starts and ends, a rival is in one of nine cells, and each cell holds only a few kept intervals.
    kept: dict[tuple[int, float, float], list[tuple[float, float]]] = {}
    cells, firsts = np.floor(bounds / max(2 * tolerance, 1e-9)), []
    for label, (start, end), (x, y) in zip(labels.tolist(), bounds.tolist(), cells.tolist(), strict=True):
        near = itertools.product((label,), (x - 1, x, x + 1), (y - 1, y, y + 1))
        rivals = (rival for cell in near for rival in kept.get(cell, ()))
        firsts.append(not any(abs(start - a) <= tolerance and abs(end - b) <= tolerance for a, b in rivals))
        if firsts[-1]:
            kept.setdefault((label, x, y), []).append((start, end))
    return firsts


class Span(NamedTuple):
    """A part of a video in which every event was labelled."""

    start: float  # seconds
    end: float  # infinite if it runs to the video's end
    subset: str = ""  # if empty, the video's


@dataclass(frozen=True)
class Video:
    """One annotated video."""

    id: str
    subset: str  # lower case; empty if the file has no subsets
    segments: Segments  # seconds
    duration: float | None = None  # seconds
    fps: float | None = None
    spans: tuple[Span, ...] = ()  # empty if all of the video was labelled
    group: str = ""  # such as its animal: the videos of a group stay on one side of a split

    @property
    def subsets(self) -> set[str]:
        """There are several if the video is split by time."""
        return {span.subset or self.subset for span in self.spans} or {self.subset}

    @property
    def labelled(self) -> np.ndarray:
        """(N, 2) seconds: the union of the spans."""
        return union([(span.start, span.end) for span in self.spans] or [(0, math.inf)])

    def part(self, subsets: Set[str]) -> Self:
        """Only what is in these subsets, of which the video must have one."""
        if self.subsets <= subsets:
            return self
        spans = tuple(span for span in self.spans if (span.subset or self.subset) in subsets)
        part = replace(self, spans=spans, subset=spans[0].subset or self.subset)
        return replace(part, segments=self.segments.within(part.labelled))


@dataclass(frozen=True)
class Annotations:
    """What every annotation reader returns."""

    videos: dict[str, Video]  # in file order
    classes: tuple[str, ...]  # `Segments.labels` index this
    path: Path

    @property
    def subsets(self) -> set[str]:
        return {subset for video in self.videos.values() for subset in video.subsets}

    def select(self, subsets: Sequence[str]) -> Self:
        """The videos, or parts of videos, in these subsets, whatever their letter case. Each subset must exist."""
        wanted = {name.lower() for name in subsets}
        present = self.subsets
        if missing := sorted(wanted - present):
            has = first_few(sorted(present - {""}), 10)
            remedy = f"Choose from its subsets: {has}." if has else "It has no subsets; `tadkit init` can draw them."
            raise TadkitError(f"{self.path}: no video is in the subset '{missing[0]}'. {remedy}")
        videos = {key: video.part(wanted) for key, video in self.videos.items() if video.subsets & wanted}
        return replace(self, videos=videos)


@dataclass(frozen=True)
class Clip:
    """Rows [start, start + length) of one video of a data set: a training crop, a chunk, or the whole video."""

    video: int  # index in the data set
    start: int
    length: int
    segments: Segments = field(default_factory=Segments)  # feature steps, counted from `start`


@dataclass(frozen=True)
class Detections:
    """Scored segments of any number of videos, as columns."""

    video_ids: tuple[str, ...]  # every video that was looked at, also those without a detection
    classes: tuple[str, ...]
    videos: np.ndarray  # (N,) int64 indices into `video_ids`
    bounds: np.ndarray  # (N, 2) float64 seconds
    scores: np.ndarray  # (N,) float64
    labels: np.ndarray  # (N,) int64 indices into `classes`

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: Any) -> Self:
        return replace(
            self,
            videos=self.videos[index],
            bounds=self.bounds[index],
            scores=self.scores[index],
            labels=self.labels[index],
        )
