"""Where each video's feature files are."""

import os
from pathlib import Path, PureWindowsPath

from ...config.dataset import as_list
from ...errors import TadkitError
from .arrays import StoredArray, hdf5_entry, open_array, open_collection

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

    def open(self, video: str) -> list[StoredArray]:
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
