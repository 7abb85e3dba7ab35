"""The data behind the page's timelines: binary columns, so that thousands of videos open at once."""

import base64
from typing import Any

import numpy as np

from ..evaluation.diagnosis import outcomes
from ..evaluation.matching import match
from ..evaluation.metrics import best_f1_threshold
from ..evaluation.overlaps import ranks
from ..evaluation.schema import OUTCOMES
from ..evaluation.summaries import KIND_NAMES
from ..structures import Annotations, Detections
from .runs import ReportedRun, scored

BUDGET = 300_000  # detections of one run, shared evenly between its videos


def timeline_data(runs: list[ReportedRun]) -> dict[str, Any]:
    """For timelines.js. Runs that were scored against the same annotations share one entry of `truths`."""
    pairs = scored(runs)
    durations: dict[str, float] = {}
    classes: dict[str, int] = {}
    for _, scores in pairs:
        for key, video in scores.truth.videos.items():
            durations[key] = max(durations.get(key, 0), video.duration or 0)
    videos = {key: n for n, key in enumerate(durations)}
    tiou = min(pairs[0][1].results.tiou, key=lambda threshold: abs(threshold - 0.5))

    def columns(segments: Detections, truth: Annotations, **more: np.ndarray) -> dict[str, str]:
        used = np.unique(segments.labels)
        labels = np.zeros(len(segments.classes), "<u4")
        labels[used] = [classes.setdefault(segments.classes[label], len(classes)) for label in used]
        numbers = np.array([videos[key] for key in truth.videos])
        covered = np.bincount(numbers, minlength=len(videos)).astype("u1")
        video = numbers[segments.videos]
        order = np.lexsort((-segments.scores, video))
        arrays = {"bounds": segments.bounds.astype("<f4"), "labels": labels[segments.labels], **more}
        arrays = {name: array[order] for name, array in arrays.items()}
        arrays |= {"covered": covered, "edges": np.searchsorted(video[order], np.arange(len(videos) + 1)).astype("<u4")}
        return {name: base64.b64encode(array.tobytes()).decode() for name, array in arrays.items()}

    truths: list[dict[str, str]] = []
    tracks, cap = [], None
    for run, scores in pairs:
        matching = match(scores.detections, scores.truth, [tiou], clean=False)
        detections, count = matching.detections, len(scores.truth.videos)
        share = max(BUDGET // count, 10)
        limits = np.maximum(2 * np.bincount(matching.truth.videos, minlength=count), share)
        rows = np.flatnonzero(detections.videos < count)
        rows = rows[np.argsort(-detections.scores[rows], kind="stable")]
        shown = ranks(detections.videos[rows]) < limits[detections.videos[rows]]
        rows, cap = rows[shown], cap if shown.all() else min(cap or share, share)
        if (truth := columns(matching.truth, scores.truth)) not in truths:
            truths.append(truth)
        outcome = outcomes(matching)[0, rows].astype("u1")
        data = columns(detections[rows], scores.truth, scores=detections.scores[rows].astype("<f8"), outcomes=outcome)
        tracks.append({"name": run.name, "colour": run.colour, "truth": truths.index(truth), "columns": data})

    first = pairs[0][1]
    every = np.concatenate([scores.detections.scores for _, scores in pairs])
    return {
        "videos": list(videos),
        "durations": list(durations.values()),
        "classes": list(classes),
        "outcomes": [KIND_NAMES[outcome] for outcome in OUTCOMES],
        "truths": truths,
        "runs": tracks,
        "tiou": tiou,
        "cap": cap,
        "range": [float(np.floor(every.min(initial=0))), float(np.ceil(every.max(initial=1)))],
        "threshold": best_f1_threshold(first.detections, first.truth, tiou) or 0,
    }
