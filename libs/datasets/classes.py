"""Which class each of the model's outputs stands for."""

from dataclasses import replace

import numpy as np

from ..config.dataset import DatasetConfig
from ..errors import TadkitError, first_few, suggest
from ..formats.annotations.collector import unused_name
from ..structures import Annotations

AGNOSTIC = ("action",)


def class_counts(annotations: Annotations) -> np.ndarray:
    """(K,) segments of each class."""
    labels = [np.zeros(0, np.int64), *(video.segments.labels for video in annotations.videos.values())]
    return np.bincount(np.concatenate(labels), minlength=len(annotations.classes))


def used_classes(annotations: Annotations) -> tuple[str, ...]:
    return tuple(name for name, count in zip(annotations.classes, class_counts(annotations), strict=True) if count)


def output_classes(annotations: Annotations, settings: DatasetConfig) -> tuple[str, ...]:
    """`num_classes` names. Ids that fit keep their place, as ActionFormer's checkpoints need; others close ranks."""
    if settings.classes:
        return tuple(settings.classes)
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
