"""Which detection claims which annotated instance. Every metric and analysis starts from this."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import TadkitError, first_few
from ..names import fold, respellings, split_video_name
from ..structures import Annotations, Detections
from .overlaps import Pairs, groups, overlapping
from .spans import within_spans


@dataclass(frozen=True)
class Matching:
    """Detections and instances, numbered with the same videos and classes: the annotations', then any others."""

    tiou: tuple[float, ...]
    detections: Detections  # by class, then by falling score; of equal scores, the last comes first
    truth: Detections  # the G annotated instances, each with the score 1
    pairs: Pairs  # overlaps within one video and class; each detection's best first
    claims: np.ndarray  # (thresholds, G) the index of the detection that claims each instance, or -1


def match(detections: Detections, truth: Annotations, tiou: Sequence[float], *, clean: bool = True) -> Matching:
    """By falling score, each detection claims the free instance of its video and class that it overlaps most.

    Of equal scores and of equal overlaps, the last in its file comes first. ActionFormer's and ActivityNet's evaluators
    have that order because they reverse a rising sort.
    """
    if not len(tiou) or not all(0 < threshold <= 1 for threshold in tiou):
        raise TadkitError(f"The tIoU thresholds are {list(tiou)}. Give one or more, each above 0 and at most 1.")
    if not (np.isfinite(detections.bounds).all() and np.isfinite(detections.scores).all()):
        raise TadkitError("Some detections have a time or score that is not finite. Check the model and its input.")
    video_ids, videos = _renumber(detections.video_ids, detections.videos, tuple(truth.videos), "video", truth)
    classes, labels = _renumber(detections.classes, detections.labels, truth.classes, "class", truth)
    ranked = Detections(
        video_ids, classes, videos, np.asarray(detections.bounds, np.float64), detections.scores, labels
    )
    instances = _instances(truth, video_ids, classes, clean)
    ranked = within_spans(ranked, truth, instances)[::-1]
    small_labels = ranked.labels.astype(np.min_scalar_type(len(classes)))  # NumPy sorts small integers in linear time
    ranked = ranked[np.lexsort((-ranked.scores, small_labels))]

    pairs = overlapping(groups(ranked), ranked.bounds, groups(instances), instances.bounds)
    pairs = pairs.where(np.lexsort((-pairs.instances, -pairs.tiou, pairs.detections)))
    claims = np.stack([_claim(pairs.where(pairs.tiou >= t), len(ranked), len(instances)) for t in tiou])
    return Matching(tuple(map(float, tiou)), ranked, instances, pairs, claims)


def _renumber(
    names: Sequence[str], indices: np.ndarray, known: tuple[str, ...], kind: str, truth: Annotations
) -> tuple[tuple[str, ...], np.ndarray]:
    """`known` followed by the other `names`, and `indices` into that."""
    if len(indices) and set(known).isdisjoint(names):
        raise TadkitError(
            f"{truth.path}: no {kind} of the detections ({first_few(names, 3)}) is among those being scored "
            f"({first_few(known, 3)}). They are matched by name: check the files and the subset."
        )
    number = {name: n for n, name in enumerate(dict.fromkeys((*known, *names)))}
    return tuple(number), np.array([number[name] for name in names], np.int64)[indices]


def _instances(truth: Annotations, video_ids: tuple[str, ...], classes: tuple[str, ...], clean: bool) -> Detections:
    segments = [video.segments.cleaned() if clean else video.segments for video in truth.videos.values()]
    if not any(segments):
        raise TadkitError(f"{truth.path}: the videos being scored have no annotated action. Choose a labelled subset.")
    videos = np.repeat(np.arange(len(segments)), [len(part) for part in segments])
    bounds = np.concatenate([part.bounds for part in segments], dtype=np.float64)
    number = {name: n for n, name in enumerate(classes)}
    labels = np.array([number[name] for name in truth.classes])[np.concatenate([part.labels for part in segments])]
    return Detections(video_ids, classes, videos, bounds, np.ones(len(videos)), labels)


def _claim(pairs: Pairs, detection_count: int, instance_count: int) -> np.ndarray:
    """Greedy matching in the order of `pairs`, many pairs at a time.

    A pair that comes first both for its detection and for its instance is one that the sequential rule would take.
    Each round takes all of those and strikes out their rivals; real data needs two or three rounds.
    """
    claims, busy = np.full(instance_count, -1), np.zeros(detection_count, bool)
    detections, instances = pairs.detections, pairs.instances
    while len(detections):
        earliest = np.full(instance_count, detection_count)
        np.minimum.at(earliest, instances, detections)
        taken = (earliest[instances] == detections) & (np.diff(detections, prepend=-1) > 0)
        claims[instances[taken]] = detections[taken]
        busy[detections[taken]] = True
        free = (claims[instances] < 0) & ~busy[detections]
        detections, instances = detections[free], instances[free]
    return claims


def respelt(detections: Detections, video_ids: Iterable[str], classes: Iterable[str]) -> Detections:
    """With these names wherever the difference is only letter case, spacing, accents, or a video's folder and type."""
    changes = respellings(detections.video_ids, video_ids, lambda name: fold(split_video_name(name)[1]))
    paths: dict[str, str] = {}
    for name, video in changes.items():
        if (folder := split_video_name(name)[0]) and split_video_name(paths.setdefault(video, name))[0] != folder:
            raise TadkitError(f"The detections' {paths[video]} and {name} would both be '{video}'. Rename one of them.")
    ids, videos = _renamed(detections.video_ids, detections.videos, changes)
    names, labels = _renamed(detections.classes, detections.labels, respellings(detections.classes, classes))
    return replace(detections, video_ids=ids, videos=videos, classes=names, labels=labels)


def _renamed(
    names: Sequence[str], indices: np.ndarray, changes: Mapping[str, str]
) -> tuple[tuple[str, ...], np.ndarray]:
    distinct: dict[str, int] = {}
    numbers = [distinct.setdefault(changes.get(name, name), len(distinct)) for name in names]
    return tuple(distinct), np.array(numbers, np.int64)[indices]
