"""From a tracker's list of detected bodies to one track for each animal."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...errors import TadkitError
from .tracks import Tracks, check_frames, check_size

_OFTEN = 0.25  # of the frames that have a body
_AUTOMATIC_NAME = re.compile(r"((track_?)?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Instances:
    """One row for each body in each frame."""

    frames: np.ndarray
    tracks: np.ndarray  # into the names of the tracks; -1 if the body has none
    positions: np.ndarray  # (bodies, keypoints, 2)
    confidence: np.ndarray  # (bodies, keypoints); NaN for a body that a person placed

    def __getitem__(self, rows: np.ndarray) -> Instances:
        return Instances(self.frames[rows], self.tracks[rows], self.positions[rows], self.confidence[rows])


@dataclass(frozen=True)
class Detected:
    """All that a file of SLEAP holds. Where a track has two bodies in one frame, the surer one counts."""

    path: Path
    bodies: Instances
    track_names: list[str]
    keypoints: list[str]
    length: int = 0  # the video's frames, if the file says

    def assemble(self, expected: int | None) -> Tracks:
        """One track for each animal. `expected` settles their number where the file leaves it open.

        A tracker starts a new track for an animal that it had lost, and for each false detection.
        """
        path, keypoints = self.path, self.keypoints
        bodies = replace(self.bodies, frames=check_frames(path, self.bodies.frames))
        length = max(self.length, int(bodies.frames.max(initial=-1)) + 1)
        bodies = bodies[np.isfinite(bodies.positions).all(axis=2).any(axis=1)]
        total = len(bodies.frames)
        check_size(path, length, min(total, 1), len(keypoints))
        bodies = _tracked(path, bodies)

        used, starts = np.unique(bodies.tracks, return_index=True)
        pieces = np.split(np.arange(len(bodies.frames)), starts[1:])
        names = [self.track_names[track] if track >= 0 else "" for track in used]
        named = [number for number, name in enumerate(names) if is_given_name(name)]
        count = max(_usual_count(bodies), len(named))
        if expected is not None and count <= expected <= len(used):
            count = expected
        check_size(path, length, count, len(keypoints))
        if count == len(used):
            named = list(range(count))
        body_at, first_tracks = _join(bodies, pieces, named, count, length)

        order = np.argsort(first_tracks)
        body_at = body_at[order].T
        seen = body_at >= 0
        positions = np.where(seen[:, :, None, None], bodies.positions[body_at], np.nan).reshape(length, -1, 2)
        confidence = np.where(seen[:, :, None], bodies.confidence[body_at], np.nan).reshape(length, -1)
        notes = {
            "Broken tracks that were joined to others, by their position": len(used) - count,
            "Surplus bodies that were left out": total - int(seen.sum()),
        }
        animals = tuple(names[first_tracks[animal]] for animal in order)
        return Tracks(str(path), animals, tuple(keypoints), positions, confidence, notes=notes)


def is_given_name(track: str) -> bool:
    """Whether a person named the track."""
    return not _AUTOMATIC_NAME.fullmatch(track)


def _usual_count(bodies: Instances) -> int:
    """The most bodies that are often seen together."""
    together = np.bincount(bodies.frames)
    return int(np.quantile(together[together > 0], 1 - _OFTEN, method="lower"))


def _tracked(path: Path, bodies: Instances) -> Instances:
    """At most one body for each track and frame, ordered by track and then by frame."""
    if (bodies.tracks >= 0).mean() > 0.5:
        bodies = bodies[bodies.tracks >= 0]
    elif _usual_count(bodies) > 1:
        raise TadkitError(f"{path}: its frames hold several animals without tracks. Run SLEAP's tracking first.")
    else:
        bodies = replace(bodies, tracks=np.full(len(bodies.frames), -1))
    bodies = bodies[np.argsort(-_sureness(bodies), kind="stable")]
    _, firsts = np.unique(np.stack([bodies.tracks, bodies.frames], axis=1), axis=0, return_index=True)
    return bodies[firsts]


def _sureness(bodies: Instances) -> np.ndarray:
    """A body that a person placed has no scores, and beats any prediction."""
    return np.where(np.isnan(bodies.confidence).all(axis=1), np.inf, np.nansum(bodies.confidence, axis=1))


def _join(
    bodies: Instances, pieces: list[np.ndarray], settled: list[int], count: int, length: int
) -> tuple[np.ndarray, list[int]]:
    """The (count, length) body of each animal in each frame, or -1; and the first track that each animal was given.

    `pieces` are the bodies of each track. Each `settled` track is an animal. The others follow, longest first:
    each goes to the nearest of the animals that it overlaps least.
    """
    centres = np.nanmean(bodies.positions, axis=1)
    others = sorted(set(range(len(pieces))) - set(settled), key=lambda track: -len(pieces[track]))
    body_at = np.full((count, length), -1)
    first_tracks: list[int] = []
    for place, track in enumerate([*settled, *others]):
        piece = pieces[track]
        frames = bodies.frames[piece]
        overlaps = (body_at[:, frames] >= 0).sum(axis=1)
        candidates = np.flatnonzero(overlaps == overlaps.min())
        jumps = [_jump(body_at[animal], frames, centres[piece], centres) for animal in candidates]
        animal = int(candidates[np.argmin(jumps)])
        if place < len(settled) or len(pieces) - place == count - len(first_tracks):  # no animal may stay empty
            animal = len(first_tracks)
        if animal == len(first_tracks):
            first_tracks.append(track)
        free = body_at[animal, frames] < 0
        body_at[animal, frames[free]] = piece[free]
    return body_at, first_tracks


def _jump(body_at: np.ndarray, frames: np.ndarray, own: np.ndarray, centres: np.ndarray, reach: int = 1024) -> float:
    """How far an animal is from a track's ends, when last seen before it or first seen after it, within `reach`."""
    before, after = body_at[max(frames[0] - reach, 0) : frames[0]], body_at[frames[-1] + 1 : frames[-1] + 1 + reach]
    steps = [*(centres[before[before >= 0][-1:]] - own[0]), *(centres[after[after >= 0][:1]] - own[-1])]
    return min((float(np.hypot(*step)) for step in steps), default=np.inf)
