"""An annotation file's content, in the forms that the readers ask for: text, JSON or a table."""

import gzip
import json
import re
import zlib
from functools import cached_property
from pathlib import Path
from typing import Any

from ...errors import TadkitError, first_few
from ...files import read_json, read_text
from ...tables import (
    MAX_COLUMNS,
    SEPARATORS,
    Columns,
    Spreadsheet,
    check_length,
    find_table,
    lacking_columns,
    no_header,
    top_rows,
)
from ..text_tables import csv_text
from ..workbooks import MAX_CELLS

MAX_BYTES = 2**28
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
JSON_SUFFIXES = (".json", ".boris", ".boris.gz")
_JSON_OPENING = re.compile(r'\s*+(\{\s*+"|\[\s*+\{)')


def suffix_of(path: Path) -> str:
    return ".boris.gz" if path.name.lower().endswith(".boris.gz") else path.suffix.lower()


class AnnotationFile:
    """A file whose content is read when it is first asked for, or a sheet whose `text` is known."""

    def __init__(self, path: Path, text: str | None = None) -> None:
        self.path, self._text = path, text
        self.suffix = suffix_of(path) if text is None else ".csv"

    @cached_property
    def text(self) -> str:
        if self._text is not None:
            return self._text
        try:
            return read_text(self.path, MAX_BYTES)
        except TadkitError as error:
            if self.suffix in (*TABLE_SUFFIXES, ".json") or not isinstance(error.__context__, UnicodeDecodeError):
                raise
            raise TadkitError(  # saving it with another encoding could destroy it
                f"{self.path}: this is neither UTF-8 text nor a workbook. Leave it as it is, and export the "
                "annotations from the program that made it, as CSV (UTF-8) or .xlsx."
            ) from None

    @cached_property
    def json(self) -> Any:
        """None if this is no JSON file."""
        if self.suffix == ".boris.gz":
            return _read_packed_json(self.path)
        looks_like_json = _JSON_OPENING.match(self.text)  # this also applies the limit, which `read_json` has higher
        if self._text is None and (looks_like_json or self.suffix in JSON_SUFFIXES):
            return read_json(self.path)
        return None

    def has_keys(self, *keys: str) -> bool:
        return isinstance(self.json, dict) and all(key in self.json for key in keys)

    @property
    def is_xml(self) -> bool:
        return self.suffix == ".eaf" or (self.json is None and bool(re.match(r"\s*+<[?!A-Za-z]", self.text)))

    @cached_property
    def table_text(self) -> str:
        """Empty if this can be no table. A JSON list of objects is one, with their keys as its header."""
        if isinstance(self.json, list) and all(isinstance(item, dict) for item in self.json):
            return _records_as_csv(self.path, self.json)
        if self.json is not None or self.is_xml or self.suffix in JSON_SUFFIXES:
            return ""
        check_length(self.path, self.text)
        return self.text

    @cached_property
    def top_rows(self) -> dict[str, list[list[str]]]:
        """The rows among which a header may be, for each separator."""
        return {separator: top_rows(self.path, self.table_text, separator) for separator in SEPARATORS}

    def header(self, required: Columns) -> list[str] | None:
        """The first row with these columns."""
        rows = (row for rows in self.top_rows.values() for row in rows if len(row) >= len(required))
        return next((row for row in rows if not lacking_columns(row, required)), None)

    def table(self, required: Columns, optional: Columns | None = None) -> Spreadsheet:
        table = find_table(self.path, self.table_text, required, optional)
        if table is None:
            raise no_header(self.path, self.table_text, required)
        if self.json is not None:
            table.row_word, table.lines = "item", [line - 1 for line in table.lines]
        return table

    def lacks(self, name: str, kind: str, present: list[str]) -> TadkitError:
        """The error for a column, tier or attribute that an option names."""
        choices = first_few([each[:40] for each in dict.fromkeys(present) if each], 12) or "none"
        return TadkitError(f"{self.path}: has no {kind} '{name}'. It has: {choices}. Check the spelling.")


def _read_packed_json(path: Path) -> Any:
    try:
        with gzip.open(path) as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise TadkitError(f"{path}: unpacked, it is over the limit of {MAX_BYTES >> 20} MiB. Is it the right file?")
        return json.loads(content)
    except (OSError, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise TadkitError(
            f"{path}: cannot be read ({error!s:.200}). Check the path, or save it again in BORIS."
        ) from None


def _records_as_csv(path: Path, records: list[dict[str, Any]]) -> str:
    keys = list(dict.fromkeys(key for record in records for key in record))[:MAX_COLUMNS]
    if len(keys) * len(records) > MAX_CELLS:
        raise TadkitError(f"{path}: as a table, it is over the limit of {MAX_CELLS} cells. Split it.")
    rows: list[list[Any]] = [keys, *([record.get(key) for key in keys] for record in records)]
    return csv_text(map(_cell, row) for row in rows).replace("\r\n", "\n")


def _cell(value: Any) -> str:
    if value is None or value != value:  # pandas writes an empty cell as null or NaN
        return ""
    if isinstance(value, float):
        text = repr(value)
        return text + "0" if text[-4:-3] == "." else text  # 1.234 could be taken for a thousand and more
    if isinstance(value, list | dict):
        return f"{value!s:.100}"  # it can be no time and no name, and is shown if it is taken for one
    return " ".join(str(value).splitlines())
