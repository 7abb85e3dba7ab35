"""Annotations in a table: `video,start,end,label`, and the layouts of BORIS, EPIC-Kitchens and Charades."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from ...errors import TadkitError, first_few
from ...names import tidy, usual_spellings
from ...tables import (
    SEGMENT_COLUMNS,
    SEPARATORS,
    Columns,
    Spreadsheet,
    find_table,
    lacking_columns,
    no_header,
    top_rows,
)
from ..text_tables import unguard
from .collector import Collector, as_number, errors_at, split_name

log = logging.getLogger(__name__)

_PLAIN_OPTIONAL = {"subset": ["split", "set"], "video duration": ["video duration s"], "fps": []}
_BORIS = {"media file name": ["media file"], "start (s)": [], "stop (s)": [], "behavior": [], "behavior type": []}
_BORIS_OPTIONAL = ["observation id", "source", "media duration (s)", "time offset (s)"]
_EPIC = ["video_id", "start_timestamp", "stop_timestamp", "verb", "noun"]
_CHARADES = ["id", "length", "actions"]


def read_spreadsheet(collector: Collector, path: Path, text: str) -> None:
    label, group = collector.options.label_column, collector.options.group_column
    plain = SEGMENT_COLUMNS
    if label is not None:
        plain = {**{name: plain[name] for name in ("video", "start", "end")}, label: []}
    layouts: list[tuple[Callable[[Collector, Spreadsheet], Iterator[tuple[int, str]]], Columns, Columns]] = [
        (_read_boris, _BORIS, dict.fromkeys(_BORIS_OPTIONAL, ())),
        (_read_plain, plain, _PLAIN_OPTIONAL),
        (_read_epic, dict.fromkeys(_EPIC, ()), {"verb_class": (), "noun_class": ()}),
        (_read_charades, dict.fromkeys(_CHARADES, ()), {}),
    ]
    for read, required, optional in layouts:
        table = find_table(path, text, required, {**{name: () for name in (label, group) if name}, **optional})
        if table is not None:
            if lacking := [name for name in (label, group) if name and name not in table]:
                raise TadkitError(f"{path}: has no column '{lacking[0]}'. Check its spelling.")
            for row, video in read(collector, table):
                if group and table.texts(group)[row]:
                    collector.groups.setdefault(video, set()).add(table.texts(group)[row].casefold())
            return
    raise no_header(path, text, plain)


def has_known_header(path: Path, text: str) -> bool:
    """Whether a row near the top is the header of a table of segments, with at most one of its columns wrong."""
    rows = [row for separator in SEPARATORS for row in top_rows(path, text, separator)]
    layouts: list[Columns] = [SEGMENT_COLUMNS, _BORIS, dict.fromkeys(_EPIC, ())]
    if any(len(lacking_columns(row, columns)) <= 1 for row in rows for columns in layouts):
        return True
    return any(not lacking_columns(row, dict.fromkeys(_CHARADES, ())) for row in rows)  # `id,length` could be anything


# Each reader yields (row, video id) for the rows that it has used.


def _read_plain(collector: Collector, table: Spreadsheet) -> Iterator[tuple[int, str]]:
    starts, ends = (table.times(name, blank=True).tolist() for name in ("start", "end"))
    typed = table.texts(collector.options.label_column or "label")
    labels = _one_spelling([tidy(unguard(label)) for label in typed], table.path)
    subsets = table.texts("subset") if "subset" in table else [""] * len(table)
    durations, rates = (
        np.nan_to_num(table.times(name, blank=True)).tolist() if name in table else [0] * len(table)
        for name in ("video duration", "fps")
    )
    for row, name in enumerate(table.texts("video")):
        with errors_at(table.path, f"line {table.lines[row]}"):
            video = collector.video_id(unguard(name))
            collector.video(video, subsets[row], durations[row], rates[row])
            given = [not math.isnan(starts[row]), not math.isnan(ends[row]), bool(labels[row])]
            if all(given):
                collector.segment(video, starts[row], ends[row], labels[row])
            elif any(given):  # a row with only a video says that it has no events
                raise ValueError(f"the {('start', 'end', 'label')[given.index(False)]} is empty")
        yield row, video


def _one_spelling(labels: list[str], path: Path) -> list[str]:
    """Typed labels that differ only in letter case or spacing are one class, in its most frequent spelling."""
    spelling = usual_spellings(labels)
    if changed := [f"'{label}' as '{name}'" for label, name in spelling.items() if label != name]:
        log.info(f"{path}: read the label {first_few(changed)}.")
    return [spelling[label] for label in labels]


def _read_boris(collector: Collector, table: Spreadsheet) -> Iterator[tuple[int, str]]:
    """BORIS's aggregated events. Their times run on through the media files that an observation plays in turn."""
    starts, ends = (table.times(name).tolist() for name in ("start (s)", "stop (s)"))
    labels = table.texts(collector.options.label_column or "behavior")
    observations, sources, durations = (
        table.texts(name) if name in table else [""] * len(table) for name in _BORIS_OPTIONAL[:3]
    )
    offsets = table.numbers("time offset (s)", blank=True) if "time offset (s)" in table else np.zeros(len(table))
    media: dict[str, str] = {}
    for row, name in enumerate(table.texts("media file name")):
        with errors_at(table.path, f"line {table.lines[row]}"):
            if abs(offsets[row]) > 0:
                raise ValueError("the observation has a time offset, so its times are not the video's")
            files = sources[row].partition("|")[0].removeprefix("player #1:").split(";")
            lengths = [math.inf]
            if len(files) > 1:
                lengths = [as_number(cell, "a duration") for cell in durations[row].partition("|")[0].split(";")]
            elif name in ("NA", "Not found") and not sources[row].startswith("player"):
                raise ValueError("the observation has no media file")
            elif not sources[row].startswith("player"):
                files = [name]
                if observations[row] and media.setdefault(observations[row], name) != name:
                    raise ValueError("the observation has several media files, which needs a newer BORIS's export")
            point, clock = table.texts("behavior type")[row].upper() == "POINT", 0.0
            collector.left_out["point events, which have no length"] += point
            for file, length in zip(files, lengths, strict=True):
                collector.video(video := collector.video_id(file))
                start, end = max(starts[row] - clock, 0), min(ends[row] - clock, length)
                if not point and (start < end or len(files) == 1):
                    collector.segment(video, round(start, 6), round(end, 6), labels[row])
                clock += length
                yield row, video


