"""Deciding which videos are trained on and which are held out."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

import numpy as np

from ..errors import TadkitError, first_few
from ..intervals import difference, union
from ..names import respellings
from ..structures import Annotations, Video
from .time_split import has_segments, last_part, with_held_out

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


@dataclass(frozen=True)
class Sides:
    """Where videos were before."""

    training: frozenset[str] = frozenset()
    validation: frozenset[str] = frozenset()
    learnt: frozenset[str] = frozenset()  # by the checkpoint to fine-tune, so they are never drawn
    # Unions of seconds. A video that was split by time is among `training` too.
    held_out_times: Mapping[str, np.ndarray] = field(default_factory=dict)  # of such videos
    trained_times: Mapping[str, np.ndarray] = field(default_factory=dict)
    learnt_times: Mapping[str, np.ndarray] = field(default_factory=dict)

    def spelt_like(self, ids: Iterable[str]) -> Sides:
        """With the `ids` that differ from the earlier names only in spelling."""
        changes = respellings(self.training | self.validation | self.learnt, ids)

        def respelt(names: frozenset[str]) -> frozenset[str]:
            return frozenset(changes.get(name, name) for name in names)

        def rekeyed(times: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
            return {changes.get(name, name): own for name, own in times.items()}

        return Sides(
            training=respelt(self.training),
            validation=respelt(self.validation),
            learnt=respelt(self.learnt),
            held_out_times=rekeyed(self.held_out_times),
            trained_times=rekeyed(self.trained_times),
            learnt_times=rekeyed(self.learnt_times),
        )


def stated_sides(annotations: Annotations) -> Sides:
    """The sides that a project's subsets give."""

    def times_of(subsets: Set[str]) -> dict[str, np.ndarray]:
        return {
            key: video.part(subsets).labelled for key, video in annotations.videos.items() if video.subsets & subsets
        }

    trained, held_out = times_of({*_TRAINING}), times_of({*_VALIDATION, *_TEST})
    if not trained:  # as in THUMOS14
        trained, held_out = times_of({*_VALIDATION}), times_of({*_TEST})
    return Sides(
        training=frozenset(trained),
        validation=frozenset(held_out.keys() - trained.keys()),
        held_out_times={key: times for key, times in held_out.items() if key in trained},
        trained_times=trained,
    )


def choose_split(
    annotations: Annotations,
    groups: Mapping[str, set[str]] | None = None,
    share: float = 0.2,
    seed: int = 0,
    absent: Set[str] = frozenset(),
    copies: Sequence[Sequence[str]] = (),
    before: Sides | None = None,
) -> Split:
    """The file's own subsets if it has them. Otherwise `share` of the videos, or of their `groups`, is held out.

    Videos that are `absent`, having no features, are not drawn: they would only lower the score. Each set of `copies`
    stays on one side, and videos keep the side that they had `before`. A lone video is split by time.
    """
    path, videos = annotations.path, annotations.videos.values()
    subsets = annotations.subsets
    if "" in subsets and len(subsets) > 1:
        blank = [video.id for video in videos if "" in video.subsets]
        raise TadkitError(
            f"{path}: some videos have no subset: {first_few(blank)}. Give one to every video, or to none."
        )
    if unknown := sorted(subsets - {"", *_TRAINING, *_VALIDATION, *_TEST}):
        raise TadkitError(f"{path}: has the subset '{unknown[0]}'. Call each one training, validation or test.")
    training, validation, test = (
        [name for name in kind if name in subsets] for kind in (_TRAINING, _VALIDATION, _TEST)
    )
    labelled_test = any(len(video.segments) for video in videos if video.subsets & set(test))
    if (training and validation) or ((training or validation) and labelled_test):
        if groups is not None:
            raise TadkitError(f"{path}: has its own subsets. Remove that column, or leave out --split-by.")
        if training and validation:
            return Split(annotations, training, validation)
        return Split(annotations, training or validation, test, on_test=True)  # THUMOS14 trains on its `validation`
    if test and subsets == set(test):
        raise TadkitError(f"{path}: all its videos are test videos. Add the annotations of the training videos.")

    pool = sorted(video.id for video in videos if video.subset not in test)
    present = [key for key in pool if key not in absent]
    before = before or Sides()
    times = {} if groups is not None else _held_out_times(annotations, present, copies, share, before)
    if times:
        held_out = set(before.validation.intersection(pool)) - before.learnt
    else:
        held_out = _hold_out(annotations, _units(annotations, present, groups, copies), share, seed, before)
        held_out |= before.validation.intersection(absent, pool) - before.learnt
    assigned = {
        key: _in_subset(annotations.videos[key], "validation" if key in held_out else "training") for key in pool
    }
    assigned |= {key: with_held_out(annotations.videos[key], own) for key, own in times.items()}
    return Split(
        replace(annotations, videos=annotations.videos | assigned), ["training"], ["validation"], drawn=sorted(held_out)
    )


def _in_subset(video: Video, subset: str) -> Video:
    return replace(video, subset=subset, spans=tuple(span._replace(subset="") for span in video.spans))


