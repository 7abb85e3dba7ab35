"""What carries behaviour in pose tracks: distances, angles and speeds. This is version 1 of `dataset.pose`.

Lengths are in body sizes and times in seconds. Checkpoints depend on every number here, and on the channels' order.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement

import numpy as np

from ...config.dataset import PoseConfig
from ...errors import TadkitError
from ...formats.poses import Tracks
from ...formats.poses.tracks import MAX_FRAMES
from .skeletons import body_size, in_order, smoothed, without_unsure

# A large skeleton is represented by keypoints that are spread evenly over its list.
_KEYPOINTS_ALONE = 24
_KEYPOINTS_IN_COMPANY = 12
_ALL_PAIRS_UP_TO = 8
_CONTACT_KEYPOINTS = 4
_ANGLES = 8
_LANDMARKS = 8
_NEAR = 0.1  # body sizes; it is added before a logarithm, so that jitter between two close points stays small
_SLOW = 0.2  # body sizes a second, likewise
_MAX_VALUES = 2**29

Channel = tuple[str, np.ndarray]  # its name, and a value for each frame


@dataclass(frozen=True)
class _Scene:
    """Smooth tracks in body sizes. Only a point that the recording never shows is NaN."""

    bodies: np.ndarray  # (frames, animals, keypoints, dimensions)
    confidence: np.ndarray  # (frames, animals, keypoints)
    centres: np.ndarray  # (frames, animals, dimensions)
    landmarks: np.ndarray  # (frames, landmarks, dimensions)
    size: float  # of a body, in the file's unit
    fps: float

    def rate(self, values: np.ndarray) -> np.ndarray:
        return np.gradient(values, axis=0) * self.fps if len(values) > 1 else np.zeros_like(values)


def derive_channels(tracks: Tracks, pose: PoseConfig, fps: float, out_fps: float) -> tuple[np.ndarray, dict[str, int]]:
    """(rows, channels) float32 at `out_fps`, from tracks at `fps`; and counts of what was left out or filled in."""
    tracks = without_unsure(in_order(tracks, pose), pose.min_confidence)
    rows, width = max(round(len(tracks.positions) * out_fps / fps), 1), len(channel_names(pose))
    if rows > MAX_FRAMES or rows * width > _MAX_VALUES:
        raise TadkitError(
            f"{tracks.name}: {rows} rows of {width} channels are over the limit of {_MAX_VALUES} values. "
            "Check the frame rate, or split the video."
        )
    frames = (np.arange(rows) + 0.5) * (fps / out_fps) - 0.5
    window = min(2 * math.floor(pose.smoothing * fps / 2) + 1, 101)
    size = pose.body_size or body_size(tracks)
    positions = smoothed(tracks.positions, window, frames) / size
    scene = _scene(pose, positions, smoothed(tracks.confidence, window, frames), size, out_fps)
    channels = np.empty((rows, width), np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        for number, (_, values) in enumerate(_channels(scene, pose)):
            channels[:, number] = values
    return channels, tracks.notes


def channel_names(pose: PoseConfig) -> list[str]:
    points = len(pose.animals) * len(pose.keypoints) + len(pose.landmarks)
    scene = _scene(pose, np.zeros((1, points, pose.dimensions)), np.zeros((1, points)), size=1, fps=1)
    return [name for name, _ in _channels(scene, pose)]


def _scene(pose: PoseConfig, positions: np.ndarray, confidence: np.ndarray, size: float, fps: float) -> _Scene:
    shape = len(positions), len(pose.animals), len(pose.keypoints)
    points = shape[1] * shape[2]
    bodies = positions[:, :points].reshape(*shape, pose.dimensions)
    with np.errstate(invalid="ignore"):
        centres = np.nansum(bodies, axis=2) / np.isfinite(bodies).sum(axis=2)
    return _Scene(bodies, confidence[:, :points].reshape(shape), centres, positions[:, points:], size, fps)


def _channels(scene: _Scene, pose: PoseConfig) -> Iterator[Channel]:
    """Each animal's channels; or, if it does not matter which animal is which, their range over the animals."""
    animals = [_animal_channels(scene, pose, animal) for animal in range(len(pose.animals))]
    if len(animals) == 1:
        yield from animals[0]
    elif not pose.interchangeable:
        for animal, channels in zip(pose.animals, animals, strict=True):
            yield from ((f"{animal}: {name}", values) for name, values in channels)
    else:
        for alike in zip(*animals, strict=True):
            name, values = alike[0][0], np.stack([values for _, values in alike])
            yield f"least {name}", np.fmin.reduce(values)
            yield f"greatest {name}", np.fmax.reduce(values)
            if len(animals) > 2:
                yield f"mean {name}", np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0)


