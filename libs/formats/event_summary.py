"""How often and for how long each class happens in each video."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ..errors import TadkitError
from ..intervals import union
from ..structures import Detections

MAX_ROWS = 5_000_000
_ROUNDING = 1e-6  # of a bin: a video that is only so much longer than its bins gets no further one


class SummaryRow(NamedTuple):
    """One class in one video, or in one time bin of it. An event counts where it starts, and its time where it lies."""

    video: str
    label: str
    count: int  # type: ignore[assignment]  # it hides the method of tuples
    total_seconds: float
    mean_seconds: float | None  # the whole length of the events that are counted; None without any
    latency_seconds: float | None  # from the start of the bin to that of the first of them
    share: float  # of the bin's time, from 0 to 1
    bin_start: float  # without bins, 0 and the video's duration
    bin_end: float


def summarise(
    events: Detections, durations: Mapping[str, float], bin_seconds: float | None = None, *, absent_classes: bool = True
) -> list[SummaryRow]:
    """A row for each of `events.video_ids`, each class and each bin, in that order. Durations are seconds, by video.

    Without `absent_classes`, a video has rows only for the classes that happen in it.
    """
    check_bin(bin_seconds)
    events = events[np.lexsort((events.bounds[:, 0], events.labels, events.videos))]
    cell_of_event = events.videos * len(events.classes) + events.labels
    cells = np.arange(len(events.video_ids) * len(events.classes)) if absent_classes else np.unique(cell_of_event)
    videos, labels = np.divmod(cells, max(len(events.classes), 1))
    bins = np.array([_bin_count(durations[video], bin_seconds) for video in events.video_ids], float)
    if bins[videos].sum() > MAX_ROWS:
        raise TadkitError(f"The summary would have over {MAX_ROWS:,} rows. Take longer bins, or fewer videos at once.")
    edges = [
        np.append(np.arange(count) * (bin_seconds or 0), durations[video])
        for video, count in zip(events.video_ids, bins, strict=True)
    ]
    firsts, stops = (np.searchsorted(cell_of_event, each).tolist() for each in (cells, cells + 1))
    rows: list[SummaryRow] = []
    for video, label, first, stop in zip(videos.tolist(), labels.tolist(), firsts, stops, strict=True):
        rows += _rows(events.video_ids[video], events.classes[label], events.bounds[first:stop], edges[video])
    return rows


def check_bin(seconds: float | None) -> None:
    if seconds is not None and not 0.001 <= seconds < math.inf:
        raise TadkitError(f"The time bin is {seconds:g}. Give its length in seconds, from 0.001 up.")


def _bin_count(duration: float, bin_seconds: float | None) -> int:
    return max(math.ceil(duration / bin_seconds - _ROUNDING), 1) if bin_seconds else 1


def _rows(video: str, label: str, bounds: np.ndarray, edges: np.ndarray) -> Iterator[SummaryRow]:
    """`bounds` (N, 2) are in order of their starts, and the bins lie between the `edges`."""
    times = edges.tolist()
    seconds, firsts = [0.0] * (len(times) - 1), [0] * len(times)
    if len(bounds):
        seconds = np.diff(_time_before(union(bounds), edges)).tolist()
        firsts = [0, *np.searchsorted(bounds[:, 0], edges[1:-1]).tolist(), len(bounds)]
    for n, total in enumerate(seconds):
        start, end, count = times[n], times[n + 1], firsts[n + 1] - firsts[n]
        mean = latency = None
        if count:
            own = bounds[firsts[n] : firsts[n + 1]]
            mean, latency = float((own[:, 1] - own[:, 0]).sum()) / count, float(own[0, 0]) - start
        share = min(total / (end - start), 1.0) if total else 0.0
        yield SummaryRow(video, label, count, total, mean, latency, share, start, end)


def _time_before(times: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The seconds of the union `times` that lie before each moment."""
    if not len(times):
        return np.zeros(len(moments))
    at_ends = np.cumsum(times[:, 1] - times[:, 0])
    at_starts = np.append(0, at_ends[:-1])
    return np.interp(moments, times.ravel(), np.column_stack([at_starts, at_ends]).ravel())
