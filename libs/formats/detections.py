"""Files of detections: anyone's ActivityNet JSON, table or ActionFormer pickle in, and those or subtitles out."""

import html
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import TadkitError, first_few
from ..files import read_json, read_text, read_versioned
from ..ownership import write_output, write_outputs
from ..structures import Detections
from ..tables import SEGMENT_COLUMNS, SEPARATORS, lacking_columns, top_rows
from .pickles import read_plain_pickle
from .text_tables import csv_text, guard, unguard
from .workbooks import WORKBOOK_SUFFIXES, read_any_table, read_sheets

FORMAT_VERSION = 1
CSV_HEADER = "video,start,end,label,score\n"
# The official evaluator insists on `version` and `external_data`.
JSON_OPENING = f'{{"format_version":{FORMAT_VERSION},"version":"VERSION 1.3","external_data":{{}},"results":{{\n'

MAX_MAGNITUDE = 1e12
_COLUMNS = {**SEGMENT_COLUMNS, "score": ["confidence", "probability", "conf", "prob"]}


def write_detections(path: str | Path, detections: Detections) -> None:
    """Writes .json, which reads back exactly, .csv to the millisecond, or one video's subtitles as .srt or .vtt."""
    path = Path(path)
    _check_format(path, len(detections.video_ids))
    write_output(path, detections_text(detections, path.suffix))


def detections_text(detections: Detections, suffix: str) -> str:
    """What a file with this extension holds."""
    return WRITERS[suffix.lower()](detections)


def _check_format(path: Path, videos: int) -> None:
    """Refuse a name that gives no format for the detections of this many videos."""
    suffix = path.suffix.lower()
    if suffix not in WRITERS:
        raise TadkitError(f"{path}: cannot tell the format from the name. End it with {first_few(list(WRITERS))}.")
    if suffix in (".srt", ".vtt") and videos > 1:
        raise TadkitError(f"{path}: subtitles hold one video, not {videos}. Use .json or .csv.")


def milliseconds(bounds: np.ndarray) -> np.ndarray:
    """(N, 2) seconds as whole milliseconds. An event that is shorter than one gets one, so that it stays an event."""
    starts, ends = np.rint(1000 * np.asarray(bounds, np.float64)).astype(np.int64).T
    return np.column_stack([starts, np.maximum(ends, starts + 1)])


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
    rounded = replace(detections, bounds=milliseconds(detections.bounds) / 1000)
    rows = ((ids[video], *segment, classes[label], score) for video, segment, label, score in _rows(rounded))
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
    starts, ends = detections.bounds.T
    ordered = detections[np.lexsort((ends, starts))]
    times = milliseconds(np.maximum(ordered.bounds, 0)).tolist()
    for n, ((start, end), label, score) in enumerate(zip(times, ordered.labels, ordered.scores, strict=True), 1):
        text = escape(" ".join(detections.classes[label].split()))
        cues.append(f"{n}\n{stamp(start)} --> {stamp(end)}\n{text} ({score:.2f})\n\n")
    return "".join(cues)


def _rows(detections: Detections) -> Iterator[tuple[int, list[float], int, float]]:
    columns = detections.videos, detections.bounds, detections.labels, detections.scores
    return zip(*(column.tolist() for column in columns), strict=True)


WRITERS = {".json": _json, ".csv": _csv, ".srt": _srt, ".vtt": _vtt}


def read_detections(path: str | Path) -> Detections:
    """From .json, in ActivityNet's layout, a table of video,start,end,label,score, or ActionFormer's .pkl."""
    path = Path(path)
    if path.suffix.lower() == ".json":
        return _read_json(path)
    if path.suffix.lower() in (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES):
        return _read_table(path)
    if path.suffix.lower() == ".pkl":
        return _read_raw(path)
    raise TadkitError(
        f"{path}: detections are read from .json (ActivityNet's format), a table or .pkl (ActionFormer's). "
        "Give such a file."
    )


def holds_detections(path: Path) -> bool:
    """Whether the file is meant as detections, sound or not, and not as annotations."""
    suffix = path.suffix.lower()
    if suffix == ".json":
        content = read_json(path)
        if not isinstance(content, dict):
            return False
        return "results" in content or not any(isinstance(value, dict) for value in content.values())
    if suffix in WORKBOOK_SUFFIXES:
        texts = [sheet.text for sheet in read_sheets(path) if not sheet.hidden]
    elif suffix in (".csv", ".tsv", ".txt"):
        texts = [read_text(path)]
    else:
        return not (path.is_dir() or path.name.lower().endswith((".eaf", ".boris", ".boris.gz")))
    rows = (row for text in texts for separator in SEPARATORS for row in top_rows(path, text, separator))
    return any(len(lacking := lacking_columns(row, _COLUMNS)) <= 2 and "score" not in lacking for row in rows)


