"""BORIS's observations, whichever file they came from: from their clock to each video's, and from codes to labels."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ....errors import TadkitError
from ....names import tidy
from ....tables import column_key
from ..coders import Coder
from ..collector import Collector
from ..sources import AnnotationFile
from ..values import errors_at, is_span, joined_label

NO_MEDIA = "observations without a media file (live, or of pictures)"
_NO_VALUE = ("None", "No focal subject", "Not defined")
_ALIASES = {"behaviour": "behavior", "modifier": "modifiers", "category": "behavioralcategory"}
_DATES_FROM = 1e8  # seconds; later times are dates


class Event(NamedTuple):
    start: float  # on the observation's clock
    stop: float | None  # None for a point event
    fields: dict[str, str]  # by `column_key`: subject, behavior, modifiers, variables and so on


class Medium(NamedTuple):
    """A file of the first player."""

    path: str
    start: float  # on the observation's clock
    length: float  # seconds


@dataclass
class Observation:
    name: str
    media: list[Medium]
    events: list[Event] = field(default_factory=list)
    interval: tuple[float, float] | None = None  # the part that was coded, on the observation's clock


def playlist(paths: Iterable[str], lengths: Iterable[float], offset: float) -> list[Medium]:
    """Files that are played in turn. BORIS adds the observation's `offset` to the player's time."""
    media, start = [], offset
    for path, length in zip(paths, lengths, strict=True):
        media.append(Medium(path, start, length))
        start += length
    return media


def modifier_fields(values: list[str]) -> dict[str, str]:
    """Each set of modifiers by its number, and all of them together."""
    fields = {f"modifier{n}": value.strip() for n, value in enumerate(values, 1)}
    return {**fields, "modifiers": " ".join(value for value in fields.values() if value and value not in _NO_VALUE)}


def paired(edges: Iterable[tuple[float, str, dict[str, str]]]) -> list[Event] | None:
    """Events from (time, status, fields), in order of time. None if the states do not pair up.

    The status is POINT, START or STOP, or else STATE: each of those ends the same open state, or opens one.
    """
    events = []
    opened: dict[tuple[str, ...], Event] = {}
    for time, status, fields in edges:
        key = tuple(tidy(fields.get(name, "")) for name in ("subject", "behavior", "modifiers"))
        if status == "POINT":
            events.append(Event(time, None, fields))
        elif key in opened and status != "START":
            events.append(opened.pop(key)._replace(stop=time))
        elif key not in opened and status != "STOP":
            opened[key] = Event(time, None, fields)
        else:
            return None
    return None if opened else sorted(events, key=lambda event: event.start)


def count_unpaired(collector: Collector, name: str) -> None:
    """One missing start or stop turns all later events into the pauses between them, so none can be trusted."""
    collector.notices.setdefault(
        f"the observation '{name:.80}' is not used, since a state event in it lacks its start or stop. "
        "BORIS finds it with Observations > Check state events."
    )
    collector.left_out["observations with unpaired state events"] += 1


def add_observations(collector: Collector, file: AnnotationFile, observations: list[Observation]) -> None:
    options = collector.options
    present = {key for observation in observations for event in observation.events for key in event.fields}

    def field_key(name: str) -> str:
        key = column_key(name)
        key = key if key in present else _ALIASES.get(key, key)
        if present and key not in present:
            raise file.lacks(name, "column or variable", sorted(present))
        return key

    label_keys = list(map(field_key, options.label_parts)) or ["behavior"]
    group_key = field_key(options.split_by) if options.split_by else ""
    for observation in observations:
        if any(event.start - observation.media[-1].start > _DATES_FROM for event in observation.events):
            raise TadkitError(
                f"{file.path}: the times of the observation '{observation.name:.80}' are dates, and the export does "
                "not say when each video starts. Give the .boris project instead."
            )
        collector.coder = Coder(observation.name, "observation")
        with errors_at(file.path, f"observation '{observation.name}'"):
            _add(collector, observation, label_keys, group_key)


def _add(collector: Collector, observation: Observation, label_keys: list[str], group_key: str) -> None:
    spans = [(event.start, event.stop) for event in observation.events if _is_span(event)]
    if observation.interval and not spans:
        spans = [observation.interval]
    events = [event for event in observation.events if not _is_span(event)]
    groups = {event.fields.get(group_key, "") for event in observation.events}
    placed = set()
    for n, medium in enumerate(observation.media):
        # Times before the first file and after the last stay as they are, for the checks to find.
        low = -math.inf if n == 0 else 0
        high = math.inf if n == len(observation.media) - 1 else medium.length

        own_spans = [_on_video(start, stop, medium, 0, high) for start, stop in spans if stop is not None]
        own_spans = [(start, stop) for start, stop in own_spans if start < stop]
        if spans and not own_spans:
            collector.left_out["videos outside the labelled spans"] += 1
            continue
        video = collector.media_id(medium.path)
        collector.video(video)
        for group in groups:
            collector.group(video, group)
        for start, stop in own_spans:
            collector.span(video, start, stop)
        for index, event in enumerate(events):
            start, stop = _on_video(event.start, event.start if event.stop is None else event.stop, medium, low, high)
            if not (start < stop or low <= event.start - medium.start < high):
                continue
            placed.add(index)
            values = (event.fields.get(key, "") for key in label_keys)
            if not (label := joined_label(value for value in values if value not in _NO_VALUE)):
                collector.left_out["events without a value in the chosen columns"] += 1
            elif event.stop is None:
                collector.point(video, start, label)
            else:
                collector.segment(video, start, stop, label)
    collector.left_out["events that lie in none of the videos"] += len(events) - len(placed)


def _is_span(event: Event) -> bool:
    return event.stop is not None and is_span(event.fields["behavior"])


def _on_video(start: float, stop: float, medium: Medium, low: float, high: float) -> tuple[float, float]:
    return round(max(start - medium.start, low), 6), round(min(stop - medium.start, high), 6)
