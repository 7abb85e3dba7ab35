"""A column of dates or times of day, as seconds."""

import math
import re
from datetime import UTC, date, datetime

import numpy as np

from .named_tables import Body

_DAY = 86400
_TIME = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]?\d(?:[.,]\d*)?)\s*(?:([ap])m)?", re.IGNORECASE)
_DATE_AND_TIME = re.compile(r"(\d{1,4})[-/.](\d\d?)[-/.](\d{1,4}),?[ T_]+(.+)")


def clock_seconds(body: Body, column: int, date_column: int | None) -> np.ndarray:
    """(rows,) seconds since 1970, or since midnight for times without a date. An empty cell is NaN."""
    cells = body.texts[column]
    first = next(cell for cell in cells if cell)
    if _TIME.fullmatch(first):
        if date_column is None:
            return _past_midnight(_checked(body, cells, np.array([_time_of_day(cell) for cell in cells])))
        cells = [cell and f"{day} {cell}" for day, cell in zip(body.texts[date_column], cells, strict=True)]
    readings = [np.array([_moment(cell, day_first=True) for cell in cells])]
    if not re.match(r"\d{4}", next(cell for cell in cells if cell)):
        readings.append(np.array([_moment(cell, day_first=False) for cell in cells]))
    # Only differences count. So 01/02 and 02/01 give the same, unless a night passes: then one of them skips a month.
    best = min(readings, key=lambda times: (np.isnan(times).sum(), np.nansum(np.abs(np.diff(times)))))
    return _checked(body, cells, best)


def _checked(body: Body, cells: list[str], seconds: np.ndarray) -> np.ndarray:
    for row in np.flatnonzero(np.isnan(seconds)).tolist():
        if cells[row]:
            raise body.error(row, f"the time is {cells[row][:40]!r}. Write seconds, or as in 2024-05-31 14:30:05.25.")
    return seconds


def _past_midnight(seconds: np.ndarray) -> np.ndarray:
    known = np.isfinite(seconds)
    seconds[known] = np.unwrap(seconds[known], period=_DAY) if seconds[known].max() < _DAY else seconds[known]
    return seconds


def _time_of_day(cell: str) -> float:
    if not (match := _TIME.fullmatch(cell)):
        return math.nan
    hours = int(match[1] or 0)
    if match[4]:
        hours = hours % 12 + (12 if match[4].lower() == "p" else 0)
    return hours * 3600 + int(match[2]) * 60 + float(match[3].replace(",", "."))


def _moment(cell: str, *, day_first: bool) -> float:
    """A time without a zone is taken as it stands, whatever this machine's zone is."""
    try:
        moment = datetime.fromisoformat(cell.removesuffix("UTC").strip())
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except ValueError:
        match = _DATE_AND_TIME.fullmatch(cell)
    if match is None:
        return math.nan
    if len(match[1]) == 4:
        year, month, day = match[1], match[2], match[3]
    elif day_first:
        day, month, year = match[1], match[2], match[3]
    else:
        month, day, year = match[1], match[2], match[3]
    try:
        days = date(int(year) + (2000 if len(year) <= 2 else 0), int(month), int(day)) - date(1970, 1, 1)
    except ValueError:
        return math.nan
    time = match[4]
    if time.count(":") == 1:  # after a date, 14:30 is hours and minutes
        time = re.sub(r"(:\d+)", r"\1:00", time)
    return days.days * _DAY + _time_of_day(time)
