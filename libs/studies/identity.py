"""What decides a run's result, and the folder that is named after it."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..config import Config
from ..config.dataset import as_list
from ..config.identity import dotted
from ..datasets import read_annotations
from ..datasets.features.store import missing_data
from ..errors import TadkitError
from ..files import read_versioned, write_json

FORMAT_VERSION = 1
_RECORD = ".study.json"  # hidden, because training wants a folder that looks unused


@dataclass(frozen=True)
class KeyedFolder:
    """A folder, and the settings and files that its content comes from."""

    folder: Path
    settings: Mapping[str, Any]

    def is_free(self) -> bool:
        """Whether no other settings have claimed the folder. A key that only one version of tadkit has is ignored."""
        if not (self.folder / _RECORD).exists():
            return True
        stored = read_versioned(self.folder / _RECORD, FORMAT_VERSION).get("settings")
        return isinstance(stored, dict) and all(stored.get(key, value) == value for key, value in self.settings.items())

    def claim(self) -> None:
        if not self.is_free():
            raise TadkitError(f"{self.folder}: it was taken for other settings meanwhile. Run the study again.")
        write_json(self.folder / _RECORD, {"format_version": FORMAT_VERSION, "settings": self.settings})


class Fingerprints:
    """Short digests of the files that a config names. Each set of files is looked at once."""

    def __init__(self) -> None:
        self._known: dict[str, str] = {}

    def training(self, cfg: Config) -> str:
        data = cfg.dataset
        key = repr((data.json_file, data.feat_folder, data.file_prefix, data.file_ext, cfg.train_cfg.init_from))
        if key not in self._known:
            if not os.path.exists(data.json_file):
                raise missing_data(data.json_file, "dataset.json_file")
            stamps = [_stamp(path) for path in _feature_files(cfg)]
            start = _files(cfg.train_cfg.init_from, "train_cfg.init_from")
            annotations = [_content(path) for path in _files(data.json_file, "dataset.json_file")]
            self._known[key] = digest([annotations, stamps, [_stamp(path) for path in start]])
        return self._known[key]

    def scoring(self, cfg: Config) -> str:
        path = cfg.test_cfg.ext_score_file
        if (key := repr(path)) not in self._known:
            self._known[key] = digest([_content(file) for file in _files(path, "test_cfg.ext_score_file")])
        return self._known[key]


def training_place(cfg: Config, runs: Path, files: Fingerprints) -> KeyedFolder:
    ignored: dict[str, Any] = {"output_folder": True, "devices": True, "test_cfg": True}
    if not cfg.train_cfg.bma.active:  # then its settings change nothing, and all sweeps share one baseline
        ignored["train_cfg"] = {"bma"}
    return _place(runs, "run", cfg, files.training(cfg), exclude=ignored)


def scoring_place(cfg: Config, run: Path, files: Fingerprints) -> KeyedFolder:
    return _place(run, "scores", cfg, files.scoring(cfg), include={"test_cfg"})


def _place(parent: Path, kind: str, cfg: Config, files: str, **keys: Any) -> KeyedFolder:
    """Named after the settings that are not defaults, so that a run outlasts an upgrade that adds a key.

    If an upgrade has changed a default, that folder's record disagrees, and the name comes from all settings.
    """
    chosen, settings = (
        dotted(cfg.model_dump(mode="json", exclude_defaults=short, **keys)) | {"files": files}
        for short in (True, False)
    )
    place = KeyedFolder(parent / f"{kind}_{digest(chosen)}", settings)
    return place if place.is_free() else KeyedFolder(parent / f"{kind}_{digest(settings)}", settings)


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def _feature_files(cfg: Config) -> list[str]:
    data = cfg.dataset
    folders, extensions = as_list(data.feat_folder), as_list(data.file_ext)
    ids = read_annotations(data.json_file).videos
    names = [f"{data.file_prefix or ''}{video}{extension}" for video in ids for extension in extensions]
    return [
        path
        for folder in folders
        for path in ([os.path.join(folder, name) for name in names] if os.path.isdir(folder) else [folder])
    ]


def _files(path: str | None, key: str) -> list[Path]:
    """The file, or those in the folder."""
    if path is None:
        return []
    if not os.path.exists(path):
        raise missing_data(path, key)
    return sorted(file for file in Path(path).glob("[!.]*") if file.is_file()) if os.path.isdir(path) else [Path(path)]


def _content(path: Path) -> list[str]:
    with path.open("rb") as file:
        return [path.name, hashlib.file_digest(file, "sha256").hexdigest()]


def _stamp(path: str | Path) -> list[int] | None:
    """Size and time of change: reading all features would take minutes."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):  # opening the data set explains a missing file
        return None
    return [status.st_size, status.st_mtime_ns]
