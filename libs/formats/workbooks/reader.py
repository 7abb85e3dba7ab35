"""The program that `read_sheets` runs: `reader.py FILE MAX_BYTES MAX_CELLS MAX_MEMORY` prints the sheets as JSON.

It imports nothing of tadkit, so that it starts quickly.
"""

import contextlib
import csv
import datetime
import io
import json
import sys
from typing import Any

import python_calamine as calamine

_DAY_ZERO = datetime.datetime(1899, 12, 31)  # a time of 24 hours or more is shown as a date just after this


def main(path: str, max_bytes: int, max_cells: int, max_memory: int) -> dict[str, Any]:
    with contextlib.suppress(ImportError, ValueError, OSError):  # not every system has these limits
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (max_memory, max_memory))
    sheets, cells, size = [], 0, 0
    try:
        with open(path, "rb") as file:
            workbook = calamine.load_workbook(file)  # by its content: programs often give one kind another's extension
        for about in workbook.sheets_metadata:
            if about.typ != calamine.SheetTypeEnum.WorkSheet:
                continue
            sheet = workbook.get_sheet_by_name(about.name)
            if sheet.end is None:
                continue
            cells += (sheet.end[0] + 1) * (sheet.end[1] + 1)
            if cells > max_cells:
                return {"error": f"it is over the limit of {max_cells} cells"}
            text = io.StringIO()
            writer = csv.writer(text, lineterminator="\n")
            for row in _rows(sheet):
                size += writer.writerow(map(_text, row))
                if size > max_bytes:
                    return {"error": f"its text is over the limit of {max_bytes >> 20} MiB"}
            sheets.append((about.name, text.getvalue(), about.visible != calamine.SheetVisibleEnum.Visible))
    except (calamine.CalamineError, OSError) as error:
        return {"error": " ".join(str(error).split())}
    return {"sheets": sheets}


def _rows(sheet: calamine.CalamineSheet) -> list[list[Any]]:
    """A cell that is merged with those below it gives them its value."""
    rows = sheet.to_python(skip_empty_area=False)
    try:
        merged = sheet.merged_cell_ranges or []
    except calamine.CalamineError:  # the library knows them only for Excel's formats
        merged = []
    for (top, column), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            if column < len(row) and any(cell != "" for cell in row):
                row[column] = rows[top][column]
    return rows


def _text(cell: Any) -> str:
    if isinstance(cell, datetime.datetime) and cell.year <= 1900:
        cell = cell - _DAY_ZERO
    if isinstance(cell, datetime.time):
        return cell.isoformat()
    if isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds()
    if not isinstance(cell, float):
        return " ".join(str(cell).splitlines())
    text = f"{cell:.15g}"  # the digits that a spreadsheet keeps
    return text + "0" if text[-4:-3] == "." else text  # 1.234 could be taken for a thousand and more


if __name__ == "__main__":
    json.dump(main(sys.argv[1], *map(int, sys.argv[2:])), sys.stdout)
