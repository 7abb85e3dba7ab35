"""A table with a row for each frame and a column of 0 and 1 for each class, as DeepEthogram and BORIS write them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....errors import TadkitError
from ....intervals import union
from ....names import split_video_name, tidy, usual_spellings
from ....tables import MAX_COLUMNS, SEGMENT_COLUMNS, Spreadsheet, body_rows, column_key, split_rows
from ..collector import Collector
from ..sources import AnnotationFile
from ..values import errors_at, is_named

_TIME = {"time", "times", "timesec", "seconds", "timestamp"}
_FRAME = {"frame", "frames", "frameindex", "frameidx", "framenumber", "frameid"}
_INDEX = {"", "unnamed0", "index"}  # pandas' own column, which stands for the frame if no other does
_VIDEO = set(map(column_key, ["video", *SEGMENT_COLUMNS["video"]]))
_LABEL = set(map(column_key, ["label", *SEGMENT_COLUMNS["label"]]))  # its numbers stand for classes
_BACKGROUND = "background"
_FLAG = re.compile(r"(-?1|0)([.,]0*)?|true|false|", re.IGNORECASE)
_FLAG_OR_COUNT = re.compile(rf"{_FLAG.pattern}|\d", re.IGNORECASE)  # BORIS counts the point events of each interval
_NUMBER = re.compile(r"[-+]?\d[\d.,:]*(e[-+]?\d+)?|true|false", re.IGNORECASE)
_UNLABELLED = -1  # DeepEthogram's value for frames that nobody has looked at


class _Header(NamedTuple):
    separator: str
    row: int  # among the rows that are not empty
    names: list[str]

    def first(self, keys: set[str]) -> int | None:
        """The first column of this kind. Only the leftmost may go without a name."""
        return next((n for n, name in enumerate(self.names) if column_key(name) in keys and (name or n == 0)), None)

    @property
    def classes(self) -> list[int]:
        return [n for n, name in enumerate(self.names) if column_key(name) not in _TIME | _FRAME | _INDEX | _VIDEO]


def is_frame_table(file: AnnotationFile) -> bool:
    if (header := _find_header(file)) is None:
        return False
    rows = file.top_rows[header.separator][header.row + 1 :]
    cells = [row[n].strip() for row in rows for n in header.classes if n < len(row)]
    pattern = _FLAG if header.first(_TIME) is None else _FLAG_OR_COUNT
    return any(cells) and all(map(pattern.fullmatch, cells))


def has_flag_column(file: AnnotationFile) -> bool:
    """Whether some column is of 0 and 1, so that the table may be one of frames with other columns too."""
    if (header := _find_header(file)) is None:
        return False
    rows = file.top_rows[header.separator][header.row + 1 :]
    return any({row[n].strip() for row in rows if n < len(row)} in ({"0"}, {"0", "1"}) for n in header.classes)


def _find_header(file: AnnotationFile) -> _Header | None:
    """The last row of names before the numbers begin, with the separator that gives it the most columns."""
    headers = []
    for separator, rows in file.top_rows.items():
        first = next((n for n, row in enumerate(rows) if _is_numbers(row)), 0)
        if first:
            headers.append(_Header(separator, first - 1, [name.strip() for name in rows[first - 1][:MAX_COLUMNS]]))
    return max(headers, key=lambda header: len(header.names), default=None)


def _is_numbers(row: list[str]) -> bool:
    """Apart from one cell, which may name the video."""
    cells = [cell.strip() for cell in row if cell.strip()]
    count = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    return count == len(cells) or count == len(cells) - 1 >= 2


def read_frame_table(collector: Collector, file: AnnotationFile) -> None:
    if (header := _find_header(file)) is None:
        raise TadkitError(f"{file.path}: found no row of class names above rows of 0 and 1. Is it the right file?")
    classes = _chosen_classes(collector, file, header)
    columns = {f"column {n + 1}": n for n in classes}
    for name, keys in (("time", _TIME), ("frame", _FRAME), ("frame", _INDEX), ("video", _VIDEO)):
        if (n := header.first(keys)) is not None:
            columns.setdefault(name, n)
    rows = split_rows(file.path, file.table_text, header.separator)
    for _ in range(header.row + 1):
        _, header_cells = next(rows)
    table = Spreadsheet(file.path, header.separator, columns, body_rows(file.path, header_cells, rows))
    flags = np.column_stack([_flags(table, f"column {n + 1}", header.names[n]) for n in classes])
    clock, rate = _clock(table, collector.options.label_fps)
    has_only_index = header.first(_TIME | _FRAME) is None
    if has_only_index and clock is not None and (np.diff(clock) == 1).all() and clock.min(initial=2) <= 1:
        clock = None  # it only numbers the table's rows, and runs on from one video to the next

    for name, own_rows in _videos(table, file):
        with errors_at(file.path):
            video = collector.video_id(name)
            bounds = _row_bounds(table, clock, own_rows) / rate
            own_flags = flags[own_rows]
            labelled = union(bounds[(own_flags != _UNLABELLED).all(axis=1)])
            if not len(labelled):
                collector.left_out["videos that are not labelled yet"] += 1
                continue
            collector.video(video)
            if len(labelled) > 1 or labelled[0, 0] > 0 or labelled[0, 1] < bounds[-1, 1]:
                for start, end in labelled.tolist():
                    collector.span(video, start, end)
            for n, column in zip(classes, own_flags.T, strict=True):
                for start, end in union(bounds[column > 0]).tolist():
                    collector.segment(video, start, end, tidy(header.names[n]))


def _chosen_classes(collector: Collector, file: AnnotationFile, header: _Header) -> list[int]:
    classes = [n for n in header.classes if column_key(header.names[n]) != _BACKGROUND]
    if wanted := collector.options.label_column:
        names = [name.strip() for name in wanted.split(",")]
        for name in names:
            if not any(is_named(header.names[n], name) for n in classes):
                raise file.lacks(name, "column", header.names)
        chosen = [n for n in classes if any(is_named(header.names[n], name) for name in names)]
        collector.left_out["columns that were not chosen"] += len(classes) - len(chosen)
        classes = chosen
    if not classes:
        raise TadkitError(f"{file.path}: has no column for a class. Is it the right file?")
    return classes


def _flags(table: Spreadsheet, column: str, name: str) -> np.ndarray:
    """(rows,) 1, 0 or `_UNLABELLED`."""
    cells = table.texts(column)
    values = {"true": 1, "false": 0}
    meanings = {}
    for cell in dict.fromkeys(cells):
        whole = re.fullmatch(r"(-1|\d{1,3})([.,]0*)?", cell)
        if not cell and ("time" in table or "frame" in table):  # without those, an empty row shifts the rest
            continue
        if not whole and cell.lower() not in values:
            raise table.error(cells.index(cell), f"{name:.40} is '{cell:.40}'. Write 1, 0, or -1 for not labelled.")
        meanings[cell] = int(whole[1]) if whole else values[cell.lower()]
    has_zeros = 0 in meanings.values()
    meanings[""] = _UNLABELLED if has_zeros else 0  # some people write only the ones
    numbers = np.array([meanings[cell] for cell in cells], np.int16)
    may_count_events = "time" in table and column_key(name) not in _LABEL and (numbers <= 1).any()
    if (numbers > 1).any() and not may_count_events:
        row = int(np.argmax(numbers > 1))
        raise table.error(
            row,
            f"{name:.40} is {numbers[row]}, not 0 or 1. Give each class a column of its own, and name those columns, "
            "as in --label-column groom,rear.",
        )
    return np.minimum(numbers, 1).astype(np.int8)


def _clock(table: Spreadsheet, fps: float | None) -> tuple[np.ndarray | None, float]:
    """Where each row starts, if the table says, and how many of those units make a second."""
    if "time" in table:
        return table.times("time"), 1
    if not fps:
        raise TadkitError(f"{table.path}: it has a row for each frame, but not their rate. Give it with --label-fps.")
    return (table.numbers("frame") if "frame" in table else None), fps


def _videos(table: Spreadsheet, file: AnnotationFile) -> Iterator[tuple[str, np.ndarray]]:
    """Each video's name and rows. Without a column for it, the table is named after its video."""
    own_name = split_video_name(re.sub(r"[_.-]labels$", "", file.path.stem, flags=re.IGNORECASE))[1]
    rows: dict[str, list[int]] = {}
    names = table.texts("video") if "video" in table else [own_name] * len(table)
    spellings = usual_spellings(names)
    for row, name in enumerate(names):
        rows.setdefault(spellings[name], []).append(row)
    for name, own_rows in rows.items():
        if len(own_rows) == 1 < len(rows):  # a slip, or a row of totals
            raise table.error(own_rows[0], f"it is the only row of '{name:.80}'. Correct the name, or remove the row.")
        yield name, np.array(own_rows)


def _row_bounds(table: Spreadsheet, clock: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    """(rows, 2) in the clock's units. A row lasts until the next, unless rows are missing between them."""
    starts = np.arange(len(rows), dtype=float) if clock is None else clock[rows]
    if "time" not in table and starts[0] == 1:  # these frames count from 1
        starts = starts - 1
    steps = np.diff(starts)
    if (steps <= 0).any():
        raise table.error(
            rows[int(np.argmax(steps <= 0)) + 1], "its time or frame is not after the last. Sort the rows."
        )
    usual = np.median(steps) if len(steps) else 1
    ends = (starts + usual).round(9)
    ends[:-1] = np.where(steps < 1.5 * usual, starts[1:], ends[:-1])
    return np.column_stack([starts, ends])
