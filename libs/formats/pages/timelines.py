"""The data behind a page's timelines: binary columns, so that thousands of videos open at once."""

import base64
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from ...structures import Detections
from ..text_tables import TextTable

_FLOAT32_SECONDS = 4096  # up to here, float32 holds a time to a quarter of a millisecond


@dataclass(frozen=True, eq=False)
class Track:
    """One row of the timeline of each video in `segments.video_ids`."""

    name: str
    colour: str
    segments: Detections
    is_truth: bool = False  # then it has no scores
    truth: Track | None = None  # what it was scored against
    outcomes: np.ndarray | None = None  # (N,) against `truth`: 0 for a correct segment, or the kind of its mistake


class View(NamedTuple):
    """Tracks that are shown together, each under its truth."""

    name: str
    tracks: Sequence[Track]
    threshold: float | None = None  # where the score filter starts; None: it hides nothing


def timeline_data(
    page: Path,
    durations: Mapping[str, float | None],
    files: Mapping[str, Path],
    views: Sequence[View],
    counts: TextTable,
    outcome_names: Sequence[str] = (),
    unfamiliar: Sequence[str] = (),
) -> dict[str, Any]:
    """For data.js. `durations` has every video, in order, and `files` those that can be played.

    `counts` is a `count_table`. The `unfamiliar` videos get a warning.
    """
    videos = {key: n for n, key in enumerate(durations)}
    tracks = list(dict.fromkeys(each for view in views for own in view.tracks for each in (own.truth, own) if each))
    names = dict.fromkeys(name for track in tracks for name in track.segments.classes)
    classes = {name: n for n, name in enumerate(names)}
    count_rows: list[list[list[int | str]]] = [[] for _ in videos]
    for video, label, *cells in counts.rows:
        count_rows[videos[video]].append([classes[label], *cells])
    folder = page.parent.resolve()
    return {
        "videos": list(videos),
        "durations": list(durations.values()),
        "links": [_link(files[key], folder) if key in files else None for key in videos],
        "unfamiliar": [videos[key] for key in unfamiliar],
        "classes": list(classes),
        "outcomes": list(outcome_names),
        "counts": {"header": counts.header[1:], "texts": counts.text_columns - 1, "rows": count_rows},
        "tracks": [
            {
                "name": track.name,
                "colour": track.colour,
                "truth": tracks.index(track.truth) if track.truth else None,
                "columns": _columns(track, videos, classes),
            }
            for track in tracks
        ],
        "views": [
            {"name": view.name, "tracks": list(map(tracks.index, view.tracks)), "threshold": view.threshold}
            for view in views
        ],
    }


def _columns(track: Track, videos: Mapping[str, int], classes: Mapping[str, int]) -> dict[str, tuple[str, str]]:
    """Each column's type and bytes. Rows come by video, then by falling score; `edges` has each video's first."""
    segments = track.segments
    covered = np.array([videos[key] for key in segments.video_ids], np.int64)
    labels = np.array([classes[name] for name in segments.classes], np.min_scalar_type(len(classes)))
    is_short = np.abs(segments.bounds).max(initial=0) <= _FLOAT32_SECONDS
    columns = {"bounds": segments.bounds.astype("f4" if is_short else "f8"), "labels": labels[segments.labels]}
    if not track.is_truth:
        columns["scores"] = segments.scores.astype("f8")
    if track.outcomes is not None:
        columns["outcomes"] = track.outcomes.astype("u1")
    order = np.lexsort((-segments.scores, covered[segments.videos]))
    columns = {name: column[order] for name, column in columns.items()}
    columns["edges"] = np.searchsorted(covered[segments.videos][order], np.arange(len(videos) + 1)).astype("u4")
    columns["covered"] = np.bincount(covered, minlength=len(videos)).astype("u1")
    return {name: (column.dtype.name, base64.b64encode(column.tobytes()).decode()) for name, column in columns.items()}


def _link(video: Path, folder: Path) -> str:
    """The address from a page in `folder`. Of the paths with and without symbolic links, the one that climbs least."""
    try:
        paths = [Path(os.path.relpath(each, folder)) for each in (video, video.parent.resolve() / video.name)]
    except ValueError:  # on another drive
        return video.absolute().as_uri()
    return quote(os.fsencode(min(paths, key=lambda path: path.parts.count("..")).as_posix()))
