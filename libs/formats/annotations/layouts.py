"""The layouts of annotation files: how each is told from a file's content, and how it is read."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import TadkitError
from ...files import read_json, read_text
from .activitynet import read_activitynet
from .collector import Collector
from .elan import read_elan
from .label_studio import read_label_studio
from .spreadsheets import read_spreadsheet
from .thumos import is_thumos, read_thumos
from .via import read_via

MAX_BYTES = 2**28
WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")


class AnnotationFile:
    """A file whose content is read when it is first asked for."""

    def __init__(self, path: Path) -> None:
        self.path, self.suffix = path, path.suffix.lower()

    @cached_property
    def text(self) -> str:
        return read_text(self.path, MAX_BYTES)

    @cached_property
    def json(self) -> Any:
        """None if this is no JSON file."""
        if self.suffix != ".json":
            return None
        read_text(self.path, MAX_BYTES)  # for the limit, which is lower than that of other JSON files
        return read_json(self.path)

    def has_keys(self, *keys: str) -> bool:
        return isinstance(self.json, dict) and all(key in self.json for key in keys)

    def lists_objects(self) -> bool:
        return isinstance(self.json, list) and any(isinstance(item, dict) for item in self.json)


class Layout(NamedTuple):
    name: str
    recognises: Callable[[AnnotationFile], bool]
    read: Callable[[Collector, AnnotationFile], None]


LAYOUTS = (  # the first that recognises a file reads it
    Layout(
        "ELAN",
        lambda file: file.suffix == ".eaf",
        lambda collector, file: read_elan(collector, file.path, file.text),
    ),
    Layout(
        "Label Studio",
        lambda file: file.lists_objects(),
        lambda collector, file: read_label_studio(collector, file.path, file.json),
    ),
    Layout(
        "ActivityNet",
        lambda file: file.has_keys("database"),
        lambda collector, file: read_activitynet(collector, file.path, file.json),
    ),
    Layout(
        "VIA 3",
        lambda file: file.has_keys("metadata", "view"),
        lambda collector, file: read_via(collector, file.path, file.json),
    ),
    Layout(
        "THUMOS14",
        lambda file: file.suffix == ".txt" and is_thumos(file.text),
        lambda collector, file: read_thumos(collector, file.path, file.text),
    ),
    Layout(
        "table",
        lambda file: file.suffix != ".json",
        lambda collector, file: read_spreadsheet(collector, file.path, file.text),
    ),
)


def find_layout(file: AnnotationFile) -> Layout | None:
    return next((layout for layout in LAYOUTS if layout.recognises(file)), None)


def read_file(collector: Collector, file: AnnotationFile) -> None:
    if file.suffix in WORKBOOK_SUFFIXES:
        raise TadkitError(f"{file.path}: workbooks are not read. Save the sheet as CSV (UTF-8).")
    if (layout := find_layout(file)) is None:
        names = ", ".join(each.name for each in LAYOUTS)
        raise TadkitError(
            f"{file.path}: has no key 'database', and is in no other known layout ({names}). Is it the annotation file?"
        )
    collector.files.append(file.path)
    layout.read(collector, file)
