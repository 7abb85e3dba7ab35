"""The layouts of annotation files: how each is told from a file's content, and how it is read."""

from collections.abc import Callable
from typing import NamedTuple

from ...errors import TadkitError, suggest
from ...tables import column_key, no_header
from ..workbooks import WORKBOOK_SUFFIXES, read_sheets
from .activitynet import is_activitynet, read_activitynet
from .collector import Collector
from .options import ReadOptions
from .sources import TABLE_SUFFIXES, AnnotationFile
from .tabular import benchmarks, frames, segments, thumos
from .tools import boris_exports, boris_project, elan, label_studio, via


class Layout(NamedTuple):
    name: str  # for the option `format`
    recognises: Callable[[AnnotationFile], bool]
    read: Callable[[Collector, AnnotationFile], None]
    has_columns: bool = True  # `label_column` means something to it


TABLE = Layout("table", segments.is_table, segments.read_table)
FRAMES = Layout("frames", frames.is_frame_table, frames.read_frame_table)
LAYOUTS = (  # the first that recognises a file reads it
    Layout("elan", elan.is_elan, elan.read_elan),
    Layout("boris", boris_project.is_project, boris_project.read_project),
    Layout("label-studio", label_studio.is_label_studio, label_studio.read_label_studio),
    Layout("via", via.is_project, via.read_project),
    Layout("activitynet", is_activitynet, read_activitynet, has_columns=False),
    Layout("via", via.is_export, via.read_export),
    Layout("thumos", thumos.is_thumos, thumos.read_thumos, has_columns=False),
    Layout("boris", boris_exports.is_export, boris_exports.read_export),
    Layout("epic", benchmarks.is_epic, benchmarks.read_epic),
    TABLE,
    Layout("charades", benchmarks.is_charades, benchmarks.read_charades, has_columns=False),
    FRAMES,
)
FORMATS = tuple(sorted({layout.name for layout in LAYOUTS}))


def find_layout(file: AnnotationFile, options: ReadOptions) -> Layout | None:
    layouts = list(LAYOUTS)
    if options.format is not None:
        layouts = [layout for layout in LAYOUTS if column_key(layout.name) == column_key(options.format)]
        if not layouts:
            raise TadkitError(
                f"There is no format '{options.format}'.{suggest(options.format, FORMATS)} "
                f"Choose from {', '.join(FORMATS)}."
            )
    if layouts == [FRAMES] and file.table_text:  # by name, it also reads tables that have other columns too
        return FRAMES
    return next((layout for layout in layouts if layout.recognises(file)), None)


def read_file(collector: Collector, file: AnnotationFile) -> None:
    if file.suffix in WORKBOOK_SUFFIXES:
        _read_workbook(collector, file)
        return
    if (layout := find_layout(file, collector.options)) is None:
        raise _unknown(file, collector.options)
    if collector.options.label_column and not layout.has_columns:
        collector.notices.setdefault(f"--label-column does not apply to files in the layout '{layout.name}'.")
    collector.begin_file(file.path)
    layout.read(collector, file)


def _read_workbook(collector: Collector, file: AnnotationFile) -> None:
    """Each sheet counts as a file."""
    sheets = read_sheets(file.path)
    visible = [AnnotationFile(sheet.path, sheet.text) for sheet in sheets if not sheet.hidden]
    if not visible:
        raise TadkitError(f"{file.path}: all its sheets that have content are hidden. Show the one to read.")
    chosen = [sheet for sheet in visible if is_meant_as_annotations(sheet, collector.options)] or visible[:1]
    for sheet in chosen:
        read_file(collector, sheet)
    used = {sheet.path for sheet in chosen}
    if unused := [sheet.path.name for sheet in sheets if sheet.path not in used]:
        collector.left_out[f"sheets that are hidden or hold no annotations ({', '.join(unused):.200})"] += len(unused)


def is_meant_as_annotations(table: AnnotationFile, options: ReadOptions) -> bool:
    """Also if one of its columns is wrong, so that its reader can say which."""
    return find_layout(table, options) is not None or segments.nearly_has_header(table)


def _unknown(file: AnnotationFile, options: ReadOptions) -> TadkitError:
    if options.format is not None and column_key(options.format) != TABLE.name:
        return TadkitError(
            f"{file.path}: is not in the layout '{options.format}'. Leave out --format, or name another."
        )
    if file.header({"annotation_id": (), "lead_time": ()}):
        return TadkitError(f"{file.path}: this is a table from Label Studio. Export the project as JSON instead.")
    if options.format is None and frames.has_flag_column(file):
        return TadkitError(
            f"{file.path}: has no columns video, start and end, and not only columns of 0 and 1. If it has a row for "
            "each frame, give --format frames and name the classes' columns, as in --label-column groom,rear."
        )
    if file.table_text and (file.suffix in TABLE_SUFFIXES or segments.nearly_has_header(file)):
        return no_header(file.path, file.table_text, segments.required_columns(options))
    lacking = "has no key 'database', and is in no other" if isinstance(file.json, dict) else "is in no"
    return TadkitError(f"{file.path}: {lacking} known layout ({', '.join(FORMATS)}). Is it the annotation file?")
