"""Whether a video's features are like any that a model was trained on. docs/predict.md gives the method."""

import base64
import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, FiniteFloat, PositiveInt, model_validator

from ..datasets import VideoDataset, VideoFeatures

_STEPS_OF_A_VIDEO = 32
_MAX_VIDEOS = 128
_STORED_STEPS, _STORED_VALUES = 256, 2**20
_READ_WHOLE = 2**19  # values, up to which one read is quicker than many
_USUAL = 0.95  # the share of the training videos that a limit starts from
# How far beyond those the limits lie. A signal's strength varies more between ordinary recordings than its pattern.
_MARGINS = np.array([1.25, 2.0])
_STRETCHES = 8  # that stand in for videos, where there is only one
_NO_DISTANCE = 1e-6


class FamiliarSteps(BaseModel):
    """A sample of the training videos' steps, and how far from it a video may lie."""

    model_config = ConfigDict(frozen=True)

    width: PositiveInt
    values: str  # (steps, width) little-endian float32, in Base64: a list of numbers would be slow to load
    limits: tuple[FiniteFloat, FiniteFloat]  # in pattern and in size; 0 where training gave nothing to go by

    def steps(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.values), "<f4").reshape(-1, self.width)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (steps := self.steps()).size or not np.isfinite(steps).all():
            raise ValueError("its sample of training features is empty or not finite. Copy it again.")
        return self


def sampled_steps(video: VideoFeatures, count: int = _STEPS_OF_A_VIDEO) -> np.ndarray:
    """(n, width) steps at even distances, before any scaling. Nothing else here reads a video."""
    count = min(count, video.length)
    places = ((np.arange(count) + 0.5) * video.length / count).astype(int)
    if video.length * video.width <= _READ_WHOLE:
        return video.read()[places].astype(np.float32)
    return np.concatenate([video.read(place, place + 1) for place in places.tolist()], dtype=np.float32)


def familiar_steps(dataset: VideoDataset) -> FamiliarSteps | None:
    """Each training video is measured against the others, which shows how far an ordinary new one will lie."""
    chosen = range(0, len(dataset), math.ceil(len(dataset) / _MAX_VIDEOS))
    count = max(_STEPS_OF_A_VIDEO, math.ceil(_STORED_STEPS / len(chosen)))
    samples = [sampled_steps(dataset.videos[n], count) for n in chosen]
    owners = [dataset.annotations.videos[dataset.ids[n]].group or dataset.ids[n] for n in chosen]
    if len(samples) == 1:
        samples = np.array_split(samples[0], min(_STRETCHES, len(samples[0])))
    if len(set(owners)) == 1:
        owners = [str(n) for n in range(len(samples))]

    steps = np.concatenate(samples)
    stored_count = min(len(steps), _STORED_STEPS, max(_STORED_VALUES // steps.shape[1], 2))
    stored = np.linspace(0, len(steps) - 1, stored_count).astype(int)
    owner_of_step = np.repeat(owners, [len(sample) for sample in samples])[stored]
    if len(set(owner_of_step)) == 1 or not np.isfinite(steps).all():
        return None
    neighbours = _Neighbours(steps[stored])
    distances = [neighbours.distances(own, owner_of_step != owner) for own, owner in zip(samples, owners, strict=True)]
    pattern, size = _MARGINS * np.quantile(distances, _USUAL, axis=0)
    values = base64.b64encode(steps[stored].astype("<f4").tobytes()).decode()
    return FamiliarSteps(width=steps.shape[1], values=values, limits=(pattern, size))


class Familiarity:
    def __init__(self, known: FamiliarSteps) -> None:
        self._neighbours, self._limits = _Neighbours(known.steps()), np.array(known.limits)

    def distance(self, video: VideoFeatures) -> float:
        """From the training videos, as a multiple of the limit: above 1, the video is unlike them."""
        distances, usable = self._neighbours.distances(sampled_steps(video)), self._limits > _NO_DISTANCE
        return float((distances[usable] / self._limits[usable]).max(initial=0))


class _Neighbours:
    """Measures in two ways. A step's *pattern* is its direction, and its *size* is in deviations of each channel."""

    def __init__(self, steps: np.ndarray) -> None:
        deviations = steps.std(axis=0, dtype=np.float64)
        self._factor = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 0)
        views = self._views(steps)
        self._centres = [view.mean(axis=0) for view in views]  # so that no large offset swallows the digits below
        self._known = [view - centre for view, centre in zip(views, self._centres, strict=True)]
        self._squares = [(known**2).sum(axis=1) for known in self._known]

    def distances(self, steps: np.ndarray, among: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(2,) the median distance of these steps from their nearest known ones, in pattern and in size."""
        nearest = []
        for n, view in enumerate(self._views(steps)):
            own = view - self._centres[n]
            squares = (self._squares[n] - 2 * own @ self._known[n].T)[:, among].min(axis=1) + (own**2).sum(axis=1)
            nearest.append(np.sqrt(np.maximum(squares, 0)))
        return np.median(nearest, axis=1)

    def _views(self, steps: np.ndarray) -> Sequence[np.ndarray]:
        steps = steps.astype(np.float64)
        lengths = np.linalg.norm(steps, axis=1, keepdims=True)
        return steps / np.where(lengths > 0, lengths, 1), steps * self._factor
