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
from ...evaluation.events import EventRules, SummaryRow, summarise
from ...evaluation.events.listing import has_repeats
from ...formats.events import Media, event_files, links_videos
from ...formats.summary_files import summary_file
from ...ownership import write_outputs
from .events import Event, as_detections, find_events
from .inputs.features import InputReader
from .inputs.finding import Input, find_inputs
from .inputs.linking import video_file, with_frame_rate
from .inputs.many import predict_in_groups
from .trained import Trained, open_trained
from .video_scores import VideoScores, open_video_scores

_log = logging.getLogger(__name__)
NO_SUMMARY = "A threshold of 0 gives a ranked list with repeats, which cannot be counted. Give a higher one, or none."


@dataclass(frozen=True)
class Predictions:
    """The events of several videos."""

    classes: tuple[str, ...]
    events: dict[str, list[Event]]  # by the video's id
    steps: dict[str, float]  # seconds between each video's feature rows
    failures: list[str]  # a message for each input that could not be used
    media: dict[str, Media] = field(default_factory=dict)  # each video's file and duration
    distances: dict[str, float] = field(default_factory=dict)  # from the training videos; above 1 is unlike them
    close_calls: dict[str, int] = field(default_factory=dict)  # of the videos that were not labelled for training

    @property
    def unfamiliar(self) -> list[str]:
        """The videos whose features are unlike all that the model was trained on, the farthest first."""
        return sorted((video for video, far in self.distances.items() if far > 1), key=lambda v: -self.distances[v])

    def worth_labelling(self) -> list[str]:
        """The videos without labels: first the `unfamiliar`, then by close calls a minute, then by weakest event."""
        durations = self._durations()

        def certainty(video: str) -> tuple[float, float]:
            lowest_score = min((event.score for event in self.events[video]), default=1)
            return -self.close_calls[video] / durations[video], lowest_score

        by_doubt = sorted(self.close_calls, key=certainty)
        return [video for video in dict.fromkeys([*self.unfamiliar, *by_doubt]) if video in self.close_calls]

    def summary(self, bin_seconds: float | None = None) -> list[SummaryRow]:
        """Counts and times: a row for each video and class, and for each time bin if their length is given."""
        detections = as_detections(self.events, self.classes)
        if has_repeats(detections):
            raise TadkitError(NO_SUMMARY)
        return summarise(detections, self._durations(), bin_seconds)

    def save_summary(self, path: str | Path, bin_seconds: float | None = None) -> None:
        """As a .csv or .xlsx file. An edited file is kept."""
        content = summary_file(Path(path), self.summary(bin_seconds), with_bins=bin_seconds is not None)
        write_outputs({Path(path): content})

    def _durations(self) -> dict[str, float]:
        return {video: media.duration for video, media in self.media.items() if media.duration}

    def save(self, path: str | Path) -> list[Path]:
        """In the format that the name's ending says. Gives the files that were written. An edited file is kept."""
        media = self.media
        if links_videos(Path(path)):
            media = {video: with_frame_rate(known) for video, known in media.items()}
        files = event_files(Path(path), as_detections(self.events, self.classes), media)
        write_outputs(files)
        return list(files)


class Model:
    """Made by `load`."""

    def __init__(self, trained: Trained, video_scores: VideoScores | None = None) -> None:
        self.path, self._predictor, self.validated = trained.path, trained.predictor, trained.validated
        self._rules, self._labelled_videos = trained.rules, trained.labelled_videos
        self._statistics = trained.feature_statistics
        self.config, self.classes = self._predictor.cfg, self._predictor.classes
        self._video_scores = video_scores
        if video_scores is not None:  # a video that the scores lack keeps the model's own labels
            self.classes = tuple(dict.fromkeys((*video_scores.classes, *self.classes)))
        self._reader = InputReader.of(self._predictor)

    @property
    def threshold(self) -> float:
        """The score above which an event is listed, unless its class has its own. Setting it sets it for all."""
        return self._rules.threshold

    @threshold.setter
    def threshold(self, threshold: float) -> None:
        self._rules = self._rules_for(threshold)

    @property
    def thresholds(self) -> dict[str, float]:
        """Of each class."""
        return dict(zip(self.classes, self._rules.thresholds(self.classes).tolist(), strict=True))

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
        rules = self._rules_for(threshold)
        if isinstance(source, Tensor):
            source = source.detach().float().cpu().numpy()
        if isinstance(source, np.ndarray):
            return self._events(self._reader.wrap(source, fps, duration), video_id, rules)
        inputs, problems = find_inputs(_paths(source), self.config.dataset)
        if problems:
            raise TadkitError(problems[0])
        if len(inputs) != 1:
            raise TadkitError(f"{source}: this names {len(inputs)} videos, and predict takes one. Use predict_all.")
        return self._events(self._reader.read(inputs[0], fps, duration), video_id or inputs[0].id, rules)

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
        rules, result = self._rules_for(threshold), Predictions(self.classes, {}, {}, list(problems))
        for problem in problems:
            _log.warning("%s", problem)
        read = functools.partial(self._reader.read, fps=fps, duration=duration)
        by_id = {item.id: item for item in inputs}
        with tqdm(inputs, unit="video", leave=False, disable=None if len(inputs) > 1 else True) as counted:
            for outcome in predict_in_groups(self._predictor, counted, read, rules):
                if isinstance(outcome, TadkitError):
                    result.failures.append(str(outcome))
                    _log.warning("%s", outcome)
                    continue
                (video_id, video), listing = outcome
                result.events[video_id] = self._labelled(listing.events, video, video_id, rules)
                if video_id not in self._labelled_videos:
                    result.close_calls[video_id] = listing.close_calls
                if self._statistics:
                    result.distances[video_id] = self._statistics.distance(video)
                result.steps[video_id] = video.grid.step_seconds
                fps_of_tracks = video.grid.fps if self.config.dataset.pose else None  # a tracker keeps every frame
                file, is_unfamiliar = video_file(by_id[video_id]), result.distances.get(video_id, 0) > 1
                result.media[video_id] = Media(file, video.grid.duration, fps_of_tracks, is_unfamiliar)
        _warn_of(result.unfamiliar)
        return result

    def _events(self, video: VideoFeatures, video_id: str | None, rules: EventRules) -> list[Event]:
        (listing,) = find_events(self._predictor, [video], rules)
        if self._statistics and self._statistics.distance(video) > 1:
            _warn_of([video_id or video.name])
        return self._labelled(listing.events, video, video_id, rules)

    def _labelled(
        self, events: list[Event], video: VideoFeatures, video_id: str | None, rules: EventRules
    ) -> list[Event]:
        if self._video_scores is None:
            return events
        return self._video_scores.label(events, video_id, video.length, rules)

    def _rules_for(self, threshold: float | None) -> EventRules:
        if threshold is None:
            return self._rules
        if not 0 <= threshold <= 1:
            raise TadkitError(f"the threshold is {threshold:g}. Give a score from 0 to 1.")
        return self._rules.with_threshold(float(threshold))


def _warn_of(unfamiliar: Sequence[str]) -> None:
    if unfamiliar:
        _log.warning(
            "Unlike all that the model was trained on: %s. Do not trust the events there, whatever their scores. "
            "Check that the input is of the right kind, or label some like it and train again.",
            first_few(unfamiliar, 20),
        )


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
