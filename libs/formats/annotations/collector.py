"""What every reader fills in, so that all layouts are checked and numbered alike."""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from ...errors import TadkitError, first_few
from ...names import fold, respellings, split_video_name, usual_spellings
from ...structures import Annotations, Segments, Video
from .repeats import Mark, repeated_files

log = logging.getLogger(__name__)

MAX_CLASSES = 100_000
MAX_SEGMENTS = 100_000  # in one video
MAX_SECONDS = 1e9
_SUBSET_SUFFIX = re.compile(r"_(train|training|val|validation|test|testing)$", re.IGNORECASE)


@dataclass(frozen=True)
class ReadOptions:
    """What some files do not say themselves."""

    label_column: str | None = None  # of a table; `verb` or `noun` for EPIC-Kitchens
    group_column: str | None = None  # of a table; fills `Collector.groups`
    label_fps: float | None = None  # the rate at which Label Studio counted frames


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
    marks: list[Mark] = field(default_factory=list)


class Collector:
    """Gathers videos and segments. A bad value raises ValueError, to which `errors_at` adds the place in the file."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.options = path, options
        self.files: list[Path] = []  # the last is the one that is being read
        self.folders: dict[str, str] = {}  # video -> the folder that was written before its name
        self.label_ids: dict[str, int] = {}
        self.order: list[str] = []  # class names that a file lists, used or not
        self.groups: dict[str, set[str]] = {}  # video -> its values in the group column
        self.left_out: Counter[str] = Counter()  # what was not read -> how many
        self._entries: dict[str, _Entry] = {}
        self._first_ids: dict[str, tuple[int, Path]] = {}  # folded label -> its first id, and the file with that

    def video_id(self, file: str) -> str:
        """The id for a video's file name or path: without the folder and the extension."""
        folder, video = split_video_name(file)
        if folder and self.folders.setdefault(video, folder) != folder:
            raise ValueError(f"two videos are called '{video}', in {self.folders[video]} and in {folder}")
        return video

    def video(self, video: str, subset: str = "", duration: float | None = None, fps: float | None = None) -> None:
        """Declare a video. It may be declared again, as long as the facts agree; 0 and None mean unknown."""
        if not video:
            raise ValueError("the video's name is empty")
        facts = self._entries.setdefault(video, _Entry()).facts
        for name, number in (("duration", duration), ("fps", fps)):
            if number and not 1e-6 < number < MAX_SECONDS:
                raise ValueError(f"the {name} is {number}, but must be a positive number below {MAX_SECONDS:g}")
        for name, value in (
            ("subset", normalize("NFKC", subset).strip().lower()),
            ("duration", duration),
            ("fps", fps),
        ):
            if value and facts.setdefault(name, value) != value:
                raise ValueError(f"the {name} of '{video}' is given as both {facts[name]} and {value}")

    def segment(self, video: str, start: float, end: float, label: str, label_id: int | None = None) -> None:
        """Add a segment, in seconds, to a declared video."""
        if not (abs(start) < MAX_SECONDS and abs(end) < MAX_SECONDS):
            raise ValueError(f"the times {start} and {end} must be numbers below {MAX_SECONDS:g} seconds")
        if not label:
            raise ValueError("a segment has no label")
        if label_id is not None:
            self._number(label, label_id)
        marks = self._entries[video].marks
        if len(marks) >= MAX_SEGMENTS:
            raise ValueError(f"'{video}' is over the limit of {MAX_SEGMENTS} segments in one video")
        marks.append(Mark(start, end, label, len(self.files) - 1))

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
                self.video(name, **entry.facts)
            self._entries[name].marks += entry.marks
            self.groups.setdefault(name, set()).update(self.groups.pop(video, ()))
            if video in self.folders:
                self.folders.setdefault(name, self.folders.pop(video))

    def finish(self) -> Annotations:
        """Labels that differ only in letter case or spacing are one class, unless ids or `order` tell them apart."""
        self._drop_repeats()
        labels = [mark.label for entry in self._entries.values() for mark in entry.marks]
        subsets = {entry.facts.get("subset", "") for entry in self._entries.values()}
        for what, count in (+self.left_out).items():
            log.info(f"{self.path}: left out {what}: {count}.")
        if not self._entries:
            raise TadkitError(f"{self.path}: the file lists no video. Is it the right file?")
        if re.search("[\ud800-\udfff]", "".join([*self._entries, *self.order, *set(labels), *subsets])):
            raise TadkitError(f"{self.path}: a name holds a broken Unicode escape. Export the file again.")
        by_id = self._names_by_id()
        merged = [f"'{name}' (as '{by_id[n]}')" for name, n in self.label_ids.items() if fold(by_id[n]) != fold(name)]
        if merged:
            log.warning(f"{self.path}: labels that share a label_id count as one class: {first_few(merged)}.")

        as_written = self._annotations({label: label for label in set(labels)})
        spellings = usual_spellings(labels, preferred=[*self.label_ids, *self.order])
        changed = [f"'{label}' as '{name}'" for label, name in spellings.items() if label != name]
        if not changed:
            return as_written
        log.info(f"{self.path}: read the label {first_few(changed)}.")
        respelt = self._annotations(spellings)
        return RespeltAnnotations(respelt.videos, respelt.classes, self.path, as_written)

    def _drop_repeats(self) -> None:
        if len(self.files) < 2:
            return
        marks = {video: entry.marks for video, entry in self._entries.items()}
        for (video, file), earlier in repeated_files(marks, self.files).items():
            entry = self._entries[video]
            kept = [mark for mark in entry.marks if mark.file != file]
            what = f"segments of {self.files[file].name} that repeat those of {self.files[earlier].name}"
            self.left_out[what] += len(entry.marks) - len(kept)
            entry.marks = kept

    def _names_by_id(self) -> dict[int, str]:
        """The first label that had each id."""
        return {label_id: name for name, label_id in reversed(self.label_ids.items())}

    def _annotations(self, spellings: Mapping[str, str]) -> Annotations:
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
        for key, entry in self._entries.items():
            bounds = np.array([(mark.start, mark.end) for mark in entry.marks], np.float64).reshape(-1, 2)
            labels = np.array([index[spellings[mark.label]] for mark in entry.marks], np.int64)
            subset, duration, fps = (entry.facts.get(name) for name in ("subset", "duration", "fps"))
            videos[key] = Video(key, subset or "", Segments(bounds, labels), duration, fps)
        return Annotations(videos, tuple(classes), self.path)


@contextmanager
def errors_at(path: Path, place: str = "") -> Iterator[None]:
    """Explains a bad value, a missing key or a value of the wrong kind at this place in the file."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = "a value is of the wrong kind for this layout"
        if isinstance(error, ValueError | KeyError):
            cause = f"{error!s:.60} is missing" if isinstance(error, KeyError) else f"{error!s:.300}"
        raise TadkitError(f"{path}{', ' if place else ''}{place:.100}: {cause}. Mend it there.") from None


def split_name(path: Path) -> tuple[str, str]:
    """`Diving_val.txt` gives ("Diving", "val"). The subset is empty if the name ends in none."""
    match = _SUBSET_SUFFIX.search(path.stem)
    return (path.stem[: match.start()], match[1]) if match else (path.stem, "")


def as_number(value: Any, name: str) -> float:
    """A JSON number, or a number in quotes."""
    try:
        if not isinstance(value, bool) and math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{name} must be a number, but is {value!r:.40}")


def as_text(value: Any, name: str) -> str:
    """A JSON string, or a whole number that serves as a name."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ValueError(f"{name} must be text, but is {value!r:.40}")
    return str(value).strip()
