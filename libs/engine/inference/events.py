"""The events of videos. The caps of a benchmark's protocol suit minutes of video; these rules suit any length."""

import logging
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...config import Config
from ...config.schema import TestConfig
from ...datasets import VideoFeatures
from ...evaluation.events import EventRules, list_events
from ...structures import Detections
from .long_events import RULES
from .predictor import Predictor

_log = logging.getLogger(__name__)

MIN_STEPS = 0.1  # the shortest detection that can be an event
_LESS_SURE, _MORE_SURE = 0.75, 1.25  # times its threshold: a score between these is a close call


class Event(NamedTuple):
    """Times are seconds from the start of the video, and the score is from 0 to 1."""

    label: str
    start: float
    end: float
    score: float


class Listing(NamedTuple):
    """What is found in one video."""

    events: list[Event]  # by start
    close_calls: int  # events that a somewhat lower threshold would add, or a somewhat higher one remove


def find_events(predictor: Predictor, videos: Sequence[VideoFeatures], rules: EventRules) -> list[Listing]:
    """For each video. With a threshold of 0, the events are the ranked list that mAP needs, repeats included."""
    detections = _candidates(predictor, videos, _LESS_SURE * rules.lowest)
    for video in videos:
        if video.filled_rows:
            _log.warning("%s: %d rows have gaps, which are filled by straight lines.", video.name, video.filled_rows)
    if not rules.lowest:
        return [Listing(events, 0) for events in events_by_video(detections)]
    generous = list_events(detections, rules.scaled(_LESS_SURE))
    close = generous.scores <= _MORE_SURE * rules.thresholds(generous.classes)[generous.labels]
    close_calls = np.bincount(generous.videos[close], minlength=len(videos)).tolist()
    return list(map(Listing, events_by_video(list_events(detections, rules)), close_calls, strict=True))


def events_among(
    scored: Detections, predictor: Predictor, videos: Sequence[VideoFeatures], rules: EventRules
) -> Detections:
    """What `find_events` lists, taken from the detections that `predictor.detect` gave under the config's protocol.

    Only the videos in which that protocol may have lost an event are predicted again.
    """
    protocol, sure = predictor.cfg.test_cfg, scored[scored.scores > rules.lowest]
    capped = scored[scored.scores > RULES.piece_factor * rules.lowest]  # a long event's pieces were lowered after that
    again = np.bincount(capped.videos, minlength=len(videos)) >= min(protocol.max_seg_num, protocol.pre_nms_topk)
    if max(protocol.min_score, protocol.pre_nms_thresh) > rules.lowest:
        again[:] = True
    parts = [_long_enough(sure[~again[sure.videos]], videos)]
    if indices := np.flatnonzero(again).tolist():
        uncapped = _candidates(predictor, [videos[n] for n in indices], rules.lowest)
        parts.append(replace(uncapped, video_ids=tuple(scored.video_ids[n] for n in indices)))
    return list_events(joined(parts, scored.video_ids), rules)


def joined(parts: Sequence[Detections], video_ids: Sequence[str]) -> Detections:
    """The detections of all parts, which have the same classes, by video in the order of `video_ids`."""
    number = {video: n for n, video in enumerate(video_ids)}
    videos = np.concatenate([np.array([number[key] for key in part.video_ids], int)[part.videos] for part in parts])
    columns = (np.concatenate([getattr(part, name) for part in parts]) for name in ("bounds", "scores", "labels"))
    return Detections(tuple(video_ids), parts[0].classes, videos, *columns)[np.argsort(videos, kind="stable")]


def events_by_video(detections: Detections) -> list[list[Event]]:
    # The last key comes first: by video, then by start, then by falling score.
    detections = detections[np.lexsort((-detections.scores, detections.bounds[:, 0], detections.videos))]
    labels = [detections.classes[label] for label in detections.labels.tolist()]
    events = list(map(Event, labels, *detections.bounds.T.tolist(), detections.scores.tolist(), strict=True))
    edges = np.searchsorted(detections.videos, range(len(detections.video_ids) + 1))
    return [events[first:stop] for first, stop in pairwise(edges.tolist())]


def as_detections(events: Mapping[str, Sequence[Event]], classes: tuple[str, ...]) -> Detections:
    """`events` are by video."""
    index, flat = {name: n for n, name in enumerate(classes)}, [event for own in events.values() for event in own]
    return Detections(
        tuple(events),
        classes,
        np.repeat(np.arange(len(events)), np.array([len(own) for own in events.values()], np.int64)),
        np.reshape([(event.start, event.end) for event in flat], (-1, 2)),
        np.array([event.score for event in flat]),
        np.array([index[event.label] for event in flat], np.int64),
    )


def _candidates(predictor: Predictor, videos: Sequence[VideoFeatures], threshold: float) -> Detections:
    names = [video.name for video in videos]
    detections = predictor.detect(videos, names, settings=_settings(predictor.cfg, threshold), shared=False)
    return _long_enough(detections[detections.scores > threshold], videos)


def _long_enough(detections: Detections, videos: Sequence[VideoFeatures]) -> Detections:
    shortest = MIN_STEPS * np.array([video.grid.step_seconds for video in videos])
    return detections[np.diff(detections.bounds)[:, 0] >= shortest[detections.videos]]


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
