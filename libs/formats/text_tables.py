"""Tables as plain text, Markdown, CSV and LaTeX. Whatever a cell says, it stays text in each."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .latex import latex_table

_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r\n])")


@dataclass(frozen=True)
class TextTable:
    """Rows of cells that are already formatted. The first `text_columns` are aligned left, the others right."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: int = 1

    def text(self) -> str:
        """For a terminal."""
        lines = ["  ".join(row).rstrip() for row in self._aligned([_one_line(c) for c in row] for row in self._all())]
        return "\n".join(filter(None, [_one_line(self.title), *lines, _one_line(self.note)])) + "\n"

    def markdown(self) -> str:
        rule = [":--" if n < self.text_columns else "--:" for n in range(len(self.header))]
        header, *rows = ([_markdown(cell) for cell in row] for row in self._all())
        body = "\n".join(f"| {' | '.join(row)} |" for row in self._aligned([header, rule, *rows]))
        title = self.title and f"**{_markdown(self.title)}**"
        return "\n\n".join(filter(None, [title, body, _markdown(self.note)])) + "\n"

    def csv(self) -> str:
        """The header and the rows alone."""
        return csv_text([cell if _NUMBER.fullmatch(cell) else guard(cell) for cell in row] for row in self._all())

    def latex(self) -> str:
        """`table` environments that need the booktabs package."""
        caption = ". ".join(filter(None, [self.title, self.note]))
        return latex_table(caption, self.header, self.rows, self.text_columns)

    def _all(self) -> list[Sequence[str]]:
        return [self.header, *self.rows]

    def _aligned(self, rows: Iterable[Sequence[str]]) -> list[list[str]]:
        columns = [
            [cell.ljust(width) if n < self.text_columns else cell.rjust(width) for cell in column]
            for n, column in enumerate(zip(*rows, strict=True))
            for width in [max(map(len, column))]
        ]
        return [list(row) for row in zip(*columns, strict=True)]


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue()


def guard(text: str) -> str:
    """`text`, after an apostrophe if a spreadsheet would take it for a formula. `unguard` undoes it."""
    return "'" + text if _FORMULA.match(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _one_line(text: str) -> str:
    """Line breaks and terminal control codes become spaces."""
    return "".join(char if char.isprintable() else " " for char in text)


def _markdown(text: str) -> str:
    # An underscore inside a word, as in a config key, is no emphasis and reads better bare.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))
