"""One (rows, width) array in a file of any supported format. Only its header is read until rows are asked for."""

import functools
import io
import os
import struct
import threading
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple, NoReturn

import numpy as np

from ...errors import TadkitError, first_few
from ...formats.hdf5 import HDF5_SUFFIXES, member
from ...formats.number_tables import read_number_table
from ...formats.poses import tracker_reader

MAX_ROWS = 2**27
MAX_WIDTH = 2**16
MAX_VALUES = 2**35
_USUAL_KEYS = ("feats", "features")
_last_inflated = threading.local()


class Filmed(NamedTuple):
    """The video that rows were extracted from, for an extractor that is trained to make them anew."""

    path: Path
    first_row: int = 0


@dataclass(frozen=True)
class StoredArray:
    """`read(start, stop)` gives a new array of those rows, and may be called from several threads."""

    name: str  # for messages
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[int, int], np.ndarray]
    notes: Mapping[str, int] = field(default_factory=dict)  # counts of what was left out or filled in
    filmed: Filmed | None = None

    def __post_init__(self) -> None:
        if self.dtype.kind not in "fiub":
            raise TadkitError(f"{self.name}: holds values of type {self.dtype}. Save the features as plain numbers.")
        if any(size <= 0 for size in self.shape):
            raise TadkitError(f"{self.name}: the array is empty, of shape {self.shape}. Extract this video again.")
        if len(self.shape) != 2:
            raise TadkitError(
                f"{self.name}: the array has the shape {self.shape}. Save it as (rows, channels), "
                "or poses as (rows, keypoints, coordinates)."
            )
        if self.shape[0] > MAX_ROWS or self.shape[1] > MAX_WIDTH or self.shape[0] * self.shape[1] > MAX_VALUES:
            raise TadkitError(
                f"{self.name}: the shape {self.shape} is over the limit of {MAX_ROWS} rows, {MAX_WIDTH} channels or "
                f"{MAX_VALUES} values. Save it as (rows, channels), or split the video."
            )


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Explains a failure to read `name`. The format libraries raise errors of almost any type on damaged files."""
    try:
        yield
    except TadkitError, MemoryError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise TadkitError(f"{name}: cannot be read ({os.strerror(error.errno)}). Check the path.") from None
        cause = str(error).partition("\n")[0][:120] or type(error).__name__
        raise TadkitError(f"{name}: not a readable feature file ({cause}). Save or download it again.") from None


def open_array(path: str | Path) -> StoredArray:
    """The array in a file, whose format is given by its extension."""
    path = os.fspath(path)
    if (opener := _OPENERS.get(os.path.splitext(path)[1].lower())) is None:
        raise TadkitError(f"{path}: unknown kind of feature file. Use one of {', '.join(FEATURE_SUFFIXES)}.")
    with reading(path):
        return opener(path)


def in_memory(array: np.ndarray, name: str = "features") -> StoredArray:
    """An array that is read like a file, and never changed."""
    return StoredArray(name, array.shape, array.dtype, lambda start, stop: array[start:stop].copy())


def open_hdf5(path: str | Path) -> Any:
    import h5py

    with reading(path):
        return h5py.File(path, "r")


def open_collection(path: str | Path) -> Any:
    """An HDF5 file that stands for a folder of features."""
    import h5py

    if not os.fspath(path).lower().endswith(HDF5_SUFFIXES) and not h5py.is_hdf5(path):
        raise TadkitError(f"{path}: this is a single file. Give the folder of all videos' features, or an HDF5 file.")
    return open_hdf5(path)


def hdf5_entry(file: Any, key: str) -> StoredArray:
    """The array `key` of an open HDF5 file, or the only array of the group `key`."""
    import h5py

    name = f"{file.filename}, entry '{key}'"
    with reading(name):
        node = file
        for part in filter(None, key.split("/")):
            node = member(node, part, name)
        if isinstance(node, h5py.Group):
            node = member(node, choose_array(name, list(node)), name)
        return StoredArray(name, node.shape, node.dtype, lambda start, stop: node[start:stop])


def choose_array(name: str, keys: Sequence[str]) -> str:
    for key in keys if len(keys) == 1 else _USUAL_KEYS:
        if key in keys:
            return key
    raise TadkitError(
        f"{name}: holds {len(keys)} arrays ({first_few(keys)}). Save the features under the name 'feats'."
    )


@functools.lru_cache(maxsize=8192)  # NumPy's parser costs more than opening the file, and headers repeat
def _parse_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    stream = io.BytesIO(header)
    old = np.lib.format.read_magic(stream) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(stream)


def _read_header(stream: IO[bytes]) -> tuple[int, tuple[int, ...], bool, np.dtype]:
    """Its length in bytes, the array's shape, whether it is stored by column, and its type."""
    header = stream.read(12)
    if not header.startswith(np.lib.format.MAGIC_PREFIX):
        raise ValueError("it is not in NumPy's format" if header else "it is empty")
    offset = 10 if header[6] == 1 else 12  # where the header's length ends, by the format's version
    offset += int.from_bytes(header[8:offset], "little")
    return offset, *_parse_header(header + stream.read(min(max(offset - 12, 0), 2**16)))


