"""A CSV file of numbers with one row for each moment. A row's place is its time, so none may be lost or gained."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import TadkitError
from ..files import read_text
from ..tables import MAX_TITLE_ROWS

_SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
MISSING = {"", "na", "n/a", "null", "none", "-", *_SPREADSHEET_ERRORS}  # besides "nan", which is a number to NumPy
_NUMBER = re.compile(r"[-+]?([\d.,]*\d[\d.,]*(e[-+]?\d+)?|inf)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_PADDING = ' "\t'


class _Layout(NamedTuple):
    separator: str | None
    header: list[str]  # the columns' names; empty if there are none
    rows: list[int]  # the lines that are moments, counted from 0


def read_number_table(path: Path) -> np.ndarray:
    """(rows, columns) float64, with NaN for each empty cell. Titles, a header and pandas' index are left out."""
    lines = read_text(path).replace("\u2212", "-").split("\n")
    while lines and not lines[-1].strip(_PADDING + ",;|"):  # spreadsheets save rows that were once in use
        lines.pop()
    if not lines:
        raise TadkitError(f"{path}: all its cells are empty. Export it again.")
    layout = _find_layout(path, lines)
    body = [lines[number] for number in layout.rows]
    _check_commas(path, body, layout)
    if layout.separator != ",":
        body = [line.replace(",", ".") for line in body]
    try:
        if not all(map(str.strip, body)):
            raise ValueError("NumPy would skip the blank lines")
        table = np.loadtxt(body, delimiter=layout.separator, quotechar='"', comments=None, ndmin=2)
    except ValueError:
        table = _parse_cell_by_cell(path, body, layout)
    has_index = len(layout.header) > 1 and not layout.header[0]
    return table[:, 1:] if has_index else table


def _cells(line: str, separator: str | None) -> list[str]:
    if separator and '"' in line:
        return [cell.strip(_PADDING) for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    return [cell.strip(_PADDING) for cell in line.split(separator)]


def _find_layout(path: Path, lines: list[str]) -> _Layout:
    unquoted = re.sub(r'"[^"]*"', "", lines[-1])
    separator = next((mark for mark in ";\t|," if mark in unquoted), None)
    top = [_cells(line, separator) for line in lines[:MAX_TITLE_ROWS]]
    header: list[str] = []
    first = 0
    for number, cells in enumerate(top):
        names = [cell for cell in cells if cell.lower() not in MISSING and cell.lower().lstrip("+-") != "nan"]
        # A row with a number is data, even if another cell is damaged: dropping it would shift every time by a step.
        if any(map(_NUMBER.fullmatch, names)) and (header or not _numbers_the_columns(path, cells, top[number + 1 :])):
            break
        if names:
            first = number + 1
            # A title has fewer names than the header after it. A row of units, after the header, has no more.
            if len(names) > sum(map(bool, header)) or sum(map(bool, header)) < 2:
                header = cells
    while first < len(lines) and not header and not lines[first].strip(" "):
        first += 1
    rows = list(range(first, len(lines)))
    if not rows:
        raise TadkitError(f"{path}: it holds no row of numbers. Is it a file of features?")
    # A blank line is a gap only in a single column, and not if there is one after every row.
    blank = [not lines[number].strip(" ") for number in rows]
    if len(_cells(lines[-1], separator)) > 1 or (len(rows) > 2 and (all(blank[1::2]) or all(blank[:-1:2]))):
        rows = [number for number, is_blank in zip(rows, blank, strict=True) if not is_blank]
    return _Layout(separator, header, rows)


def _numbers_the_columns(path: Path, cells: list[str], below: list[list[str]]) -> bool:
    """Whether a first row such as 0,1,2 is the header that pandas gives to columns without names."""
    has_index = not cells[0]
    names = cells[1:] if has_index else cells
    if names != [str(n) for n in range(len(names))]:
        return False
    if has_index:
        return len(names) > 1 or [row[:1] for row in below[:2]] == [["0"], ["1"]]
    if len(names) in (2, 3) and any(all(cell.lstrip("-").isdecimal() for cell in row) for row in below if row):
        raise TadkitError(
            f"{path}: its first row, {','.join(cells)}, may be a header or values. Give the columns names."
        )
    return len(names) > 1


def _check_commas(path: Path, body: list[str], layout: _Layout) -> None:
    """Refuse commas that can be read in two ways."""
    if layout.separator == "," and layout.header and not any("." in line for line in body):
        width = len(_cells(body[-1].rstrip(", "), ","))
        if len(layout.header) < width <= 2 * len(layout.header):
            raise TadkitError(
                f"{path}: its rows have {width} cells, and its header {len(layout.header)}. If some commas are decimal "
                "marks, save it with points. Otherwise name every column."
            )
    if layout.separator != ";" and any("," in line and (layout.separator != "," or '"' in line) for line in body):
        with_comma = (cell for line in body for cell in _cells(line, layout.separator) if "," in cell)
        first = next(with_comma, "")
        if _THOUSANDS.fullmatch(first) and all(map(_THOUSANDS.fullmatch, with_comma)):
            raise TadkitError(
                f"{path}: '{first}' may mean {first.replace(',', '.')} or {first.replace(',', '')}. Save the numbers "
                "in one of these ways."
            )


def _parse_cell_by_cell(path: Path, body: list[str], layout: _Layout) -> np.ndarray:
    # A separator at the end of each line makes no column. One that has a name is a channel that this file lacks.
    used = max((column + 1 for column, name in enumerate(layout.header) if name), default=0)
    width = len(_cells(body[-1], layout.separator))
    table = np.full((len(body), width), np.nan)
    for row, line in enumerate(body):
        cells, place = _cells(line, layout.separator), f"{path}, line {layout.rows[row] + 1}"
        if not any(cells):
            continue
        if len(cells) != width:
            raise TadkitError(f"{place}: has {len(cells)} cells, but the last row has {width}. Give all rows as many.")
        for column, cell in enumerate(cells):
            if cell:
                used = max(used, column + 1)
            try:
                table[row, column] = np.nan if cell.lower() in MISSING else float(cell.replace(",", "."))
            except ValueError:
                raise TadkitError(f"{place}: {cell[:40]!r} is not a number. Mend it, or remove its column.") from None
    return table[:, :used]