def _animal_channels(scene: _Scene, pose: PoseConfig, animal: int) -> Iterator[Channel]:
    names, body = pose.keypoints, scene.bodies[:, animal]
    in_company = len(pose.animals) > 1
    keypoints = _spread(range(len(names)), _KEYPOINTS_IN_COMPANY if in_company else _KEYPOINTS_ALONE)
    for first, second in _pairs(keypoints):
        yield from _distance(scene, f"{names[first]} to {names[second]}", body[:, first] - body[:, second])
    for point in keypoints:
        yield f"speed of {names[point]}", np.log(_length(scene.rate(body[:, point])) + _SLOW)
        yield f"confidence of {names[point]}", scene.confidence[:, animal, point]
    for before, point, after in _spread(list(zip(keypoints, keypoints[1:], keypoints[2:], strict=False)), _ANGLES):
        yield f"angle at {names[point]}", _cosine(body[:, before] - body[:, point], body[:, after] - body[:, point])
    for landmark in _spread(range(len(pose.landmarks)), _LANDMARKS):
        offset = body[:, 0] - scene.landmarks[:, landmark]
        yield f"distance from {names[0]} to {pose.landmarks[landmark]}", np.log(_length(offset) + _NEAR)
    if in_company:
        yield from _neighbour_channels(scene, names, animal)
    if pose.place:
        yield from _place_channels(scene, names, animal)


def _neighbour_channels(scene: _Scene, names: list[str], animal: int) -> Iterator[Channel]:
    """How an animal lies to the one that is nearest in each frame."""
    body, keypoints = scene.bodies[:, animal], _contact_keypoints(names)
    other, towards = _nearest(scene, animal, keypoints)
    for own, theirs in combinations_with_replacement(keypoints, 2):
        yield from _distance(scene, f"{names[own]} to the neighbour's {names[theirs]}", body[:, own] - other[theirs])
    if len(names) > 1:
        axis = body[:, 0] - body[:, -1]
        yield "angle towards the neighbour", _cosine(axis, towards)
        yield "angle to the neighbour's axis", _cosine(axis, other[0] - other[len(names) - 1])


def _nearest(scene: _Scene, animal: int, keypoints: list[int]) -> tuple[dict[int, np.ndarray], np.ndarray]:
    """Those keypoints of the nearest other animal, and the way from this one's centre to its."""
    others = np.delete(np.arange(scene.centres.shape[1]), animal)
    distances = _length(scene.centres[:, others] - scene.centres[:, [animal]])
    frames, nearest = np.arange(len(distances)), others[np.nan_to_num(distances, nan=np.inf).argmin(axis=1)]
    points = {keypoint: scene.bodies[frames, nearest, keypoint] for keypoint in keypoints}
    return points, scene.centres[frames, nearest] - scene.centres[:, animal]


def _place_channels(scene: _Scene, names: list[str], animal: int) -> Iterator[Channel]:
    """Where an animal is in the picture, and which way it moves and points."""
    centre = scene.centres[:, animal]
    for axis, letter in enumerate("xyz"[: centre.shape[1]]):
        yield f"position in {letter}", centre[:, axis] * scene.size  # an arena does not grow with its animal
        yield f"velocity in {letter}", np.arcsinh(scene.rate(centre[:, axis]))
        if len(names) > 1:
            for point in _contact_keypoints(names):
                yield f"offset of {names[point]} in {letter}", scene.bodies[:, animal, point, axis] - centre[:, axis]


def _distance(scene: _Scene, name: str, offset: np.ndarray) -> Iterator[Channel]:
    logarithm = np.log(_length(offset) + _NEAR)
    yield f"distance from {name}", logarithm
    yield f"change in distance from {name}", np.arcsinh(scene.rate(logarithm))


def _pairs(keypoints: list[int]) -> list[tuple[int, int]]:
    """All pairs of a few keypoints. Each of many is paired with those a quarter and a half of the list away."""
    count = len(keypoints)
    pairs = list(combinations(range(count), 2))
    if count > _ALL_PAIRS_UP_TO:
        pairs = [(a, b) for a, b in pairs if min(b - a, count - (b - a)) in (count // 4, count // 2)]
    return [(keypoints[a], keypoints[b]) for a, b in pairs]


def _contact_keypoints(names: list[str]) -> list[int]:
    return _spread(range(len(names)), _CONTACT_KEYPOINTS)


def _spread[Item](items: Sequence[Item], limit: int) -> list[Item]:
    """At most `limit` of the items, with the first and the last."""
    if len(items) <= limit:
        return list(items)
    return [items[number * (len(items) - 1) // (limit - 1)] for number in range(limit)]


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.linalg.norm(vectors, axis=-1)


def _cosine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """It falls to 0 where a vector is too short to have a direction."""
    return (first * second).sum(axis=-1) / (_length(first) * _length(second) + 1e-3)
