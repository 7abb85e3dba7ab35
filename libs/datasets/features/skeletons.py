"""Making a recording's tracks fit a config's skeleton: the same points in the same order, complete and smooth."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...config.dataset import PoseConfig
from ...errors import TadkitError, first_few
from ...formats.poses import Tracks

_SIZE_FRAMES = 2048  # that a body's size is measured in
_SIZE_KEYPOINTS = 32


def in_order(tracks: Tracks, pose: PoseConfig) -> Tracks:
    """The tracks with their points in the config's order. Another skeleton is refused."""
    differences = []
    for kind, own, wanted in (
        ("keypoints", tracks.keypoints, pose.keypoints),
        ("landmarks", tracks.landmarks, pose.landmarks),
    ):
        if lacking := [name for name in wanted if name not in own]:
            differences.append(f"it lacks the {kind} {first_few(lacking)}")
        if extra := [name for name in own if name not in wanted]:
            differences.append(f"it has the unknown {kind} {first_few(extra)}")
    if len(tracks.animals) != len(pose.animals):
        differences.append(f"its number of animals is {len(tracks.animals)}, not {len(pose.animals)}")
    if tracks.dimensions != pose.dimensions:
        differences.append(f"it is in {tracks.dimensions}-D, not {pose.dimensions}-D")
    if differences:
        raise TadkitError(
            f"{tracks.name}: its skeleton is not that of training: {'; '.join(differences)}. Track all videos with "
            "the same pose model."
        )
    # Animals often have a name of their own in each recording. Those take the places that are left, in their order.
    strangers = iter(number for number, name in enumerate(tracks.animals) if name not in pose.animals)
    animals = [tracks.animals.index(name) if name in tracks.animals else next(strangers) for name in pose.animals]
    size = len(pose.keypoints)
    keypoints = [tracks.keypoints.index(name) for name in pose.keypoints]
    points = [animal * size + keypoint for animal in animals for keypoint in keypoints]
    points += [len(animals) * size + tracks.landmarks.index(name) for name in pose.landmarks]
    return replace(
        tracks,
        animals=tuple(pose.animals),
        keypoints=tuple(pose.keypoints),
        landmarks=tuple(pose.landmarks),
        positions=tracks.positions[:, points],
        confidence=tracks.confidence[:, points],
    )


def without_unsure(tracks: Tracks, min_confidence: float) -> Tracks:
    """Unsure points become NaN. A missing point's confidence becomes 0, and one that the tool did not give, 1."""
    present = (np.abs(tracks.positions) < np.finfo(np.float32).max).all(axis=2)
    confidence = np.where(present, np.nan_to_num(tracks.confidence, nan=1).clip(0, 1), 0)
    sure = present & (confidence >= min_confidence)
    if not sure.any():
        raise TadkitError(f"{tracks.name}: no point has a confidence of {min_confidence:g} or more. Track it again.")
    notes = tracks.notes | {
        "Missing points, which are filled by straight lines": int((~present).sum()),
        f"Points with a confidence under {min_confidence:g}, which count as missing": int((present & ~sure).sum()),
        "Keypoints that a recording never shows": int((~sure.any(axis=0)).sum()),
    }
    positions = np.where(sure[:, :, None], tracks.positions, np.nan)
    return replace(tracks, positions=positions, confidence=confidence, notes=notes)


def body_size(tracks: Tracks) -> float:
    """The mean over the animals of the median distance between the two keypoints that lie furthest apart."""
    count = len(tracks.keypoints)
    firsts = range(0, len(tracks.animals) * count, count)
    sizes = [size for first in firsts if (size := _own_size(tracks.positions[:, first : first + count]))]
    if not sizes:
        raise TadkitError(f"{tracks.name}: no animal shows two keypoints apart in any frame. Track it again.")
    return float(np.mean(sizes))


def _own_size(body: np.ndarray) -> float:
    """From one animal's (frames, keypoints, dimensions). It is 0 if no frame shows two keypoints."""
    body = body[np.isfinite(body[:, :, 0]).sum(axis=1) > 1]
    body = body[:: len(body) // _SIZE_FRAMES + 1, :: body.shape[1] // (_SIZE_KEYPOINTS + 1) + 1]
    lengths = []
    for first, second in combinations(range(body.shape[1]), 2):
        distances = np.linalg.norm(body[:, first] - body[:, second], axis=1)
        lengths.append(distances[np.isfinite(distances)])
    # A pair that is seldom seen would give some recordings another size than the rest.
    most = max(map(len, lengths))
    return max((float(np.median(each)) for each in lengths if len(each) > most / 4), default=0.0)


def smoothed(values: np.ndarray, window: int, frames: np.ndarray) -> np.ndarray:
    """(n, ...) values with their gaps filled, after a median over `window` rows, at these fractional `frames`."""
    channels, rows = values.reshape(len(values), -1), np.arange(len(values))
    result = np.full((len(frames), channels.shape[1]), np.nan)
    for number, channel in enumerate(channels.T):
        known = np.isfinite(channel)
        if known.any():
            filled = np.pad(np.interp(rows, rows[known], channel[known]), window // 2, "edge")
            median = np.sort(sliding_window_view(filled, window), axis=1)[:, window // 2]
            result[:, number] = np.interp(frames, rows, median)
    return result.reshape(len(frames), *values.shape[1:])
