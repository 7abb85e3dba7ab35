"""The files that predicted events are written to: tables, subtitles, a page, and those of the labelling tools."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...errors import TadkitError
from ...names import fold
from ...structures import Detections
from ..detections import detections_text
from .boris import boris_project
from .elan import elan_document
from .label_studio import labelling_config, tasks
from .media import Media
from .page import events_page
from .xlsx import workbook

__all__ = ["ENDINGS", "Media", "event_files", "event_paths", "links_videos"]

_LABEL_STUDIO = ".labelstudio.json"


class _Format(NamedTuple):
    write: Callable[[Path, Detections, Sequence[Media]], str | bytes]
    holds_one_video: bool = False


def _plain(path: Path, detections: Detections, media: Sequence[Media]) -> str:
    return detections_text(detections, path.suffix)


_FORMATS = {  # by the name's ending; the first that fits
    _LABEL_STUDIO: _Format(tasks),
    ".csv": _Format(_plain),
    ".json": _Format(_plain),
    ".xlsx": _Format(workbook),
    ".html": _Format(events_page),
    ".boris": _Format(boris_project),
    ".eaf": _Format(elan_document, holds_one_video=True),
    ".srt": _Format(_plain, holds_one_video=True),
    ".vtt": _Format(_plain, holds_one_video=True),
}
ENDINGS = tuple(_FORMATS)


def event_paths(path: Path, video_ids: Sequence[str]) -> list[Path]:
    """The files that `event_files` gives. Where a file holds one video, several give `events.cage1.eaf` and so on."""
    ending = _ending(path)
    if ending == _LABEL_STUDIO:
        return [path, path.with_suffix(".xml")]
    if not _FORMATS[ending].holds_one_video or len(video_ids) == 1:
        return [path]
    owners: dict[str, str] = {}
    paths = []
    for video in video_ids:
        name = re.sub(r'[\0-\x1f<>:"/\\|?*]', "_", video)
        paths.append(path.with_name(f"{path.stem}.{name}{path.suffix}"))
        if owners.setdefault(fold(name), video) != video:  # some file systems ignore letter case
            raise TadkitError(
                f"{paths[-1]}: both '{owners[fold(name)]}' and '{video}' would be written here. Rename one."
            )
    return paths


def event_files(path: Path, detections: Detections, media: Mapping[str, Media]) -> dict[Path, bytes]:
    """The content of each of the `event_paths`. `media` is by video id; nothing is known of a video that it lacks."""
    ending, ids = _ending(path), detections.video_ids
    paths, writer = event_paths(path, ids), _FORMATS[ending]
    known = [media.get(video, Media()) for video in ids]
    if writer.holds_one_video:
        contents = [writer.write(own, _one_video(detections, n), [known[n]]) for n, own in enumerate(paths)]
    else:
        contents = [writer.write(path, detections, known)]
    if ending == _LABEL_STUDIO:
        contents.append(labelling_config(detections.classes))
    return {own: text.encode() if isinstance(text, str) else text for own, text in zip(paths, contents, strict=True)}


def links_videos(path: Path) -> bool:
    """Whether the format makes use of `media`."""
    return _FORMATS[_ending(path)].write is not _plain


def _one_video(detections: Detections, video: int) -> Detections:
    own = detections[detections.videos == video]
    return replace(own, video_ids=(detections.video_ids[video],), videos=np.zeros_like(own.videos))


def _ending(path: Path) -> str:
    for ending in _FORMATS:
        if path.name.lower().endswith(ending):
            return ending
    raise TadkitError(f"{path}: cannot tell the format from the name. End it with {', '.join(sorted(_FORMATS))}.")
