"""Giving detections the names that the annotations use."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..errors import TadkitError
from ..names import fold, respellings, split_video_name
from ..structures import Detections


def respelt(found: Detections, video_ids: Iterable[str], classes: Iterable[str]) -> Detections:
    """With these names wherever the difference is only letter case, spacing, accents, or a video's folder and type."""
    changes = respellings(found.video_ids, video_ids, lambda name: fold(split_video_name(name)[1]))
    paths: dict[str, str] = {}
    for name, video in changes.items():
        if (folder := split_video_name(name)[0]) and split_video_name(paths.setdefault(video, name))[0] != folder:
            raise TadkitError(f"The detections' {paths[video]} and {name} would both be '{video}'. Rename one of them.")
    ids, videos = _renamed(found.video_ids, found.videos, changes)
    names, labels = _renamed(found.classes, found.labels, respellings(found.classes, classes))
    return replace(found, video_ids=ids, videos=videos, classes=names, labels=labels)


def _renamed(
    names: Sequence[str], indices: np.ndarray, changes: Mapping[str, str]
) -> tuple[tuple[str, ...], np.ndarray]:
    distinct: dict[str, int] = {}
    numbers = [distinct.setdefault(changes.get(name, name), len(distinct)) for name in names]
    return tuple(distinct), np.array(numbers, np.int64)[indices]
