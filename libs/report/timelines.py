"""The report's timelines: each run's listed events, or all its detections, under the ground truth."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..evaluation.diagnosis import outcomes
from ..evaluation.events import choose_thresholds, list_events, overlapping_classes
from ..evaluation.events.schema import TIOU
from ..evaluation.matching import match
from ..evaluation.metrics import best_f1_threshold
from ..evaluation.overlaps import ranks
from ..evaluation.schema import OUTCOMES
from ..evaluation.summaries import KIND_NAMES
from ..formats.pages.counts import count_table
from ..formats.pages.timelines import Track, View, timeline_data
from ..formats.text_tables import TextTable
from ..structures import Annotations, Detections
from .drawing import INK
from .runs import ReportedRun, Scores, scored

BUDGET = 300_000  # detections of one run, shared evenly between its videos
_LEAST_SHARE = 10


class Timelines(NamedTuple):
    data: dict[str, Any]  # for the page's script
    counts: TextTable  # of the ground truth and the listed events
    tiou: float  # from which a detection is drawn as correct
    cap: int | None  # of a video's detections, if that leaves any out


def timelines(runs: list[ReportedRun], page: Path, files: Mapping[str, Path]) -> Timelines:
    """At least one run must be scored. `files` are the videos to play."""
    pairs = scored(runs)
    first = pairs[0][1]
    durations: dict[str, float | None] = {}
    for _, scores in pairs:
        for key, video in scores.truth.videos.items():
            durations[key] = max(durations.get(key) or 0, video.duration or 0) or None
    tiou = min(first.results.tiou, key=lambda threshold: abs(threshold - TIOU))

    truths: list[Track] = []
    listed, ranked = [], []
    for run, scores in pairs:
        listed.append(_judged(run, _listed_events(scores), scores.truth, TIOU, truths))
        ranked.append(_judged(run, scores.detections, scores.truth, tiou, truths))
    counts = count_table([(track.name, track.segments) for track in (*truths, *listed)], durations)

    views = [
        View("Listed events", list(map(_capped, listed))),
        View("All detections", list(map(_capped, ranked)), best_f1_threshold(first.detections, first.truth, tiou)),
    ]
    kept = zip((*listed, *ranked), (*views[0].tracks, *views[1].tracks), strict=True)
    caps = [_share(whole) for whole, capped in kept if len(capped.segments) < len(whole.segments)]
    names = [KIND_NAMES[outcome] for outcome in OUTCOMES]
    return Timelines(timeline_data(page, durations, files, views, counts, names), counts, tiou, min(caps, default=None))


def _listed_events(scores: Scores) -> Detections:
    """Those that were rated. For results without a rating, the thresholds are chosen here."""
    if rating := scores.results.events:
        return list_events(scores.detections, rating.rules) if rating.rules else scores.detections
    rules = choose_thresholds(scores.detections, scores.truth, overlapping_classes(scores.truth))
    return list_events(scores.detections, rules) if rules else scores.detections[:0]


def _judged(run: ReportedRun, detections: Detections, truth: Annotations, tiou: float, truths: list[Track]) -> Track:
    """The detections in the annotated videos, with their outcomes. Their truth is added to `truths` if it is new."""
    matching, ids = match(detections, truth, [tiou], clean=False), tuple(truth.videos)
    instances = replace(matching.truth, video_ids=ids, classes=truth.classes)
    truth_track = next((track for track in truths if _same(track.segments, instances)), None)
    if truth_track is None:
        truth_track = Track(f"Ground truth of {run.name}" if truths else "Ground truth", INK, instances, is_truth=True)
        truths.append(truth_track)
    annotated = matching.detections.videos < len(ids)
    segments = replace(matching.detections[annotated], video_ids=ids)
    return Track(run.name, run.colour, segments, truth=truth_track, outcomes=outcomes(matching)[0, annotated])


def _same(first: Detections, second: Detections) -> bool:
    return (
        first.video_ids == second.video_ids
        and np.array_equal(first.videos, second.videos)
        and np.array_equal(first.bounds, second.bounds)
        and np.array_equal(np.take(first.classes, first.labels), np.take(second.classes, second.labels))
    )


def _share(track: Track) -> int:
    return max(BUDGET // len(track.segments.video_ids), _LEAST_SHARE)


def _capped(track: Track) -> Track:
    """With each video's best detections: its share of the budget, or twice its instances if that is more."""
    assert track.truth and track.outcomes is not None
    segments = track.segments
    instances = np.bincount(track.truth.segments.videos, minlength=len(segments.video_ids))
    limits = np.maximum(2 * instances, _share(track))
    rows = np.argsort(-segments.scores, kind="stable")
    rows = rows[ranks(segments.videos[rows]) < limits[segments.videos[rows]]]
    return replace(track, segments=segments[rows], outcomes=track.outcomes[rows])
