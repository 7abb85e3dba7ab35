"""Choosing the score from which a detection is worth showing."""

import numpy as np

from ..structures import Annotations, Detections
from .matching import match


def best_f1_threshold(detections: Detections, truth: Annotations, tiou: float = 0.5) -> float | None:
    """The threshold with the best F1 over all classes, halfway to the next lower score. None if nothing is correct."""
    matching = match(detections, truth, [tiou])
    claims = matching.claims[0]
    if not (claims >= 0).any():
        return None
    scores = np.sort(matching.found.scores)
    hits = np.sort(matching.found.scores[claims[claims >= 0]])[::-1]
    below = np.searchsorted(scores, hits)
    best = np.argmax(np.arange(1, len(hits) + 1) / (len(scores) - below + len(claims)))
    return float(hits[best] + (scores[below[best] - 1] if below[best] else 0)) / 2