def _read_raw(path: Path) -> Detections:
    """ActionFormer's eval_results.pkl. The classes are named by their label_id numbers."""
    columns = read_plain_pickle(path)
    try:
        names = np.asarray(columns["video-id"], str)
        starts, ends, scores, ids = (np.asarray(columns[key], float) for key in ("t-start", "t-end", "score", "label"))
        if any(column.shape != (len(names),) for column in (names, starts, ends, scores, ids)):
            raise ValueError
    except LookupError, TypeError, ValueError, OverflowError:
        raise TadkitError(
            f"{path}: expected equally long columns video-id, t-start, t-end, label and score, as in ActionFormer's "
            "eval_results.pkl. Is it the right file?"
        ) from None
    bounds = np.column_stack([starts, ends])
    if fault := _fault(bounds, scores):
        raise TadkitError(f"{path}, detection {fault[0] + 1}: {fault[1]}")
    video_ids, videos = _numbered(names.tolist())
    distinct, labels = np.unique(ids, return_inverse=True)
    return Detections(video_ids, tuple(f"{number:g}" for number in distinct), videos, bounds, scores, labels)


def _read_table(path: Path) -> Detections:
    table = read_any_table(path, _COLUMNS)
    for column in ("video", "label"):
        if "" in table.texts(column):
            raise table.error(table.texts(column).index(""), f"{column} is empty. Fill it in.")
    bounds, scores = np.column_stack([table.times("start"), table.times("end")]), table.numbers("score")
    if fault := _fault(bounds, scores):
        raise table.error(*fault)
    (ids, videos), (classes, labels) = _numbered(table.texts("video")), _numbered(table.texts("label"))
    return Detections(tuple(map(unguard, ids)), tuple(map(unguard, classes)), videos, bounds, scores, labels)


def _read_json(path: Path) -> Detections:
    content = read_versioned(path, FORMAT_VERSION)
    results = content.get("results", content)
    if not isinstance(results, dict) or not all(isinstance(entries, list) for entries in results.values()):
        hint = "These look like annotations: give the detections first." if "database" in content else "Convert it."
        raise TadkitError(f'{path}: expected {{"results": {{video: [{{label, score, segment}}, ...]}}}}. {hint}')
    try:
        names, bounds, scores = _columns(list(chain.from_iterable(results.values())))
    except ValueError:
        for video, entries in results.items():  # the slow way, to find the place
            for n, entry in enumerate(entries, 1):
                try:
                    _columns([entry])
                except ValueError as error:
                    raise TadkitError(f"{path}, video '{video}', detection {n}: {error}") from None
        raise
    ids, numbers = _numbered(list(results))
    classes, labels = _numbered(names)
    return Detections(ids, classes, np.repeat(numbers, list(map(len, results.values()))), bounds, scores, labels)


def _columns(entries: list[Any]) -> tuple[list[str | int], np.ndarray, np.ndarray]:
    """Labels, bounds and scores. Numbers may be in quotes. A ValueError says what is wrong."""
    try:
        labels, segments, scores = ([entry[key] for entry in entries] for key in ("label", "segment", "score"))
        numbers = [*chain.from_iterable(segments), *scores]
        if not (
            set(map(type, labels)) <= {str, int}
            and "" not in labels
            and set(map(type, segments)) <= {list}
            and set(map(len, segments)) <= {2}
            and set(map(type, numbers)) <= {float, int, str}
        ):
            raise TypeError
        times, values = np.split(np.array(numbers, np.float64), [2 * len(entries)])
    except KeyError, TypeError, ValueError, OverflowError:
        form = '{"label": name, "score": number, "segment": [start, end]}'
        raise ValueError(f"it is {entries[0]!r:.100}. Write it as {form}.") from None
    if fault := _fault(times.reshape(-1, 2), values):
        raise ValueError(fault[1])
    return labels, times.reshape(-1, 2), values


def _fault(bounds: np.ndarray, scores: np.ndarray) -> tuple[int, str] | None:
    """The first row that cannot be a detection, and why."""
    if len(rows := np.flatnonzero(~((np.abs(bounds) < MAX_MAGNITUDE).all(axis=1) & np.isfinite(scores)))):
        return int(rows[0]), f"the score must be finite and the times below {MAX_MAGNITUDE:g}. Mend or remove it."
    if len(rows := np.flatnonzero(bounds[:, 1] < bounds[:, 0])):
        start, end = bounds[rows[0]]
        fault = f"it ends ({end:g} s) before it starts ({start:g} s). Give a start and an end, not a length."
        return int(rows[0]), fault
    return None


def _numbered(names: Sequence[str | int]) -> tuple[tuple[str, ...], np.ndarray]:
    """The distinct names, stripped as those of annotations are, and the index of each."""
    distinct: dict[str, int] = {}
    number = {name: distinct.setdefault(str(name).strip(), len(distinct)) for name in dict.fromkeys(names)}
    return tuple(distinct), np.fromiter(map(number.__getitem__, names), np.int64, len(names))


def write_raw_detections(path: Path, detections: Detections) -> None:
    """As ActionFormer's eval_results.pkl, whose labels are the numbers of the model's outputs."""
    columns = {
        "video-id": [detections.video_ids[index] for index in detections.videos.tolist()],
        "t-start": detections.bounds[:, 0].astype(np.float32),
        "t-end": detections.bounds[:, 1].astype(np.float32),
        "label": detections.labels,
        "score": detections.scores.astype(np.float32),
    }
    write_outputs({path: pickle.dumps(columns)})