def _read_epic(collector: Collector, table: Spreadsheet) -> Iterator[tuple[int, str]]:
    if not (column := collector.options.label_column):
        raise TadkitError(
            f"{table.path}: EPIC-Kitchens has two sets of labels. Convert the file with `tadkit init --label-column "
            "verb`, or `noun`."
        )
    starts, ends = (table.times(name).tolist() for name in ("start_timestamp", "stop_timestamp"))
    labels = table.texts(column)
    ids: list[int | None] = [None] * len(table)
    if f"{column}_class" in table:  # a class has many words ("take", "pick-up"); it is named after its most frequent
        ids = [int(number) for number in table.numbers(f"{column}_class")]
        names: dict[int | None, str] = {n: name for name, n in collector.label_ids.items()}
        taken = set(collector.label_ids)
        for (n, word), _ in Counter(zip(ids, labels, strict=True)).most_common():
            taken.add(names.setdefault(n, f"{word} {n}" if word in taken else word))
        labels = [names[n] for n in ids]
    subset = split_name(table.path)[1]
    for row, video in enumerate(table.texts("video_id")):
        with errors_at(table.path, f"line {table.lines[row]}"):
            collector.video(video, subset)
            collector.segment(video, starts[row], ends[row], labels[row], ids[row])
        yield row, video


def _read_charades(collector: Collector, table: Spreadsheet) -> Iterator[tuple[int, str]]:
    subset, durations = split_name(table.path)[1], table.numbers("length").tolist()
    for row, video in enumerate(table.texts("id")):
        with errors_at(table.path, f"line {table.lines[row]}"):
            collector.video(video, subset, durations[row])
            for words in filter(None, map(str.split, table.texts("actions")[row].split(";"))):
                if len(words) != 3:
                    raise ValueError("actions must look like `c092 11.90 21.20;c147 0.00 12.60`")
                collector.segment(video, as_number(words[1], "a start"), as_number(words[2], "an end"), words[0])
        yield row, video
