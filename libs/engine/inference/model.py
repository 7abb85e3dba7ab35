"""A trained model for new videos: `tadkit.load(run).predict("new.mp4")`."""

import functools
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from tqdm import tqdm

from ...datasets import VideoFeatures
from ...errors import TadkitError, first_few
from ...formats.events import Media, event_files, links_videos
from ...ownership import write_outputs
from ...structures import Detections
from .events import Event, find_events
from .inputs.features import InputReader
from .inputs.finding import Input, find_inputs
from .inputs.linking import video_file, with_frame_rate
from .inputs.many import predict_in_groups
from .trained import Trained, open_trained
from .video_scores import VideoScores, open_video_scores

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Predictions:
    """The events of several videos."""

    classes: tuple[str, ...]
    events: dict[str, list[Event]]  # by the video's id
    steps: dict[str, float]  # seconds between each video's feature rows
    failures: list[str]  # a message for each input that could not be used
    media: dict[str, Media] = field(default_factory=dict)  # each video's file and duration

    def save(self, path: str | Path) -> list[Path]:
        """In the format that the name's ending says. Gives the files that were written. An edited file is kept."""
        index, rows = {name: n for n, name in enumerate(self.classes)}, list(self.events.values())
        flat = [event for events in rows for event in events]
        detections = Detections(
            tuple(self.events),
            self.classes,
            np.repeat(np.arange(len(rows)), np.array([len(events) for events in rows], np.int64)),
            np.reshape([(event.start, event.end) for event in flat], (-1, 2)),
            np.array([event.score for event in flat]),
            np.array([index[event.label] for event in flat], np.int64),
        )
        media = self.media
        if links_videos(Path(path)):
            media = {video: with_frame_rate(known) for video, known in media.items()}
        files = event_files(Path(path), detections, media)
        write_outputs(files)
        return list(files)


class Model:
    """Made by `load`. `threshold` is the score above which `predict` reports an event, unless it is given another."""

    def __init__(self, trained: Trained, video_scores: VideoScores | None = None) -> None:
        self.path, self._predictor, self.threshold, self.validated = trained
        self.config, self.classes = self._predictor.cfg, self._predictor.classes
        self._video_scores = video_scores
        if video_scores is not None:  # a video that the scores lack keeps the model's own labels
            self.classes = tuple(dict.fromkeys((*video_scores.classes, *self.classes)))
        self._reader = InputReader(self.config, self._predictor.device)

    def __repr__(self) -> str:
        return f"<tadkit.Model {self.path}: {first_few(self.classes)}; threshold {self.threshold:.3g}>"

    def predict(
        self,
        source: str | Path | Sequence[str | Path] | np.ndarray | Tensor,
        *,
        threshold: float | None = None,
        fps: float | None = None,
        duration: float | None = None,
        video_id: str | None = None,
    ) -> list[Event]:
        """One video's events, by start.

        `source` is a video file, a feature file, the files that together hold one video's features, or a
        (rows, channels) array. A model of pose tracks takes a tracker's file, or an array of keypoints.
        `fps` and `duration` (seconds) describe the video that features came from.
        `video_id` is its name in `test_cfg.ext_score_file`; by default, that of its file.
        """
        threshold = self._threshold(threshold)
        if isinstance(source, Tensor):
            source = source.detach().float().cpu().numpy()
        if isinstance(source, np.ndarray):
            return self._events(self._reader.wrap(source, fps, duration), video_id, threshold)
        inputs, problems = find_inputs(_paths(source), self.config.dataset)
        if problems:
            raise TadkitError(problems[0])
        if len(inputs) != 1:
            raise TadkitError(f"{source}: this names {len(inputs)} videos, and predict takes one. Use predict_all.")
        return self._events(self._reader.read(inputs[0], fps, duration), video_id or inputs[0].id, threshold)

    def predict_all(
        self, sources: str | Path | Iterable[str | Path], *, threshold: float | None = None, fps: float | None = None
    ) -> Predictions:
        """The events of files and folders. An input that cannot be used is logged, and listed in `failures`."""
        return self.run(*find_inputs(_paths(sources), self.config.dataset), threshold=threshold, fps=fps)

    def run(
        self,
        inputs: Sequence[Input],
        problems: Sequence[str],
        *,
        threshold: float | None,
        fps: float | None,
        duration: float | None = None,
    ) -> Predictions:
        """`predict_all` on what `find_inputs` gave."""
        threshold, result = self._threshold(threshold), Predictions(self.classes, {}, {}, list(problems))
        for problem in problems:
            _log.warning("%s", problem)
        read = functools.partial(self._reader.read, fps=fps, duration=duration)
        by_id = {item.id: item for item in inputs}
        with tqdm(inputs, unit="video", leave=False, disable=None if len(inputs) > 1 else True) as counted:
            for outcome in predict_in_groups(self._predictor, counted, read, threshold):
                if isinstance(outcome, TadkitError):
                    result.failures.append(str(outcome))
                    _log.warning("%s", outcome)
                    continue
                (video_id, video), events = outcome
                result.events[video_id] = self._labelled(events, video, video_id, threshold)
                result.steps[video_id] = video.grid.step_seconds
                fps_of_tracks = video.grid.fps if self.config.dataset.pose else None  # a tracker keeps every frame
                result.media[video_id] = Media(video_file(by_id[video_id]), video.grid.duration, fps_of_tracks)
        return result

    def _events(self, video: VideoFeatures, video_id: str | None, threshold: float) -> list[Event]:
        (events,) = find_events(self._predictor, [video], threshold)
        return self._labelled(events, video, video_id, threshold)

    def _labelled(
        self, events: list[Event], video: VideoFeatures, video_id: str | None, threshold: float
    ) -> list[Event]:
        if self._video_scores is None:
            return events
        return self._video_scores.label(events, video_id, video.length, threshold)

    def _threshold(self, given: float | None) -> float:
        threshold = self.threshold if given is None else given
        if not 0 <= threshold <= 1:
            raise TadkitError(f"the threshold is {threshold:g}. Give a score from 0 to 1.")
        return float(threshold)


def load(run: str | Path, config: str | Path | None = None, overrides: Mapping[str, Any] | None = None) -> Model:
    """The model in a checkpoint, or in a run's last one. Only an ActionFormer checkpoint needs its `config`.

    `overrides` maps dotted keys of the config to values, such as {"devices": "cpu"}.
    """
    overrides = overrides or {}
    trained = open_trained(run, config, overrides)
    # A stored config may name a score file of the machine that trained it. One that the caller names must exist.
    required = "test_cfg.ext_score_file" in overrides
    return Model(trained, open_video_scores(trained.predictor.cfg, trained.predictor.classes, required=required))


def _paths(sources: str | Path | Iterable[str | Path]) -> Iterable[str | Path]:
    return [sources] if isinstance(sources, str | os.PathLike) else sources
