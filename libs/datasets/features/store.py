"""Where each video's feature files are."""

import os
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from ...config.dataset import DatasetConfig, as_list
from ...errors import TadkitError
from ...formats.manifest import read_manifest
from ...formats.poses import by_video
from .arrays import Filmed, StoredArray, hdf5_entry, open_array, open_collection, reading
from .recordings import open_recording, track_file

_ACTIONFORMER = "https://github.com/happyharrycn/actionformer_release"
_ARCHIVES = {
    "thumos": "thumos.tar.gz",
    "anet_1.3": "anet_1.3.tar.gz",
    "epic_kitchens": "epic_kitchens.tar.gz",
}


class FeatureStore:
    """A video has one array per folder and extension: `<folder>/<prefix><id><extension>`.

    A "folder" that is a file is an HDF5 file, with the entries `<prefix><id>`.
    """

    def __init__(self, folders: str | list[str], prefix: str | None, extensions: str | list[str]) -> None:
        self.folders, self.prefix, self.extensions = as_list(folders), prefix or "", as_list(extensions)
        for folder in self.folders:
            if not os.path.exists(folder):
                raise missing_data(folder, "dataset.feat_folder")
        self._hdf5 = {folder: open_collection(folder) for folder in self.folders if not os.path.isdir(folder)}

    @staticmethod
    def of(data: DatasetConfig) -> FeatureStore:
        if data.pose or data.sensor:
            return RecordingStore(data)
        if data.train_extractor.enabled:
            return FilmStore(data)
        return FeatureStore(data.feat_folder, data.file_prefix, data.file_ext)

    def missing(self, video: str) -> list[str]:
        """The files or entries of this video that do not exist."""
        absent = []
        for folder, name in self._places(video):
            if folder in self._hdf5:
                if name not in self._hdf5[folder]:
                    absent.append(f"{folder}, entry '{name}'")
            elif not os.path.isfile(path := os.path.join(folder, name)):
                absent.append(path)
        return absent

    def open(self, video: str, fps: float | None = None) -> list[StoredArray]:
        """`fps` is the video's own, on which the channels that are derived from pose tracks depend."""
        return [
            hdf5_entry(self._hdf5[folder], name) if folder in self._hdf5 else open_array(os.path.join(folder, name))
            for folder, name in self._places(video)
        ]

    def _places(self, video: str) -> list[tuple[str, str]]:
        stem = self.prefix + check_id(video)
        return [
            (folder, stem + extension)
            for folder in self.folders
            for extension in ([""] if folder in self._hdf5 else self.extensions)
        ]


class RecordingStore(FeatureStore):
    """A folder of pose tracks or sensor tables. A tracker's file is found by the video's name within its own."""

    def __init__(self, data: DatasetConfig) -> None:
        super().__init__(data.feat_folder, data.file_prefix, data.file_ext)
        self._data, folder = data, Path(self.folders[0])
        if self._hdf5:
            raise TadkitError(f"{folder}: this is a single file. Give the folder that has a file for each recording.")
        has_mark = self.extensions[0].rfind(".") > 0  # as in `_pose.npy`, which says exactly what the files are called
        with reading(folder):
            self._tracks = by_video(sorted(folder.iterdir())) if data.pose and not has_mark else {}

    def open(self, video: str, fps: float | None = None) -> list[StoredArray]:
        folder, name = self._places(video)[0]
        files = self._tracks.get(self.prefix + video)
        return [open_recording(track_file(files) if files else Path(folder, name), self._data, fps)]

    def missing(self, video: str) -> list[str]:
        return [] if self.prefix + video in self._tracks else super().missing(video)


class FilmStore(FeatureStore):
    """A folder that `tadkit extract` has filled. Its manifest says where each video is."""

    def __init__(self, data: DatasetConfig) -> None:
        self._folder = folder = as_list(data.feat_folder)[0]
        assert data.extractor is not None
        self._command = f"tadkit extract VIDEOS --out {folder} {data.extractor.as_options()}"
        if (manifest := read_manifest(folder)) is None:
            raise TadkitError(f"{folder}: training the extractor starts from its features. Run: {self._command}")
        super().__init__(folder, data.file_prefix, data.file_ext)
        self._records = manifest.videos

    def open(self, video: str, fps: float | None = None) -> list[StoredArray]:
        remedy = f"If the videos have moved or changed, run: {self._command}"
        if (record := self._records.get(self.prefix + video)) is None:
            raise TadkitError(f"{self._folder}: it does not say where the video '{video}' is. Run: {self._command}")
        if not (path := Path(record.source)).is_file():
            raise TadkitError(f"{path}: not found, and a trained extractor reads the video itself. {remedy}")
        with reading(path):
            if not record.describes(path):
                raise TadkitError(f"{path}: this is not the video that was extracted. Put that back. {remedy}")
        return [replace(part, filmed=Filmed(path)) for part in super().open(video, fps)]


def check_id(video: str) -> str:
    """An id becomes a file name. It may name a subfolder, but never a place outside the folder."""
    if not video.replace("_", "").replace("-", "").isalnum():
        path = PureWindowsPath(video)  # splits at both kinds of slash
        if path.root or ".." in path.parts or (path.drive and os.name == "nt"):
            raise TadkitError(f"the video id {video!r:.80} leads outside the feature folder. Use the file's name.")
        if any(letter < " " or "\ud800" <= letter <= "\udfff" for letter in video):
            raise TadkitError(f"the video id {video!r:.80} holds a control character. Use the file's name.")
    return video


def missing_data(path: str | Path, key: str) -> TadkitError:
    """The error for the config key `key`, whose `path` does not exist."""
    parts = Path(path).parts
    advice = f"Check {key}, or make a config for your own data with `tadkit init`."
    for depth, part in enumerate(parts):
        home = Path(*parts[:depth])
        if part == "ego4d":
            advice = f"Prepare Ego4D as {_ACTIONFORMER} describes, put it in {home / part}, or change {key}."
        elif part in _ARCHIVES:
            advice = f"Download {_ARCHIVES[part]} from {_ACTIONFORMER} and unpack it in {home}, or change {key}."
    return TadkitError(f"{path}: no such file or folder. {advice} See data/README.md.")
