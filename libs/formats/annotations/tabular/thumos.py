"""The official THUMOS14 and MultiTHUMOS files: one per class, `<Class>_<subset>.txt`, with rows `video start end`."""

import re

from ..collector import Collector
from ..sources import AnnotationFile
from ..values import as_number, errors_at, is_ambiguous, split_name

_FIRST_ROW = re.compile(r"\s*+[^\s,;]++[ \t]++[-\d.]++[ \t]++[-\d.]++[ \t]*+(\n|$)")


def is_thumos(file: AnnotationFile) -> bool:
    return file.suffix == ".txt" and bool(_FIRST_ROW.match(file.text))


def read_thumos(collector: Collector, file: AnnotationFile) -> None:
    path, text = file.path, file.text
    label, subset = split_name(path)
    for line, cells in enumerate(map(str.split, text.split("\n")), 1):
        if cells and is_ambiguous(label):
            collector.count_ambiguous()
        elif cells:
            with errors_at(path, f"line {line}"):
                if len(cells) != 3:
                    raise ValueError("expected `video start end`")
                # MultiTHUMOS has one file for both subsets, which only the ids tell apart.
                named = re.fullmatch(r"video_(validation|test)_\d+", cells[0])
                collector.video(cells[0], named[1] if named else subset)
                collector.segment(cells[0], as_number(cells[1], "the start"), as_number(cells[2], "the end"), label)
