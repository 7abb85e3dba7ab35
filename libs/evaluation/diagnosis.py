"""Where detections go wrong: boundary errors, mAP by length and density, and false positives by kind.

The groups' limits come from the annotations alone, so all runs share them. The kinds are those of Alwassel et al.,
"Diagnosing Error in Temporal Action Detectors" (ECCV 2018).
"""

from collections.abc import Mapping, Sequence

import numpy as np

from ..structures import Annotations
from .matching import Matching
from .metrics import average_precision
from .overlaps import Pairs, overlapping, positions
from .schema import KINDS, OUTCOMES, BoundaryErrors, Errors, FalsePositives, Group, Kind

NEAR = 0.1  # the tIoU below which a detection is on background
PROFILE_BINS = 10


def boundary_errors(matching: Matching, step_seconds: Mapping[str, float] | None) -> BoundaryErrors:
    """Compares each instance with the detection of its class that has the highest tIoU (then the highest score)."""
    detections, truth, pairs = matching.detections, matching.truth, matching.pairs
    highest = np.zeros(len(truth))
    np.maximum.at(highest, pairs.instances, pairs.tiou)
    best = pairs.where(pairs.tiou == highest[pairs.instances])
    instances, first = np.unique(best.instances, return_index=True)
    seconds = np.abs(detections.bounds[best.detections[first]] - truth.bounds[instances])
    step = np.array([(step_seconds or {}).get(video, np.nan) for video in truth.video_ids])[truth.videos[instances]]
    return BoundaryErrors(
        matched=len(instances) / len(truth), seconds=_mean(seconds), steps=_mean(seconds / step[:, None])
    )


def _mean(errors: np.ndarray) -> Errors | None:
    if not len(errors) or not np.isfinite(errors).all():
        return None
    start, end = errors.mean(axis=0)
    return Errors(E_s=start, E_e=end, E_b=(start + end) / 2)


def by_length(matching: Matching) -> dict[str, Group]:
    """Thirds of the instances by their length in seconds."""
    # Milliseconds, so that rounding in end - start cannot part actions of equal length.
    detected, truth = (np.diff(part.bounds)[:, 0].round(3) for part in (matching.detections, matching.truth))
    limits = np.quantile(truth, [1 / 3, 2 / 3], method="inverted_cdf")
    return _groups(matching, ("short", "medium", "long"), limits.tolist(), detected, truth)


def by_density(matching: Matching, annotations: Annotations) -> dict[str, Group]:
    """Halves of the videos that have an action, by their boundaries a minute. The others count as sparse."""
    truth = matching.truth
    counts = np.bincount(truth.videos, minlength=len(truth.video_ids))
    durations = np.full(len(counts), 1e-3)
    np.maximum.at(durations, truth.videos, truth.bounds[:, 1])  # stands in for a duration that is not given
    for n, video in enumerate(annotations.videos.values()):
        durations[n] = video.duration or durations[n]
        if video.spans:
            labelled = np.where(np.isinf(video.labelled), durations[n], video.labelled)
            durations[n] = max(np.diff(np.minimum(labelled, video.duration or np.inf)).clip(min=0).sum(), 1e-3)
    density = (2 * counts * 60 / durations).round(6)
    limits = np.quantile(density[counts > 0], [1 / 2], method="inverted_cdf")
    return _groups(
        matching, ("sparse", "dense"), limits.tolist(), density[matching.detections.videos], density[truth.videos]
    )


def _groups(
    matching: Matching, names: Sequence[str], limits: list[float], detected: np.ndarray, truth: np.ndarray
) -> dict[str, Group]:
    """A true positive counts in its instance's group and a false positive in its own, as with COCO's object sizes."""
    own, true = np.searchsorted(limits, detected).astype(np.int8), np.searchsorted(limits, truth)
    counts = np.bincount(true, minlength=len(names))
    scores = np.zeros((len(names), len(matching.tiou)))
    for t, claims in enumerate(matching.claims):
        placed = own.copy()
        placed[claims[claims >= 0]] = true[claims >= 0]
        for n in np.flatnonzero(counts):
            scores[n, t] = average_precision(matching, claims, placed == n, true == n).mean()
    edges = [None, *limits, None]
    return {
        name: Group(
            low=edges[n],
            high=edges[n + 1],
            instances=int(counts[n]),
            mAP=scores[n].tolist() if counts[n] else None,
            average_mAP=scores[n].mean() if counts[n] else None,
        )
        for n, name in enumerate(names)
    }


def outcomes(matching: Matching) -> np.ndarray:
    """(thresholds, N) indices into OUTCOMES. The instance that a false positive overlaps most decides its kind."""
    detections, truth = matching.detections, matching.truth
    best = _best(overlapping(detections.videos, detections.bounds, truth.videos, truth.bounds), len(detections))
    other_class = best > _best(matching.pairs, len(detections))  # on a segment with several labels, its own class wins
    on_target = np.where(other_class, OUTCOMES.index("wrong_label"), OUTCOMES.index("duplicate")).astype(np.int8)
    off_target = np.where(other_class, OUTCOMES.index("confusion"), OUTCOMES.index("localisation")).astype(np.int8)
    off_target[best < NEAR] = OUTCOMES.index("background")
    result = np.where(best >= np.array(matching.tiou)[:, None], on_target, off_target)
    for row, claims in zip(result, matching.claims, strict=True):
        row[claims[claims >= 0]] = OUTCOMES.index("correct")
    return result


def false_positives(matching: Matching, outcome: np.ndarray) -> dict[Kind, FalsePositives]:
    """How many there are of each kind in the classes that are scored, and the mAP that removing them would gain."""
    scored = np.isin(matching.detections.labels, matching.truth.labels)
    before = [average_precision(matching, claims).mean() for claims in matching.claims]
    result = {}
    for kind in KINDS:
        others = outcome != OUTCOMES.index(kind)
        after = [average_precision(matching, *row).mean() for row in zip(matching.claims, others, strict=True)]
        gain = np.subtract(after, before)
        count = [int(np.count_nonzero(scored & ~row)) for row in others]
        result[kind] = FalsePositives(count=count, gain=gain.tolist(), average_gain=gain.mean())
    return result


def profile(matching: Matching, outcome: np.ndarray) -> dict[str, list[float]]:
    """Each outcome's share of a class's best G detections, of its next G, and so on, where it has G instances.

    Classes and thresholds are pooled. Bins that no detection reaches are left out.
    """
    labels, count = matching.detections.labels, len(matching.truth.classes)
    rank, size = positions(np.bincount(labels)), np.bincount(matching.truth.labels, minlength=count)[labels]
    early = np.flatnonzero(rank < PROFILE_BINS * size)
    cells = rank[early] // size[early] * len(OUTCOMES) + outcome[:, early]
    table = np.bincount(cells.ravel(), minlength=PROFILE_BINS * len(OUTCOMES)).reshape(PROFILE_BINS, -1)
    table = table[table.any(axis=1)]
    return dict(zip(OUTCOMES, (table / table.sum(axis=1, keepdims=True)).T.tolist(), strict=True))


def _best(pairs: Pairs, count: int) -> np.ndarray:
    best = np.zeros(count)
    np.maximum.at(best, pairs.detections, pairs.tiou)
    return best
