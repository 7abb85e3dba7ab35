"""How right a list of events is, in the terms of someone who counts and times behaviour."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...intervals import cut, intersection
from ...structures import Annotations, Detections
from ..matching import match
from ..overlaps import groups
from .listing import EventRules, length
from .schema import EVENTS_TO_JUDGE, TIOU, VIDEOS_FOR_INTERVAL, Estimate, EventScores, Rating

RESAMPLES = 1000


class _Sums(NamedTuple):
    """What adds up over videos. Each field is an array."""

    events: Any
    listed: Any
    correct: Any
    miscounted: Any  # |listed - events|
    seconds: Any
    listed_seconds: Any
    common_seconds: Any
    mistimed: Any  # |listed_seconds - seconds|


def rate_events(
    listed: Detections,
    truth: Annotations,
    *,
    rules: EventRules | None = None,
    tuned_on_scored_videos: bool = False,
    folds: int | None = None,
    durations: Mapping[str, float] | None = None,
    clean: bool = True,
) -> EventScores:
    """Rates all of `listed` in the videos of `truth`. `rules`, `tuned_on_scored_videos` and `folds` are only recorded.

    A video without a duration, in `truth` or in `durations`, ends with its last event.
    """
    listed = listed[np.isin(listed.video_ids, list(truth.videos))[listed.videos]]
    matching = match(listed, truth, [TIOU], clean=clean)
    labelled, classes = matching.truth, matching.truth.classes
    whole = _numbered_like(listed, labelled)
    watched = _watched_times(truth, durations or {}, [whole, labelled])
    timed = _within(whole, watched), _within(labelled, watched)
    # A further class stands for any event at all. Its agreement is that of the time in which nothing happens.
    as_one_class = [replace(each, labels=np.full(len(each), len(classes))) for each in timed]

    # A cell is a class in a video. Only those with an event are kept, since most are empty in a large set.
    cells = np.unique(np.concatenate([groups(each) for each in (whole, labelled, *as_one_class)]))
    cell_classes, cell_videos = np.divmod(cells, len(labelled.video_ids))
    events, found, correct = (
        np.bincount(np.searchsorted(cells, groups(each)), minlength=len(cells))
        for each in (labelled, matching.detections, labelled[matching.claims[0] >= 0])
    )
    listed_seconds, seconds, common = _seconds(cells, *timed) + _seconds(cells, *as_one_class)
    table = np.array(
        _Sums(
            events, found, correct, abs(found - events), seconds, listed_seconds, common, abs(listed_seconds - seconds)
        )
    )
    sums, watched_seconds = _resampled(table, cell_classes, cell_videos, watched, len(classes) + 1)

    videos = np.bincount(cell_classes[events > 0], minlength=len(classes))
    ratings = _ratings(sums, watched_seconds, [*videos.tolist(), len(np.unique(labelled.videos))])
    return EventScores(
        videos=len(truth.videos),
        rules=rules,
        tuned_on_scored_videos=tuned_on_scored_videos,
        folds=folds,
        overall=ratings[-1],
        per_class=dict(zip(classes, ratings[:-1], strict=True)),
    )


def _numbered_like(events: Detections, other: Detections) -> Detections:
    """`other` has all the videos and classes of `events`."""

    def renumbered(names: tuple[str, ...], new_names: tuple[str, ...]) -> np.ndarray:
        number = {name: n for n, name in enumerate(new_names)}
        return np.array([number[name] for name in names], np.int64)

    videos = renumbered(events.video_ids, other.video_ids)[events.videos]
    labels = renumbered(events.classes, other.classes)[events.labels]
    return Detections(other.video_ids, other.classes, videos, events.bounds, events.scores, labels)


def _watched_times(truth: Annotations, durations: Mapping[str, float], events: list[Detections]) -> list[np.ndarray]:
    """For each video, the union of the seconds in which somebody looked for events."""
    last = np.zeros(len(truth.videos))
    for each in events:
        np.maximum.at(last, each.videos, each.bounds[:, 1])
    return [
        intersection(video.labelled, np.array([[0, video.duration or durations.get(key) or last[n]]]))
        for n, (key, video) in enumerate(truth.videos.items())
    ]


def _within(events: Detections, times: list[np.ndarray]) -> Detections:
    """The pieces of the events that lie in their video's union of `times`."""
    events = events[np.argsort(events.videos, kind="stable")]
    firsts = np.searchsorted(events.videos, np.arange(len(times) + 1))
    parts = [cut(events.bounds[firsts[n] : firsts[n + 1]], own) for n, own in enumerate(times)]
    rows = np.concatenate([firsts[n] + own_rows for n, (own_rows, _) in enumerate(parts)])
    pieces = replace(events[rows], bounds=np.concatenate([bounds for _, bounds in parts]))
    return pieces[pieces.bounds[:, 1] > pieces.bounds[:, 0]]


