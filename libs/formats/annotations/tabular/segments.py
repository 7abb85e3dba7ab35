"""A table with one row for each segment: `video,start,end,label`."""

import logging
import math
from pathlib import Path

import numpy as np

from ....errors import TadkitError, first_few
from ....names import usual_spellings
from ....tables import SEGMENT_COLUMNS, Columns, Spreadsheet, lacking_columns, no_header
from ...text_tables import unguard
from ..coders import Coder
from ..collector import Collector
from ..options import ReadOptions
from ..sources import AnnotationFile
from ..values import AMBIGUOUS, errors_at, is_ambiguous, is_span
from .columns import joined_labels, open_table

log = logging.getLogger(__name__)

_VIDEO = {"video": SEGMENT_COLUMNS["video"]}
_SECONDS = {name: SEGMENT_COLUMNS[name] for name in ("video", "start", "end")}
_FRAMES = {
    **_VIDEO,
    "start frame": ["frame start", "first frame", "f init", "begin frame", "onset frame"],
    "end frame": ["frame end", "last frame", "f end", "stop frame", "offset frame"],
}
_POINTS = {**_VIDEO, "time": ["time s", "timestamp"], "label": SEGMENT_COLUMNS["label"]}
_OPTIONAL: Columns = {
    "label": SEGMENT_COLUMNS["label"],
    "subset": ["split", "set"],
    "video duration": ["video duration s"],
    "coder": ["annotator", "rater", "observer", "scorer", "labeller", "labeler", "coder id", "annotator id"],
    "fps": [],
}
_THUMOS_CLASS: Columns = {"type": [], "type idx": []}  # in the tables of THUMOS14 that other detectors ship


def required_columns(options: ReadOptions) -> Columns:
    return {**_SECONDS, **dict.fromkeys(options.label_parts, ())} if options.label_parts else SEGMENT_COLUMNS


def is_table(file: AnnotationFile) -> bool:
    return _time_columns(file) is not None


def nearly_has_header(file: AnnotationFile) -> bool:
    """Whether a row near the top is the header of a table of segments, with at most one of its columns wrong."""
    return any(len(lacking_columns(row, SEGMENT_COLUMNS)) <= 1 for rows in file.top_rows.values() for row in rows)


def _time_columns(file: AnnotationFile) -> Columns | None:
    for columns in (_SECONDS, _FRAMES):
        if file.header(columns):
            return columns
    header = file.header(_POINTS)
    # With a column that says how long an event is, or whether it starts or stops, the rows are no points.
    other = {"status": ["state", "behavior type"], "duration": ["duration s", "length"], "end": SEGMENT_COLUMNS["end"]}
    return _POINTS if header and len(lacking_columns(header, other)) == len(other) else None


def read_table(collector: Collector, file: AnnotationFile) -> None:
    options, required = collector.options, _time_columns(file) or _SECONDS
    optional = dict(_OPTIONAL)
    if file.header({**required, **_THUMOS_CLASS}):
        optional.update(_THUMOS_CLASS)
    table, label_columns = open_table(file, options, required, optional)
    labels = _labels(file, table, label_columns, is_numbered=bool(file.header({"label idx": [], "t init": []})))
    starts, ends = _times(table, options)
    durations, rates = (_numbers_or_zeros(table, name) for name in ("video duration", "fps"))
    names, subsets, coders = (table.texts_or_blanks(name) for name in ("video", "subset", "coder"))
    groups = table.texts_or_blanks(options.split_by or "")
    split_by_time = {
        name for name, label, subset in zip(names, labels, subsets, strict=True) if subset and is_span(label)
    }

    for row, (start, end, label) in enumerate(zip(starts, ends, labels, strict=True)):
        if collector.is_unjudged(label):  # it does not make its video one that was labelled
            collector.count_ambiguous()
            continue
        with errors_at(table.path, table.place(row)):
            video, collector.coder = collector.video_id(unguard(names[row])), Coder(coders[row])
            collector.video(video, "" if names[row] in split_by_time else subsets[row], durations[row], rates[row])
            collector.group(video, groups[row])
            given = {"start": not math.isnan(start), "end": not math.isnan(end), "label": bool(label)}
            empty = [name for name, is_given in given.items() if not is_given]
            if is_span(label) and given["start"]:
                collector.span(video, start, end if given["end"] else math.inf, subsets[row])
            elif not empty:
                collector.segment(video, start, end, label)
            elif empty == ["end"] and ("time" in table or options.point_length):
                collector.point(video, start, label)
            elif empty == ["end"]:
                raise ValueError("the end is empty, which is right only for a point event, with --point-length")
            elif len(empty) < len(given):  # a row with only a video says that it has no events
                raise ValueError(f"the {empty[0]} is empty")


def _labels(file: AnnotationFile, table: Spreadsheet, columns: list[str], is_numbered: bool) -> list[str]:
    """`is_numbered` is for THUMOS14's table of class numbers, in which Ambiguous is -1."""
    if not columns:
        columns = [name for name in ("label", "type") if name in table][:1]
    if not columns:
        raise no_header(file.path, file.table_text, SEGMENT_COLUMNS)
    labels = joined_labels([table.texts(name) for name in columns])
    if "type idx" in table:
        labels = [
            AMBIGUOUS if is_ambiguous(name) else label for label, name in zip(labels, table.texts("type"), strict=True)
        ]
    if is_numbered:
        labels = [AMBIGUOUS if label == "-1" else label for label in labels]
    return _one_spelling(labels, table.path)


def _times(table: Spreadsheet, options: ReadOptions) -> tuple[list[float], list[float]]:
    """Starts and ends in seconds, NaN where a cell is empty. Frames count from 0, and the last is included."""
    if "time" in table and "start" not in table and "start frame" not in table:
        return table.times("time", blank=True).tolist(), [math.nan] * len(table)
    if "start" in table:
        return table.times("start", blank=True).tolist(), table.times("end", blank=True).tolist()
    rates = np.array([rate or options.label_fps or 0 for rate in _numbers_or_zeros(table, "fps")])
    first, last = table.numbers("start frame", blank=True), table.numbers("end frame", blank=True)
    if (rates[~np.isnan(first)] <= 0).any():
        raise TadkitError(f"{table.path}: it counts frames, but not their rate. Give --label-fps, or an fps column.")
    with np.errstate(all="ignore"):  # the collector refuses what is out of range
        return (first / rates).tolist(), ((last + 1) / rates).tolist()


def _numbers_or_zeros(table: Spreadsheet, column: str) -> list[float]:
    return np.nan_to_num(table.times(column, blank=True)).tolist() if column in table else [0] * len(table)


def _one_spelling(labels: list[str], path: Path) -> list[str]:
    """Typed labels that differ only in letter case or spacing are one class, in its most frequent spelling."""
    spelling = usual_spellings(labels)
    if changed := [f"'{label}' as '{name}'" for label, name in spelling.items() if label != name]:
        log.info(f"{path}: read the label {first_few(changed)}.")
    return [spelling[label] for label in labels]
