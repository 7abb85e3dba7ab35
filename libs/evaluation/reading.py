"""Reading anyone's detections, from ActivityNet JSON or from a table."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import TadkitError
from ..structures import Detections
from ..tables import SEGMENT_COLUMNS, read_table
from .tables import unguard
from .versions import read_versioned
from .writing import FORMAT_VERSION

MAX_MAGNITUDE = 1e12
_COLUMNS = {**SEGMENT_COLUMNS, "score": ["confidence", "probability"]}


def read_detections(path: str | Path) -> Detections:
    """From .json, as {"results": {video: [{label, score, segment}]}}, or a table of video,start,end,label,score."""
    path = Path(path)
    if path.suffix.lower() == ".json":
        return _read_json(path)
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return _read_table(path)
    raise TadkitError(f"{path}: detections are read from .json (ActivityNet's format), .csv or .tsv. Give such a file.")


def _read_table(path: Path) -> Detections:
    table = read_table(path, _COLUMNS)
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
    except (KeyError, TypeError, ValueError, OverflowError):
        form = '{"label": name, "score": number, "segment": [start, end]}'
        raise ValueError(f"it is {entries[0]!r:.100}. Write it as {form}.") from None
    if fault := _fault(times.reshape(-1, 2), values):
        raise ValueError(fault[1])
    return labels, times.reshape(-1, 2), values


def _fault(bounds: np.ndarray, scores: np.ndarray) -> tuple[int, str] | None:
    """The first row that cannot be a detection, and why."""
    if len(rows := np.flatnonzero(~((np.abs(bounds) < MAX_MAGNITUDE).all(axis=1) & np.isfinite(scores)))):
        return rows[0], f"the score must be finite and the times below {MAX_MAGNITUDE:g}. Mend or remove it."
    if len(rows := np.flatnonzero(bounds[:, 1] < bounds[:, 0])):
        start, end = bounds[rows[0]]
        return rows[0], f"it ends ({end:g} s) before it starts ({start:g} s). Give a start and an end, not a length."
    return None


def _numbered(names: Sequence[str | int]) -> tuple[tuple[str, ...], np.ndarray]:
    """The distinct names, stripped as those of annotations are, and the index of each."""
    distinct: dict[str, int] = {}
    number = {name: distinct.setdefault(str(name).strip(), len(distinct)) for name in dict.fromkeys(names)}
    return tuple(distinct), np.fromiter(map(number.__getitem__, names), np.int64, len(names))
