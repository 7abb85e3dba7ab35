"""The features of videos that were predicted lately, so that predicting one again need not extract them again.

An entry is one file, named by the hash of all that decides its content. It appears whole or not at all, and never
changes, so parallel commands need no lock. Its time of modification is that of its last use. No fault of the cache
reaches the caller: what cannot be read is a miss, and what cannot be written is left out.
"""

import hashlib
import json
import logging
import math
import os
import shutil
import struct
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import TadkitError
from ..files import atomic_path

log = logging.getLogger(__name__)

FORMAT_VERSION = 1  # also to be raised by any change to the values that the extractor gives
DEFAULT_GB = 2.0
MAX_ENTRIES = 10_000  # each write lists them all
_SPARED_BYTES = 10**9  # of the disk, for the prediction's own files
_SUFFIX = ".tadkit-features"
_HEADER = struct.Struct("<QQdQ")  # rows, width, duration, and a checksum of those and of the values


class ExtractedVideo(NamedTuple):
    features: np.ndarray  # (rows, width) float32
    duration: float  # seconds


def cache_key(facts: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps([FORMAT_VERSION, facts], sort_keys=True).encode()).hexdigest()


class FeatureCache:
    def __init__(self, folder: Path, max_bytes: int) -> None:
        self.folder, self.max_bytes = folder, max_bytes
        self._fault_announced = False

    @classmethod
    def from_environment(cls) -> FeatureCache | None:
        """None if it is turned off, or if the user has no home folder."""
        size = os.environ.get("TADKIT_CACHE_GB") or DEFAULT_GB
        try:
            max_bytes = math.floor(float(size) * 1e9)
        except ValueError, OverflowError:
            max_bytes = -1
        if max_bytes < 0:
            raise TadkitError(f"TADKIT_CACHE_GB is '{size}'. Give a number of gigabytes, such as 0.5, or 0 for none.")
        usual = os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "tadkit")
        root = os.path.expanduser(os.environ.get("TADKIT_CACHE_DIR") or usual)
        if not max_bytes or root.startswith("~"):
            return None
        return cls(Path(root).absolute() / f"features-{_user()}", max_bytes)

    def get(self, key: str) -> ExtractedVideo | None:
        """The features are mapped, not read, so a long video takes no memory."""
        path = self.folder / (key + _SUFFIX)
        try:
            self._check_private()
            with path.open("rb") as file:
                rows, width, duration, checksum = _HEADER.unpack(file.read(_HEADER.size))
                values = np.memmap(file, np.float32, "r", offset=_HEADER.size)
            video = ExtractedVideo(values.reshape(rows, width), duration)
        except OSError, ValueError, struct.error:
            return None
        if _checksum(video) != checksum:
            return None
        with suppress(OSError):
            os.utime(path)
        return video

    def put(self, key: str, video: ExtractedVideo) -> None:
        size = _HEADER.size + video.features.nbytes
        if size > self.max_bytes:
            log.info("These features are not cached: they are larger than TADKIT_CACHE_GB allows.")
            return
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            self._check_private()
            self._trim(self.max_bytes - size)
            if shutil.disk_usage(self.folder).free < size + _SPARED_BYTES:
                raise OSError("the disk is nearly full")
            with atomic_path(self.folder / (key + _SUFFIX)) as partial, partial.open("wb") as file:
                file.write(_HEADER.pack(*video.features.shape, video.duration, _checksum(video)))
                file.write(video.features.data)
            self._trim(self.max_bytes)  # another command may have taken the same room
        except (OSError, TadkitError) as error:
            if not self._fault_announced:
                log.info("Features are not cached in %s (%s). TADKIT_CACHE_DIR moves the cache.", self.folder, error)
            self._fault_announced = True

    def _check_private(self) -> None:
        """Features tell much about a video, and whoever could write here would decide what is predicted."""
        if os.name != "posix":
            return
        status = self.folder.stat()
        if status.st_uid != _user() or status.st_mode & 0o077:
            raise OSError("other users have access to it")

    def _trim(self, max_bytes: int) -> None:
        """Remove the entries that were used longest ago, until the rest fit."""
        entries = []
        for path in self.folder.glob("[0-9a-f]" * 64 + _SUFFIX):
            with suppress(FileNotFoundError):  # another command has just removed it
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        total = 0
        for count, (_, size, path) in enumerate(sorted(entries, reverse=True), 1):
            total += size
            if total > max_bytes or count > MAX_ENTRIES:
                with suppress(OSError):  # Windows keeps a file that is in use
                    path.unlink()


def _checksum(video: ExtractedVideo) -> int:
    return zlib.crc32(video.features.data, zlib.crc32(_HEADER.pack(*video.features.shape, video.duration, 0)))


def _user() -> int:
    return os.getuid() if hasattr(os, "getuid") else 0
