"""The `.boris` project file."""

import math
from typing import Any

from ....tables import column_key
from ..collector import Collector
from ..sources import AnnotationFile
from ..values import as_number, as_text, errors_at
from .boris import NO_MEDIA, Medium, Observation, add_observations, count_unpaired, modifier_fields, paired, playlist


def is_project(file: AnnotationFile) -> bool:
    return file.has_keys("observations", "behaviors_conf")


def read_project(collector: Collector, file: AnnotationFile) -> None:
    with errors_at(file.path):
        ethogram = {as_text(entry["code"], "a code"): entry for entry in file.json["behaviors_conf"].values()}
        entries = file.json["observations"].items()
    observations = []
    for name, entry in entries:
        with errors_at(file.path, f"observation '{name}'"):
            if entry["type"] != "MEDIA" or not entry["file"] or not entry["file"].get("1"):
                collector.left_out[NO_MEDIA] += 1
            elif not entry["events"]:  # nobody may have looked at it, so it cannot serve as background
                collector.left_out["observations without events"] += 1
            elif (events := paired(_edges(collector, name, entry, ethogram))) is None:
                count_unpaired(collector, name)
            else:
                others = sum(len(paths) for player, paths in entry["file"].items() if player != "1")
                collector.left_out["videos of other players than the first"] += others
                media = _media(entry)
                observations.append(Observation(name, media, events, _interval(entry, media)))
    add_observations(collector, file, observations)


def _edges(
    collector: Collector, name: str, entry: dict[str, Any], ethogram: dict[str, Any]
) -> list[tuple[float, str, dict[str, str]]]:
    variables = {column_key(key): str(value) for key, value in (entry.get("independent_variables") or {}).items()}
    edges = []
    for event in entry["events"]:
        time, subject, code, modifiers = event[0], event[1], as_text(event[2], "a code"), event[3]
        if code not in ethogram:  # so it is unknown whether it is a state
            collector.left_out["events whose behaviour is not in the ethogram"] += 1
            continue
        fields = {
            **variables,
            "observationid": name,
            "subject": as_text(subject, "a subject"),
            "behavior": code,
            "behavioralcategory": as_text(ethogram[code].get("category") or "", "a category"),
            **modifier_fields(as_text(modifiers, "a modifier").split("|")),
        }
        status = "STATE" if "state" in ethogram[code]["type"].lower() else "POINT"
        edges.append((as_number(time, "a time"), status, fields))
    return sorted(edges, key=lambda edge: edge[0])


def _media(entry: dict[str, Any]) -> list[Medium]:
    paths = [as_text(path, "a media file") for path in entry["file"]["1"]]
    offset = as_number(entry.get("time offset") or 0, "the time offset")
    lengths = [math.inf]
    if len(paths) > 1:
        lengths = [as_number(entry["media_info"]["length"][path], "a length") for path in paths]
    if not entry.get("media_creation_date_as_offset"):
        return playlist(paths, lengths, offset)
    dates = [as_number(entry["media_info"]["media_creation_time"][path], "a creation time") for path in paths]
    media = [Medium(path, offset + date, length) for path, date, length in zip(paths, dates, lengths, strict=True)]
    return sorted(media, key=lambda medium: medium.start)


def _interval(entry: dict[str, Any], media: list[Medium]) -> tuple[float, float] | None:
    """BORIS keeps it in the player's time, and writes 0 for an end that is not set."""
    start, stop = (
        as_number(time or 0, "the time interval") for time in entry.get("observation time interval") or (0, 0)
    )
    if not (start or stop) or entry.get("media_creation_date_as_offset"):
        return None
    return media[0].start + start, media[0].start + (stop or math.inf)