def _seconds(cells: np.ndarray, first: Detections, second: Detections) -> np.ndarray:
    """(3, cells) seconds that are covered by the first events, by the second, and by both."""
    cell = np.searchsorted(cells, np.concatenate([groups(first), groups(second)])).repeat(2)
    moments = np.concatenate([first.bounds, second.bounds]).ravel()
    change = np.tile([1, -1], len(first) + len(second))
    is_first = np.arange(len(moments)) < 2 * len(first)
    order = np.lexsort((moments, cell))
    # Walking through each cell's starts and ends in turn, this many events are open. None is at the end of a cell.
    in_first, in_second = (np.cumsum((change * own)[order]) > 0 for own in (is_first, ~is_first))
    until_next = np.diff(moments[order], append=0)
    covered = (in_first, in_second, in_first & in_second)
    return np.array([np.bincount(cell[order], until_next * each, len(cells)) for each in covered], float)


def _resampled(
    table: np.ndarray, cell_classes: np.ndarray, cell_videos: np.ndarray, watched: list[np.ndarray], class_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The (samples, sums, classes) totals of a (sums, cells) table, and each sample's seconds of video.

    The first sample has each video once. The others draw as many at random, with replacement.
    """
    rng, video_seconds = np.random.default_rng(0), np.array([length(times) for times in watched])
    present, firsts = np.unique(cell_classes, return_index=True)
    totals, seconds = np.zeros((RESAMPLES + 1, len(table), class_count)), np.zeros(RESAMPLES + 1)
    draws = np.ones(len(watched))
    for sample in range(RESAMPLES + 1):
        totals[sample][:, present] = np.add.reduceat(table * draws[cell_videos], firsts, axis=1)
        seconds[sample] = draws @ video_seconds
        draws = np.bincount(rng.integers(len(watched), size=len(watched)), minlength=len(watched)).astype(float)
    return totals, seconds


def _ratings(totals: np.ndarray, watched_seconds: np.ndarray, videos: list[int]) -> list[Rating]:
    """Of each class, and lastly of all together. In `totals`, the last class stands for any event."""
    kappa = _kappa(_Sums(*totals.swapaxes(0, 1)), watched_seconds[:, None])
    pooled = totals[:, :, :-1].sum(axis=2, keepdims=True)
    sums = _Sums(*np.concatenate([totals[:, :, :-1], pooled], axis=2).swapaxes(0, 1))
    measures = {
        "precision": _ratio(sums.correct, sums.listed),
        "recall": _ratio(sums.correct, sums.events),
        "F1": _ratio(2 * sums.correct, sums.listed + sums.events),
        "count_error": _ratio(sums.miscounted, sums.events),
        "count_bias": _ratio(sums.listed - sums.events, sums.events),
        "time_error": _ratio(sums.mistimed, sums.seconds),
        "time_bias": _ratio(sums.listed_seconds - sums.seconds, sums.seconds),
        "kappa": kappa,
    }
    ratings = []
    for n, count in enumerate(videos):
        enough = count >= VIDEOS_FOR_INTERVAL and sums.events[0, n] >= EVENTS_TO_JUDGE
        ratings.append(
            Rating(
                events=round(sums.events[0, n]),
                videos=count,
                listed=round(sums.listed[0, n]),
                correct=round(sums.correct[0, n]),
                seconds=sums.seconds[0, n],
                listed_seconds=sums.listed_seconds[0, n],
                **{name: _estimate(values[:, n], with_interval=enough) for name, values in measures.items()},
            )
        )
    return ratings


def _kappa(sums: _Sums, watched: np.ndarray) -> np.ndarray:
    """(samples, classes + 1): one less the ratio of the time of disagreement to that which chance would give.

    The last column pools the classes and the time without events. Where classes never overlap, that is exactly the
    kappa of one table with a row and a column for each of them.
    """
    disagreement = sums.seconds + sums.listed_seconds - 2 * sums.common_seconds
    by_chance = sums.seconds + sums.listed_seconds - 2 * _ratio(sums.seconds * sums.listed_seconds, watched)
    for each in (disagreement, by_chance):
        each[:, -1] = each.sum(axis=1)
    return 1 - _ratio(disagreement, by_chance)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """NaN where the whole is nothing, up to rounding."""
    return part / np.where(whole > 1e-9, whole, np.nan)


def _estimate(samples: np.ndarray, *, with_interval: bool) -> Estimate:
    value, others = samples[0], samples[1:]
    if np.isnan(value):
        return Estimate(value=None)
    if not with_interval:
        return Estimate(value=value)
    low, high = np.quantile(others[~np.isnan(others)], [0.025, 0.975])
    if high - low < 1e-9:  # resampling cannot show errors that these videos happen to lack
        return Estimate(value=value)
    return Estimate(value=value, low=low, high=high)
