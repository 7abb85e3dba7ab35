"""How far the best detection of each instance is from its start and end."""

from collections.abc import Mapping

import numpy as np

from .matching import Matching
from .schema import BoundaryErrors, Errors


def boundary_errors(matching: Matching, step_seconds: Mapping[str, float] | None) -> BoundaryErrors:
    """Compares each instance with the detection of its class that has the highest tIoU (then the highest score)."""
    found, truth, pairs = matching.found, matching.truth, matching.pairs
    highest = np.zeros(len(truth))
    np.maximum.at(highest, pairs.instances, pairs.tiou)
    best = pairs.where(pairs.tiou == highest[pairs.instances])
    instances, first = np.unique(best.instances, return_index=True)
    seconds = np.abs(found.bounds[best.detections[first]] - truth.bounds[instances])
    step = np.array([(step_seconds or {}).get(video, np.nan) for video in truth.video_ids])[truth.videos[instances]]
    return BoundaryErrors(
        matched=len(instances) / len(truth), seconds=_mean(seconds), steps=_mean(seconds / step[:, None])
    )


def _mean(errors: np.ndarray) -> Errors | None:
    if not len(errors) or not np.isfinite(errors).all():
        return None
    start, end = errors.mean(axis=0)
    return Errors(E_s=start, E_e=end, E_b=(start + end) / 2)
