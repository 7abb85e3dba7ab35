"""Which files of a folder are annotations. Their content decides, and those that are skipped are named."""

import logging
import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from pathlib import Path

from ...errors import TadkitError, first_few
from ...files import read_text
from ...ownership import check_replaceable, is_recorded
from ...tables import MAX_TITLE_ROWS, SEGMENT_COLUMNS, SEPARATORS, lacking_columns, top_rows
from ..detections import CSV_HEADER
from ..workbooks import WORKBOOK_SUFFIXES, read_sheets
from .layouts import find_layout, is_meant_as_annotations
from .options import ReadOptions
from .sources import JSON_SUFFIXES, MAX_BYTES, TABLE_SUFFIXES, AnnotationFile, suffix_of
from .tools.label_studio import is_unconfirmed_import

log = logging.getLogger(__name__)

_SUFFIXES = (*TABLE_SUFFIXES, *WORKBOOK_SUFFIXES, *JSON_SUFFIXES, ".eaf")
_TOOL_OUTPUTS = (".eaf", ".boris", ".xlsx")  # of `tadkit predict`
_TOP_BYTES = 2**18
_TIME = re.compile(r"[-+]?\d[\d.,:]*(e[-+]?\d+)?", re.IGNORECASE)
_SCORE = re.compile(r"0([.,]\d+)?|1([.,]0+)?|\d([.,]\d+)?e-\d+", re.IGNORECASE)


def annotation_files(
    folder: Path, options: ReadOptions, ignored: Collection[Path], *, is_only_source: bool
) -> Iterator[AnnotationFile]:
    """By name. A damaged annotation file is among them, so that its reader can say what is wrong with it."""
    ignored = {path.resolve() for path in ignored}
    count, predictions, others, other_kinds = 0, [], [], []
    for path in _visible(folder):
        file = AnnotationFile(path)
        if suffix_of(path) not in _SUFFIXES or path.is_dir() or path.resolve() in ignored:
            other_kinds.append(path)
        elif not _holds_annotations(file, options):
            others.append(path)
        elif is_prediction(file):
            predictions.append(path)
        else:
            count += 1
            yield file
    if predictions and not count:
        if not is_only_source:
            raise TadkitError(
                f"{folder}: holds only what `tadkit predict` wrote ({first_few([path.name for path in predictions])}), "
                "and no corrections. Save or export them into it, or give a file by its name to use it as it is."
            )
        yield from map(AnnotationFile, predictions)  # with nothing to be mistaken for, they are what the user means
        count, predictions = len(predictions), []

    for paths, reason in (
        (others, "in which no annotations were found"),
        (predictions, "which `tadkit predict` wrote. To use one as it is, give it by its name"),
    ):
        if paths:
            log.warning(f"{folder}: skipped {', '.join(path.name for path in paths)}, {reason}.")
    if other_kinds:
        log.info(f"{folder}: skipped {first_few([path.name for path in other_kinds], 10)}.")
    if not count:
        raise TadkitError(f"{folder}: holds no annotation files ({', '.join(_SUFFIXES)}). Check the path.")


def _holds_annotations(file: AnnotationFile, options: ReadOptions) -> bool:
    if file.suffix in TABLE_SUFFIXES:
        return _is_table_of_segments(file.path, options)
    if file.suffix in WORKBOOK_SUFFIXES:
        sheets = [AnnotationFile(sheet.path, sheet.text) for sheet in read_sheets(file.path) if not sheet.hidden]
        return any(is_meant_as_annotations(sheet, options) for sheet in sheets)
    return file.suffix != ".json" or find_layout(file, options) is not None


def _visible(folder: Path) -> list[Path]:
    """Without hidden files, and without the lock files that Office keeps beside an open one."""
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    except OSError as error:
        raise TadkitError(f"{folder}: cannot be read ({error.strerror}). Check the folder.") from None


def _is_table_of_segments(path: Path, options: ReadOptions) -> bool:
    """Whether the file is meant as one, even if its header, its encoding or some rows are wrong."""
    try:
        with path.open("rb") as file:
            # Only ASCII matters here, and this keeps it whatever the encoding is.
            top = file.read(_TOP_BYTES).replace(b"\0", b"").decode("ascii", "ignore")
    except OSError:
        return True
    lines = [line for line in top.splitlines() if line.strip()][: 2 * MAX_TITLE_ROWS]
    top = "\n".join(lines)
    if not lines or is_meant_as_annotations(AnnotationFile(path, top), options):
        return True
    if any(_mostly_segments(top_rows(path, top, separator)) for separator in (*SEPARATORS, " ")):
        return True
    if path.suffix.lower() != ".txt" and path.stat().st_size <= MAX_BYTES:
        read_text(path)  # refuses what is no text at all. Notes and licences come in any encoding, so .txt is spared
    return False


def _mostly_segments(rows: list[list[str]]) -> bool:
    first = rows[0] if rows else []
    is_header = not any(map(_TIME.fullmatch, first))
    if is_header and len(first) == 3 and len(lacking_columns(first, SEGMENT_COLUMNS)) > 2:  # `video,fps,duration`
        return False
    return 2 * sum(map(_is_segment, rows)) >= max(len(rows), 1)


def _is_segment(row: list[str]) -> bool:
    """Whether the row has a name, and two times side by side."""
    is_time = [bool(_TIME.fullmatch(cell.strip())) for cell in row if cell.strip()]
    return not all(is_time) and (True, True) in pairwise(is_time)


def is_prediction(file: AnnotationFile) -> bool:
    """Whether `tadkit predict` wrote the file, and nobody has corrected it."""
    if file.suffix in TABLE_SUFFIXES:
        return _has_only_scored_rows(file) and not _was_edited(file.path)
    if file.suffix == ".json":  # Label Studio never saves into the file that it imported
        return is_unconfirmed_import(file)
    return file.suffix in _TOOL_OUTPUTS and is_recorded(file.path) and not _was_edited(file.path)


def _was_edited(path: Path) -> bool:
    """Whether tadkit is known to have written the file with another content."""
    try:
        check_replaceable(path)
    except TadkitError:
        return is_recorded(path)
    return False


def _has_only_scored_rows(file: AnnotationFile) -> bool:
    """Whether the table has the columns that `tadkit predict` writes, and a score in every row."""
    for separator, rows in file.top_rows.items():
        if rows[:1] == [CSV_HEADER.strip().split(",")]:
            scores = (line.rpartition(separator)[2] for line in file.text.split("\n")[1:] if line.strip())
            return all(map(_SCORE.fullmatch, scores))
    return False
