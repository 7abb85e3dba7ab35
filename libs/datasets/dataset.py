"""The videos of a split, with their features and their segments on the feature grid."""

import os
import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..config import Config
from ..config.dataset import DatasetConfig
from ..errors import TadkitError, first_few
from ..formats.annotations import read_annotations
from ..formats.findings import refuse
from ..structures import Annotations, Clip, Segments, Video
from .classes import AGNOSTIC, as_configured, output_classes, relabelled, used_classes
from .features.rows import VideoFeatures, length_problem
from .features.store import FeatureStore, missing_data
from .pieces import labelled_pieces

MAX_DRAWS = 200


class VideoDataset:
    """One class for ActionFormer's `thumos`, `anet`, `epic` and `ego4d` layouts. Building it reads only headers.

    Videos that cannot be used raise one error that names them all; with `strict=False` they are left out, and
    `problems` says why. `source` is the content of `dataset.json_file`, for a caller that has it already.

    For training, each labelled span of a partly labelled video is a video of its own: see `pieces`.
    """

    def __init__(
        self,
        cfg: Config,
        split: Sequence[str],
        *,
        training: bool,
        strict: bool = True,
        source: Annotations | None = None,
    ) -> None:
        data = cfg.dataset
        self.cfg, self.split, self.training = cfg, tuple(split), training
        if source is None and not os.path.exists(data.json_file):
            raise missing_data(data.json_file, "dataset.json_file")
        source = source or read_annotations(data.json_file, classes=data.classes)
        self.all_annotations = everything = as_configured(source, data)
        annotations, used = everything.select(split), set(used_classes(everything))

        self.classes = output_classes(everything, data)  # the names of the model's outputs
        self.agnostic = self.classes == AGNOSTIC and used != set(AGNOSTIC)
        self.empty_classes = [] if self.agnostic else [n for n, name in enumerate(self.classes) if name not in used]
        # The ground truth, also of videos without features. Its labels index `classes`, unless the model is agnostic.
        self.annotations = annotations if self.agnostic else relabelled(annotations, self.classes)

        store = FeatureStore.of(data)
        opened: dict[str, VideoFeatures] = {}
        absent: dict[str, str] = {}
        self.problems: list[str] = []
        for video in annotations.videos.values():
            try:
                if missing := store.missing(video.id):
                    absent[video.id] = missing[0]
                else:
                    opened[video.id] = VideoFeatures(store.open(video.id, video.fps), cfg, video.fps, video.duration)
            except TadkitError as error:
                self.problems.append(str(error))
        if absent and (data.missing_features == "error" or len(absent) == len(annotations.videos)):
            self.problems.insert(0, _explain_absent(absent, len(annotations.videos)))
        self.durations = {key: video.grid.duration for key, video in opened.items()}  # seconds, of whole videos
        self.rowless_spans: list[str] = []
        if training and any(video.spans for video in annotations.videos.values()):
            opened = self._cut_to_spans(opened)
        if strict:
            refuse(self.problems)

        self.ids = tuple(opened)
        self.videos = list(opened.values())
        self.skipped = tuple(absent)
        self.lengths = np.array([video.length for video in self.videos], np.int64)
        self.grids = [video.grid for video in self.videos]
        self._clips: dict[int, Clip] = {}

    def __len__(self) -> int:
        return len(self.ids)

    def features(self, index: int, start: int = 0, stop: int | None = None) -> np.ndarray:
        """(rows, D) on the final grid: a new array of float32, or of float16 if stored so. Thread-safe."""
        return self.videos[index].read(start, stop)

    def clip(self, index: int) -> Clip:
        """The whole video, with its segments in steps."""
        if index not in self._clips:
            self._clips[index] = Clip(int(index), 0, self.videos[index].length, self._segments(index))
        return self._clips[index]

    def crop(self, index: int, rng: random.Random) -> Clip:
        """A random training window of at most `max_seq_len` rows. A video without segments gives background."""
        return random_crop(self.clip(index), self.grids[index].offset, self.cfg.dataset, rng)

    def _cut_to_spans(self, opened: dict[str, VideoFeatures]) -> dict[str, VideoFeatures]:
        """The features with pieces in place of partly labelled videos. `annotations` is changed alike."""
        videos: dict[str, Video] = {}
        features: dict[str, VideoFeatures] = {}
        for key, video in self.annotations.videos.items():
            if key not in opened:
                videos[key] = video
            elif not video.spans:
                videos[key], features[key] = video, opened[key]
            elif problem := length_problem(opened[key], self.cfg.dataset):  # it would not show in the pieces
                self.problems.append(problem)
            else:
                for piece in labelled_pieces(video, opened[key], self.cfg):
                    if piece.features is None:
                        self.rowless_spans.append(piece.video.id)
                    else:
                        videos[piece.video.id], features[piece.video.id] = piece.video, piece.features
        if self.rowless_spans and not features:
            self.problems.append(
                f"{self.annotations.path}: no labelled span holds a whole row of features "
                f"({first_few(self.rowless_spans, 3)}). Check that the times are seconds, and the fps and stride."
            )
        self.annotations = replace(self.annotations, videos=videos)
        return features

    def _segments(self, index: int) -> Segments:
        grid, anet = self.grids[index], self.cfg.dataset_name == "anet"
        segments = self.annotations.videos[self.ids[index]].segments
        segments = segments.cleaned() if anet else segments[segments.lengths > 0]
        labels = np.zeros_like(segments.labels) if self.agnostic else segments.labels
        segments = Segments(grid.to_steps(segments.bounds), labels)
        if not self.training:
            return segments
        end = self.videos[index].length + grid.offset
        segments = segments[(segments.bounds[:, 0] < end) & (segments.bounds[:, 1] > -grid.offset)]
        if not anet:
            return segments
        inside = Segments(np.minimum(segments.bounds, end), segments.labels)
        return inside[inside.lengths >= self.cfg.dataset.trunc_thresh * segments.lengths]


def _explain_absent(absent: dict[str, str], total: int) -> str:
    remedy = (
        "Check dataset.feat_folder, file_prefix and file_ext."
        if len(absent) == total
        else "Add them, or leave these videos out with `--set dataset.missing_features=skip`."
    )
    first = next(iter(absent.values()))
    return f"{first}: not found. {len(absent)} of {total} videos lack features: {first_few(list(absent), 10)}. {remedy}"


def random_crop(video: Clip, offset: float, settings: DatasetConfig, rng: random.Random) -> Clip:
    """A window of at most `max_seq_len` rows that, if one is found, keeps `trunc_thresh` of some segment.

    `offset` is the steps by which a row reaches to either side of its centre.
    """
    length = min(video.length, settings.max_seq_len)
    if length == video.length and settings.crop_ratio:
        low, high = (max(round(ratio * length), 1) for ratio in settings.crop_ratio)
        length = rng.randint(low, high)
    if length == video.length:
        return video
    segments = video.segments
    needed = np.maximum(settings.trunc_thresh * segments.lengths, np.finfo(float).tiny)
    for _ in range(MAX_DRAWS if len(segments) else 1):
        start = rng.randint(0, video.length - length)
        bounds = np.minimum(np.maximum(segments.bounds, start - offset), start + length + offset)
        keep = bounds[:, 1] - bounds[:, 0] >= needed
        if keep.any():
            break
    return Clip(video.video, start, length, Segments(bounds[keep] - start, segments.labels[keep]))
