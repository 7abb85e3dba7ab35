"""False positives by kind, after Alwassel et al., "Diagnosing Error in Temporal Action Detectors" (ECCV 2018)."""

import numpy as np

from .matching import Matching
from .metrics import average_precision
from .overlaps import Pairs, overlapping, positions
from .schema import KINDS, OUTCOMES, FalsePositives, Kind

NEAR = 0.1  # the tIoU below which a detection is on background
PROFILE_BINS = 10


def outcomes(matching: Matching) -> np.ndarray:
    """(thresholds, N) indices into OUTCOMES. The instance that a false positive overlaps most decides its kind."""
    found, truth = matching.found, matching.truth
    best = _best(overlapping(found.videos, found.bounds, truth.videos, truth.bounds), len(found))
    other_class = best > _best(matching.pairs, len(found))  # on a segment with several labels, its own class wins
    on_target = np.where(other_class, OUTCOMES.index("wrong_label"), OUTCOMES.index("duplicate")).astype(np.int8)
    off_target = np.where(other_class, OUTCOMES.index("confusion"), OUTCOMES.index("localisation")).astype(np.int8)
    off_target[best < NEAR] = OUTCOMES.index("background")
    result = np.where(best >= np.array(matching.tiou)[:, None], on_target, off_target)
    for row, claims in zip(result, matching.claims, strict=True):
        row[claims[claims >= 0]] = OUTCOMES.index("correct")
    return result


def false_positives(matching: Matching, outcome: np.ndarray) -> dict[Kind, FalsePositives]:
    """How many there are of each kind in the classes that are scored, and the mAP that removing them would gain."""
    scored = np.isin(matching.found.labels, matching.truth.labels)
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
    labels, count = matching.found.labels, len(matching.truth.classes)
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
