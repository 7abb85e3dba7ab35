"""Which class each of the model's outputs stands for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..config.dataset import DatasetConfig
from ..errors import TadkitError, first_few, suggest
from ..formats.annotations.collector import RespeltAnnotations, unused_name
from ..names import fold, respellings
from ..structures import Annotations

AGNOSTIC = ("action",)


def class_counts(annotations: Annotations) -> np.ndarray:
    """(K,) segments of each class."""
    labels = [np.zeros(0, np.int64), *(video.segments.labels for video in annotations.videos.values())]
    return np.bincount(np.concatenate(labels), minlength=len(annotations.classes))


def used_classes(annotations: Annotations) -> tuple[str, ...]:
    return tuple(name for name, count in zip(annotations.classes, class_counts(annotations), strict=True) if count)


def spelt_like(annotations: Annotations, names: Sequence[str]) -> Annotations:
    """With the spelling that `names` have for a class, if they have one."""
    changes = respellings(annotations.classes, names)
    classes = tuple(changes.get(name, name) for name in annotations.classes)
    if len(set(classes)) < len(classes):  # their ids tell two spellings apart
        return annotations
    return Annotations(annotations.videos, classes, annotations.path)


def as_configured(annotations: Annotations, settings: DatasetConfig) -> Annotations:
    """With the config's spellings. `Run` and `run` are two classes only for a config that names or counts both."""
    if isinstance(annotations, RespeltAnnotations):
        if settings.classes:
            tells_apart = len(set(map(fold, settings.classes))) < len(settings.classes)
        else:
            tells_apart = settings.num_classes >= len(used_classes(annotations.as_written))
        if tells_apart:
            annotations = annotations.as_written
    return spelt_like(annotations, settings.classes) if settings.classes else annotations


def output_classes(annotations: Annotations, settings: DatasetConfig) -> tuple[str, ...]:
    """`num_classes` names. Ids that fit keep their place, as ActionFormer's checkpoints need; others close ranks."""
    if settings.classes:
        return tuple(settings.classes)
    annotations = as_configured(annotations, settings)
    used, count = used_classes(annotations), settings.num_classes
    if count == 1:
        return used if len(used) == 1 else AGNOSTIC
    names = annotations.classes if len(annotations.classes) <= count else used
    if len(names) > count:
        raise TadkitError(
            f"{annotations.path}: there are {len(names)} classes ({first_few(names)}), but dataset.num_classes is "
            f"{count}. Set it to {len(names)}."
        )
    return (*names, *map(unused_name, range(len(names), count)))


def relabelled(annotations: Annotations, classes: tuple[str, ...]) -> Annotations:
    """The same annotations, with labels that index `classes`."""
    if classes[: len(annotations.classes)] == annotations.classes:
        return replace(annotations, classes=classes)
    index = {name: n for n, name in enumerate(classes)}
    if unknown := [name for name in used_classes(annotations) if name not in index]:
        raise TadkitError(
            f"{annotations.path}: has labels that are not in dataset.classes: {first_few(unknown)}."
            f"{suggest(unknown[0], classes)} Correct them, or add them there and to num_classes."
        )
    table = np.array([index.get(name, -1) for name in annotations.classes], np.int64)
    videos = {
        key: replace(video, segments=replace(video.segments, labels=table[video.segments.labels]))
        for key, video in annotations.videos.items()
    }
    return replace(annotations, videos=videos, classes=classes)
