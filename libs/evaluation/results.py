"""A folder of results: the detections, the annotations as they were scored, and metrics.json."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..config import validate
from ..files import json_text, read_versioned
from ..formats.annotations import read_annotations
from ..formats.annotations.activitynet import annotations_content
from ..formats.detections import detections_text, read_detections
from ..formats.run_folder import ANNOTATIONS, DETECTIONS, METRICS
from ..ownership import write_outputs
from ..structures import Annotations, Detections
from .diagnosis import boundary_errors, by_density, by_length, false_positives, outcomes, profile
from .events import EventScores
from .label_ids import has_label_ids, named_by_id
from .matching import Matching, match, respelt
from .metrics import Metrics
from .schema import FORMAT_VERSION, ClassScores, Results
from .summaries import table_files

RESULT_FILES = (DETECTIONS, ANNOTATIONS, METRICS)
LABEL_IDS = "label_id"  # the protocol's `labels`, if the detections had numbers for labels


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
    with_tables: bool = False,
    events: EventScores | None = None,
) -> Metrics:
    """Scores and analyses `detections`, and stores everything in `folder`.

    `protocol` holds whatever else decides the score, such as the cap on detections. `step_seconds` gives the length
    of a feature step for each video. `with_detections=False` is for a folder that already holds them.
    """
    matching = match(detections, truth, tiou, clean=clean)
    metrics = Metrics.of(matching)
    results = _analyse(matching, metrics, truth, {"cleaned": clean, **protocol}, step_seconds, events)
    texts = table_files(results) if with_tables else {}
    if with_detections:
        texts[DETECTIONS] = detections_text(detections, ".json")
    # With the instances that were scored, the folder explains itself wherever it goes.
    texts[ANNOTATIONS] = json_text(annotations_content(_cleaned(truth) if clean else truth), indent=None)
    texts[METRICS] = json_text(results.content())  # last, since it marks the folder as scored
    write_outputs({folder / name: text for name, text in texts.items()})
    return replace(metrics, events=events)


def analyse(
    detections: Detections,
    truth: Annotations,
    tiou: Sequence[float],
    *,
    step_seconds: Mapping[str, float] | None = None,
    clean: bool = True,
    protocol: Mapping[str, Any] | None = None,
    events: EventScores | None = None,
) -> Results:
    """What `write_results` would put in metrics.json."""
    matching = match(detections, truth, tiou, clean=clean)
    protocol = {"cleaned": clean, **(protocol or {})}
    return _analyse(matching, Metrics.of(matching), truth, protocol, step_seconds, events)


def read_results(folder: Path) -> Results:
    """The folder's metrics.json."""
    return validate(Results, read_versioned(folder / METRICS, FORMAT_VERSION), folder / METRICS)


def read_scored(folder: Path) -> tuple[Detections, Annotations]:
    """The folder's detections and annotations, ready to be matched again."""
    detections, truth = read_detections(folder / DETECTIONS), read_annotations(folder / ANNOTATIONS)
    if read_results(folder).protocol.get("labels") == LABEL_IDS and has_label_ids(detections, truth.classes):
        detections = named_by_id(detections, truth.classes)  # the file is the user's own, which `score` left as it was
    detections = respelt(detections, truth.videos, truth.classes)
    # The file lists only the classes that were detected, and none of these need have an instance.
    undetected = [name for name in truth.classes if name not in detections.classes]
    return replace(detections, classes=(*detections.classes, *undetected)), truth


def _analyse(
    matching: Matching,
    metrics: Metrics,
    truth: Annotations,
    protocol: Mapping[str, Any],
    step_seconds: Mapping[str, float] | None,
    events: EventScores | None,
) -> Results:
    outcome = outcomes(matching)
    counts = {"videos": len(truth.videos), "instances": len(matching.truth), "classes": len(metrics.classes)}
    if spans := sum(len(video.spans) for video in truth.videos.values()):
        counts["labelled_spans"] = spans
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
        events=events,
    )


def _cleaned(truth: Annotations) -> Annotations:
    videos = {key: replace(video, segments=video.segments.cleaned()) for key, video in truth.videos.items()}
    return replace(truth, videos=videos)
