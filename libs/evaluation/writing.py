"""Writing detections as ActivityNet JSON, CSV and subtitles."""

import html
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from ..errors import TadkitError, some
from ..files import write_text
from ..structures import Detections
from .tables import csv_text, guard

FORMAT_VERSION = 1
CSV_HEADER = "video,start,end,label,score\n"
# The official evaluator insists on `version` and `external_data`.
JSON_OPENING = f'{{"format_version":{FORMAT_VERSION},"version":"VERSION 1.3","external_data":{{}},"results":{{\n'


def write_detections(path: str | Path, detections: Detections) -> None:
    """Writes .json or .csv, which read back exactly, or one video's subtitles as .srt or .vtt."""
    path = Path(path)
    check_format(path, len(detections.video_ids))
    write_text(path, WRITERS[path.suffix.lower()](detections))


def check_format(path: Path, videos: int) -> None:
    """Refuse a name that gives no format for the detections of this many videos."""
    suffix = path.suffix.lower()
    if suffix not in WRITERS:
        raise TadkitError(f"{path}: cannot tell the format from the name. End it with {some(list(WRITERS))}.")
    if suffix in (".srt", ".vtt") and videos > 1:
        raise TadkitError(f"{path}: subtitles hold one video, not {videos}. Use .json or .csv.")


def _json(detections: Detections) -> str:
    from pydantic_core import to_json  # several times as fast as `json` at printing floats

    ordered = detections[np.argsort(detections.videos, kind="stable")]
    edges = np.searchsorted(ordered.videos, np.arange(len(ordered.video_ids) + 1))
    lines = []
    for n, video in enumerate(ordered.video_ids):
        entries = [
            {"label": ordered.classes[label], "score": score, "segment": segment}
            for _, segment, label, score in _rows(ordered[edges[n] : edges[n + 1]])
        ]
        lines.append((to_json(video) + b":" + to_json(entries)).decode())
    return JSON_OPENING + ",\n".join(lines) + "\n}}\n"


def _csv(detections: Detections) -> str:
    ids, classes = list(map(guard, detections.video_ids)), list(map(guard, detections.classes))
    rows = ((ids[video], *segment, classes[label], score) for video, segment, label, score in _rows(detections))
    return CSV_HEADER + csv_text(rows)


def _srt(detections: Detections) -> str:
    # SRT has no escapes, and players obey <tags> and {\codes}: look-alike characters keep a label as text.
    plain = str.maketrans("<>{}\\", "\u2039\u203a\uff5b\uff5d\uff3c")
    return _cues(detections, ",", lambda text: text.translate(plain))


def _vtt(detections: Detections) -> str:
    return "WEBVTT\n\n" + _cues(detections, ".", lambda text: html.escape(text, quote=False))


def _cues(detections: Detections, decimal: str, escape: Callable[[str], str]) -> str:
    def stamp(milliseconds: int) -> str:
        seconds = milliseconds // 1000
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{decimal}{milliseconds % 1000:03}"

    cues = []
    for n, (_, segment, label, score) in enumerate(_rows(detections[np.lexsort(detections.bounds.T[::-1])]), 1):
        start, end = (max(round(1000 * time), 0) for time in segment)
        text = escape(" ".join(detections.classes[label].split()))
        cues.append(f"{n}\n{stamp(start)} --> {stamp(max(end, start + 1))}\n{text} ({score:.2f})\n\n")
    return "".join(cues)


def _rows(detections: Detections) -> Iterator[tuple[int, list[float], int, float]]:
    columns = detections.videos, detections.bounds, detections.labels, detections.scores
    return zip(*(column.tolist() for column in columns), strict=True)


WRITERS = {".json": _json, ".csv": _csv, ".srt": _srt, ".vtt": _vtt}
