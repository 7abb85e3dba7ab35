"""Average precision and recall, as ActivityNet and ActionFormer define them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..structures import Annotations, Detections
from .events import EventScores
from .matching import Matching, match
from .overlaps import groups, ranks

RECALL_AT = (1, 5)


@dataclass(frozen=True)
class Metrics:
    """Scores as fractions, over the K classes that have an instance."""

    tiou: tuple[float, ...]
    classes: tuple[str, ...]
    instances: np.ndarray  # (K,) counts
    class_ap: np.ndarray  # (thresholds, K)
    class_recall: dict[int, np.ndarray]  # k -> (thresholds, K) Recall@kx
    events: EventScores | None = None  # of the events that `predict` lists; only `evaluate_run` gives them

    @classmethod
    def of(cls, matching: Matching) -> Self:
        counts = np.bincount(matching.truth.labels)
        classes = tuple(matching.truth.classes[label] for label in np.flatnonzero(counts))
        ap = np.stack([average_precision(matching, claims) for claims in matching.claims])
        return cls(matching.tiou, classes, counts[counts > 0], ap, _recall(matching))

    @property
    def mAP(self) -> list[float]:
        """One value for each threshold."""
        return self.class_ap.mean(axis=1).tolist()

    @property
    def average_mAP(self) -> float:
        return float(np.mean(self.mAP))

    @property
    def recall(self) -> dict[int, list[float]]:
        """Recall@kx for each k, with one value for each threshold."""
        return {k: values.mean(axis=1).tolist() for k, values in self.class_recall.items()}

    def summary(self, name: str) -> str:
        """The lines that ActionFormer prints, for scripts that read them."""
        lines = [f"[RESULTS] Action detection results on {name}."]
        for n, (threshold, value) in enumerate(zip(self.tiou, self.mAP, strict=True)):
            recall = " ".join(f"Recall@{k}x = {100 * values[n]:.2f} (%)" for k, values in self.recall.items())
            lines.append(f"|tIoU = {threshold:.2f}: mAP = {100 * value:.2f} (%) {recall}")
        return "\n".join([*lines, f"Average mAP: {100 * self.average_mAP:.2f} (%)"])


def evaluate(detections: Detections, truth: Annotations, tiou: Sequence[float], *, clean: bool = True) -> Metrics:
    """Scores `detections` against every video of `truth`. Videos and classes are matched by name.

    With `clean`, repeated and empty instances are dropped first, as ActionFormer does. A detection in a video that
    `truth` lacks is a false positive; a class without instances is not scored.
    """
    return Metrics.of(match(detections, truth, tiou, clean=clean))


def average_precision(
    matching: Matching, claims: np.ndarray, detections: np.ndarray | None = None, instances: np.ndarray | None = None
) -> np.ndarray:
    """The AP of each class that has an instance, given one threshold's `claims` (G,).

    The masks `detections` (N,) and `instances` (G,) restrict it to a part, which must hold the claims on its instances.
    """
    labels, chosen = matching.detections.labels, slice(None) if instances is None else instances
    counts = np.bincount(matching.truth.labels[chosen])
    hits = np.sort(claims[chosen])
    hits = hits[hits >= 0]
    classes = labels[hits]
    first = np.searchsorted(labels, classes)
    if detections is None:
        seen = hits + 1 - first
    else:
        kept = np.flatnonzero(detections)
        seen = np.searchsorted(kept, hits) + 1 - np.searchsorted(kept, first)
    precision = (ranks(classes) + 1) / seen  # at the hits: recall rises only there, and precision peaks there
    # The envelope is the running maximum from the right, within each class. NumPy compares complex numbers by their
    # real part first, so with the class as the real part, one pass starts afresh at each class.
    envelope = np.maximum.accumulate((1j * precision - classes)[::-1])[::-1].imag
    return np.bincount(classes, envelope, len(counts))[counts > 0] / counts[counts > 0]


def _recall(matching: Matching) -> dict[int, np.ndarray]:
    """The share of instances that any of the k n best detections reach, where their video has n of their class."""
    truth, pairs = matching.truth, matching.pairs
    _, group, sizes = np.unique(groups(truth), return_inverse=True, return_counts=True)
    rank, size = ranks(groups(matching.detections))[pairs.detections], sizes[group][pairs.instances]
    counts = np.bincount(truth.labels)
    recall = {}
    for k in RECALL_AT:
        best, early = np.zeros(len(truth)), pairs.where(rank < k * size)
        np.maximum.at(best, early.instances, early.tiou)
        reached = np.stack([np.bincount(truth.labels, best >= threshold) for threshold in matching.tiou])
        recall[k] = reached[:, counts > 0] / counts[counts > 0]
    return recall


def best_f1_threshold(detections: Detections, truth: Annotations, tiou: float = 0.5) -> float | None:
    """The threshold with the best F1 over all classes, halfway to the next lower score. None if nothing is correct."""
    matching = match(detections, truth, [tiou])
    claims = matching.claims[0]
    if not (claims >= 0).any():
        return None
    scores = np.sort(matching.detections.scores)
    hits = np.sort(matching.detections.scores[claims[claims >= 0]])[::-1]
    below = np.searchsorted(scores, hits)
    best = np.argmax(np.arange(1, len(hits) + 1) / (len(scores) - below + len(claims)))
    return float(hits[best] + (scores[below[best] - 1] if below[best] else 0)) / 2
