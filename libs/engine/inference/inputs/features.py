"""A new video's features on a trained model's time grid, once it is certain that they are of the kind it knows."""

import functools
import logging
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import torch

from ....config import Config
from ....datasets import VideoFeatures, wrap_features
from ....datasets.features.arrays import (
    FEATURE_SUFFIXES,
    StoredArray,
    hdf5_entry,
    in_memory,
    open_array,
    open_hdf5,
    reading,
)
from ....datasets.features.naming import stated_fps
from ....datasets.features.recordings import read_recording
from ....datasets.features.rows import length_problem
from ....datasets.features.spec import FeatureSpec
from ....errors import TadkitError
from ....names import VIDEO_SUFFIXES
from ....video import MANIFEST, Manifest, describe, read_manifest
from ....video.sources import file_version
from ....video.tuning import TunedWeights
from ..predictor import Predictor
from .finding import Input, split_name
from .videos import VideoReader, on_disk

_log = logging.getLogger(__name__)
_SEQUENTIAL = (".npz", ".csv")  # each read starts at the top of the file, which is too slow to do for every chunk
_BLOCK_VALUES = 2**22


class InputReader:
    """`fps` and `duration` (seconds) are what the user says about the video that features came from, or None."""

    def __init__(self, cfg: Config, device: torch.device, tuned: TunedWeights | None = None) -> None:
        assert (tuned is not None) == cfg.dataset.train_extractor.enabled
        self.cfg, self.data, self.device, self.tuned = cfg, cfg.dataset, device, tuned
        self._rate_announced = False

    @classmethod
    def of(cls, predictor: Predictor) -> Self:
        return cls(predictor.cfg, predictor.device, predictor.tuned)

    @functools.cached_property
    def _videos(self) -> VideoReader:
        assert self.data.extractor is not None
        return VideoReader(
            self.data.extractor, self.device, float32=self.cfg.runtime.precision == "float32", tuned=self.tuned
        )

    def read(self, item: Input, fps: float | None, duration: float | None) -> VideoFeatures:
        first = item.paths[0]
        # An unknown kind of file is worth decoding only for a model that reads videos.
        if item.is_video and (self.data.extractor or first.suffix.lower() in VIDEO_SUFFIXES):
            return self._extract(first)
        if missing := [path for path in item.paths if not path.exists()]:
            raise TadkitError(f"{missing[0]}: not found, and the features of '{item.id}' need it. Add it.")
        if self.data.pose or self.data.sensor:
            return self._derive(first, fps, duration)
        parts = [_open(path, item.entry) for path in item.paths]
        if len(parts) == 1 and (manifest := _manifest_beside(first)):
            self._check_extractor(parts[0].name, manifest)
            fps, record = manifest.extractor.fps, manifest.videos.get(first.stem)
            duration = record.duration if record and record.rows == parts[0].shape[0] else duration
        if fps is None:
            fps = stated_fps(first.parent, split_name(first, self.data)[0])
        return self._on_grid(parts, fps, duration)

    def wrap(self, array: np.ndarray, fps: float | None, duration: float | None) -> VideoFeatures:
        if self.data.pose and array.shape[1:] != (self.data.width,):
            return self._derive(array, fps, duration)
        return self._on_grid([in_memory(array)], fps, duration)

    def _derive(self, source: Path | np.ndarray, fps: float | None, duration: float | None) -> VideoFeatures:
        """Pose tracks and sensor tables are brought to the model's rate, whatever their own is."""
        _check_positive(source if isinstance(source, Path) else "the tracks", fps, duration)
        part = read_recording(source, self.data, fps)
        rate = None if self.data.pose and fps is None else self.data.default_fps or fps
        features = self._on_grid([part], rate, duration)
        if features.notes:
            _log.info("%s: %s", part.name, " ".join(f"{note}: {count}." for note, count in features.notes.items()))
        return features

    def _extract(self, path: Path) -> VideoFeatures:
        if (settings := self.data.extractor) is None:
            raise TadkitError(
                f"{path}: this model was trained on features that tadkit did not extract, so it cannot read videos. "
                f"Give a feature file ({', '.join(FEATURE_SUFFIXES)}) made in the same way."
            )
        features, duration = self._videos.read(path)
        return wrap_features(features, self.cfg, fps=settings.fps, duration=duration, name=str(path))

    def _check_extractor(self, name: str, manifest: Manifest) -> None:
        data, made = self.data, manifest.extractor
        if data.extractor is not None and self.tuned is not None:
            expected = FeatureSpec(extractor=self.tuned.marked(data.extractor))
            wanted = "its own trained extractor. Give the videos, or use `tadkit extract --model RUN`"
        elif data.extractor is not None:
            expected, wanted = FeatureSpec(extractor=data.extractor), describe(data.extractor)
        elif data.feat_stride > 0:
            expected = FeatureSpec(stride=data.feat_stride, window=data.num_frames)
            wanted = f"window {data.num_frames}, stride {data.feat_stride}, from another extractor"
        else:
            return  # rows that are spread over the video may have any stride
        if expected.differences(FeatureSpec.of_extractor(made)):
            raise TadkitError(
                f"{name}: these features are not of the kind that the model was trained on. Extract them as it was.\n"
                f"  the features: {describe(made)}\n"
                f"  the model:    {wanted}"
            )

    def _on_grid(self, parts: Sequence[StoredArray], fps: float | None, duration: float | None) -> VideoFeatures:
        data, name = self.data, parts[0].name
        _check_positive(name, fps, duration)
        trained = data.default_fps or (data.extractor.fps if data.extractor else None)
        if data.feat_stride <= 0:
            if duration is None:
                raise TadkitError(f"{name}: its rows are spread over the video. Give its length with --duration.")
        elif fps is None:
            if trained is None:
                raise TadkitError(f"{name}: the frame rate of its video is unknown. Give it with --fps.")
            if not self._rate_announced:
                _log.info("Times assume features made at %g frames a second, as in training.", trained)
            self._rate_announced = True
        elif FeatureSpec(fps=trained).differences(FeatureSpec(fps=fps)):
            raise TadkitError(
                f"{name}: these features were made at {fps:g} frames a second, and the model's at {trained:g}. "
                f"Extract them at {trained:g}, or accept the difference with --set dataset.default_fps={fps:g}."
            )
        features = VideoFeatures(parts, self.cfg, fps or trained, duration)
        if problem := length_problem(features, data):
            raise TadkitError(problem)
        return features


