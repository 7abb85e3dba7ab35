"""The columns of a table that a user's options name."""

from collections.abc import Sequence

from ....names import tidy
from ....tables import Columns, Spreadsheet
from ...text_tables import unguard
from ..options import ReadOptions
from ..sources import AnnotationFile
from ..values import joined_label


def label_columns(options: ReadOptions, header: Sequence[str]) -> list[str]:
    """Those that `label_column` joins, unless one column has that whole name."""
    if options.label_column and options.label_column.casefold() in (name.strip().casefold() for name in header):
        return [options.label_column]
    return options.label_parts


def open_table(
    file: AnnotationFile, options: ReadOptions, required: Columns, optional: Columns
) -> tuple[Spreadsheet, list[str]]:
    """The table, which also has the columns that the options name, and the names of those that give the label."""
    header = file.header(required) or []
    labels = label_columns(options, header)
    named = [*labels, options.split_by] if options.split_by else labels
    known = {**required, **optional}
    table = file.table(required, {**optional, **{name: known.get(name, ()) for name in named}})
    for name in named:
        if name not in table:
            raise file.lacks(name, "column", header)
    return table, labels


def joined_labels(columns: Sequence[Sequence[str]]) -> list[str]:
    return [joined_label(tidy(unguard(cell)) for cell in cells) for cells in zip(*columns, strict=True)]
