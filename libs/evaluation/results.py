"""A folder of results: the detections, the annotations as they were scored, and metrics.json."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..config import validate
from ..files import read_versioned, write_json
from ..formats.detections import write_detections
from ..structures import Annotations, Detections
from .diagnosis import boundary_errors, by_density, by_length, false_positives, outcomes, profile
from .matching import Matching, match
from .metrics import Metrics
from .schema import FORMAT_VERSION, ClassScores, Results

DETECTIONS, ANNOTATIONS, METRICS = "detections.json", "scored_annotations.json", "metrics.json"


def write_results(
    folder: Path,
    detections: Detections,
    truth: Annotations,
    tiou: Sequence[float],
    *,
    protocol: Mapping[str, Any],
    step_seconds: Mapping[str, float] | None = None,
    clean: bool = True,
    with_detections: bool = True,
) -> Metrics:
    """Scores and analyses `detections`, and stores everything in `folder`.

    `protocol` holds whatever else decides the score, such as the cap on detections. `step_seconds` gives the length
    of a feature step for each video. `with_detections=False` is for a folder that already holds them.
    """
    matching = match(detections, truth, tiou, clean=clean)
    metrics = Metrics.of(matching)
    results = _analyse(matching, metrics, truth, {"cleaned": clean, **protocol}, step_seconds)
    if with_detections:
        write_detections(folder / DETECTIONS, detections)
    write_json(folder / ANNOTATIONS, _annotations(matching, truth), indent=None)
    write_json(folder / METRICS, results.model_dump(mode="json"))
    return metrics


def analyse(
    detections: Detections,
    truth: Annotations,
    tiou: Sequence[float],
    *,
    step_seconds: Mapping[str, float] | None = None,
    clean: bool = True,
) -> Results:
    """What `write_results` would put in metrics.json."""
    matching = match(detections, truth, tiou, clean=clean)
    return _analyse(matching, Metrics.of(matching), truth, {"cleaned": clean}, step_seconds)


def read_results(folder: Path) -> Results:
    """The folder's metrics.json."""
    return validate(Results, read_versioned(folder / METRICS, FORMAT_VERSION), folder / METRICS)


def _analyse(
    matching: Matching,
    metrics: Metrics,
    truth: Annotations,
    protocol: Mapping[str, Any],
    step_seconds: Mapping[str, float] | None,
) -> Results:
    outcome = outcomes(matching)
    counts = {"videos": len(truth.videos), "instances": len(matching.truth), "classes": len(metrics.classes)}
    return Results(
        tiou=list(metrics.tiou),
        mAP=metrics.mAP,
        average_mAP=metrics.average_mAP,
        recall_1x=metrics.recall[1],
        recall_5x=metrics.recall[5],
        protocol={**counts, "detections": len(matching.detections), **protocol},
        boundary_errors=boundary_errors(matching, step_seconds),
        by_length=by_length(matching),
        by_density=by_density(matching, truth),
        false_positives=false_positives(matching, outcome),
        profile=profile(matching, outcome),
        per_class={
            name: ClassScores(
                instances=metrics.instances[n],
                AP=metrics.class_ap[:, n].tolist(),
                average_AP=metrics.class_ap[:, n].mean(),
                recall_1x=metrics.class_recall[1][:, n].tolist(),
                recall_5x=metrics.class_recall[5][:, n].tolist(),
            )
            for n, name in enumerate(metrics.classes)
        },
    )


def _annotations(matching: Matching, truth: Annotations) -> dict[str, Any]:
    """The instances that were scored, in ActivityNet's layout, so that the folder explains itself wherever it goes."""
    instances = matching.truth
    entries = [
        {"label": instances.classes[label], "segment": segment}
        for label, segment in zip(instances.labels.tolist(), instances.bounds.tolist(), strict=True)
    ]
    edges = np.searchsorted(instances.videos, np.arange(len(truth.videos) + 1))
    database = {}
    for n, (key, video) in enumerate(truth.videos.items()):
        known = {name: value for name in ("subset", "duration", "fps") if (value := getattr(video, name))}
        database[key] = {**known, "annotations": entries[edges[n] : edges[n + 1]]}
    return {"database": database}
