"""A BORIS project, format 7.0, with a state behaviour for each class and an observation for each video."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...structures import Detections
from .media import Event, Media, events_by_video

_DATE = "2000-01-01T00:00:00"  # one is required; a fixed one lets the same events give the same file
_PLAYERS = 8


def boris_project(path: Path, detections: Detections, media: Sequence[Media]) -> str:
    events = events_by_video(detections)
    tracks = 1 + max((event.track for own in events for event in own), default=0)
    project = {
        "time_format": "hh:mm:ss",
        "project_date": _DATE,
        "project_name": path.stem,
        "project_description": "Events that tadkit predicted.",
        "project_format_version": "7.0",
        "subjects_conf": {str(n - 1): {"key": "", "name": _subject(n), "description": ""} for n in range(1, tracks)},
        "behaviors_conf": {str(n): _behaviour(name) for n, name in enumerate(detections.classes)},
        "observations": {
            video: _observation(known.location(video, path), known, own)
            for video, known, own in zip(detections.video_ids, media, events, strict=True)
        },
        "behavioral_categories": [],
        "independent_variables": {},
        "coding_map": {},
        "behaviors_coding_map": [],
        "converters": {},
    }
    return json.dumps(project, indent=1) + "\n"  # in ASCII, because BORIS reads it in the system's encoding


def _subject(track: int) -> str:
    """BORIS pairs the starts and stops of a subject's behaviour in turn, so events that overlap need two subjects."""
    return f"overlap {track}" if track else ""


def _behaviour(name: str) -> dict[str, Any]:
    blank = dict.fromkeys(["key", "description", "color", "category", "excluded", "coding map"], "")
    return {"type": "State event", "code": name, "modifiers": {}, **blank}


def _observation(file: Path, media: Media, events: list[Event]) -> dict[str, Any]:
    rows = []
    for event in events:
        rows.append([event.start / 1000, _subject(event.track), event.label, "", f"score {event.score:.3f}"])
        rows.append([event.end / 1000, _subject(event.track), event.label, "", ""])
    name = file.as_posix()
    length = media.duration or max((event.end for event in events), default=0) / 1000
    return {
        "type": "MEDIA",
        "date": _DATE,
        "description": "",
        "file": {str(player): [name] if player == 1 else [] for player in range(1, _PLAYERS + 1)},
        "time offset": 0.0,
        "observation time interval": [0, 0],
        "independent_variables": {},
        "visualize_spectrogram": False,
        "visualize_waveform": False,
        "close_behaviors_between_videos": False,
        "media_info": {
            "length": {name: length},
            "fps": {name: media.fps or 0},
            "hasVideo": {name: True},
            "hasAudio": {name: False},
            "offset": {"1": 0.0},
        },
        "events": sorted(rows),
    }
