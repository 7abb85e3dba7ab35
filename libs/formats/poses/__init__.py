"""The files of pose trackers. They are recognised by their content. docs/poses.md lists them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..hdf5 import HDF5_SUFFIXES, member
from . import deeplabcut, sleap
from .names import best_file, by_video, video_name
from .tracks import Tracks, tracks_of_array

__all__ = ["Tracks", "best_file", "by_video", "tracker_reader", "tracks_of_array", "video_name"]

Reader = Callable[[int | None], Tracks]  # takes the number of animals to expect, if that is known


def tracker_reader(path: Path) -> Reader | None:
    """What reads this file, if DeepLabCut or SLEAP wrote it. Damage can raise any error, which the caller explains."""
    suffix = path.suffix.lower()
    if suffix == ".csv":
        if levels := deeplabcut.csv_header(path):
            return lambda animals: deeplabcut.read_csv(levels)
        if header := sleap.csv_header(path):
            return lambda animals: sleap.read_csv(header).assemble(animals)
    elif suffix in (".slp", *HDF5_SUFFIXES):
        return _hdf5_reader(path)
    return None


def _hdf5_reader(path: Path) -> Reader | None:
    import h5py

    def read(animals: int | None) -> Tracks:
        with h5py.File(path, "r") as file:
            return _read_hdf5(path, file, animals)

    with h5py.File(path, "r") as file:
        known = sleap.is_project(file) or sleap.is_analysis(file) or deeplabcut.is_hdf5(path, file)
    return read if known else None


def _read_hdf5(path: Path, file: Any, animals: int | None) -> Tracks:
    if sleap.is_project(file):
        return sleap.read_project(path, file).assemble(animals)
    if sleap.is_analysis(file):
        return sleap.read_analysis(path, file).assemble(animals)
    return deeplabcut.read_hdf5(path, member(file, next(iter(file)), path))
