"""For `tadkit init`: whether a folder of features holds pose tracks or sensor tables."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..config import Config, validate
from ..config.dataset import DatasetConfig
from ..datasets.features.arrays import reading
from ..datasets.features.naming import discover_naming
from ..datasets.features.recordings import holds_tracks, track_file
from ..datasets.features.store import FeatureStore
from ..errors import TadkitError
from ..formats.annotations.collector import Collector
from ..formats.manifest import read_manifest
from ..formats.poses import by_video
from ..formats.sensor_tables import sensor_header
from ..names import respellings
from ..structures import Annotations
from .features import Sampling
from .poses import pose_keys
from .sensors import Clock, sensor_keys

_SAMPLE = 5  # files that are looked into, to tell their kind


@dataclass(frozen=True)
class Recordings:
    are_poses: bool
    files: dict[str, Path]  # by video
    naming: dict[str, str]  # `feat_folder`, `file_ext` and perhaps `file_prefix`

    def config_keys(
        self, annotations: Annotations, sampling: Sampling, clock: Clock, earlier: Config | None
    ) -> dict[str, Any]:
        """All that `dataset` says about the files. `earlier` is a config that stays, or the one to fine-tune."""
        folder, data = self.naming["feat_folder"], earlier.dataset if earlier else None
        kind = "pose tracks" if self.are_poses else "sensor tables"
        if sampling.stride not in (None, 1) or sampling.window not in (None, 1):
            raise TadkitError(f"{folder}: holds {kind}, whose rows are single frames. Leave out --stride and --window.")
        if data and not (data.pose if self.are_poses else data.sensor):
            raise TadkitError(
                f"{folder}: holds {kind}, but the checkpoint or the config in --out is for other features. "
                "Start a new project."
            )
        fps = sampling.fps or (data.default_fps if data else None)
        if self.are_poses:
            keys = pose_keys(self.files, annotations, fps, data.pose if data else None)
        else:
            keys = sensor_keys(self.files, annotations, fps, data.sensor if data else None, clock)
        return {**self.naming, "feat_stride": 1, "num_frames": 1, **keys}


def recording_store(keys: dict[str, Any]) -> FeatureStore:
    """For the result of `config_keys`."""
    return FeatureStore.of(validate(DatasetConfig, {"json_file": "", **keys}, "the new config"))


def find_recordings(
    collector: Collector, folders: Sequence[Path], sampling: Sampling, clock: Clock, earlier: Config | None
) -> Recordings | None:
    """None for plain features. Otherwise the videos' ids are respelt to match the files."""
    folder, recordings = folders[0], None
    has_grid = sampling.stride is not None or sampling.window is not None
    may_be_sensors = clock != Clock() or not has_grid  # with a stride or a window, a table is taken row by row
    if earlier is not None:
        may_be_sensors = earlier.dataset.sensor is not None
    if folder.is_dir():
        has_grid = has_grid or read_manifest(folder) is not None or (earlier is not None and not earlier.dataset.pose)
        recordings = _named_by_trackers(collector.ids, folder, has_grid) or _named_alike(collector.ids, folder)
    if recordings and not recordings.are_poses:
        has_clock = may_be_sensors and _most(list(recordings.files.values()), lambda file: _has_clock(file, clock))
        is_undescribed = not has_grid and earlier is None and clock == Clock()
        if is_undescribed and not has_clock and recordings.naming["file_ext"].endswith(".csv"):
            raise TadkitError(
                f"{folder}: the tables do not say where their rows lie in time. If they have a column of times, name "
                "it with --time-column. If each row is a frame, add --fps FPS --stride 1 --window 1."
            )
        recordings = recordings if has_clock else None
    if clock != Clock() and (recordings is None or recordings.are_poses):
        column = f"the column '{clock.column}'" if clock.column else "a column of times"
        raise TadkitError(f"{folder}: found no CSV files with {column}. Check --time-column, or leave out --time-*.")
    if recordings is None:
        return None
    if len(folders) > 1:
        raise TadkitError(f"{folder}: pose tracks and sensor tables cannot be joined with others. Give one folder.")
    collector.respell(recordings.files)
    return replace(recordings, naming={"feat_folder": str(folder.resolve()), **recordings.naming})


def _named_by_trackers(ids: list[str], folder: Path, has_grid: bool) -> Recordings | None:
    """With `has_grid`, other features are described, which then win if they lie beside the tracks."""
    groups = _by_annotated_video(ids, folder)
    if not _most(list(groups.values()), lambda files: (all if has_grid else any)(map(holds_tracks, files))):
        return None
    files = {video: track_file(group) for video, group in groups.items()}
    return Recordings(True, files, {"file_ext": next(iter(files.values())).suffix})


def _by_annotated_video(ids: list[str], folder: Path) -> dict[str, list[Path]]:
    with reading(folder):
        groups = by_video(sorted(folder.iterdir()))
    return {video: groups[video] for video in _among(ids, list(groups))}


def _named_alike(ids: list[str], folder: Path) -> Recordings | None:
    """Files with one prefix and one ending, as in `imu_<id>.csv`."""
    try:
        naming = discover_naming(folder, ids)
    except TadkitError:
        for video, group in _by_annotated_video(ids, folder).items():
            if group[0].stem.startswith(f"{video}DLC"):
                raise TadkitError(
                    f"{group[0]}: it is named like DeepLabCut's files, but has another header. "
                    "Give the file as DeepLabCut wrote it, with its column of frame numbers."
                ) from None
        raise
    if len(naming.extensions) > 1:
        return None
    keys = {"file_ext": naming.extensions[0]}
    if naming.prefix:
        keys["file_prefix"] = naming.prefix
    files = {video: folder / (naming.prefix + video + naming.extensions[0]) for video in _among(ids, naming.ids)}
    return Recordings(_most(list(files.values()), holds_tracks), files, keys)


def _among(ids: list[str], actual: list[str]) -> list[str]:
    """The annotated videos that have a file, spelt as it is."""
    spellings, present = respellings(ids, actual), set(actual)
    return [spellings.get(video, video) for video in ids if video in present or video in spellings]


def _has_clock(file: Path, clock: Clock) -> bool:
    with reading(file):
        return file.suffix.lower() == ".csv" and sensor_header(file, clock.column) is not None


def _most(items: list[Any], test: Callable[[Any], bool]) -> bool:
    """Whether `test` holds for at least half of a sample. A file that cannot be read has no say."""
    votes = []
    for item in items[:: len(items) // (_SAMPLE + 1) + 1]:
        with suppress(TadkitError):
            votes.append(test(item))
    return any(votes) and 2 * sum(votes) >= len(votes)