def _held_out_times(
    annotations: Annotations, present: list[str], copies: Sequence[Sequence[str]], share: float, before: Sides
) -> dict[str, np.ndarray]:
    """For the videos that are split by time: those that were so before, or else the only one."""
    times = {}
    for key in before.held_out_times.keys() & present:
        video = annotations.videos[key]
        kept = difference(before.held_out_times[key], before.learnt_times.get(key, union([])))
        if has_segments(video, kept) and (len(present) > 1 or has_segments(video, difference(video.labelled, kept))):
            times[key] = kept
    if not times and len(present) == 1:
        times[present[0]] = _first_cut(annotations, annotations.videos[present[0]], share, before)
    for equal in copies:
        if shared := [interval for key in equal if key in times for interval in times[key].tolist()]:
            times.update({key: union(shared) for key in equal if key in present})
    return times


def _first_cut(annotations: Annotations, video: Video, share: float, before: Sides) -> np.ndarray:
    if video.id in before.learnt:
        learnt = before.learnt_times.get(video.id, video.labelled)
        unseen = difference(video.labelled, learnt)
        if not has_segments(video, unseen):
            raise _all_learnt(annotations)
        if has_segments(video, learnt):
            return unseen
    else:
        unseen = video.labelled
    if (last := last_part(video, share)) is None:
        raise TadkitError(
            f"{annotations.path}: has only one video, and no time in it with a segment before and a segment after, so "
            "nothing can be held out for validation. Label more of it, or a second video."
        )
    return difference(last, difference(video.labelled, unseen))


def _all_learnt(annotations: Annotations) -> TadkitError:
    return TadkitError(
        f"{annotations.path}: the checkpoint was trained on all of these videos, or on their copies or groups, so "
        "none can be held out for validation. Label another one, or choose the split with a subset column."
    )


def _units(
    annotations: Annotations, pool: list[str], groups: Mapping[str, set[str]] | None, copies: Sequence[Sequence[str]]
) -> dict[str, list[str]]:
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
    unit_of = {key: name for name, keys in units.items() for key in keys}
    for equal in copies:
        names = sorted({unit_of[key] for key in equal if key in unit_of})
        for name in names[1:]:
            unit_of.update(dict.fromkeys(units[name], names[0]))
            units[names[0]] += units.pop(name)
    if len(units) < 2:
        kind = "video" if groups is None else "group"
        aside = f", apart from copies ({' = '.join(copies[0])})" if copies else ""
        raise TadkitError(
            f"{annotations.path}: has only one {kind}{aside}, so none can be held out for validation. "
            "Label a second one."
        )
    return units


def _hold_out(
    annotations: Annotations, units: dict[str, list[str]], share: float, seed: int, before: Sides
) -> set[str]:
    """The units that were held out before, and new ones for the classes that those lack. Without any, a new draw."""
    # A unit's rank does not depend on the others, so a draw hardly changes when videos are added or removed.
    ranked = sorted(units, key=lambda name: hashlib.sha256(f"{seed} {name}".encode()).digest())
    allowed = [name for name in ranked if before.learnt.isdisjoint(units[name])]
    if not allowed:
        raise _all_learnt(annotations)
    untrained = [name for name in allowed if before.training.isdisjoint(units[name])]
    kept = [name for name in untrained if not before.validation.isdisjoint(units[name])]
    draw = _Draw(annotations, units)
    if 0 < len(kept) < len(units):
        for name in kept:
            draw.take(name)
        draw.cover_classes(untrained, len(units) - 1)
    else:
        candidates, count = untrained or allowed, min(max(round(share * len(units)), 1), len(units) - 1)
        draw.cover_classes(candidates, count)
        draw.fill(candidates, count)
        if not draw.chosen:
            draw.take(min(candidates, key=draw.classes_lost))
    return {key for name in draw.chosen for key in units[name]}


class _Draw:
    """Moves units from training to validation. A class's last unit goes only when it is taken by name."""

    def __init__(self, annotations: Annotations, units: dict[str, list[str]]) -> None:
        self.chosen: set[str] = set()
        self._classes = {
            name: {n for key in keys for n in annotations.videos[key].segments.labels.tolist()}
            for name, keys in units.items()
        }
        self._in_training = Counter(n for labels in self._classes.values() for n in labels)
        self._covered: set[int] = set()

    def classes_lost(self, name: str) -> int:
        """How many classes training would lose with this unit."""
        return sum(self._in_training[n] == 1 for n in self._classes[name])

    def take(self, name: str) -> None:
        self.chosen.add(name)
        self._covered |= self._classes[name]
        self._in_training.subtract(self._classes[name])

    def cover_classes(self, candidates: Sequence[str], limit: int) -> None:
        """Take each candidate that has a class which validation lacks, until `limit` are chosen."""
        for name in candidates:
            if self._classes[name] - self._covered:
                self.fill([name], limit)

    def fill(self, candidates: Sequence[str], limit: int) -> None:
        for name in candidates:
            if len(self.chosen) < limit and name not in self.chosen and not self.classes_lost(name):
                self.take(name)
