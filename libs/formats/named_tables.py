"""A long CSV file whose columns have names and hold mostly numbers, as trackers and data loggers write it."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from ..errors import TadkitError
from ..files import read_text
from ..tables import MAX_TITLE_ROWS, SEPARATORS, split_rows
from .number_tables import MISSING

MAX_COLUMNS = 2**14
_HEAD_CHARACTERS = 2**21
_BLOCK_CELLS = 2**18
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
# Thousands that are set apart by a space, or by one mark while the other marks the decimals.
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>['\s]|,(?=.*\.)|\.(?=.*,))\d{3}(?:(?P=mark)\d{3})*(?:[.,]\d*)?")


@dataclass(frozen=True)
class Header:
    path: Path
    separator: str
    rows: list[list[str]]  # each as long as the last one
    line: int  # of the last one, from 1

    @property
    def names(self) -> list[str]:
        return self.rows[-1]


@dataclass
class Body:
    """`values` is (rows, columns) float64. A cell that is empty or holds no number is NaN."""

    header: Header
    values: np.ndarray
    lines: np.ndarray  # of each row in the file, from 1
    texts: dict[int, list[str]]  # the cells of the columns that were asked for as text
    text_counts: dict[int, int] = field(default_factory=dict)  # by column: the cells that hold no number
    first_texts: dict[int, tuple[int, str]] = field(default_factory=dict)  # by column: the first one's row, and it

    def error(self, row: int, message: str) -> TadkitError:
        return TadkitError(f"{self.header.path}, line {self.lines[row]}: {message}")

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """These columns, which may have empty cells but no text."""
        for column in columns:
            if column in self.first_texts:
                row, cell = self.first_texts[column]
                raise self.error(row, f"{cell[:40]!r} in column {column + 1} is not a number. Mend or empty the cell.")
        return self.values[:, columns]


def find_header(path: Path, is_header: Callable[[list[str]], bool], count: int = 1) -> Header | None:
    """The first row that `is_header` accepts, with up to `count` - 1 rows above it. Only the file's top is read."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:  # `read_body` refuses another encoding
        text = file.read(_HEAD_CHARACTERS)
    for separator in SEPARATORS:
        rows = []
        with suppress(TadkitError):  # quotes that make no sense with this separator, which is then the wrong one
            for line, row in islice(split_rows(path, text, separator), MAX_TITLE_ROWS):
                rows.append([cell.strip() for cell in row])
                if is_header(rows[-1]):
                    width = max(column for column, name in enumerate(rows[-1]) if name) + 1
                    return Header(path, separator, [(row + [""] * width)[:width] for row in rows[-count:]], line)
    return None


def read_body(header: Header, text_columns: Collection[int] = ()) -> Body:
    """The rows under the header. Empty rows are left out, so each row must say where in time it belongs."""
    path, width = header.path, len(header.names)
    if width > MAX_COLUMNS:
        raise TadkitError(f"{path}: its {width} columns are over the limit of {MAX_COLUMNS}. Keep those that matter.")
    body = Body(header, np.zeros(0), np.zeros(0), {column: [] for column in text_columns})
    rows = (row for row in split_rows(path, read_text(path), header.separator) if row[0] > header.line)
    blocks, lines = [], list[int]()
    while block := list(islice(rows, max(_BLOCK_CELLS // width, 1))):
        for line, row in block:
            if len(row) < width or any(map(str.strip, row[width:])):
                raise TadkitError(
                    f"{path}, line {line}: has {len(row)} cells, but the header has {width}. Mend or remove the line."
                )
        values = np.empty((len(block), width))
        for column, cells in enumerate(islice(zip(*(row for _, row in block), strict=False), width)):
            values[:, column] = _numbers(body, column, cells, first_row=len(lines))
            if column in body.texts:
                body.texts[column].extend(map(str.strip, cells))
        blocks.append(values)
        lines.extend(line for line, _ in block)
    if not blocks:
        raise TadkitError(f"{path}: it has no rows under its header. Export it again.")
    body.values, body.lines = np.concatenate(blocks), np.array(lines)
    return body


def _numbers(body: Body, column: int, cells: Sequence[str], first_row: int) -> list[float]:
    with suppress(ValueError):  # the usual case, in one pass
        return [float(cell) if cell else math.nan for cell in cells]
    numbers = []
    for row, cell in enumerate(cells, first_row):
        number = cell.strip().replace("\u2212", "-")
        if body.header.separator == "," and _EITHER.fullmatch(number):
            raise TadkitError(
                f"{body.header.path}: the comma in '{number}' may mark decimals or thousands. Write it as in 1234.5."
            )
        if grouped := _GROUPED.fullmatch(number):
            number = number.replace(grouped["mark"], "")
        number = number.replace(",", ".")
        try:
            numbers.append(math.nan if number.lower() in MISSING else float(number))
        except ValueError:
            numbers.append(math.nan)
            body.text_counts[column] = body.text_counts.get(column, 0) + 1
            body.first_texts.setdefault(column, (row, cell))
    return numbers
