"""A CSV file of measurements in which one column says when each row was taken."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..config.dataset import TimeUnit
from ..errors import TadkitError, first_few
from .clocks import clock_seconds
from .named_tables import Body, Header, find_header, read_body

SECONDS_IN: dict[TimeUnit, float] = {"d": 86400, "h": 3600, "min": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_UNIT_WORDS: dict[TimeUnit, str] = {
    "d": "days",
    "h": "h hr hrs hour hours",
    "min": "min mins minute minutes",
    "s": "s sec secs second seconds",
    "ms": "ms msec millis millisecond milliseconds",
    "us": "us \u03bcs usec micros microsecond microseconds",
    "ns": "ns nsec nanos nanosecond nanoseconds",
}
_UNITS = {word: unit for unit, words in _UNIT_WORDS.items() for word in words.split()}
_TIME_WORDS = {"time", "times", "timestamp", "timestamps", "datetime", "elapsed", "epoch", "t", "ts", "utc"}
_QUALIFIERS = {"stamp", "date", "unix", "local", "sample", "system", "sensor", "logging", "since", "start", "in", "txt"}
_QUALIFIERS |= {"relative", "rel", "absolute", "abs", "device", "phone", "host", "recording"}
_INDEX_NAME = "time"  # for a column of dates that has none
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_LABEL_WORDS = {"label", "labels", "class", "activity", "behavior", "behaviour", "annotation", "target"}


@dataclass(frozen=True)
class SensorTable:
    path: Path
    time_column: str
    times: np.ndarray  # (rows,) float64 in the file's order: seconds if `is_clock`, or else the column's numbers
    is_clock: bool  # whether the column holds dates or times of day
    columns: list[str]  # those of numbers
    values: np.ndarray  # (rows, columns) float64, with NaN for an empty cell
    left_out: list[str]  # the columns of text, or of labels
    untimed_rows: int  # they are left out


def column_key(name: str) -> str:
    """What two spellings of one column's name have in common."""
    return " ".join(name.casefold().split())


def stated_unit(name: str) -> TimeUnit | None:
    """The unit in a name such as `Time (ms)`."""
    return next((_UNITS[word] for word in _words(name) if word in _UNITS), None)


def sensor_header(path: Path, time_column: str | None = None) -> Header | None:
    """The header, if it has `time_column`, or by default any column that is named like a time."""
    header = find_header(path, lambda row: _is_header(row) and _time_column(row, time_column) is not None)
    if header is None and time_column in (None, _INDEX_NAME):
        return _header_of_dated_rows(path)
    return header


def _header_of_dated_rows(path: Path) -> Header | None:
    """pandas writes an index of dates as a first column without a name."""
    top = find_header(path, lambda row: bool(_DATE.match(row[0])), count=2)
    if top is None or len(top.rows) < 2 or top.rows[0][0]:
        return None
    header = find_header(path, lambda row: row[: len(top.rows[0])] == top.rows[0])
    return header and replace(header, rows=[[_INDEX_NAME, *header.names[1:]]])


def read_sensor_table(path: Path, time_column: str | None = None, wanted: list[str] | None = None) -> SensorTable:
    """`wanted` are the columns to give, in their order. By default those are all that hold numbers."""
    if (header := sensor_header(path, time_column)) is None:
        name = f"'{time_column}'" if time_column else "of times"
        raise TadkitError(f"{path}: found no header with a column {name}. Add it, or give the column that name.")
    names, clock = header.names, _time_column(header.names, time_column)
    assert clock is not None
    keys = [column_key(name) for name in names]
    date = keys.index("date") if "date" in keys and keys[clock] != "date" else None
    body = read_body(header, {clock} if date is None else {clock, date})
    is_clock = _is_text(body, clock)
    times = clock_seconds(body, clock, date) if is_clock else body.numbers([clock])[:, 0]

    others = [column for column, name in enumerate(names) if name and column not in (clock, date)]
    if wanted is None:
        # A column of labels would give the answers away, and new recordings do not have it.
        chosen = [column for column in others if not _is_text(body, column) and not _is_label(names[column])]
    else:
        places = {keys[column]: column for column in others}
        if lacking := [name for name in wanted if column_key(name) not in places]:
            raise TadkitError(
                f"{path}: lacks the column {first_few([repr(name) for name in lacking])}. It has "
                f"{first_few([names[column] for column in others], 12)}. Give a table with the columns of training."
            )
        chosen = [places[column_key(name)] for name in wanted]
    if not chosen:
        raise TadkitError(f"{path}: has no column of numbers beside '{names[clock]}'. Is it a table of measurements?")
    if repeated := [names[column] for column in (clock, *chosen) if keys.count(keys[column]) > 1]:
        raise TadkitError(f"{path}: two columns are called '{repeated[0]}'. Rename one.")
    timed = np.isfinite(times)
    return SensorTable(
        path,
        time_column=names[clock],
        times=times[timed],
        is_clock=is_clock,
        columns=[names[column] for column in chosen],
        values=body.numbers(chosen)[timed],
        left_out=[names[column] for column in sorted(set(others) - set(chosen))],
        untimed_rows=int((~timed).sum()),
    )


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:200]).casefold())


def _is_header(row: list[str]) -> bool:
    """A line above the header, such as `Start time,12:30:00`, has a value where a header has a name."""
    return sum(bool(_words(cell)) and not cell[0].isdigit() for cell in row) >= 2


def _time_column(names: list[str], wanted: str | None) -> int | None:
    """A column that is only called `date` is the last choice."""
    if wanted is not None:
        keys = [column_key(name) for name in names]
        return keys.index(column_key(wanted)) if column_key(wanted) in keys else None
    words = [set(_words(name)) for name in names]
    for column, own in enumerate(words):
        is_unit = len(own) == 1 and names[column].casefold() in ("ms", "millis", "milliseconds", "sec", "seconds")
        if is_unit or (own & _TIME_WORDS and not own - _TIME_WORDS - _QUALIFIERS - _UNITS.keys()):
            return column
    return words.index({"date"}) if {"date"} in words else None


def _is_text(body: Body, column: int) -> bool:
    """A few texts among numbers are damage, which is an error."""
    return body.text_counts.get(column, 0) > int(np.isfinite(body.values[:, column]).sum())


def _is_label(name: str) -> bool:
    words = set(_words(name)) - {"id"}
    return bool(words) and words <= _LABEL_WORDS
