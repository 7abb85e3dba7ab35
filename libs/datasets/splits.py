"""Deciding which videos are trained on and which are held out."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace

from ..errors import TadkitError, first_few
from ..structures import Annotations

_TRAINING = ("training", "train")
_VALIDATION = ("validation", "val", "valid", "dev")
_TEST = ("test", "testing")


@dataclass(frozen=True)
class Split:
    annotations: Annotations
    training: list[str]  # subsets
    validation: list[str]
    on_test: bool = False  # the held-out videos are a test set, so nothing may be chosen on them
    drawn: Sequence[str] = ()  # the held-out videos, unless the file named them


def choose_split(
    annotations: Annotations,
    groups: Mapping[str, set[str]] | None = None,
    share: float = 0.2,
    seed: int = 0,
    absent: Set[str] = frozenset(),
) -> Split:
    """The file's own subsets if it has them. Otherwise `share` of the videos, or of their `groups`, is held out.

    Videos that are `absent`, having no features, are not drawn: they would only lower the score.
    """
    path, videos = annotations.path, annotations.videos.values()
    subsets = {video.subset for video in videos}
    if "" in subsets and len(subsets) > 1:
        blank = [video.id for video in videos if not video.subset]
        raise TadkitError(
            f"{path}: some videos have no subset: {first_few(blank)}. Give one to every video, or to none."
        )
    if unknown := sorted(subsets - {"", *_TRAINING, *_VALIDATION, *_TEST}):
        raise TadkitError(f"{path}: has the subset '{unknown[0]}'. Call each one training, validation or test.")
    training, validation, test = (
        [name for name in kind if name in subsets] for kind in (_TRAINING, _VALIDATION, _TEST)
    )
    labelled_test = any(len(video.segments) for video in videos if video.subset in test)
    if (training and validation) or ((training or validation) and labelled_test):
        if groups is not None:
            raise TadkitError(f"{path}: has its own subsets. Remove that column, or leave out --split-by.")
        if training and validation:
            return Split(annotations, training, validation)
        return Split(annotations, training or validation, test, on_test=True)  # THUMOS14 trains on its `validation`
    if test and subsets == set(test):
        raise TadkitError(f"{path}: all its videos are test videos. Add the annotations of the training videos.")

    pool = sorted(video.id for video in videos if video.subset not in test)
    units = _units(annotations, [key for key in pool if key not in absent], groups)
    held_out = _hold_out(annotations, units, share, seed)
    assigned = {
        key: replace(annotations.videos[key], subset="validation" if key in held_out else "training") for key in pool
    }
    return Split(
        replace(annotations, videos=annotations.videos | assigned), ["training"], ["validation"], drawn=sorted(held_out)
    )


def _units(annotations: Annotations, pool: list[str], groups: Mapping[str, set[str]] | None) -> dict[str, list[str]]:
    """Videos that must stay on one side, by the name of their group or their own."""
    units: dict[str, list[str]] = {}
    for key in pool:
        values = sorted({key} if groups is None else groups.get(key, ()))
        if len(values) != 1:
            raise TadkitError(
                f"{annotations.path}: --split-by needs a table with one value for each video in that column, but "
                f"'{key}' has {first_few(values) or 'none'}. Give it one."
            )
        units.setdefault(values[0], []).append(key)
    if len(units) < 2:
        raise TadkitError(
            f"{annotations.path}: has only one {'video' if groups is None else 'group'}, so none can be held out for "
            "validation. Label a second one, or cut the video in two."
        )
    return units


def _hold_out(annotations: Annotations, units: dict[str, list[str]], share: float, seed: int) -> set[str]:
    """The first units by a hash of their names: the first of each class, then any, but never a class's last.

    A unit's rank does not depend on the others, so the split hardly changes when videos are added or removed.
    """
    ranked = sorted(units, key=lambda name: hashlib.sha256(f"{seed} {name}".encode()).digest())
    classes = {
        name: {n for key in units[name] for n in annotations.videos[key].segments.labels.tolist()} for name in ranked
    }
    count = min(max(round(share * len(units)), 1), len(units) - 1)
    in_training = Counter(n for labels in classes.values() for n in labels)
    chosen: set[str] = set()
    covered: set[int] = set()

    def lost(name: str) -> int:
        return sum(in_training[n] == 1 for n in classes[name])

    for filling in (False, True):
        for name in ranked:
            if len(chosen) < count and name not in chosen and (filling or classes[name] - covered) and not lost(name):
                chosen.add(name)
                covered |= classes[name]
                in_training.subtract(classes[name])
    return {key for name in chosen or [min(ranked, key=lost)] for key in units[name]}
