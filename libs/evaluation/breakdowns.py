"""mAP for parts of the ground truth. The limits come from the annotations alone, so all runs share them."""

from collections.abc import Sequence

import numpy as np

from ..structures import Annotations
from .matching import Matching
from .metrics import average_precision
from .schema import Group


def by_length(matching: Matching) -> dict[str, Group]:
    """Thirds of the instances by their length in seconds."""
    # Milliseconds, so that rounding in end - start cannot part actions of equal length.
    found, truth = (np.diff(part.bounds)[:, 0].round(3) for part in (matching.found, matching.truth))
    limits = np.quantile(truth, [1 / 3, 2 / 3], method="inverted_cdf")
    return _groups(matching, ("short", "medium", "long"), limits.tolist(), found, truth)


def by_density(matching: Matching, annotations: Annotations) -> dict[str, Group]:
    """Halves of the videos that have an action, by their boundaries a minute. The others count as sparse."""
    truth = matching.truth
    counts = np.bincount(truth.videos, minlength=len(truth.video_ids))
    durations = np.full(len(counts), 1e-3)
    np.maximum.at(durations, truth.videos, truth.bounds[:, 1])  # stands in for a duration that is not given
    for n, video in enumerate(annotations.videos.values()):
        durations[n] = video.duration or durations[n]
    density = (2 * counts * 60 / durations).round(6)
    limits = np.quantile(density[counts > 0], [1 / 2], method="inverted_cdf")
    return _groups(
        matching, ("sparse", "dense"), limits.tolist(), density[matching.found.videos], density[truth.videos]
    )


def _groups(
    matching: Matching, names: Sequence[str], limits: list[float], found: np.ndarray, truth: np.ndarray
) -> dict[str, Group]:
    """A true positive counts in its instance's group and a false positive in its own, as with COCO's object sizes."""
    own, true = np.searchsorted(limits, found).astype(np.int8), np.searchsorted(limits, truth)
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
            instances=counts[n],
            mAP=scores[n].tolist() if counts[n] else None,
            average_mAP=scores[n].mean() if counts[n] else None,
        )
        for n, name in enumerate(names)
    }
