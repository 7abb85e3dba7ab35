"""One video's events. The caps of a benchmark's protocol suit minutes of video; these rules suit any length."""

import bisect
import math
import sys
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from ...config.schema import TestConfig
from ...datasets import VideoFeatures
from ...structures import Detections
from .predictor import Predictor, ScoredSegments, nms

MIN_STEPS = 0.1  # the shortest event
MAX_OVERLAP = 0.5  # of the shorter of two events of one class; beyond it, the weaker one is a repeat
_TILE = 8  # the stretch that NMS takes at a time, in training windows


class Event(NamedTuple):
    """Times are seconds from the start of the video, and the score is from 0 to 1."""

    label: str
    start: float
    end: float
    score: float


def find_events(predictor: Predictor, video: VideoFeatures, threshold: float) -> list[Event]:
    """Those that score above `threshold`, by start. With 0, the ranked list that mAP needs, repeats included."""
    window = predictor.cfg.dataset.max_seq_len
    settings = _settings(predictor.cfg.test_cfg, math.ceil(video.length / window), threshold)
    suppress = partial(tiled_nms, margin=window)
    detections = predictor.detect([video], [video.name], settings=settings, suppress=suppress, shared=False)
    detections = detections[
        (detections.scores > threshold) & (np.diff(detections.bounds)[:, 0] >= MIN_STEPS * video.grid.step_seconds)
    ]
    if threshold:
        detections = without_repeats(detections)
    detections = detections[np.lexsort((-detections.scores, detections.bounds[:, 0]))]
    rows = zip(detections.labels.tolist(), detections.bounds.tolist(), detections.scores.tolist(), strict=True)
    return [Event(detections.classes[label], start, end, score) for label, (start, end), score in rows]


def lowest_candidate(settings: TestConfig, threshold: float) -> float:
    """NMS raises no score, so a candidate under the threshold matters only if it has a vote on boundaries."""
    voting = settings.nms_method != "none" and not settings.multiclass_nms and settings.voting_thresh > 0
    return min(settings.pre_nms_thresh, threshold) if voting else threshold


def _settings(protocol: TestConfig, windows: int, threshold: float) -> TestConfig:
    if not threshold:
        scaled = {
            "pre_nms_topk": protocol.pre_nms_topk * windows,
            "max_seg_num": protocol.max_seg_num * min(windows, _TILE + 2),
        }
        return protocol.model_copy(update=scaled)
    floors = {"pre_nms_thresh": lowest_candidate(protocol, threshold), "min_score": threshold}
    return protocol.model_copy(update=floors | dict.fromkeys(("pre_nms_topk", "max_seg_num"), sys.maxsize // 2))


def tiled_nms(segments: ScoredSegments, settings: TestConfig, margin: int) -> ScoredSegments:
    """NMS on one video in time that is linear in its length. `max_seg_num` applies to each tile.

    A tile reports the segments whose middle it holds, and sees those up to `margin` steps outside it. That includes
    every rival of a segment, if none is longer than `margin`.
    """
    if not len(segments.scores):
        return segments
    middles = segments.bounds.mean(dim=1)
    last = max(math.ceil((float(middles.max()) - 2 * margin) / (_TILE * margin)) - 1, 0)

    def tile(steps: torch.Tensor) -> torch.Tensor:
        return ((steps - margin) // (_TILE * margin)).clamp(0, last).long()

    before, after = tile(middles - margin), tile(middles + margin)
    twice = (before != after).nonzero()[:, 0]
    copies = segments.where(torch.cat([torch.arange(len(middles), device=twice.device), twice]))
    picks = nms(copies._replace(videos=torch.cat([before, after[twice]])), settings)
    picks = picks.where(picks.videos == tile(picks.bounds.mean(dim=1)))
    picks = picks.where(picks.scores.argsort(descending=True, stable=True))
    return picks._replace(videos=torch.zeros_like(picks.videos))


def without_repeats(detections: Detections) -> Detections:
    """Of one video's detections, best first. Soft NMS only lowers a repeat's score, often not below the threshold."""
    # No kept event lies inside another, so a class's starts and ends are sorted alike.
    taken: list[tuple[list[float], list[float]]] = [([], []) for _ in detections.classes]
    kept = []
    for row, (label, (start, end)) in enumerate(
        zip(detections.labels.tolist(), detections.bounds.tolist(), strict=True)
    ):
        starts, ends = taken[label]
        rivals = range(bisect.bisect_right(ends, start), bisect.bisect_left(starts, end))
        if all(
            min(end, ends[n]) - max(start, starts[n]) <= MAX_OVERLAP * min(end - start, ends[n] - starts[n])
            for n in rivals
        ):
            bisect.insort(starts, start)
            bisect.insort(ends, end)
            kept.append(row)
    return detections[np.array(kept, np.int64)]
