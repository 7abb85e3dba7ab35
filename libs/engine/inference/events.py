"""One video's events. The caps of a benchmark's protocol suit minutes of video; these rules suit any length."""

import bisect
import logging
import sys
from typing import NamedTuple

import numpy as np

from ...config import Config
from ...config.schema import TestConfig
from ...datasets import VideoFeatures
from ...structures import Detections
from .predictor import Predictor

_log = logging.getLogger(__name__)

MIN_STEPS = 0.1  # the shortest event
MAX_OVERLAP = 0.5  # of the shorter of two events of one class; beyond it, the weaker one is a repeat


class Event(NamedTuple):
    """Times are seconds from the start of the video, and the score is from 0 to 1."""

    label: str
    start: float
    end: float
    score: float


def find_events(predictor: Predictor, video: VideoFeatures, threshold: float) -> list[Event]:
    """Those that score above `threshold`, by start. With 0, the ranked list that mAP needs, repeats included."""
    detections = predictor.detect([video], [video.name], settings=_settings(predictor.cfg, threshold), shared=False)
    if video.filled_rows:
        _log.warning("%s: %d rows have gaps, which are filled by straight lines.", video.name, video.filled_rows)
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


def _settings(cfg: Config, threshold: float) -> TestConfig:
    protocol = cfg.test_cfg
    if not threshold:
        return protocol.model_copy(update={"cap_steps": protocol.cap_steps or cfg.dataset.max_seq_len})
    floors = {"pre_nms_thresh": lowest_candidate(protocol, threshold), "min_score": threshold}
    no_caps = dict.fromkeys(("pre_nms_topk", "max_seg_num", "cap_steps"), sys.maxsize // 2)
    return protocol.model_copy(update=floors | no_caps)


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
