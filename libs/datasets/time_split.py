"""Splitting one recording by time."""

import math
from dataclasses import replace

import numpy as np

from ..intervals import cut, difference, intersection
from ..structures import Span, Video

_MAX_CANDIDATES = 2000
# What a cut's faults cost, beside its distance from the wanted share.
_UNLEARNT_CLASS, _UNSCORED_CLASS, _CUT_SEGMENT = 0.5, 0.05, 0.05


def with_held_out(video: Video, times: np.ndarray) -> Video:
    """The video with these times in validation, and its other labelled time in training."""
    held_out, training = intersection(video.labelled, times), difference(video.labelled, times)
    spans = [Span(start, end, "validation") for start, end in held_out.tolist()]
    spans += [Span(start, end, "training") for start, end in training.tolist()]
    return replace(video, subset="training", spans=tuple(sorted(spans)))


def has_segments(video: Video, times: np.ndarray) -> bool:
    return len(cut(video.segments.bounds, times)[0]) > 0


def last_part(video: Video, share: float) -> np.ndarray | None:
    """(1, 2) the time after a cut that holds out about `share` of the labelled time and of the segments.

    The cut lies between segments if it can, and leaves each class in training. None if no cut gives both sides one.
    """
    segments = video.segments[video.segments.lengths > 0]
    if len(segments) < 2:
        return None
    starts, ends = np.sort(segments.bounds[:, 0]), np.sort(segments.bounds[:, 1])
    # A cut comes halfway between a segment's end and the next start, so that both sides see whole boundaries.
    following = np.searchsorted(starts, ends)
    possible = following < len(starts)
    cuts = np.unique((ends[possible] + starts[following[possible]]) / 2).round(9)
    if not len(cuts):
        return None
    cuts = cuts[:: math.ceil(len(cuts) / _MAX_CANDIDATES)]

    labelled = intersection(video.labelled, np.array([[0, video.duration or math.inf]]))
    labelled = np.minimum(labelled, max(ends[-1], labelled[np.isfinite(labelled)].max(initial=0)))
    time_after = np.array([np.diff(np.maximum(labelled, time)).sum() for time in cuts])
    begun, ended = np.searchsorted(starts, cuts), np.searchsorted(ends, cuts, side="right")
    shares = (time_after / max(np.diff(labelled).sum(), 1e-9) + 1 - begun / len(starts)) / 2
    cost = np.abs(shares - share) + _CUT_SEGMENT * (begun - ended)
    for label in np.unique(segments.labels):
        own = segments.bounds[segments.labels == label]
        cost += _UNLEARNT_CLASS * (own[:, 1].min() > cuts) + _UNSCORED_CLASS * (own[:, 0].max() < cuts)
    return np.array([[cuts[np.argmin(cost)], math.inf]])
