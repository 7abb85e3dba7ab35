"""The tables of EPIC-Kitchens and Charades."""

from ....errors import TadkitError
from ....tables import Spreadsheet, column_key, read_table
from ..collector import Collector
from ..sources import AnnotationFile
from ..values import as_number, errors_at, split_name
from .columns import joined_labels, open_table

_EPIC = dict.fromkeys(["video_id", "start_timestamp", "stop_timestamp", "verb", "noun"], ())
_CHARADES = dict.fromkeys(["id", "length", "actions"], ())


def is_epic(file: AnnotationFile) -> bool:
    return file.header(_EPIC) is not None


def read_epic(collector: Collector, file: AnnotationFile) -> None:
    options = collector.options
    table, columns = open_table(file, options, _EPIC, {"verb_class": (), "noun_class": ()})
    if not columns:
        raise TadkitError(
            f"{file.path}: EPIC-Kitchens has two sets of labels. Choose with --label-column verb, or noun."
        )
    starts, ends = (table.times(name).tolist() for name in ("start_timestamp", "stop_timestamp"))
    ids: list[int | None] = [None] * len(table)
    parts = []
    for column in columns:
        kind = column_key(column).removesuffix("class")
        if f"{kind}_class" not in table:
            parts.append(table.texts(column))
            continue
        numbers = [int(number) for number in table.numbers(f"{kind}_class")]
        names = _class_names(collector, table, kind)
        parts.append([names.get(number, f"{kind} {number}") for number in numbers])
        if len(columns) == 1:
            ids = list(numbers)
    labels, groups = joined_labels(parts), table.texts_or_blanks(options.split_by or "")
    subset = split_name(file.path)[1]
    for row, video in enumerate(table.texts("video_id")):
        with errors_at(table.path, table.place(row)):
            collector.video(video, subset)
            collector.group(video, groups[row])
            collector.segment(video, starts[row], ends[row], labels[row], ids[row])


def _class_names(collector: Collector, table: Spreadsheet, kind: str) -> dict[int, str]:
    """From the data set's own list. A class has many words, and which of them is the most frequent varies by file."""
    path = table.path.with_name(f"EPIC_100_{kind}_classes.csv")
    if not path.is_file():
        collector.notices.setdefault(f"the classes are named by their numbers, since {path.name} is not beside it.")
        return {}
    classes = read_table(path, {"id": [], "key": []})
    names: dict[int, str] = {}
    taken = set()
    for number, key in zip(map(int, classes.numbers("id")), classes.texts("key"), strict=True):
        names[number] = f"{key} {number}" if key in taken else key
        taken.add(key)
    return names


def is_charades(file: AnnotationFile) -> bool:
    return file.header(_CHARADES) is not None


def read_charades(collector: Collector, file: AnnotationFile) -> None:
    table, _ = open_table(file, collector.options, _CHARADES, {})
    subset, durations = split_name(file.path)[1], table.numbers("length").tolist()
    groups = table.texts_or_blanks(collector.options.split_by or "")
    for row, video in enumerate(table.texts("id")):
        with errors_at(table.path, table.place(row)):
            collector.video(video, subset, durations[row])
            collector.group(video, groups[row])
            for words in filter(None, map(str.split, table.texts("actions")[row].split(";"))):
                if len(words) != 3:
                    raise ValueError("actions must look like `c092 11.90 21.20;c147 0.00 12.60`")
                collector.segment(video, as_number(words[1], "a start"), as_number(words[2], "an end"), words[0])
