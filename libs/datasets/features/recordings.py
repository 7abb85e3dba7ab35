"""Pose tracks and sensor tables as (rows, channels) arrays, like any other features."""

import atexit
import functools
import os
import tempfile
import threading
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from ...config import Config
from ...config.dataset import DatasetConfig
from ...errors import TadkitError
from ...files import explained_write_errors
from ...formats.poses import Tracks, best_file, tracker_reader, tracks_of_array
from ...formats.poses.tracks import check_array_shape
from ...formats.sensor_tables import read_sensor_table
from .arrays import StoredArray, choose_array, in_memory, npy_shape, reading
from .pose_channels import derive_channels
from .resampling import resample

_ANY_FPS = 30.0


def holds_tracks(path: Path) -> bool:
    """Whether a tracker wrote this file, or it holds an array of keypoints. Only its top is read."""
    with reading(path):
        if path.suffix.lower() not in (".npy", ".npz"):
            return tracker_reader(path) is not None
        with _open_numpy(path) as stream:
            shape = npy_shape(stream)
        return len(shape) in (3, 4) and shape[-1] in (2, 3, 4)


def track_file(files: list[Path]) -> Path:
    """The one to read, of the files that are named after a video. Others may hold its labels, or other features."""
    if len(files) > 1:
        files = [file for file in files if holds_tracks(file)] or files[:1]
    return best_file(files)


def read_tracks(path: Path, animals: int | None = None, dimensions: int | None = None) -> Tracks:
    """`animals` and `dimensions` are what to expect, where the file leaves that open."""
    with reading(path):
        if path.suffix.lower() in (".npy", ".npz"):
            with _open_numpy(path) as stream:
                check_array_shape(str(path), npy_shape(stream))
                stream.seek(0)
                return tracks_of_array(str(path), np.lib.format.read_array(stream), dimensions)
        if (read := tracker_reader(path)) is None:
            raise TadkitError(f"{path}: holds no pose tracks. Give a file of DeepLabCut or SLEAP, as in training.")
        return read(animals)


def _open_numpy(path: Path) -> IO[bytes]:
    if path.suffix.lower() == ".npy":
        return path.open("rb")
    with zipfile.ZipFile(path) as archive:
        members = {name.removesuffix(".npy"): name for name in archive.namelist()}
        return archive.open(members[choose_array(str(path), list(members))])


def read_recording(source: Path | np.ndarray, data: DatasetConfig, fps: float | None = None) -> StoredArray:
    """The channels of a file, or of an array of keypoints, in memory. They lie at `data.default_fps`, or else at `fps`.

    `fps` is the rate at which poses were tracked, by default that of the config. A sensor's table has its own clock.
    """
    name = str(source) if isinstance(source, Path) else "the tracks"
    if data.sensor is not None:
        assert isinstance(source, Path) and data.default_fps is not None
        with reading(source):
            table = read_sensor_table(source, data.sensor.time_column, data.sensor.columns)
        rows, notes = resample(table, data.sensor, data.default_fps)
        return replace(in_memory(rows, name), notes=notes)

    pose = data.pose
    assert pose is not None
    if not (fps := fps or data.default_fps):
        raise TadkitError(f"{name}: the video's frame rate is unknown. Give it with --fps, or dataset.default_fps.")
    if isinstance(source, Path):
        tracks = read_tracks(source, len(pose.animals), pose.dimensions)
    else:
        tracks = tracks_of_array(name, source, pose.dimensions)
    if not tracks.is_named and len(tracks.keypoints) == len(pose.keypoints):  # so they are in the config's order
        tracks = replace(tracks, keypoints=tuple(pose.keypoints))
    rows, notes = derive_channels(tracks, pose, fps, data.default_fps or fps)
    if rows.shape[1] != data.width:
        raise TadkitError(f"{name}: dataset.pose gives {rows.shape[1]} channels. Set dataset.input_dim to that.")
    return replace(in_memory(rows, name), notes=notes)


def read_channels(source: str | Path | np.ndarray, cfg: Config, *, fps: float | None = None) -> np.ndarray:
    """The (rows, channels) that an exported model takes, from pose tracks or a sensor's table.

    `fps` is the rate at which poses were tracked, if it is not that of training.
    """
    data, is_array = cfg.dataset, isinstance(source, np.ndarray)
    if not (data.pose or (data.sensor and not is_array)):
        raise TadkitError("this config derives no channels from such input. Give the features as they are stored.")
    array = read_recording(source if isinstance(source, np.ndarray) else Path(source), data, fps)
    return array.read(0, array.shape[0])


def open_recording(path: Path, data: DatasetConfig, fps: float | None) -> StoredArray:
    """Like `read_recording`, for a data set: each file is read once, and `data.default_fps` overrides `fps`.

    Without either, the rows are good only for telling whether two recordings are equal.
    """
    with reading(path):
        status = path.stat()
    settings = data.model_dump_json(include={"pose", "sensor", "default_fps", "input_dim"})
    fps = data.default_fps or fps or _ANY_FPS
    key = (path.absolute(), status.st_size, status.st_mtime_ns, settings, fps)
    spool = _spool(os.getpid())
    if key not in spool.arrays:
        spool.arrays[key] = spool.add(read_recording(path, data, fps))
    return spool.arrays[key]


class _Spool:
    """One temporary file for the channels of all recordings, since a data set's may not fit in memory."""

    def __init__(self) -> None:
        self.arrays: dict[tuple, StoredArray] = {}
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  (it lasts as long as the process)
        self._lock = threading.Lock()
        atexit.register(self._file.close)

    def add(self, array: StoredArray) -> StoredArray:
        with self._lock, explained_write_errors(Path(tempfile.gettempdir())):
            origin = self._file.seek(0, os.SEEK_END)
            self._file.write(array.read(0, array.shape[0]).data)
            self._file.flush()
        width, dtype = array.shape[1], array.dtype

        def read(start: int, stop: int) -> np.ndarray:
            rows = np.empty((stop - start, width), dtype)
            with self._lock:
                self._file.seek(origin + start * width * dtype.itemsize)
                self._file.readinto(rows.reshape(-1).view(np.uint8).data)
            return rows

        return replace(array, read=read)


@functools.cache
def _spool(process: int) -> _Spool:
    """A forked process must not share its parent's place in the file."""
    return _Spool()