def npy_shape(stream: IO[bytes]) -> tuple[int, ...]:
    _, shape, _, _ = _read_header(stream)
    return shape


def _npy_stream(
    name: str, open_stream: Callable[[], AbstractContextManager[IO[bytes]]], origin: int, size: int
) -> StoredArray:
    """The .npy data from byte `origin` of a stream of `size` bytes."""
    with open_stream() as stream:
        stream.seek(origin)
        offset, shape, by_column, dtype = _read_header(stream)

    def fill(stream: Any, first_value: int, out: np.ndarray) -> None:
        stream.seek(origin + offset + first_value * dtype.itemsize)
        if stream.readinto(out.reshape(-1).view(np.uint8)) < out.nbytes:
            raise ValueError("it is cut short")

    def read(start: int, stop: int) -> np.ndarray:
        with open_stream() as stream:
            if not by_column:
                fill(stream, start * shape[1], rows := np.empty((stop - start, shape[1]), dtype))
                return rows
            columns = np.empty((shape[1], stop - start), dtype)
            for n, column in enumerate([columns] if stop - start == shape[0] else columns):
                fill(stream, n * shape[0] + start, column)
            return columns.T

    array = StoredArray(name, shape, dtype, read)
    if size < origin + offset + shape[0] * shape[1] * dtype.itemsize:
        raise ValueError("it is cut short")
    return array


def _open_npy(path: str, origin: int = 0) -> StoredArray:
    return _npy_stream(path, lambda: open(path, "rb"), origin, os.path.getsize(path))


def _open_npz(path: str) -> StoredArray:
    with zipfile.ZipFile(path) as archive:
        members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
    entry = members[choose_array(path, list(members))]
    if entry.compress_type == zipfile.ZIP_STORED:  # a plain .npy after the member's header, so any row is a seek away
        with open(path, "rb") as file:
            file.seek(entry.header_offset + 26)
            start = entry.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
        return _open_npy(path, start)

    @contextmanager
    def open_member() -> Iterator[IO[bytes]]:
        # Reaching a row means inflating all before it. Keeping the stream makes reading block after block linear.
        if getattr(_last_inflated, "member", None) is not entry:
            with zipfile.ZipFile(path) as archive:
                _last_inflated.stream, _last_inflated.member = archive.open(entry), entry
        yield _last_inflated.stream

    return _npy_stream(path, open_member, 0, entry.file_size)


def _open_torch(path: str) -> StoredArray:
    import pickle

    import torch

    with open(path, "rb") as file:
        if not zipfile.is_zipfile(file):
            raise TadkitError(
                f"{path}: this is not a whole PyTorch file, or is in the format from before PyTorch 1.6, which cannot "
                "be loaded safely. If you trust it, load it and save it again with torch.save."
            )

    def load() -> torch.Tensor:
        try:
            content = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        except pickle.UnpicklingError:
            raise TadkitError(
                f"{path}: holds more than tensors, and loading it could run code. Save the tensor alone."
            ) from None
        if isinstance(content, dict):
            content = content[choose_array(path, [key for key in content if isinstance(key, str)])]
        if not isinstance(content, torch.Tensor):
            raise TadkitError(f"{path}: holds a {type(content).__name__}. Save one tensor of (rows, channels).")
        return content.detach()

    def to_numpy(tensor: torch.Tensor) -> np.ndarray:
        return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy().copy()

    with warnings.catch_warnings(action="ignore"):
        tensor = load()
    dtype = to_numpy(tensor.new_empty(0)).dtype
    return StoredArray(path, tuple(tensor.shape), dtype, lambda start, stop: to_numpy(load()[start:stop]))


def _refuse_tracks(path: str) -> NoReturn:
    raise TadkitError(
        f"{path}: holds pose tracks, but the config or model is for plain features. Use one that `tadkit init` made "
        "from such files."
    )


def _open_single_hdf5(path: str) -> StoredArray:
    if tracker_reader(Path(path)):
        _refuse_tracks(path)
    return hdf5_entry(open_hdf5(path), "/")


def _open_csv(path: str) -> StoredArray:
    if tracker_reader(Path(path)):
        _refuse_tracks(path)
    shape = _parsed_csv(path).shape
    return StoredArray(path, shape, np.dtype(np.float64), lambda start, stop: _parsed_csv(path)[start:stop].copy())


def _parsed_csv(path: str) -> np.ndarray:
    status = os.stat(path)
    return _read_csv_once(path, status.st_size, status.st_mtime_ns)


@functools.lru_cache(maxsize=2)  # text has no seeking, so reading block after block would be quadratic
def _read_csv_once(path: str, *version: int) -> np.ndarray:
    return read_number_table(Path(path))


_OPENERS: dict[str, Callable[[str], StoredArray]] = {
    ".npy": _open_npy,
    ".npz": _open_npz,
    ".pt": _open_torch,
    ".pth": _open_torch,
    ".csv": _open_csv,
    ".slp": _refuse_tracks,
    **dict.fromkeys(HDF5_SUFFIXES, _open_single_hdf5),
}
FEATURE_SUFFIXES = tuple(_OPENERS)
