"""Whether a video's features are like those that a model was trained on. docs/predict.md gives the method.

Checkpoints get passed on, so what they store for this is a summary over many steps, and never a step itself.
"""

import base64
import math
from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, FiniteFloat, PlainSerializer, PlainValidator, model_validator

from ..datasets import VideoFeatures

_STEPS_OF_A_VIDEO = 32
_MAX_VIDEOS = 128
_WANTED_STEPS = 1024  # where there are few videos, each gives more steps
_READ_WHOLE = 2**19  # values, up to which one read is quicker than many
_DIRECTIONS = 8
_STEPS_FOR_A_DIRECTION = 32  # and for the mean, so that no number in the summary stands for only a few steps
_UNCLIPPED = 0.9  # the share of the steps that count in full; an outlier would become a direction of its own
_ITERATIONS = 4
_FOLDS = 4
_STRETCHES = 8  # that stand in for videos, where there is only one
_USUAL = 0.95  # the share of the training videos that a limit starts from
# How far beyond those the limits lie. A signal's strength varies more between ordinary recordings than its pattern.
_MARGINS = np.array([1.25, 2.0])
_NO_VARIANCE = 1e-10


def _decoded(value: object) -> np.ndarray:
    if isinstance(value, str):
        value = np.frombuffer(base64.b64decode(value), "<f8")
    if not isinstance(value, np.ndarray) or not np.isfinite(value).all():
        raise ValueError("the statistics of its training features are not finite numbers. Copy it again.")
    return value.ravel()


def _encoded(values: np.ndarray) -> str:
    return base64.b64encode(values.astype("<f8").tobytes()).decode()


# Stored in Base64, because a long list of numbers would be slow to load.
_Vector = Annotated[np.ndarray, PlainValidator(_decoded), PlainSerializer(_encoded)]


class _Gaussian(BaseModel):
    """A normal distribution that has its own variance along a few directions, and one variance along all others."""

    model_config = ConfigDict(frozen=True)

    mean: _Vector
    directions: list[_Vector]  # orthonormal
    variances: _Vector  # along each of those, and lastly along any other

    @classmethod
    def fit(cls, steps: np.ndarray) -> Self:
        mean, width = steps.mean(axis=0), steps.shape[1]
        offsets = steps - mean
        lengths = np.linalg.norm(offsets, axis=1, keepdims=True)
        offsets *= np.minimum(_ratio(np.quantile(lengths, _UNCLIPPED), lengths), 1)
        directions = _main_directions(offsets, min(_DIRECTIONS, len(steps) // _STEPS_FOR_A_DIRECTION, width // 2))
        along = ((offsets @ directions.T) ** 2).mean(axis=0)
        elsewhere = ((offsets**2).sum() / len(steps) - along.sum()) / (width - len(directions))
        return cls(mean=mean, directions=list(directions), variances=np.append(along, elsewhere))

    def distances(self, steps: np.ndarray) -> np.ndarray:
        """(n,) Mahalanobis distances. A direction in which training never varied is left out."""
        offsets = steps - self.mean
        along = (offsets @ np.reshape(self.directions, (-1, len(self.mean))).T) ** 2
        elsewhere = np.maximum((offsets**2).sum(axis=1) - along.sum(axis=1), 0)
        weights = _ratio(1, self.variances) * (self.variances > _NO_VARIANCE)
        return np.sqrt(np.column_stack([along, elsewhere]) @ weights)


class FeatureStatistics(BaseModel):
    """Of the training steps' *pattern*, which is their direction, and of their *size* in deviations of each channel."""

    model_config = ConfigDict(frozen=True)

    deviations: _Vector
    pattern: _Gaussian
    size: _Gaussian
    limits: tuple[FiniteFloat, FiniteFloat] = (0, 0)  # of the two distances; 0 where training gave nothing to go by

    @classmethod
    def fit(cls, steps: np.ndarray) -> Self:
        deviations = steps.std(axis=0, dtype=np.float64)
        pattern, size = map(_Gaussian.fit, _views(steps, deviations))
        return cls(deviations=deviations, pattern=pattern, size=size)

    def distance(self, video: VideoFeatures) -> float:
        """From the training videos, as a multiple of the limit: above 1, the video is unlike them."""
        return float(_ratio(self.median_distances(sampled_steps(video)), np.array(self.limits)).max())

    def median_distances(self, steps: np.ndarray) -> np.ndarray:
        """(2,) in pattern and in size."""
        pattern, size = _views(steps, self.deviations)
        return np.median([self.pattern.distances(pattern), self.size.distances(size)], axis=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for part in (self.pattern, self.size):
            widths = {len(vector) for vector in (self.deviations, part.mean, *part.directions)}
            if len(widths) > 1 or len(part.variances) != len(part.directions) + 1:
                raise ValueError("the statistics of its training features do not fit together. Copy it again.")
        return self


def measure_features(videos: Sequence[VideoFeatures], groups: Sequence[str]) -> FeatureStatistics | None:
    """Of training videos, each with the name of its group. None if they have too few steps.

    The limits come from measuring videos against those of other groups, which shows how far an ordinary new one lies.
    """
    every = math.ceil(len(videos) / _MAX_VIDEOS)
    videos, groups = videos[::every], groups[::every]
    count = max(_STEPS_OF_A_VIDEO, math.ceil(_WANTED_STEPS / len(videos)))
    samples = [sampled_steps(video, count) for video in videos]
    steps = np.concatenate(samples)
    if len(steps) < _STEPS_FOR_A_DIRECTION or not np.isfinite(steps).all():
        return None
    if len(samples) == 1:
        samples = np.array_split(steps, _STRETCHES)
    owners = np.unique(groups, return_inverse=True)[1] if len(set(groups)) > 1 else np.arange(len(samples))
    folds = owners % _FOLDS
    fold_of_step = np.repeat(folds, [len(sample) for sample in samples])
    without_fold = {fold: FeatureStatistics.fit(steps[fold_of_step != fold]) for fold in set(folds)}
    distances = [without_fold[fold].median_distances(sample) for sample, fold in zip(samples, folds, strict=True)]
    limits = _MARGINS * np.quantile(distances, _USUAL, axis=0)
    return FeatureStatistics.fit(steps).model_copy(update={"limits": tuple(limits.tolist())})


def sampled_steps(video: VideoFeatures, count: int = _STEPS_OF_A_VIDEO) -> np.ndarray:
    """(n, width) steps at even distances, before any scaling. Nothing else here reads a video."""
    count = min(count, video.length)
    places = ((np.arange(count) + 0.5) * video.length / count).astype(int)
    if video.length * video.width <= _READ_WHOLE:
        return video.read()[places].astype(np.float32)
    return np.concatenate([video.read(place, place + 1) for place in places.tolist()], dtype=np.float32)


def _views(steps: np.ndarray, deviations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The steps' patterns and sizes, in float64, so that no large offset swallows the digits below it."""
    steps = steps.astype(np.float64)
    return steps * _ratio(1, np.linalg.norm(steps, axis=1, keepdims=True)), steps * _ratio(1, deviations)


def _main_directions(offsets: np.ndarray, count: int) -> np.ndarray:
    """(count, width) orthonormal rows near the principal components. An exact SVD of wide features takes minutes."""
    basis = np.random.default_rng(0).normal(size=(offsets.shape[1], count))
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(offsets.T @ (offsets @ basis)).Q
    return basis.T


def _ratio(part: np.ndarray | float, whole: np.ndarray) -> np.ndarray:
    """0 where the whole is not positive."""
    return part / np.where(whole > 0, whole, np.inf)
