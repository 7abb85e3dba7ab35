"""What every reader fills in, so that all layouts are checked and numbered alike."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from ...errors import TadkitError, first_few
from ...intervals import cut, union
from ...names import fold, lookalikes, respellings, split_media_name, split_video_name, usual_spellings
from ...structures import Annotations, Segments, Span, Video
from .coders import Coder, CoderChoice, Source, Work
from .options import ReadOptions
from .repeats import Mark
from .values import AMBIGUOUS, errors_at, is_ambiguous, is_span

log = logging.getLogger(__name__)

MAX_CLASSES = 100_000
MAX_SEGMENTS = 100_000  # in one video
MAX_SOURCES = 1000  # files and coders of one video
MAX_SECONDS = 1e9


@dataclass(frozen=True)
class RespeltAnnotations(Annotations):
    """Annotations in which several spellings of a label became one class."""

    as_written: Annotations  # with a class for each spelling, for a config or a checkpoint that tells them apart


def unused_name(label_id: int) -> str:
    """The placeholder for a class id that the annotations leave out."""
    return f"(unused {label_id})"


@dataclass
class _Entry:
    facts: dict[str, Any] = field(default_factory=dict)
    works: dict[Source, Work] = field(default_factory=dict)
    count: int = 0  # of segments and spans


class Collector:
    """Gathers videos and segments. A bad value raises ValueError, to which `errors_at` adds the place in the file."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.options = path, options
        self.files: list[Path] = []  # the last is the one that is being read
        self.predictions: list[Path] = []  # those of them that a model wrote, and that nobody has corrected
        self.coder = Coder()  # whose labels are being read
        self.keeps_ambiguous = False  # whether `Ambiguous` is a class in that file
        self.folders: dict[str, str] = {}  # video -> the folder that was written before its name
        self.label_ids: dict[str, int] = {}
        self.order: list[str] = []  # class names that a file lists, used or not
        self.groups: dict[str, set[str]] = {}  # video -> its values in the group column
        self.played_lengths: dict[str, float] = {}  # video -> seconds of a playlist that was taken to be only it
        self.left_out: Counter[str] = Counter()  # what was not read -> how many
        self.notices: dict[str, None] = {}  # warnings, each given once however many files cause it
        self._entries: dict[str, _Entry] = {}
        self._first_ids: dict[str, tuple[int, Path]] = {}  # folded label -> its first id, and the file with that

    def begin_file(self, path: Path) -> None:
        self.files.append(path)
        self.coder = Coder()
        self.keeps_ambiguous = any(map(is_ambiguous, self.options.classes or ()))

    def video_id(self, name: str) -> str:
        """The id for what a user typed: an id, or a video's path, which loses its folder and extension."""
        return self._placed(*split_video_name(name))

    def media_id(self, file: str) -> str:
        """The id for the path of a file that a tool played."""
        return self._placed(*split_media_name(file))

    def _placed(self, folder: str, video: str) -> str:
        if folder and self.folders.setdefault(video, folder) != folder:
            raise ValueError(f"two videos are called '{video}', in {self.folders[video]} and in {folder}")
        return video

    def video(self, video: str, subset: str = "", duration: float | None = None, fps: float | None = None) -> None:
        """Declare a video. It may be declared again, as long as the facts agree; 0 and None mean unknown."""
        self._add_facts(video, subset, duration, fps)
        works = self._entries[video].works
        if self._source not in works:
            if len(works) >= MAX_SOURCES:
                raise ValueError(f"'{video}' is over the limit of {MAX_SOURCES} files and coders for one video")
            works[self._source] = Work()

    def _add_facts(self, video: str, subset: str = "", duration: float | None = None, fps: float | None = None) -> None:
        if not video:
            raise ValueError("the video's name is empty")
        facts = self._entries.setdefault(video, _Entry()).facts
        for name, number in (("duration", duration), ("fps", fps)):
            if number and not 1e-6 < number < MAX_SECONDS:
                raise ValueError(f"the {name} is {number}, but must be a positive number below {MAX_SECONDS:g}")
        for name, value in (("subset", _subset_name(subset)), ("duration", duration), ("fps", fps)):
            if value and facts.setdefault(name, value) != value:
                raise ValueError(f"the {name} of '{video}' is given as both {facts[name]} and {value}")

    def group(self, video: str, value: str) -> None:
        if value:
            self.groups.setdefault(video, set()).add(fold(value))

    def segment(self, video: str, start: float, end: float, label: str, label_id: int | None = None) -> None:
        """Add a segment, in seconds, to a declared video."""
        if not (abs(start) < MAX_SECONDS and abs(end) < MAX_SECONDS):
            raise ValueError(f"the times {start} and {end} must be numbers below {MAX_SECONDS:g} seconds")
        if not label:
            raise ValueError("a segment has no label")
        if self.is_unjudged(label):
            self.count_ambiguous()
            return
        if is_span(label):
            self.span(video, start, end)
            return
        if label_id is not None:
            self._number(label, label_id)
        if start == end and (length := self.options.point_length):
            start, end = round(max(start - length / 2, min(start, 0)), 9), round(end + length / 2, 9)
        self._work(video).marks.append(Mark(start, end, label))

    def point(self, video: str, time: float, label: str) -> None:
        """Add an event that its tool gives no length."""
        if self.options.point_length:
            self.segment(video, time, time, label)
        else:
            self.left_out["point events (--point-length SECONDS makes segments of them)"] += 1

    def span(self, video: str, start: float, end: float, subset: str = "") -> None:
        """Say that this part of a declared video was labelled. `end` may be infinite."""
        if not (abs(start) < MAX_SECONDS and end > max(start, 0)):
            raise ValueError(f"a labelled span must end after it starts, but is from {start:g} to {end:g} s")
        self._work(video).spans.append(Span(max(start, 0), end, _subset_name(subset)))

    def is_unjudged(self, label: str) -> bool:
        return is_ambiguous(label) and not self.keeps_ambiguous

    def count_ambiguous(self) -> None:
        self.left_out[f"segments marked {AMBIGUOUS}"] += 1

    @property
    def _source(self) -> Source:
        return Source(len(self.files) - 1, self.coder)

    def _work(self, video: str) -> Work:
        """Where the next segment or span of this video goes."""
        entry = self._entries[video]
        entry.count += 1
        if entry.count > MAX_SEGMENTS:
            raise ValueError(f"'{video}' is over the limit of {MAX_SEGMENTS} segments in one video")
        return entry.works[self._source]

    def _number(self, label: str, label_id: int) -> None:
        """Two spellings with two ids are two classes if one file says so, and a contradiction between files."""
        if not 0 <= label_id < MAX_CLASSES:
            raise ValueError(f"label_id {label_id} must be from 0 to {MAX_CLASSES - 1}")
        if label not in self.label_ids:
            first_id, file = self._first_ids.setdefault(fold(label), (label_id, self.files[-1]))
            if first_id != label_id and file != self.files[-1]:
                raise ValueError(f"the label '{label}' has the id {label_id}, but the id {first_id} in {file.name}")
        if self.label_ids.setdefault(label, label_id) != label_id:
            raise ValueError(f"the label '{label}' has both the ids {self.label_ids[label]} and {label_id}")

    @property
    def ids(self) -> list[str]:
        return list(self._entries)

    def respell(self, actual: Iterable[str]) -> None:
        """Give videos the `actual` ids that differ from theirs only in spelling. Two that get one id become one."""
        for video, name in respellings(self.ids, actual).items():
            entry = self._entries.pop(video)
            with errors_at(self.path):
                self._add_facts(name, **entry.facts)
            for source, work in entry.works.items():
                self._entries[name].works.setdefault(source, Work()).add(work)
            self.groups.setdefault(name, set()).update(self.groups.pop(video, ()))
            if video in self.folders:
                self.folders.setdefault(name, self.folders.pop(video))
            if video in self.played_lengths:
                self.played_lengths[name] = self.played_lengths.pop(video)

    def finish(self, *, only_coder: bool = False) -> Annotations:
        """Labels that differ only in letter case or spacing are one class, unless ids or `order` tell them apart.

        With `only_coder`, the videos that the chosen coder did not label are left out.
        """
        choice = CoderChoice(self.path, self.files, self.options.coders, self.left_out, exclusive=only_coder)
        works = choice.resolve({video: entry.works for video, entry in self._entries.items()})
        works = {video: self._inside_spans(video, work) for video, work in works.items()}
        labels = [mark.label for work in works.values() for mark in work.marks]
        subsets = {entry.facts.get("subset", "") for entry in self._entries.values()}
        subsets.update(span.subset for work in works.values() for span in work.spans)
        groups = set().union(*self.groups.values())
        for notice in self.notices:
            log.warning(f"{self.path}: {notice}")
        for what, count in (+self.left_out).items():
            log.info(f"{self.path}: left out {what}: {count}.")
        if not works:
            apart = f", apart from {first_few(list(+self.left_out), 2)}" if +self.left_out else ""
            raise TadkitError(f"{self.path}: the file lists no video{apart:.400}. Is it the right file?")
        if re.search("[\ud800-\udfff]", "".join([*self._entries, *self.order, *set(labels), *subsets, *groups])):
            raise TadkitError(f"{self.path}: a name holds a broken Unicode escape. Export the file again.")
        by_id = self._names_by_id()
        merged = [f"'{name}' (as '{by_id[n]}')" for name, n in self.label_ids.items() if fold(by_id[n]) != fold(name)]
        if merged:
            log.warning(f"{self.path}: labels that share a label_id count as one class: {first_few(merged)}.")

        as_written = self._annotations(works, {label: label for label in set(labels)})
        spellings = usual_spellings(labels, preferred=[*self.label_ids, *self.order])
        changed = [f"'{label}' as '{name}'" for label, name in spellings.items() if label != name]
        for kind, names in (("videos", works), ("classes", sorted(set(spellings.values())))):
            if alike := [f"{first!r} and {second!r}" for first, second in lookalikes(names)]:
                log.warning(
                    f"{self.path}: these count as two {kind}: {first_few(alike)}. If they are one, spell them alike."
                )
        if not changed:
            return as_written
        log.info(f"{self.path}: read the label {first_few(changed)}.")
        respelt = self._annotations(works, spellings)
        return RespeltAnnotations(respelt.videos, respelt.classes, self.path, as_written)

    def _inside_spans(self, video: str, work: Work) -> Work:
        """With one span for each run of labelled time in a subset, and only the parts of segments that lie in those."""
        if not work.spans:
            return work
        by_subset: dict[str, list[tuple[float, float]]] = {}
        for span in work.spans:
            by_subset.setdefault(span.subset, []).append((span.start, span.end))
        spans = sorted(Span(a, b, subset) for subset, times in by_subset.items() for a, b in union(times).tolist())
        for earlier, later in pairwise(spans):
            if later.start < earlier.end:
                raise TadkitError(
                    f"{self.path}: labelled spans of '{video}' overlap at {later.start:g} s, but are in different "
                    "subsets. Give each time one subset."
                )
        bounds = _bounds(work.marks)
        rows, pieces = cut(bounds, union([(span.start, span.end) for span in spans]))
        self.left_out["segments outside the labelled spans"] += len(bounds) - len(np.unique(rows))
        shortened = np.unique(rows[(pieces != bounds[rows]).any(axis=1)])
        self.left_out["the ends of segments that reach out of a labelled span"] += len(shortened)
        labels = [work.marks[row].label for row in rows]
        return Work([Mark(a, b, label) for (a, b), label in zip(pieces.tolist(), labels, strict=True)], spans)

    def _names_by_id(self) -> dict[int, str]:
        """The first label that had each id."""
        return {label_id: name for name, label_id in reversed(self.label_ids.items())}

    def _annotations(self, works: Mapping[str, Work], spellings: Mapping[str, str]) -> Annotations:
        """Classes are placed by their label_id, then by `order`, then alphabetically."""
        by_id = self._names_by_id()
        classes = [by_id.get(n, unused_name(n)) for n in range(max(by_id, default=-1) + 1)]
        index = dict(self.label_ids)
        for name in (*self.order, *sorted(set(spellings.values()))):
            if name not in index:
                index[name] = len(classes)
                classes.append(name)
        if len(classes) > MAX_CLASSES:
            raise TadkitError(f"{self.path}: over the limit of {MAX_CLASSES} classes. Are the labels free text?")
        videos = {}
        for key, work in works.items():
            segments = Segments(
                _bounds(work.marks), np.array([index[spellings[mark.label]] for mark in work.marks], np.int64)
            )
            facts, groups = self._entries[key].facts, self.groups.get(key, set())
            subset = facts.get("subset") or next((span.subset for span in work.spans if span.subset), "")
            video = Video(key, subset, segments, facts.get("duration"), facts.get("fps"), tuple(work.spans))
            videos[key] = replace(video, group=min(groups)) if len(groups) == 1 else video
        return Annotations(videos, tuple(classes), self.path)


def _bounds(marks: list[Mark]) -> np.ndarray:
    return np.array([(mark.start, mark.end) for mark in marks], np.float64).reshape(-1, 2)


def _subset_name(text: str) -> str:
    return normalize("NFKC", text).strip().lower()