def _check_positive(name: object, fps: float | None, duration: float | None) -> None:
    for what, value in (("frame rate", fps), ("duration", duration)):
        if value is not None and not 0 < value < math.inf:
            raise TadkitError(f"{name}: its {what} is given as {value}. Give a positive number.")


def _open(path: Path, entry: str | None) -> StoredArray:
    part = open_array(path) if entry is None else hdf5_entry(open_hdf5(path), entry)
    if path.suffix.lower() not in _SEQUENTIAL:
        return part
    count, step = part.shape[0], max(_BLOCK_VALUES // part.shape[1], 1)
    with reading(part.name):
        if count <= step:
            rows = part.read(0, count)
        else:
            rows = on_disk(part.read(start, min(start + step, count)) for start in range(0, count, step))
    return replace(part, read=lambda start, stop: np.array(rows[start:stop]))


def _manifest_beside(path: Path) -> Manifest | None:
    folder = os.path.dirname(os.path.realpath(path) if os.path.islink(path) else path)
    file = os.path.join(folder, MANIFEST)
    return _read_manifest(folder, *file_version(Path(file))) if os.path.isfile(file) else None


@functools.lru_cache(maxsize=1)  # a folder's manifest lists all its videos, so reading it for each would be quadratic
def _read_manifest(folder: str, *version: int) -> Manifest | None:
    return read_manifest(folder)
