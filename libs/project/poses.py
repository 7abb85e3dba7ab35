"""For `tadkit init`: recognising a folder of pose tracks, and the config keys that describe it."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..config.dataset import PoseConfig
from ..datasets.features.pose_channels import channel_names
from ..datasets.features.recordings import read_tracks
from ..errors import TadkitError, first_few
from ..formats.poses import Tracks
from ..structures import Annotations

log = logging.getLogger(__name__)

_SAMPLE = 9  # files, among which the usual skeleton wins
_MAX_DISTINCT_ANIMALS = 4


def pose_keys(
    files: dict[str, Path], annotations: Annotations, fps: float | None, earlier: PoseConfig | None
) -> dict[str, Any]:
    """`files` are by video. `earlier` is from a config that stays, or from the checkpoint to fine-tune."""
    pose = earlier or _propose(_usual_tracks(list(files.values())))
    keys: dict[str, Any] = {"input_dim": len(channel_names(pose)), "pose": pose.model_dump(exclude_none=True)}
    rates = {annotations.videos[video].fps for video in files}
    if fps is None:
        if None in rates:
            folder = next(iter(files.values())).parent
            raise TadkitError(f"{folder}: pose tracks do not say their video's frames a second. Add --fps.")
        log.info(f"Taking each video's fps from {annotations.path}.")
        fps = rates.pop() if len(rates) == 1 else None
    if fps is not None:
        keys["default_fps"] = fps
    animals = "one animal" if len(pose.animals) == 1 else f"{len(pose.animals)} animals"
    log.info(
        f"Pose tracks in {pose.dimensions}-D of {animals}, with the keypoints {first_few(pose.keypoints, 8)}. "
        f"They give {keys['input_dim']} channels of distances, angles and speeds."
    )
    return keys


def _usual_tracks(files: Sequence[Path]) -> list[Tracks]:
    """Some of the files that have the most common skeleton, so that the checks name the odd ones."""
    sample = []
    for file in files[:: len(files) // (_SAMPLE + 1) + 1]:
        with suppress(TadkitError):
            sample.append(read_tracks(file))
    if not sample:
        read_tracks(files[0])  # raises, with the cause

    def skeleton(tracks: Tracks) -> tuple:
        return frozenset(tracks.keypoints), frozenset(tracks.landmarks), len(tracks.animals), tracks.dimensions

    usual, _ = Counter(map(skeleton, sample)).most_common(1)[0]
    return [tracks for tracks in sample if skeleton(tracks) == usual]


def _propose(sample: list[Tracks]) -> PoseConfig:
    first = sample[0]
    # The names female and male tell animals apart, where mouse1 and mouse2 are whichever the tracker saw first.
    roles = {re.sub(r"\d+", "", name) for name in first.animals}
    always_there = all(set(tracks.animals) == set(first.animals) for tracks in sample)
    distinct = 1 < len(roles) == len(first.animals) <= _MAX_DISTINCT_ANIMALS and always_there
    return PoseConfig(
        keypoints=list(first.keypoints),
        animals=list(first.animals),
        landmarks=list(first.landmarks),
        dimensions=3 if first.dimensions == 3 else 2,
        interchangeable=not distinct,
        place=len(first.animals) == 1,
        body_size=_size_from_range(sample) if len(first.keypoints) == 1 else None,
    )


def _size_from_range(sample: list[Tracks]) -> float:
    """An animal that is a single point has no size, so a tenth of the space that it moves in stands for it."""
    points = np.concatenate([tracks.positions.reshape(-1, tracks.dimensions) for tracks in sample])
    points = points[np.isfinite(points).all(axis=1)]
    extent = np.ptp(np.quantile(points, [0.01, 0.99], axis=0), axis=0).max() if len(points) else 0
    return float(f"{extent / 10:.4g}") or 1.0
