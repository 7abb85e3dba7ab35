"""A CSV file of numbers with one row for each moment. A row's place is its time, so none may be lost or gained."""

import re
from pathlib import Path

import numpy as np

from ..errors import TadkitError
from ..files import read_text
from ..tables import MAX_TITLE_ROWS

MISSING = {"", "na", "n/a", "#n/a", "null", "none", "-"}  # besides "nan", which is a number to NumPy
_NUMBER = re.compile(r"[-+]?([\d.,]*\d[\d.,]*(e[-+]?\d+)?|inf)", re.IGNORECASE)
_PADDING = ' "\t'


def read_number_table(path: Path) -> np.ndarray:
    """(rows, columns) float64, with NaN for each empty cell. Titles, a header and pandas' index are left out."""
    lines = read_text(path).replace("\u2212", "-").split("\n")
    while lines and not lines[-1].strip(_PADDING + ",;|"):  # spreadsheets save rows that were once in use
        lines.pop()
    if not lines:
        raise TadkitError(f"{path}: all its cells are empty. Export it again.")
    separator = next((mark for mark in ";\t|," if mark in lines[-1]), None)
    header, numbers = _find_body(path, lines, separator)
    body = [lines[number] for number in numbers]
    if separator != ",":
        body = [line.replace(",", ".") for line in body]
    try:
        if not all(map(str.strip, body)):
            raise ValueError("NumPy would skip the blank lines")
        table = np.loadtxt(body, delimiter=separator, quotechar='"', comments=None, ndmin=2)
    except ValueError:
        named = max((column + 1 for column, name in enumerate(header) if name), default=0)
        table = _parse_with_gaps(path, body, numbers, separator, named)
    has_index = len(header) > 1 and not header[0]
    return table[:, 1:] if has_index else table


def _cells(line: str, separator: str | None) -> list[str]:
    return [cell.strip(_PADDING) for cell in line.split(separator)]


def _find_body(path: Path, lines: list[str], separator: str | None) -> tuple[list[str], list[int]]:
    """The header's cells, if there is one, and the numbers of the lines that are rows."""
    header: list[str] = []
    first = 0
    width = len(_cells(lines[-1], separator))
    for number, line in enumerate(lines[:MAX_TITLE_ROWS]):
        cells = _cells(line, separator)
        named = [cell for cell in cells if cell.lower() not in MISSING and cell.lower() != "nan"]
        numbered = len(named) > 1 and named == [str(n) for n in range(len(named))]  # pandas' own column names
        # A row with a number is data, even if another cell is damaged: dropping it would shift every time by a step.
        if any(map(_NUMBER.fullmatch, named)) and not (numbered and not header):
            break
        if named:
            header, first = cells, number + 1
    while first < len(lines) and not header and not lines[first].strip(" "):
        first += 1
    numbers = list(range(first, len(lines)))
    if not numbers:
        raise TadkitError(f"{path}: it holds no row of numbers. Is it a file of features?")
    # A blank line is a gap only in a single column, and not if there is one after every row.
    blank = [not lines[number].strip(" ") for number in numbers]
    if width > 1 or (len(numbers) > 2 and (all(blank[1::2]) or all(blank[:-1:2]))):
        numbers = [number for number, is_blank in zip(numbers, blank, strict=True) if not is_blank]
    return header, numbers


def _parse_with_gaps(path: Path, body: list[str], numbers: list[int], separator: str | None, named: int) -> np.ndarray:
    """The slow way, cell by cell. `named` columns have a name in the header."""
    filled = 0  # columns up to the last that is not always empty
    width = len(_cells(body[-1], separator))
    table = np.full((len(body), width), np.nan)
    for row, line in enumerate(body):
        cells = _cells(line, separator)
        place = f"{path}, line {numbers[row] + 1}"
        if not any(cells):
            continue
        if len(cells) != width:
            raise TadkitError(f"{place}: has {len(cells)} cells, but the last row has {width}. Give all rows as many.")
        for column, cell in enumerate(cells):
            if cell:
                filled = max(filled, column + 1)
            try:
                table[row, column] = np.nan if cell.lower() in MISSING else float(cell)
            except ValueError:
                raise TadkitError(f"{place}: {cell[:40]!r} is not a number. Mend it, or remove its column.") from None
    # A separator at the end of each line makes no column. One that has a name is a channel that this file lacks.
    return table[:, : max(filled, named)]
