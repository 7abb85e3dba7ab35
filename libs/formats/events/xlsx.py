"""An Excel workbook: a sheet of events, and one that links the videos."""

import datetime
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...errors import TadkitError
from ...structures import Detections
from ..detections import CSV_HEADER, milliseconds
from .media import Media

MAX_ROWS = 2**20 - 1  # Excel's, less the header
_MAX_LINKS, _MAX_LINK_LENGTH = 65_000, 2000  # Excel's, rounded down
_DATE = datetime.datetime(2000, 1, 1)  # a fixed one lets the same events give the same file


def workbook(path: Path, detections: Detections, media: Sequence[Media]) -> bytes:
    import xlsxwriter

    if max(len(detections), len(media)) > MAX_ROWS:
        raise TadkitError(f"{path}: a sheet holds at most {MAX_ROWS} events, not {len(detections)}. Use .csv.")
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        book.set_properties({"created": _DATE})
        events = _sheet(book, "events", CSV_HEADER.strip().split(","), widths=[28, 11, 11, 22, 9])
        times = (milliseconds(detections.bounds) / 1000).tolist()
        columns = detections.videos.tolist(), times, detections.labels.tolist(), detections.scores.tolist()
        for row, (video, (start, end), label, score) in enumerate(zip(*columns, strict=True), 1):
            events.write_string(row, 0, detections.video_ids[video])  # unlike `write`, it makes no formula or link
            events.write_row(row, 1, [start, end])
            events.write_string(row, 3, detections.classes[label])
            events.write_number(row, 4, score)

        videos = _sheet(book, "videos", ["video", "duration", "fps", "link"], widths=[28, 11, 9, 60])
        for row, (name, known) in enumerate(zip(detections.video_ids, media, strict=True), 1):
            videos.write_string(row, 0, name)
            videos.write_row(row, 1, [known.duration and round(known.duration, 3), known.fps])
            if known.file is None:
                continue
            file = known.location(name, path)
            if row <= _MAX_LINKS and len(file.as_uri()) <= _MAX_LINK_LENGTH:
                videos.write_url(row, 3, file.as_uri())
            videos.write_string(row, 3, str(file))  # a link keeps working when its cell gets another text
    return content.getvalue()


def _sheet(book: Any, name: str, header: list[str], widths: list[int]) -> Any:
    sheet = book.add_worksheet(name)
    sheet.write_row(0, 0, header, book.add_format({"bold": True}))
    sheet.freeze_panes(1, 0)
    for column, width in enumerate(widths):
        sheet.set_column(column, column, width)
    return sheet
