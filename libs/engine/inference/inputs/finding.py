"""Which videos the paths that a user names stand for: video files, feature files, their parts, and folders."""

import logging
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ....config.dataset import DatasetConfig, as_list
from ....datasets.features.arrays import FEATURE_SUFFIXES, HDF5_SUFFIXES, open_array, open_hdf5
from ....datasets.features.naming import COMPANIONS, STREAMS
from ....datasets.features.recordings import holds_tracks
from ....datasets.features.store import check_id
from ....errors import TadkitError, first_few
from ....formats.poses import best_file, by_video, video_name
from ....formats.sensor_tables import sensor_header
from ....names import VIDEO_SUFFIXES
from ....video import MANIFEST, find_videos
from ....video.sources import files_beside_videos

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Input:
    """One video: its file, or the files of its features in the order in which they are joined."""

    id: str
    paths: tuple[Path, ...]
    entry: str | None = None  # in an HDF5 file that holds several videos

    @property
    def is_video(self) -> bool:
        return self.paths[0].suffix.lower() not in FEATURE_SUFFIXES


def find_inputs(paths: Iterable[str | Path], data: DatasetConfig) -> tuple[list[Input], list[str]]:
    """The videos, each once, and a message for each path that gives none."""
    inputs: dict[str, Input] = {}
    problems = []
    folders = as_list(data.feat_folder)
    for path in map(Path, paths):
        try:
            items = [item for file in _files(path, data) for item in _inputs_of(file, data)]
        except TadkitError as error:
            problems.append(str(error))
            continue
        for item in items:
            try:
                first = inputs.setdefault(check_id(item.id), item)
            except TadkitError as error:
                problems.append(f"{str(item.paths[0])!a}: {error}")
                continue
            if first is item or set(map(os.path.realpath, item.paths)) <= set(map(os.path.realpath, first.paths)):
                continue
            if len(folders) > 1 and not (first.is_video or item.is_video):
                inputs[item.id] = replace(first, paths=_in_order(first.paths + item.paths, folders))
            else:
                problems.append(f"{item.paths[0]}: {first.paths[0]} has the id '{item.id}' too. Rename one of them.")
    return list(inputs.values()), problems


def _files(path: Path, data: DatasetConfig) -> list[Path]:
    """A folder stands for its videos or for its feature files, whichever the model can use. The rest is named."""
    if not path.exists():
        raise TadkitError(f"{path}: there is no such file or folder. Check the path.")
    if not path.is_dir():
        return [] if _is_companion(path) else [path]
    try:
        entries = sorted(file for file in path.iterdir() if file.name[0] != "." and not _is_companion(file))
    except OSError as error:
        raise TadkitError(f"{path}: cannot be read ({error.strerror}). Check the folder.") from None
    files = _recordings(entries, data) if data.pose or data.sensor else _feature_files(entries, data)
    if files:
        kind, skipped = "feature files", sorted(set(entries) - set(files))
    elif data.extractor or _has_videos(entries):
        files = find_videos([path])
        kind, skipped = "videos", files_beside_videos(path)
    else:
        raise TadkitError(f"{path}: the folder has no feature files ({', '.join(FEATURE_SUFFIXES)}). Check the path.")
    if skipped:
        # Those that could have been read come first, since only a few are named.
        skipped.sort(key=lambda file: file.suffix.lower() not in (*FEATURE_SUFFIXES, *VIDEO_SUFFIXES))
        names = first_few([str(file.relative_to(path)) for file in skipped], 20)
        _log.warning(f"{path}: took its {kind}, and skipped {names}.")
    return files


def _feature_files(entries: list[Path], data: DatasetConfig) -> list[Path]:
    """Those of a folder that the model can use. There are none if the folder stands for its videos."""
    if data.extractor and _has_videos(entries):
        return []
    files = [file for file in entries if file.suffix.lower() in FEATURE_SUFFIXES]
    # A CSV file beside other features or videos holds labels or earlier results.
    arrays = [file for file in files if file.suffix.lower() != ".csv"]
    if not (arrays or data.extractor or _has_videos(entries)):
        arrays = files
    return [file for file in arrays if file.stem.endswith(tuple(_marks(data)))] or arrays


def _recordings(entries: list[Path], data: DatasetConfig) -> list[Path]:
    """One file of pose tracks for each video, or the sensor tables. A damaged file stays, so that it is named."""

    def is_usable(file: Path) -> bool:
        with suppress(TadkitError, OSError):
            return sensor_header(file, data.sensor.time_column) is not None if data.sensor else holds_tracks(file)
        return True

    if data.sensor:
        tables = [file for file in entries if file.suffix.lower() == ".csv"]
        return list(filter(is_usable, tables)) or tables
    groups = [list(filter(is_usable, files)) for files in by_video(entries).values()]
    return [best_file(files) for files in groups if files]


def _has_videos(entries: list[Path]) -> bool:
    return any(file.suffix.lower() in VIDEO_SUFFIXES for file in entries)


def _is_companion(path: Path) -> bool:
    """Whether the file only describes the features beside it."""
    return path.name == MANIFEST or any(
        path.name.endswith(ending) and path.with_name(path.name.removesuffix(ending) + stream + ".npy").exists()
        for ending in COMPANIONS
        for stream in (*STREAMS, "")
    )


def _inputs_of(path: Path, data: DatasetConfig) -> list[Input]:
    prefix = data.file_prefix or ""
    if path.suffix.lower() not in FEATURE_SUFFIXES:
        return [Input(path.stem, (path,))]
    if data.pose or data.sensor:
        name = video_name(path) if data.pose else path.stem
        return [Input(name.removeprefix(prefix).removesuffix(_marks(data)[0]), (path,))]
    if path.suffix.lower() in HDF5_SUFFIXES and not _width(path):
        with suppress(TadkitError), open_hdf5(path) as file:  # a broken file is named when its turn comes
            if len(file) > 1 and not holds_tracks(path):
                return [Input(key.removeprefix(prefix), (path,), key) for key in file]
    stem, parts = split_name(path, data)
    return [Input(stem.removeprefix(prefix), parts)]


def split_name(path: Path, data: DatasetConfig) -> tuple[str, tuple[Path, ...]]:
    """What the names of a video's feature files start with, and all those files, given one of them."""
    for marks in (_marks(data), STREAMS):
        mark = max(filter(path.stem.endswith, marks), key=len, default="")
        if mark and (marks is not STREAMS or _width(path) != data.width):
            stem = path.stem.removesuffix(mark)
            return stem, tuple(path.with_name(stem + each + path.suffix) for each in marks)
    return path.stem, (path,)


def _marks(data: DatasetConfig) -> list[str]:
    """`dataset.file_ext` without the format: `_rgb` for `_rgb.npy`."""
    return [extension.rpartition(".")[0] for extension in as_list(data.file_ext)]


def _width(path: Path) -> int:
    with suppress(TadkitError):
        return open_array(path).shape[1]
    return 0


def _in_order(paths: tuple[Path, ...], folders: Sequence[str]) -> tuple[Path, ...]:
    """As in training if the folders have the names that they had then; otherwise as given."""
    names = [Path(folder).name for folder in folders]
    if all(path.absolute().parent.name in names for path in paths):
        return tuple(sorted(paths, key=lambda path: names.index(path.absolute().parent.name)))
    return paths
