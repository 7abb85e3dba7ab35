"""From a ranked list of detections to events: a threshold for each class, and no time counted twice."""

import bisect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from pydantic import BaseModel, ConfigDict

from ...intervals import intersection, union
from ...structures import Annotations, Detections
from ..overlaps import groups

LEAST_KEPT = 0.5  # of its length: an event that loses more to better ones is only a repeat of them
_SLIP = 0.05  # of a class's time: so much overlap in the labels is a slip of the hand at the boundaries
_ROUNDING = 0.002  # seconds


class EventRules(BaseModel):
    """Which detections are listed. Classes go by name."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    threshold: float  # an event's score is above this...
    class_thresholds: dict[str, float] = {}  # ...or above its class's own
    may_overlap: list[tuple[str, str]] | None = None  # the pairs of classes that can happen at once; None: all

    @property
    def lowest(self) -> float:
        return min([self.threshold, *self.class_thresholds.values()])

    def thresholds(self, classes: Sequence[str]) -> np.ndarray:
        """(K,)"""
        return np.array([self.class_thresholds.get(name, self.threshold) for name in classes], float)

    def with_threshold(self, threshold: float) -> EventRules:
        """With this one for all classes."""
        return EventRules(threshold=threshold, may_overlap=self.may_overlap)

    def scaled(self, factor: float) -> EventRules:
        """With every threshold multiplied by this."""
        own = {name: factor * threshold for name, threshold in self.class_thresholds.items()}
        return EventRules(threshold=factor * self.threshold, class_thresholds=own, may_overlap=self.may_overlap)

    def rivals(self, classes: Sequence[str]) -> np.ndarray:
        """(K, K) whether events of two classes cannot share a moment. A class is always its own rival."""
        if self.may_overlap is None:
            return np.eye(len(classes), dtype=bool)
        rivals, index = np.ones((len(classes), len(classes)), bool), {name: n for n, name in enumerate(classes)}
        for first, second in self.may_overlap:
            if first in index and second in index and first != second:
                rivals[index[first], index[second]] = rivals[index[second], index[first]] = False
        return rivals


def length(times: np.ndarray) -> float:
    """The seconds in a union of intervals."""
    return float((times[:, 1] - times[:, 0]).sum())


def overlapping_classes(labels: Annotations) -> list[tuple[str, str]]:
    """The pairs of classes that happen at once in these labels."""
    totals = np.zeros(len(labels.classes))
    shared: dict[tuple[int, int], float] = defaultdict(float)
    for video in labels.videos.values():
        segments = video.segments
        times = {label: union(segments.bounds[segments.labels == label]) for label in set(segments.labels.tolist())}
        for label, own in times.items():
            totals[label] += length(own)
        if sum(map(length, times.values())) > length(union(segments.bounds)) + 1e-6:
            for first, second in combinations(sorted(times), 2):
                shared[first, second] += length(intersection(times[first], times[second]))
    return [
        (labels.classes[first], labels.classes[second])
        for (first, second), seconds in sorted(shared.items())
        if seconds > _SLIP * min(totals[first], totals[second])
    ]


def list_events(detections: Detections, rules: EventRules) -> Detections:
    """The detections above their thresholds, by video and start, and without the overlaps that the rules forbid.

    By falling score, each is cut to its longest stretch that no better rival holds. If that is too little, it goes.
    """
    sure = detections[detections.scores > rules.thresholds(detections.classes)[detections.labels]]
    sure = sure[np.argsort(-sure.scores, kind="stable")]
    # Classes with the same rivals share a timeline of the moments that are taken from them.
    rivals_of_timeline, timeline_of_class = np.unique(rules.rivals(sure.classes), axis=0, return_inverse=True)
    own_timeline = timeline_of_class.ravel().tolist()
    blocked_timelines = [np.flatnonzero(column).tolist() for column in rivals_of_timeline.T]
    timelines: dict[tuple[int, int], _Timeline] = defaultdict(_Timeline)
    kept, bounds = [], []
    rows = zip(sure.videos.tolist(), sure.labels.tolist(), sure.bounds.tolist(), strict=True)
    for row, (video, label, (start, end)) in enumerate(rows):
        first, last = timelines[video, own_timeline[label]].longest_free(start, end)
        if last - first > LEAST_KEPT * (end - start):
            kept.append(row)
            bounds.append((first, last))
            for timeline in blocked_timelines[label]:
                timelines[video, timeline].take(first, last)
    events = replace(sure[np.array(kept, np.int64)], bounds=np.reshape(bounds, (-1, 2)))
    return events[np.lexsort((events.bounds[:, 0], events.videos))]


def has_repeats(detections: Detections) -> bool:
    """Whether two of one class and video overlap by more than the rounding of a table's times."""
    ordered = detections[np.lexsort((detections.bounds[:, 0], groups(detections)))]
    overlaps = ordered.bounds[:-1, 1] - ordered.bounds[1:, 0]
    return bool(((np.diff(groups(ordered)) == 0) & (overlaps > _ROUNDING)).any())


class _Timeline:
    """Stretches that are taken, in order and apart."""

    def __init__(self) -> None:
        self.starts: list[float] = []
        self.ends: list[float] = []

    def longest_free(self, start: float, end: float) -> tuple[float, float]:
        met = slice(bisect.bisect_right(self.ends, start), bisect.bisect_left(self.starts, end))
        gaps = zip([start, *self.ends[met]], [*self.starts[met], end], strict=True)
        return max(gaps, key=lambda gap: gap[1] - gap[0])

    def take(self, start: float, end: float) -> None:
        met = slice(bisect.bisect_right(self.ends, start), bisect.bisect_left(self.starts, end))
        self.starts[met] = [min([start, *self.starts[met]])]
        self.ends[met] = [max([end, *self.ends[met]])]
