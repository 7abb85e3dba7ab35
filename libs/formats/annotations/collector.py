"""What every reader fills in, so that all layouts are checked and numbered alike."""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from ...errors import TadkitError, first_few
from ...names import respellings, split_video_name
from ...structures import Annotations, Segments, Video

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


def unused_name(label_id: int) -> str:
    """The placeholder for a class id that the annotations leave out."""
    return f"(unused {label_id})"


@dataclass
class _Entry:
    facts: dict[str, Any] = field(default_factory=dict)
    bounds: list[tuple[float, float]] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)


class Collector:
    """Gathers videos and segments. A bad value raises ValueError, to which `errors_at` adds the place in the file."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.options = path, options
        self.label_ids: dict[str, int] = {}
        self.order: list[str] = []  # class names that a file lists, used or not
        self.groups: dict[str, set[str]] = {}  # video -> its values in the group column
        self.left_out: Counter[str] = Counter()  # what was not read -> how many
        self._entries: dict[str, _Entry] = {}
        self._folders: dict[str, str] = {}

    def video_id(self, file: str) -> str:
        """The id for a video's file name or path: without the folder and the extension."""
        folder, video = split_video_name(file)
        if folder and self._folders.setdefault(video, folder) != folder:
            raise ValueError(f"two videos are called '{video}', in {self._folders[video]} and in {folder}")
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
            if not 0 <= label_id < MAX_CLASSES:
                raise ValueError(f"label_id {label_id} must be from 0 to {MAX_CLASSES - 1}")
            if self.label_ids.setdefault(label, label_id) != label_id:
                raise ValueError(f"the label '{label}' has both the ids {self.label_ids[label]} and {label_id}")
        entry = self._entries[video]
        if len(entry.labels) >= MAX_SEGMENTS:
            raise ValueError(f"'{video}' is over the limit of {MAX_SEGMENTS} segments in one video")
        entry.bounds.append((start, end))
        entry.labels.append(label)

    @property
    def ids(self) -> list[str]:
        return list(self._entries)

    def respell(self, actual: Iterable[str]) -> None:
        """Give videos the `actual` ids that differ from theirs only in spelling. Two that get one id become one."""
        for video, name in respellings(self.ids, actual).items():
            entry = self._entries.pop(video)
            with errors_at(self.path):
                self.video(name, **entry.facts)
            self._entries[name].bounds += entry.bounds
            self._entries[name].labels += entry.labels
            self.groups.setdefault(name, set()).update(self.groups.pop(video, ()))

    def finish(self) -> Annotations:
        """Classes are placed by their label_id, then by `order`, then alphabetically."""
        labels_used = sorted({label for entry in self._entries.values() for label in entry.labels})
        subsets = {entry.facts.get("subset", "") for entry in self._entries.values()}
        for what, count in (+self.left_out).items():
            log.info(f"{self.path}: left out {what}: {count}.")
        if not self._entries:
            raise TadkitError(f"{self.path}: the file lists no video. Is it the right file?")
        if re.search("[\ud800-\udfff]", "".join([*self._entries, *self.order, *labels_used, *subsets])):
            raise TadkitError(f"{self.path}: a name holds a broken Unicode escape. Export the file again.")
        by_id = {label_id: name for name, label_id in reversed(self.label_ids.items())}
        if merged := [f"'{name}' (as '{by_id[n]}')" for name, n in self.label_ids.items() if by_id[n] != name]:
            log.warning(f"{self.path}: labels that share a label_id count as one class: {first_few(merged)}.")
        classes = [by_id.get(n, unused_name(n)) for n in range(max(by_id, default=-1) + 1)]
        index = dict(self.label_ids)
        for name in (*self.order, *labels_used):
            if index.setdefault(name, len(classes)) == len(classes):
                classes.append(name)
        if len(classes) > MAX_CLASSES:
            raise TadkitError(f"{self.path}: over the limit of {MAX_CLASSES} classes. Are the labels free text?")
        videos = {}
        for key, entry in self._entries.items():
            facts, labels = entry.facts, np.array([index[name] for name in entry.labels], np.int64)
            segments = Segments(np.array(entry.bounds, np.float64).reshape(-1, 2), labels)
            videos[key] = Video(key, facts.get("subset", ""), segments, facts.get("duration"), facts.get("fps"))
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
