"""Annotation files of every supported layout, read into `Annotations`. The layout is told from the content."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ...errors import TadkitError
from ...files import read_json, read_text
from ...structures import Annotations
from .activitynet import read_activitynet, write_annotations
from .collector import Collector, ReadOptions
from .elan import read_elan
from .label_studio import read_label_studio
from .spreadsheets import read_spreadsheet
from .thumos import is_thumos, read_thumos
from .via import read_via

__all__ = ["ReadOptions", "collect_annotations", "read_annotations", "write_annotations"]

MAX_BYTES = 2**28
_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".eaf")
_COMPANIONS = re.compile(r"^[.~]|readme|licen[cs]e|class_?list|classes|category_idx", re.IGNORECASE)


def read_annotations(path: str | Path, options: ReadOptions | None = None) -> Annotations:
    """The annotations in a file, or in a folder of files, as they are: nothing is cleaned."""
    return collect_annotations([Path(path)], options).finish()


def collect_annotations(paths: Sequence[Path], options: ReadOptions | None = None) -> Collector:
    """Read several files or folders as one set of annotations."""
    collector = Collector(paths[0], options or ReadOptions())
    for path in paths:
        for file in _files_in(path) if path.is_dir() else [path]:
            _read_file(collector, file)
    return collector


def _files_in(folder: Path) -> list[Path]:
    """The files of the kind that the folder has most of."""
    files = [
        file for file in folder.iterdir() if file.suffix.lower() in _SUFFIXES and not _COMPANIONS.search(file.name)
    ]
    if not files:
        raise TadkitError(f"{folder}: holds no annotation files ({', '.join(_SUFFIXES)}). Check the path.")
    suffix = Counter(file.suffix.lower() for file in sorted(files)).most_common(1)[0][0]
    return sorted(file for file in files if file.suffix.lower() == suffix)


def _read_file(collector: Collector, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise TadkitError(f"{path}: workbooks are not read. Save the sheet as CSV (UTF-8).")
    text = read_text(path, MAX_BYTES)
    if suffix == ".eaf":
        read_elan(collector, path, text)
    elif suffix == ".json":
        del text
        content = read_json(path)
        if isinstance(content, list):
            read_label_studio(collector, path, content)
        elif isinstance(content, dict) and "database" in content:
            read_activitynet(collector, path, content)
        elif isinstance(content, dict) and "metadata" in content and "view" in content:
            read_via(collector, path, content)
        else:
            raise TadkitError(
                f"{path}: has no key 'database', and is no export of Label Studio or VIA 3. Is it the annotation file?"
            )
    elif suffix == ".txt" and is_thumos(text):
        read_thumos(collector, path, text)
    else:
        read_spreadsheet(collector, path, text)
