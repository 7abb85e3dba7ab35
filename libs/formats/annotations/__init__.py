"""Annotation files of every supported layout, read into `Annotations`. The layout is told from the content."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from ...structures import Annotations
from .activitynet import write_annotations
from .collector import Collector
from .folders import annotation_files, is_prediction
from .layouts import read_file
from .options import ReadOptions
from .sources import AnnotationFile

__all__ = ["ReadOptions", "collect_annotations", "read_annotations", "write_annotations"]


def read_annotations(path: str | Path, **options: Any) -> Annotations:
    """The annotations in a file, or in a folder of files, as they are: nothing is cleaned.

    The `options` are the fields of `ReadOptions`: format, label_column, label_fps, point_length, coder and split_by.
    """
    return collect_annotations([Path(path)], ReadOptions(**options)).finish()


def collect_annotations(
    paths: Sequence[Path], options: ReadOptions | None = None, ignored: Collection[Path] = ()
) -> Collector:
    """Read several files or folders as one set of annotations. Files that are `ignored` are not taken from folders."""
    collector = Collector(paths[0], options or ReadOptions())
    for path in paths:
        files: Iterable[AnnotationFile] = [AnnotationFile(path)]
        if path.is_dir():
            files = annotation_files(path, collector.options, ignored, is_only_source=len(paths) == 1)
        for file in files:
            read_file(collector, file)
            if is_prediction(file):
                collector.predictions.append(file.path)
    return collector
