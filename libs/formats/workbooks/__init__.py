"""The sheets of `.xlsx`, `.xls` and `.ods` files, as CSV text.

A small workbook can claim billions of cells, and the library that reads it ends its process when memory runs out.
So it runs in a process of its own, with limits.
"""

import json
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import NamedTuple

from ...errors import TadkitError
from ...tables import Columns, Spreadsheet, find_table, no_header, read_table

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
MAX_BYTES = 2**28  # of the file, of what it unpacks to, and of its cells' text
MAX_CELLS = 20_000_000
MAX_MEMORY = 2**31
MAX_SECONDS = 120


class Sheet(NamedTuple):
    path: Path  # for messages: the workbook's, and the sheet's name in brackets if there are several
    text: str  # line n is row n
    hidden: bool


def read_sheets(path: Path) -> list[Sheet]:
    """Those that are not empty. Formulas give the value that was saved with them, and macros are not run."""
    _check_size(path)
    limits = map(str, (MAX_BYTES, MAX_CELLS, MAX_MEMORY))
    command = [sys.executable, "-P", str(Path(__file__).with_name("reader.py")), str(path), *limits]
    try:
        answer = json.loads(subprocess.run(command, capture_output=True, timeout=MAX_SECONDS, check=True).stdout)
    except subprocess.SubprocessError, ValueError:
        answer = {"error": f"it is damaged, or over the limit of {MAX_MEMORY >> 30} GiB of memory or {MAX_SECONDS} s"}
    if "error" in answer:
        raise TadkitError(
            f"{path}: cannot be read as a workbook ({answer['error']:.200}). Open it in a spreadsheet program, and "
            "copy the table to a new workbook."
        )
    if not answer["sheets"]:
        raise TadkitError(f"{path}: the workbook is empty. Is it the right file?")
    sheets = []
    for name, text, hidden in answer["sheets"]:
        plain_name = name.translate(str.maketrans("./\\\0", "    "))  # so that the path keeps its stem and folder
        place = path.with_name(f"{path.name}[{plain_name}]") if len(answer["sheets"]) > 1 else path
        sheets.append(Sheet(place, text, hidden))
    return sheets


def read_any_table(path: Path, required: Columns) -> Spreadsheet:
    """As `read_table`. Of a workbook, the one visible sheet that has these columns."""
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        return read_table(path, required)
    sheets = read_sheets(path)
    candidates = (find_table(sheet.path, sheet.text, required) for sheet in sheets if not sheet.hidden)
    tables = [table for table in candidates if table is not None]
    if not tables:
        raise no_header(sheets[0].path, sheets[0].text, required)
    if len(tables) > 1:
        raise TadkitError(f"{path}: several sheets have the columns {', '.join(required)}. Hide all but one.")
    return tables[0]


def _check_size(path: Path) -> None:
    try:
        size = path.stat().st_size
        if size <= MAX_BYTES:
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile, NotImplementedError, ValueError:  # `.xls` is no archive; the reader judges the others
        return
    except OSError as error:
        raise TadkitError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    if size > MAX_BYTES:
        raise TadkitError(f"{path}: unpacked, it is over the limit of {MAX_BYTES >> 20} MiB. Is it the right file?")
