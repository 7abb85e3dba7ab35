"""CSV and TSV files as spreadsheets save them: any usual separator, a title above the header, decimal commas.

    table = read_table(path, {"video": ["video_id"], "start": ["t-start"], "label": []}, optional={"score": []})
    table.texts("video"), table.times("start"), table.numbers("score") if "score" in table else None

Columns are found by name or alias, whatever their order, letter case and punctuation (`Start (s)` is `start_s`).
Empty rows are skipped and cells are stripped. Every fault raises a TadkitError with the file and the line.
"""

import csv
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from .errors import TadkitError, first_few
from .files import read_text

Columns = Mapping[str, Sequence[str]]  # name -> other names that the column may have, best first

SEGMENT_COLUMNS: Columns = {  # of annotations and of detections
    "video": ["video id", "video name", "video file", "file", "file name", "clip", "recording", "video uid"],
    "start": [
        *("start s", "start sec", "start seconds", "start time", "start time s", "t start", "begin", "onset"),
        *("t init", "start timestamp", "begin time", "time start"),
    ],
    "end": [
        *("end s", "end sec", "end seconds", "end time", "end time s", "t end"),
        *("stop", "stop s", "stop time", "offset", "stop timestamp", "end timestamp", "time end"),
    ],
    "label": [
        "class",
        "action",
        "behavior",
        "behaviour",
        "event",
        "category",
        "activity",
        "label name",
        "class name",
        "action class",
        "label idx",
    ],
}

MAX_TITLE_ROWS = 50
MAX_COLUMNS = 1000  # those further right are not looked at
MAX_LINES = 5_000_000
MAX_LINE_LENGTH = 2**20
SEPARATORS = ",;\t|"

_GROUPED = {  # by decimal mark
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,'\u2019\s]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.'\u2019\s]\d{3})+(,\d*)?"),
}
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234: a decimal, or over a thousand
_FENCE = re.compile(r"```\w*\s*")  # around a table that was copied from Markdown
_CLOCK = re.compile(r"(?:(\d{1,6}):)?(\d{1,6}):([0-5]?\d(?:[.,]\d*)?)")


class Spreadsheet:
    """The rows under a header. Each method gives one column, by the name that was asked for."""

    def __init__(self, path: Path, separator: str, columns: dict[str, int], rows: list[tuple[int, list[str]]]) -> None:
        self.path = path
        self.row_word = "line"  # what messages call a row
        self.lines = [line for line, _ in rows]  # of each row in the file, from 1
        self._separator = separator
        self._cells = {name: [row[n].strip() if n < len(row) else "" for _, row in rows] for name, n in columns.items()}

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, column: str) -> bool:
        return column in self._cells

    def error(self, row: int, message: str) -> TadkitError:
        return TadkitError(f"{self.path}, {self.place(row)}: {message}")

    def place(self, row: int) -> str:
        return f"{self.row_word} {self.lines[row]}"

    def keep(self, rows: Sequence[int]) -> None:
        """Forget all other rows."""
        self.lines = [self.lines[row] for row in rows]
        self._cells = {name: [cells[row] for row in rows] for name, cells in self._cells.items()}

    def texts_or_blanks(self, column: str) -> list[str]:
        return self._cells.get(column) or [""] * len(self)

    def texts(self, column: str) -> list[str]:
        return self._cells[column]

    def numbers(self, column: str, *, blank: bool = False) -> np.ndarray:
        """(N,) finite float64. With `blank`, an empty cell is NaN instead of an error."""
        return self._parse(column, blank, clock=False)

    def times(self, column: str, *, blank: bool = False) -> np.ndarray:
        """(N,) seconds, from seconds, `mm:ss.f` or `hh:mm:ss.f`."""
        return self._parse(column, blank, clock=True)

    def _parse(self, column: str, blank: bool, clock: bool) -> np.ndarray:
        cells = self._cells[column]
        if not any("," in cell for cell in cells) and self._separator == ",":
            try:  # the usual case, in one pass
                values = np.array([float(cell) for cell in cells])
                if np.isfinite(values).all() and not any("_" in cell for cell in cells):
                    return values
            except ValueError:
                pass
        mark, values = self._decimal_mark(column), np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if not cell and blank:
                continue
            values[row] = _seconds(cell) if clock and ":" in cell else _number(cell, mark)
            if not math.isfinite(values[row]):
                kind = "seconds or hh:mm:ss.f" if clock else "a number"
                raise self.error(row, f"{column} is {repr(cell[:40]) if cell else 'empty'}. Write it as {kind}.")
        return values

    def _decimal_mark(self, column: str) -> str:
        """Taken from the column's first number that can be read in only one way, or else from another column's."""
        for cells in (self._cells[column], *self._cells.values()):
            for cell in cells:
                if ("," in cell or "." in cell) and not _EITHER.fullmatch(cell):
                    marks = [mark for mark in ".," if math.isfinite(_number(cell, mark))]
                    if len(marks) == 1:
                        return marks[0]
        row = next((n for n, cell in enumerate(self._cells[column]) if "," in cell and _EITHER.fullmatch(cell)), None)
        if row is None:
            return "."
        if self._separator == ";":  # spreadsheets use it where the comma is the decimal mark
            return ","
        cell = self._cells[column][row]
        options = f"{cell.replace(',', '.')} or {cell.replace(',', '')}"
        raise self.error(row, f"{column} is '{cell}', which may mean {options}. Write it in one of these ways.")


