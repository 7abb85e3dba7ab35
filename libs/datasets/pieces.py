"""Training on partly labelled videos. Each labelled span becomes a video of its own, so nothing can reach the rest.

Such a piece is called `cage1#t=60,480`, after its video and its seconds. Checkpoints list these names, and so record
which times they have learnt from.
"""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..config import Config
from ..intervals import intersection, union
from ..structures import Annotations, Segments, Video
from .features.arrays import StoredArray
from .features.rows import VideoFeatures

_PIECE = re.compile(r"(.+)#t=(\d+(?:\.\d+)?),(\d+(?:\.\d+)?)", re.DOTALL)
_ROUNDING = 1e-6  # rows


class Piece(NamedTuple):
    video: Video  # its times count from its first row
    features: VideoFeatures | None  # None if no row lies wholly in the span


def labelled_pieces(video: Video, whole: VideoFeatures, cfg: Config) -> list[Piece]:
    """Only rows whose window lies wholly in a span are taken, so that held-out frames are in no training row."""
    data, duration, rows = cfg.dataset, whole.grid.duration, whole.stored_length
    if data.feat_stride > 0:
        step, window = data.feat_stride / whole.grid.fps, data.num_frames / whole.grid.fps
    else:
        step = window = duration / rows
    pieces = []
    for start, end in video.labelled.tolist():
        segments = video.segments.within(np.array([[start, end]]))
        first = math.ceil(start / step - _ROUNDING)
        stop = rows if end >= duration else min(math.floor((end - window) / step + _ROUNDING) + 1, rows)
        name = f"{video.id}#t={_seconds(start)},{_seconds(min(end, max(duration, start)))}"
        if stop <= first:
            pieces.append(Piece(Video(name, video.subset, segments), None))
            continue
        origin = first * step
        length = (stop - first - 1) * step + window
        if data.feat_stride > 0:
            length = min(end, duration) - origin
        # What starts between the span's start and its first row starts with that row.
        shifted = Segments(np.maximum(segments.bounds - origin, 0), segments.labels)[segments.bounds[:, 1] > origin]
        features = VideoFeatures([_rows(part, first, stop) for part in whole.parts], cfg, video.fps, length)
        pieces.append(Piece(Video(name, video.subset, shifted, length, video.fps), features))
    return pieces


def _rows(array: StoredArray, first: int, stop: int) -> StoredArray:
    def read(start: int, end: int) -> np.ndarray:
        return array.read(first + start, min(first + end, stop))

    name = f"{array.name} (counting from its row {first})" if first else array.name
    filmed = array.filmed and array.filmed._replace(first_row=first)
    return replace(array, name=name, shape=(stop - first, *array.shape[1:]), read=read, filmed=filmed)


def _seconds(time: float) -> str:
    return np.format_float_positional(time, trim="-")


def times_by_video(names: Iterable[str]) -> dict[str, np.ndarray]:
    """The union of seconds that these videos and pieces cover in each video."""
    times: dict[str, list[tuple[float, float]]] = {}
    for name in names:
        if piece := _PIECE.fullmatch(name):
            times.setdefault(piece[1], []).append((float(piece[2]), float(piece[3])))
        else:
            times.setdefault(name, []).append((0, math.inf))
    return {video: union(own) for video, own in times.items()}


def trained_on(names: Iterable[str], annotations: Annotations) -> list[str]:
    """The videos whose labelled time overlaps these training videos and pieces."""
    times = times_by_video(names)
    return [
        key
        for key, video in annotations.videos.items()
        if key in times and len(intersection(times[key], video.labelled))
    ]
