"""What the writers for labelling tools share: the link to a video, and its events on tracks."""

import heapq
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...structures import Detections
from ..detections import milliseconds


@dataclass(frozen=True)
class Media:
    """What is known of a video."""

    file: Path | None = None
    duration: float | None = None  # seconds
    fps: float | None = None  # of the file
    is_unfamiliar: bool = False  # whether it is unlike all that the model was trained on

    def location(self, video: str, output: Path) -> Path:
        """Absolute. A video whose file is unknown is linked beside the output, under its id."""
        return Path(os.path.abspath(self.file or output.parent / f"{video}.mp4"))


class Event(NamedTuple):
    start: int  # milliseconds
    end: int
    label: str
    score: float
    track: int  # from 0; events of one class that overlap or touch are on different tracks


def events_by_video(detections: Detections) -> list[list[Event]]:
    """In order of time."""
    ordered = detections[np.argsort(detections.bounds[:, 0], kind="stable")]
    bounds = milliseconds(np.maximum(ordered.bounds, 0)).tolist()
    events: list[list[Event]] = [[] for _ in detections.video_ids]
    tracks: dict[tuple[int, int], _Tracks] = {}
    columns = ordered.videos.tolist(), bounds, ordered.labels.tolist(), ordered.scores.tolist()
    for video, (start, end), label, score in zip(*columns, strict=True):
        track = tracks.setdefault((video, label), _Tracks()).take(start, end)
        events[video].append(Event(start, end, detections.classes[label], score, track))
    return events


class _Tracks:
    """Gives each event, in order of their starts, the lowest track that is free."""

    def __init__(self) -> None:
        self._busy: list[tuple[int, int]] = []  # a heap of (end, track)
        self._free: list[int] = []

    def take(self, start: int, end: int) -> int:
        while self._busy and self._busy[0][0] < start:
            heapq.heappush(self._free, heapq.heappop(self._busy)[1])
        track = heapq.heappop(self._free) if self._free else len(self._busy)
        heapq.heappush(self._busy, (end, track))
        return track


def xml_text(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return re.sub("[\0-\x1f\ufffe\uffff]", " ", text)
