"""Labelling a new video's events with the video-level class scores of `test_cfg.ext_score_file`, as `eval` does."""

import logging
import math
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...config import Config
from ...datasets import read_annotations
from ...datasets.classes import AGNOSTIC
from ...errors import TadkitError
from ...evaluation import ScoreFile, fuse, read_score_file
from ...evaluation.events import EventRules, list_events
from ...evaluation.fusion import TOP_DETECTIONS
from ...structures import Detections
from .events import Event, as_detections, events_by_video

_log = logging.getLogger(__name__)


class VideoScores:
    """`classes` names the file's scores, given `own_classes`, the names of the model's outputs."""

    def __init__(self, path: Path, cfg: Config, own_classes: tuple[str, ...]) -> None:
        file = read_score_file(path)
        self.path, self.cfg, self.scores = path, cfg, file.scores
        self.classes = self._class_names(file, own_classes)

    def label(self, events: list[Event], video_id: str | None, rows: int, rules: EventRules) -> list[Event]:
        """The fused events that the rules list, by start. The video has `rows` feature steps."""
        if video_id is not None and video_id not in self.scores:  # a video's file may be named as its features are
            video_id = video_id.removeprefix(self.cfg.dataset.file_prefix or "")
        if video_id is None or video_id not in self.scores:
            subject = "an array without a video_id" if video_id is None else f"'{video_id}'"
            _log.warning("%s: it has no scores for %s, whose events keep the model's own labels.", self.path, subject)
            return events
        unnamed = as_detections({video_id: [event._replace(label=AGNOSTIC[0]) for event in events]}, AGNOSTIC)
        if rules.lowest:
            return events_by_video(fused_events(unnamed, self.scores, self.classes, rules))[0]
        # Like the other caps of a benchmark, this one holds only for the ranked list, and for each window of a video.
        cap = TOP_DETECTIONS * math.ceil(rows / self.cfg.dataset.max_seq_len)
        return events_by_video(fuse(unnamed, self.scores, self.classes, top_detections=cap))[0]

    def _class_names(self, file: ScoreFile, own_classes: tuple[str, ...]) -> tuple[str, ...]:
        annotations, count = self.cfg.dataset.json_file, len(next(iter(self.scores.values())))
        if own_classes != AGNOSTIC:
            names = own_classes
        elif os.path.exists(annotations):
            names = read_annotations(annotations).classes
        elif file.names is not None:
            names = file.names
        else:
            _log.warning("%s: not found, so the classes have numbers for names. Set dataset.json_file.", annotations)
            names = tuple(f"class {n}" for n in range(count))
        names = file.classes_for(names)
        if len(names) != count:
            raise TadkitError(
                f"{self.path}: it has {count} scores for a video, but there are {len(names)} classes. Use a score file "
                "made for these classes, or none: --set test_cfg.ext_score_file=null."
            )
        return names


def fused_events(
    events: Detections, scores: Mapping[str, np.ndarray], classes: tuple[str, ...], rules: EventRules
) -> Detections:
    """Those that the rules list once the model's own events have the classes of the video-level `scores`."""
    return list_events(fuse(events, scores, classes, top_detections=len(events)), rules)


def open_video_scores(cfg: Config, own_classes: tuple[str, ...], *, required: bool) -> VideoScores | None:
    """None if the config names no score file, or one that has gone and is not `required`."""
    if not (path := cfg.test_cfg.ext_score_file):
        return None
    if not required and not os.path.exists(path):
        _log.warning("%s: not found, so events keep the model's own labels. Set test_cfg.ext_score_file.", path)
        return None
    return VideoScores(Path(path), cfg, own_classes)
