"""The events of videos. The caps of a benchmark's protocol suit minutes of video; these rules suit any length."""

import bisect
import logging
import sys
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...config import Config
from ...config.schema import TestConfig
from ...datasets import VideoFeatures
from ...structures import Detections
from .long_events import RULES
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


def find_events(predictor: Predictor, videos: Sequence[VideoFeatures], threshold: float) -> list[list[Event]]:
    """Each video's events above `threshold`, by start. With 0, the ranked list that mAP needs, repeats included."""
    names = [video.name for video in videos]
    detections = predictor.detect(videos, names, settings=_settings(predictor.cfg, threshold), shared=False)
    for video in videos:
        if video.filled_rows:
            _log.warning("%s: %d rows have gaps, which are filled by straight lines.", video.name, video.filled_rows)
    shortest = MIN_STEPS * np.array([video.grid.step_seconds for video in videos])
    long_enough = np.diff(detections.bounds)[:, 0] >= shortest[detections.videos]
    detections = detections[(detections.scores > threshold) & long_enough]
    if threshold:
        detections = without_repeats(detections)
    # The last key comes first: by video, then by start, then by falling score.
    detections = detections[np.lexsort((-detections.scores, detections.bounds[:, 0], detections.videos))]
    labels = [detections.classes[label] for label in detections.labels.tolist()]
    events = list(map(Event, labels, *detections.bounds.T.tolist(), detections.scores.tolist()))
    edges = np.searchsorted(detections.videos, range(len(videos) + 1))
    return [events[first:stop] for first, stop in pairwise(edges.tolist())]


def lowest_candidate(settings: TestConfig, threshold: float) -> float:
    """NMS raises no score, so a candidate under the threshold matters only if it has a vote on boundaries."""
    voting = settings.nms_method != "none" and not settings.multiclass_nms and settings.voting_thresh > 0
    return min(settings.pre_nms_thresh, threshold) if voting else threshold


def _settings(cfg: Config, threshold: float) -> TestConfig:
    protocol = cfg.test_cfg
    if not threshold:
        return protocol.model_copy(update={"cap_steps": protocol.cap_steps or cfg.dataset.max_seq_len})
    if cfg.model.step_head:  # whether a long stretch is one event must not depend on the threshold
        threshold = min(threshold, RULES.sure_score)
    no_cap = sys.maxsize // 2
    changes = {
        "pre_nms_thresh": lowest_candidate(protocol, threshold),
        "min_score": threshold,
        "pre_nms_topk": no_cap,
        "max_seg_num": no_cap,
        "cap_steps": no_cap,
    }
    return protocol.model_copy(update=changes)


def without_repeats(detections: Detections) -> Detections:
    """Each video's must come best first. Soft NMS only lowers a repeat's score, often not below the threshold."""
    # No kept event lies inside another, so the starts and the ends of a video's class are sorted alike.
    taken: dict[tuple[int, int], tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    kept = []
    rows = zip(detections.videos.tolist(), detections.labels.tolist(), detections.bounds.tolist(), strict=True)
    for row, (video, label, (start, end)) in enumerate(rows):
        starts, ends = taken[video, label]
        rivals = range(bisect.bisect_right(ends, start), bisect.bisect_left(starts, end))
        if all(
            min(end, ends[n]) - max(start, starts[n]) <= MAX_OVERLAP * min(end - start, ends[n] - starts[n])
            for n in rivals
        ):
            bisect.insort(starts, start)
            bisect.insort(ends, end)
            kept.append(row)
    return detections[np.array(kept, np.int64)]