def read_table(path: Path, required: Columns, optional: Columns | None = None) -> Spreadsheet:
    """The table whose header has all the `required` columns. It may have no rows."""
    text = read_text(path)
    if (table := find_table(path, text, required, optional)) is None:
        raise no_header(path, text, required)
    return table


def find_table(path: Path, text: str, required: Columns, optional: Columns | None = None) -> Spreadsheet | None:
    """Like `read_table`, for the `text` of `path`; None if no header fits, so that another layout can be tried."""
    check_length(path, text)
    for separator in SEPARATORS:
        rows = split_rows(path, text, separator)
        for _, header in _top(rows):
            keys = [column_key(cell) for cell in header[:MAX_COLUMNS]]
            if all(_find(keys, name, aliases) is not None for name, aliases in required.items()):
                columns = {}
                for name, aliases in {**required, **(optional or {})}.items():
                    if (n := _find(keys, name, aliases)) is not None:
                        if keys.count(keys[n]) > 1:
                            raise TadkitError(f"{path}: two columns are called '{header[n]}'. Rename one.")
                        columns[name] = n
                return Spreadsheet(path, separator, columns, body_rows(path, header, rows))
    return None


def check_length(path: Path, text: str) -> None:
    if text.count("\n") > MAX_LINES:
        raise TadkitError(f"{path}: the table is over the limit of {MAX_LINES} lines. Split it.")


def no_header(path: Path, text: str, required: Columns) -> TadkitError:
    """The error for a file in which `find_table` found nothing. It names what the nearest row lacks."""
    rows = [row for separator in SEPARATORS for row in top_rows(path, text, separator)]
    nearest = min(rows, key=lambda row: len(lacking_columns(row, required)), default=[])
    lacking = lacking_columns(nearest, required)
    if len(lacking) == len(required):
        return TadkitError(
            f"{path}: found no header. If this is your own table, name its columns in a first row: it needs "
            f"{', '.join(required)}. If a program wrote it, leave it as it is and export in another format."
        )
    return TadkitError(
        f"{path}: the header ({first_few([cell[:30] for cell in nearest], 10)}) lacks the column "
        f"'{lacking[0]}'. It needs {', '.join(required)}."
    )


def lacking_columns(header: list[str], required: Columns) -> list[str]:
    keys = [column_key(cell) for cell in header[:MAX_COLUMNS]]
    return [name for name, aliases in required.items() if _find(keys, name, aliases) is None]


def top_rows(path: Path, text: str, separator: str) -> list[list[str]]:
    """The first rows, among which a header is looked for."""
    return [row for _, row in _top(split_rows(path, text, separator))]


def split_rows(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the line on which it ends."""
    reader = csv.reader(_lines(path, text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if any(map(str.strip, row)) and not (len(row) == 1 and _FENCE.fullmatch(row[0])):
                yield reader.line_num, row
    except csv.Error as error:
        raise TadkitError(f"{path}, line {reader.line_num}: invalid CSV ({error}). Check the quotes.") from None


def _lines(path: Path, text: str) -> Iterator[str]:
    for line in re.finditer(r"[^\n]+\n?|\n", text):
        if line.end() - line.start() > MAX_LINE_LENGTH:
            raise TadkitError(f"{path}: a line is over the limit of {MAX_LINE_LENGTH} characters. Is it a table?")
        yield line[0]


def _top(rows: Iterator[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
    try:
        yield from islice(rows, MAX_TITLE_ROWS)
    except TadkitError:  # quotes make no sense with this separator, so it is the wrong one
        return


def body_rows(path: Path, header: list[str], rows: Iterator[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    body = [(line, row) for line, row in rows if row != header]  # files that were joined repeat their header
    for line, row in body:
        if len(row) > len(header) and any(map(str.strip, row[len(header) :])):
            raise TadkitError(
                f"{path}, line {line}: has {len(row)} cells, but the header has {len(header)}. "
                "Put quotes around cells that hold the separator."
            )
    return body


def column_key(name: str) -> str:
    """Equal for names that differ only in letter case and punctuation."""
    return re.sub(r"[\W_]", "", name[:200].casefold())


def _find(keys: list[str], name: str, aliases: Sequence[str]) -> int | None:
    return next((keys.index(key) for key in map(column_key, (name, *aliases)) if key in keys), None)


def _number(cell: str, mark: str) -> float:
    """NaN if `cell` is not a number with this decimal mark."""
    cell = cell.replace("\u2212", "-")
    if _GROUPED[mark].fullmatch(cell):
        cell = re.sub(rf"[^-\d{mark}]", "", cell)
    if "_" in cell or (mark == "," and "." in cell):
        return math.nan
    try:
        return float(cell.replace(mark, "."))
    except ValueError:
        return math.nan


def _seconds(cell: str) -> float:
    if not (match := _CLOCK.fullmatch(cell)) or (match[1] and int(match[2]) > 59):
        return math.nan
    return round(int(match[1] or 0) * 3600 + int(match[2]) * 60 + float(match[3].replace(",", ".")), 9)
