"""Videos that several people labelled. Joining their labels would double every event, so the user picks one."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from ...errors import TadkitError, first_few
from ...names import fold
from ...structures import Span
from .options import ALL_CODERS
from .repeats import Mark, repeated_files
from .values import is_named

log = logging.getLogger(__name__)


class Coder(NamedTuple):
    name: str = ""  # empty if the file does not say
    kind: str = "coder"  # what the tool calls one
    shares_work: bool = False  # in this tool, several people often label different things in one video
    may_be_anybody: bool = False  # the name is that of a part of the file, which need not stand for a person

    @property
    def is_known(self) -> bool:
        return bool(self.name) and not self.may_be_anybody


class Source(NamedTuple):
    file: int  # index among the files that were read
    coder: Coder


@dataclass
class Work:
    """What was labelled in one video."""

    marks: list[Mark] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)

    def add(self, other: Work) -> None:
        self.marks += other.marks
        self.spans += other.spans


class _Extent(NamedTuple):
    labels: set[str]
    start: float
    end: float

    @classmethod
    def of(cls, work: Work) -> _Extent:
        start = min((mark.start for mark in work.marks), default=0)
        end = max((mark.end for mark in work.marks), default=0)
        return cls(set(map(fold, {mark.label for mark in work.marks})), start, end)

    def meets(self, other: _Extent) -> bool:
        return self.start < other.end and other.start < self.end and not self.labels.isdisjoint(other.labels)


@dataclass
class CoderChoice:
    path: Path
    files: Sequence[Path]
    wanted: Sequence[str]  # by preference
    left_out: Counter[str]
    exclusive: bool = False  # nobody else's labels are used, even in videos that the wanted coders did not label

    def resolve(self, videos: Mapping[str, Mapping[Source, Work]]) -> dict[str, Work]:
        """One set of labels for each video."""
        joins_all = [fold(name) for name in self.wanted] == [ALL_CODERS]
        if self.wanted and not joins_all:
            self._check_names([source for works in videos.values() for source in works])
            videos = {video: chosen for video, works in videos.items() if (chosen := self._choose(works))}
        videos = self._without_repeats(videos, allow_versions=joins_all)
        resolved, shared = {}, []
        for video, works in videos.items():
            if len(works) > 1 and not joins_all:
                self._refuse_rivals(video, works)
                if self._shares_a_label(works):
                    shared.append(video)
            resolved[video] = Work()
            for work in works.values():
                resolved[video].add(work)
        if shared:
            log.warning(
                f"{self.path}: joined what several files or coders labelled at different times of {first_few(shared)}. "
                "If each of them labelled all of the video, choose one with --coder."
            )
        return resolved

    def _check_names(self, sources: Sequence[Source]) -> None:
        distinct = list(dict.fromkeys(sources))
        for name in self.wanted:
            if not self._called(name, distinct):
                known = list(dict.fromkeys(map(self._name, distinct)))
                raise TadkitError(f"{self.path}: has no coder '{name}'. Choose from {first_few(known, 10):.400}.")

    def _called(self, name: str, sources: Sequence[Source]) -> list[Source]:
        """Those whose coder has this name, or else has it as a word, or else whose file or folder has."""
        word = re.compile(rf"(?<![^\W_]){re.escape(fold(name))}(?![^\W_])")

        def file_is_called(source: Source) -> bool:
            file = self.files[source.file]
            return bool(word.search(fold(file.name))) or is_named(file.name, name) or is_named(file.parent.name, name)

        by_name = [source for source in sources if is_named(source.coder.name, name)]
        by_word = [source for source in sources if word.search(fold(source.coder.name))]
        if name.isdecimal() and any(source.coder.name.isdecimal() for source in sources):
            return by_name  # a user's number, which file names hold by chance
        return by_name or by_word or list(filter(file_is_called, sources))

    def _choose(self, works: Mapping[Source, Work]) -> dict[Source, Work]:
        chosen = next(filter(None, (self._called(name, list(works)) for name in self.wanted)), [])
        extents = {source: _Extent.of(work) for source, work in works.items()}
        kept = {}
        for source, work in works.items():
            if self.exclusive:
                only_gives_spans = not work.marks and not source.coder.name
                is_other = not (chosen and only_gives_spans)
            else:
                is_other = any(
                    self._are_rivals(source, own, extents) or self._label_alike(source, own, extents) for own in chosen
                )
            if source not in chosen and is_other:
                self.left_out["segments of other coders"] += len(work.marks)
            else:
                kept[source] = work
        return kept

    @staticmethod
    def _label_alike(first: Source, second: Source, extents: Mapping[Source, _Extent]) -> bool:
        """Whether two files or coders label a class that they share, at whatever times."""
        named = first.file != second.file or (first.coder.name and second.coder.name)
        return bool(named) and not extents[first].labels.isdisjoint(extents[second].labels)

    @staticmethod
    def _are_rivals(first: Source, second: Source, extents: Mapping[Source, _Extent]) -> bool:
        one, other = first.coder, second.coder
        if one.name and other.name and not (one.shares_work or other.shares_work):
            return fold(one.name) != fold(other.name)
        if first.file == second.file and not (one.is_known and other.is_known):
            return False
        return extents[first].meets(extents[second])

    def _refuse_rivals(self, video: str, works: Mapping[Source, Work]) -> None:
        extents = {source: _Extent.of(work) for source, work in works.items()}
        for first, second in combinations(works, 2):
            if self._are_rivals(first, second, extents):
                raise TadkitError(
                    f"{self.path}: '{video:.80}' was labelled twice: {self._describe(first):.120} and "
                    f"{self._describe(second):.120}. Choose one with --coder NAME. If they labelled different animals "
                    f"or behaviours, join them with --coder {ALL_CODERS}."
                )

    @staticmethod
    def _shares_a_label(works: Mapping[Source, Work]) -> bool:
        counts = Counter(label for work in works.values() for label in _Extent.of(work).labels)
        return max(counts.values(), default=0) > 1

    def _without_repeats(
        self, videos: Mapping[str, Mapping[Source, Work]], allow_versions: bool
    ) -> Mapping[str, Mapping[Source, Work]]:
        if len(self.files) < 2:
            return videos
        marks: dict[str, dict[int, list[Mark]]] = {video: {} for video in videos}
        for video, works in videos.items():
            for source, work in works.items():
                if work.marks:
                    marks[video].setdefault(source.file, []).extend(work.marks)
        kept = {video: dict(works) for video, works in videos.items()}
        for (video, file), earlier in repeated_files(marks, self.files, allow_versions=allow_versions).items():
            what = f"segments of {self.files[file].name} that repeat those of {self.files[earlier].name}"
            self.left_out[what] += len(marks[video][file])
            spans = [span for source in videos[video] if source.file == file for span in kept[video].pop(source).spans]
            kept[video][Source(file, Coder())] = Work(spans=spans)
        return kept

    def _name(self, source: Source) -> str:
        return source.coder.name or self.files[source.file].name

    def _describe(self, source: Source) -> str:
        file = self.files[source.file]
        if not source.coder.name:
            return f"{file.parent.name}/{file.name}"
        return f"{source.coder.kind} '{source.coder.name}'" + (f" in {file.name}" if len(self.files) > 1 else "")
