"""Checking that new results may go into a folder, which may hold results from before tadkit kept a record of them."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import TadkitError
from ..files import check_writable, json_text
from ..formats.annotations.activitynet import annotations_content
from ..formats.detections import detections_text
from ..formats.run_folder import ANNOTATIONS, DETECTIONS, METRICS
from ..ownership import adopt, check_replaceable, is_recorded
from ..structures import Annotations, Detections
from .results import analyse, read_results, read_scored
from .schema import Results
from .summaries import table_files

# What `eval` and `score` add to the counts of a protocol. Scoring again cannot confirm these.
_STATED = {
    *("subset", "labels", "checkpoint", "cap", "fusion", "class_agnostic"),
    *("skipped_videos", "training_videos_scored", "precision"),
}


def check_results_replaceable(folder: Path, names: Sequence[str]) -> None:
    """Refuse, before the work, if writing these files of results in `folder` would lose anything."""
    paths = [folder / name for name in names]
    recognised = []
    if unrecorded := [path for path in paths if path.is_file() and not is_recorded(path)]:
        expected = _untouched_results(folder)
        recognised = [path for path in unrecorded if path.name in expected and _holds(path, expected[path.name])]
    check_replaceable(*(path for path in paths if path not in recognised))
    check_writable(folder)
    adopt(*recognised)


def check_no_evaluation(folder: Path) -> None:
    """Refuse a folder whose results are from `eval`: they belong to its checkpoint."""
    try:
        checkpoint = read_results(folder).protocol.get("checkpoint")
    except TadkitError:  # there are none, or the file is somebody else's, which the rule for all outputs protects
        return
    if checkpoint:
        raise TadkitError(f"{folder}: it holds the results of `tadkit eval` for {checkpoint}. Choose another --out.")


def _holds(path: Path, text: str) -> bool:
    return path.stat().st_size == len(text.encode()) and path.read_bytes() == text.encode()


def _untouched_results(folder: Path) -> dict[str, str]:
    """By file name, the text that tadkit writes for the folder's results. Empty unless they give their own scores."""
    try:
        stored = read_results(folder)
        detections, truth = read_scored(folder)
        is_first_release = "format_version" not in json.loads((folder / ANNOTATIONS).read_bytes())
        inputs = _in_first_releases_order(detections, truth) if is_first_release else (detections, truth)
        rescored = analyse(*inputs, stored.tiou, clean=False)
    except TadkitError, ValueError:
        return {}
    if not _agree(_checkable(stored), _checkable(rescored)):
        return {}
    annotations = annotations_content(truth)
    if is_first_release:
        del annotations["format_version"]
        for video in annotations["database"].values():
            for instance in video["annotations"]:
                del instance["label_id"]
    return {
        METRICS: json_text(stored.content()),
        DETECTIONS: detections_text(detections, ".json"),
        ANNOTATIONS: json_text(annotations, indent=None),
        **table_files(stored),
    }


def _in_first_releases_order(detections: Detections, truth: Annotations) -> tuple[Detections, Annotations]:
    """Release 0.1.0 gave a tie to the first detection and the earliest instance. Today the last in the file wins."""
    videos = {}
    for key, video in truth.videos.items():
        starts, ends = video.segments.bounds.T
        videos[key] = replace(video, segments=video.segments[np.lexsort((ends, starts))[::-1]])
    return detections[::-1], replace(truth, videos=videos)


def _checkable(results: Results) -> dict[str, Any]:
    """All that the detections and the annotations decide."""
    stated: Any = {"protocol": {"cleaned", *_STATED}, "boundary_errors": {"steps"}, "events": True}
    return results.model_dump(exclude=stated)


def _agree(first: Any, second: Any) -> bool:
    """Whether two nested values are equal, up to the rounding of sums that were taken in another order."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_agree(first[key], second[key]) for key in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_agree, first, second, strict=True))
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, abs_tol=1e-12)
    return bool(first == second)
