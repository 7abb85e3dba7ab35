"""Cross-validation: dividing a data set's training videos into folds."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...config import Config
from ...datasets.features.arrays import reading
from ...datasets.features.store import FeatureStore
from ...errors import TadkitError
from ...formats.annotations import read_annotations, write_annotations
from ...structures import Annotations
from .groups import GroupBy, video_groups

_TRAINING, _HELD_OUT, _UNUSED = "training", "held-out fold", "unused"
BOTH_SIDES = (_TRAINING, _HELD_OUT)  # the subsets of a fold's copy that hold all the divided videos


@dataclass(frozen=True)
class Fold:
    """A run trains and is scored on a copy of the annotations, in which the fold is a subset of its own."""

    source: Config  # names the user's annotations, and their training subsets
    held_out: tuple[str, ...]
    path: Path  # of the copy

    def config(self) -> Config:
        dataset = self.source.dataset.model_copy(update={"json_file": str(self.path)})
        return self.source.model_copy(update={"dataset": dataset, "train_split": [_TRAINING], "val_split": [_HELD_OUT]})

    def write(self) -> None:
        """The other videos stay in the file, unused, so that the classes are those of a run without folds."""
        annotations = read_annotations(self.source.dataset.json_file)
        training, held_out = {name.lower() for name in self.source.train_split}, set(self.held_out)

        def new_subset(key: str, subset: str) -> str:
            if subset not in training:
                return _UNUSED
            return _HELD_OUT if key in held_out else _TRAINING

        videos = {}
        for key, video in annotations.videos.items():
            spans = tuple(span._replace(subset=new_subset(key, span.subset or video.subset)) for span in video.spans)
            videos[key] = replace(video, subset=new_subset(key, video.subset), spans=spans)
        write_annotations(self.path, replace(annotations, videos=videos))


def training_annotations(cfg: Config) -> Annotations:
    """Of the training videos that have features. The others could only lower a fold's score."""
    data = cfg.dataset
    annotations = read_annotations(data.json_file).select(cfg.train_split)
    store = FeatureStore.of(data)
    return replace(
        annotations, videos={key: each for key, each in annotations.videos.items() if not store.missing(key)}
    )


def copied_videos(cfg: Config, videos: Sequence[str]) -> list[list[str]]:
    """Sets of videos with equal features. Only those that agree in their shape and middle row are read whole."""
    store = FeatureStore.of(cfg.dataset)

    def alike(candidates: Sequence[str], *, whole: bool) -> list[list[str]]:
        by_content = defaultdict(list)
        for video in candidates:
            content = hashlib.sha256()
            for part in store.open(video):
                middle = part.shape[0] // 2
                with reading(part.name):
                    rows = part.read(0, part.shape[0]) if whole else part.read(middle, middle + 1)
                content.update(repr(part.shape).encode() + rows.tobytes())
            by_content[content.digest()].append(video)
        return [same for same in by_content.values() if len(same) > 1]

    return [copies for suspects in alike(videos, whole=False) for copies in alike(suspects, whole=True)]


def is_grouped(annotations: Annotations, group_by: GroupBy | None) -> bool:
    return group_by is not None or any(video.group for video in annotations.videos.values())


def divide(
    annotations: Annotations, count: int, group_by: GroupBy | None, copies: Sequence[Sequence[str]] = ()
) -> list[tuple[str, ...]]:
    """The videos of each of `count` folds. The same videos and labels always give the same folds.

    Without `group_by`, the groups are those in the annotations, which `tadkit init --split-by` stores.
    """
    videos = sorted(annotations.videos)
    if group_by:
        groups = video_groups(group_by, videos)
    else:
        groups = {video: annotations.videos[video].group or video for video in videos}
    for same in copies:  # their groups become one
        joined = {groups[video] for video in same}
        groups = {video: min(joined) if group in joined else group for video, group in groups.items()}
    members: dict[str, list[str]] = defaultdict(list)
    for video, group in groups.items():
        members[group].append(video)

    sizes = {}
    for group, keys in members.items():
        labels = np.concatenate([annotations.videos[key].segments.labels for key in keys])
        sizes[group] = np.append(np.bincount(labels, minlength=len(annotations.classes)), len(keys))
    if (labelled := sum(size[:-1].any() for size in sizes.values())) < count:
        units = "groups" if is_grouped(annotations, group_by) else "videos"
        raise TadkitError(
            f"folds is {count}, but the training {units} that have features and a "
            f"labelled action are only {labelled}. Ask for fewer folds."
        )
    return [tuple(sorted(key for group in fold for key in members[group])) for fold in _balanced(sizes, count)]


def _balanced(sizes: Mapping[str, np.ndarray], count: int) -> list[list[str]]:
    """The groups of each fold. `sizes` has a group's instances of each class, and lastly its videos.

    Each group in turn joins the fold that so far has least of what the group brings. Amounts are shares of their
    total, so that a rare class weighs as much as a common one.
    """
    totals = np.maximum(sum(sizes.values()), 1)
    shares = {group: size / totals for group, size in sizes.items()}
    # Groups that hold much of some class are the hardest to place, so they go first. A hash breaks ties, because
    # the order of the names is often that of recording.
    shuffled = sorted(shares, key=lambda group: hashlib.sha256(group.encode()).digest())
    ordered = sorted(shuffled, key=lambda group: shares[group][:-1].max(), reverse=True)

    folds: list[list[str]] = [[] for _ in range(count)]
    held = np.zeros((count, len(totals)))
    for number, group in enumerate(ordered):
        # The first groups have instances, and each opens a fold. So every fold can be scored.
        chosen = number if number < count else int(np.argmin((held * shares[group]).sum(axis=1).round(12)))
        folds[chosen].append(group)
        held[chosen] += shares[group]
    return folds
