"""Finding the video files among the paths that a user names."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..errors import TadkitError
from ..names import VIDEO_SUFFIXES


class BadVideo(TadkitError):
    """A fault of one video file, which need not stop the work on others."""


def find_videos(paths: Iterable[str | Path]) -> list[Path]:
    """The files named, and the videos in the folders named and below them. A video's id is its file's stem."""
    by_id: dict[str, Path] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise TadkitError(f"{path}: there is no such file or folder. Check the path.")
        videos = sorted(filter(_is_video, _search(path, set()))) if path.is_dir() else [path]
        if not videos:
            raise TadkitError(
                f"{path}: the folder has no videos. Their names must end in .mp4, .mov, .avi or the like."
            )
        for video in videos:
            # Ids name files, and some file systems ignore letter case.
            first = by_id.setdefault(video.stem.casefold(), video)
            if first != video and (first.stem != video.stem or first.resolve() != video.resolve()):
                raise TadkitError(f"{first} and {video} would both have the id '{video.stem}'. Rename one of them.")
    return list(by_id.values())


def files_beside_videos(folder: Path) -> list[Path]:
    """The files in and below the folder that `find_videos` leaves out, hidden ones aside."""
    return [file for file in _search(folder, set()) if not _is_video(file)]


def file_version(path: Path) -> tuple[int, ...]:
    """Changes when the file is written or replaced, even by a copy that keeps its size and its date."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _search(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Follows links, but enters each folder once. Hidden names are left out: macOS puts `._a.mp4` beside `a.mp4`."""
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    with os.scandir(folder) as listing:
        entries = sorted((entry.name, entry.is_dir()) for entry in listing if not entry.name.startswith("."))
    for name, is_folder in entries:
        if is_folder:
            yield from _search(folder / name, visited)
        else:
            yield folder / name
