"""A summary of events as a file for a spreadsheet."""

import datetime
import io
from collections.abc import Sequence
from pathlib import Path

from ..errors import TadkitError
from .event_summary import SummaryRow
from .events.xlsx import MAX_ROWS
from .text_tables import csv_text, guard

_MEASURES = ("count", "total_seconds", "mean_seconds", "latency_seconds", "share")
_DATE = datetime.datetime(2000, 1, 1)  # a fixed one lets the same rows give the same file

Cell = str | float | None


def check_summary_name(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise TadkitError(f"{path}: cannot tell the format from the name. End it with .csv or .xlsx.")


def summary_file(path: Path, rows: Sequence[SummaryRow], *, with_bins: bool) -> str | bytes:
    """The content that the name's ending asks for. Times are rounded to the millisecond, and None is an empty cell."""
    check_summary_name(path)
    header = ("video", "label", *(("bin_start", "bin_end") if with_bins else ()), *_MEASURES)
    cells = [[_rounded(name, getattr(row, name)) for name in header] for row in rows]
    if path.suffix.lower() == ".csv":
        return csv_text([header, *([guard(cell) if isinstance(cell, str) else cell for cell in row] for row in cells)])
    if len(rows) > MAX_ROWS:
        raise TadkitError(f"{path}: a sheet holds at most {MAX_ROWS} rows, not {len(rows)}. Use .csv.")
    return _workbook(header, cells)


def _rounded(column: str, value: Cell) -> Cell:
    return round(value, 6 if column == "share" else 3) if isinstance(value, float) else value


def _workbook(header: Sequence[str], cells: Sequence[Sequence[Cell]]) -> bytes:
    import xlsxwriter

    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        book.set_properties({"created": _DATE})
        sheet = book.add_worksheet("summary")
        sheet.write_row(0, 0, header, book.add_format({"bold": True}))
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(header) - 1, 18)
        for row, (video, label, *numbers) in enumerate(cells, 1):
            sheet.write_string(row, 0, video)  # unlike `write`, it makes no formula or link
            sheet.write_string(row, 1, label)
            sheet.write_row(row, 2, numbers)
    return content.getvalue()
