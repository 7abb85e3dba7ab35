"""Where each keypoint of each animal is in each frame, whichever tool tracked it."""

from dataclasses import dataclass, field

import numpy as np

from ...errors import TadkitError

MAX_FRAMES = 2**24  # six days at 30 frames a second
MAX_ANIMALS = 128
MAX_KEYPOINTS = 1024
MAX_POINTS = 2**26  # frames x animals x keypoints
_MIN_PIXEL_RANGE = 10


@dataclass(frozen=True)
class Tracks:
    """Row i is frame i of the video. A point that was not found is NaN.

    `landmarks` belong to no animal, like the corners of an arena. `notes` count what the reader left out or changed.
    """

    name: str  # for messages
    animals: tuple[str, ...]
    keypoints: tuple[str, ...]
    positions: np.ndarray  # (frames, animals * keypoints + landmarks, 2 or 3) float64; one animal after the other
    confidence: np.ndarray  # (frames, points); NaN where the tool gives none
    landmarks: tuple[str, ...] = ()
    notes: dict[str, int] = field(default_factory=dict)
    is_named: bool = True  # a plain array's points have only numbers

    def __post_init__(self) -> None:
        for kind, names in (("keypoints", self.keypoints), ("animals", self.animals)):
            if len(set(names)) < len(names):
                raise TadkitError(f"{self.name}: two {kind} have the same name. Rename one.")

    @property
    def dimensions(self) -> int:
        return self.positions.shape[2]


def check_size(name: object, frames: int, animals: int, keypoints: int, landmarks: int = 0) -> None:
    """To be called before any array of this size is made."""
    if min(frames, animals, keypoints) < 1:
        raise TadkitError(f"{name}: holds no tracked point. Track this video again.")
    points = animals * keypoints + landmarks
    if frames > MAX_FRAMES or frames * points > MAX_POINTS:
        raise TadkitError(
            f"{name}: {frames} frames of {points} points are over the limit of {MAX_FRAMES} frames or "
            f"{MAX_POINTS} points in all. Split the video."
        )
    if animals > MAX_ANIMALS or keypoints + landmarks > MAX_KEYPOINTS:
        raise TadkitError(
            f"{name}: {animals} animals with {keypoints + landmarks} keypoints are over the limit of "
            f"{MAX_ANIMALS} animals or {MAX_KEYPOINTS} keypoints. Keep those that matter."
        )


def check_frames(name: object, frames: np.ndarray) -> np.ndarray:
    """A file's frame numbers as int64."""
    whole = (frames >= 0) & (frames < MAX_FRAMES) & (frames == np.floor(frames))
    if not whole.all():
        raise TadkitError(
            f"{name}: a row has the frame number {frames[np.argmin(whole)]:g}. Number the frames with whole numbers "
            f"from 0 to {MAX_FRAMES - 1}."
        )
    return frames.astype(np.int64)


def check_array_shape(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) not in (3, 4) or shape[-1] not in (2, 3, 4):
        raise TadkitError(
            f"{name}: the array has the shape {shape}. Save tracks as (frames, keypoints, coordinates) or (frames, "
            "animals, keypoints, coordinates), with x, y, perhaps z, and perhaps a likelihood."
        )
    check_size(name, shape[0], shape[1] if len(shape) == 4 else 1, shape[-2])


def tracks_of_array(name: str, array: np.ndarray, dimensions: int | None = None) -> Tracks:
    """From (frames, keypoints, coordinates) or (frames, animals, keypoints, coordinates), which are named by number.

    `dimensions` says whether a third coordinate is z. If it is None, one from 0 to 1 beside pixels is a likelihood.
    """
    check_array_shape(name, array.shape)
    if array.dtype.kind not in "fiu":
        raise TadkitError(f"{name}: holds values of type {array.dtype}. Save the tracks as plain numbers.")
    animals, keypoints, coordinates = array.shape[1] if array.ndim == 4 else 1, *array.shape[-2:]
    values = array.reshape(len(array), -1, coordinates).astype(np.float64)
    if coordinates != 3:
        dimensions = min(coordinates, 3)
    elif dimensions is None:
        dimensions = 2 if _ends_with_likelihood(values) else 3
    confidence = values[:, :, dimensions] if dimensions < coordinates else np.full(values.shape[:2], np.nan)
    return Tracks(name, _numbered(animals), _numbered(keypoints), values[:, :, :dimensions], confidence, is_named=False)


def _ends_with_likelihood(values: np.ndarray) -> bool:
    known = values[np.isfinite(values).all(axis=2)]
    if not len(known):
        return False
    return bool(known[:, 2].min() >= 0 and known[:, 2].max() <= 1.5 and np.ptp(known[:, :2]) > _MIN_PIXEL_RANGE)


def _numbered(count: int) -> tuple[str, ...]:
    return tuple(str(number) for number in range(count))
