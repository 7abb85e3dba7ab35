"""Choosing the scores above which detections are listed, on labelled videos."""

import numpy as np

from ...structures import Annotations, Detections
from ..matching import match
from .listing import EventRules, list_events
from .schema import TIOU

EVENTS_FOR_OWN_THRESHOLD = 20  # with fewer, a class's best threshold is mostly chance
_DEPTH = 10  # detections for each labelled event that are looked at; below them, nine in ten must be wrong


def choose_thresholds(
    detections: Detections, truth: Annotations, may_overlap: list[tuple[str, str]] | None
) -> EventRules | None:
    """The rules with the best threshold for all classes, and for each frequent one. None if nothing is correct."""
    events = sum(len(video.segments) for video in truth.videos.values())
    looked_at = detections[np.isin(detections.video_ids, list(truth.videos))[detections.videos]]
    if not events or not len(looked_at):
        return None
    ranked = looked_at[np.argsort(-looked_at.scores, kind="stable")]
    depth = _DEPTH * events
    floor = ranked.scores[depth] if depth < len(ranked) else min(0.0, 2 * ranked.scores[-1])
    if floor >= ranked.scores[0]:  # all scores are equal, so none ranks the detections
        floor = ranked.scores[0] - 1
    matching = match(list_events(ranked, EventRules(threshold=floor, may_overlap=may_overlap)), truth, [TIOU])
    listed, claims = matching.detections, matching.claims[0]
    correct = np.zeros(len(listed), bool)
    correct[claims[claims >= 0]] = True
    if not correct.any():
        return None

    counts, own = np.bincount(matching.truth.labels), {}
    for label in np.flatnonzero(counts >= EVENTS_FOR_OWN_THRESHOLD):
        rows = listed.labels == label
        if correct[rows].any() and counts[label] < len(claims):
            own[listed.classes[label]] = _best_cut(listed.scores[rows], correct[rows], int(counts[label]), floor)
    common = _best_cut(listed.scores, correct, len(claims), floor)
    return EventRules(threshold=common, class_thresholds=own, may_overlap=may_overlap)


def _best_cut(scores: np.ndarray, correct: np.ndarray, events: int, floor: float) -> float:
    """The threshold, halfway between two scores, at which the lower of precision and recall is highest.

    The best F1 is no more accurate, and may lie where far too few events are counted. All scores are above `floor`.
    """
    distinct, position = np.unique(-scores, return_inverse=True)
    listed, hits = np.bincount(position).cumsum(), np.bincount(position, correct).cumsum()
    best, falling = np.argmax(hits / np.maximum(listed, events)), np.append(-distinct, floor)
    return float(falling[best] + falling[best + 1]) / 2
