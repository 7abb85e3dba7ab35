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
from ..config.identity import Affects, settings
from ..datasets import read_annotations
from ..datasets.features.store import missing_data
from ..evaluation.results import METRICS
from ..files import read_versioned, sha256, write_json
from .source_code import plugin_files, source_digests, source_files

FORMAT_VERSION = 1
_RECORD = ".study.json"  # hidden, because training wants a folder that looks unused


@dataclass(frozen=True)
class KeyedFolder:
    """A folder that is named after the settings, files and code that its content comes from."""

    folder: Path
    settings: Mapping[str, Any]

    def record(self) -> None:
        write_json(self.folder / _RECORD, {"format_version": FORMAT_VERSION, "settings": self.settings})


class Fingerprints:
    """Short digests of the source code, and of the files that a config names. Each set of files is looked at once."""

    def __init__(self) -> None:
        self._known: dict[str, str] = {}
        self.training_code = digest(source_digests(source_files(scoring=False)))
        self.scoring_code = digest(source_digests(source_files(scoring=True)))

    def training(self, cfg: Config) -> str:
        data = cfg.dataset
        key = repr((data.json_file, data.feat_folder, data.file_prefix, data.file_ext, cfg.train_cfg.init_from))
        if key not in self._known:
            annotations = [_content(path) for path in _files(data.json_file, "dataset.json_file")]
            stamps = [_stamp(path) for path in _feature_files(cfg)]
            start = _files(cfg.train_cfg.init_from, "train_cfg.init_from")
            self._known[key] = digest([annotations, stamps, [_stamp(path) for path in start]])
        return digest([self._known[key], self._plugins(cfg)])

    def _plugins(self, cfg: Config) -> str:
        if (key := repr([plugin.name for plugin in cfg.plugins])) not in self._known:
            self._known[key] = digest(source_digests(plugin_files(cfg)))
        return self._known[key]

    def scoring(self, cfg: Config) -> str:
        path = cfg.test_cfg.ext_score_file
        if (key := repr(path)) not in self._known:
            self._known[key] = digest([_content(file) for file in _files(path, "test_cfg.ext_score_file")])
        return self._known[key]


def training_place(cfg: Config, runs: Path, files: Fingerprints, fold: str | None = None) -> KeyedFolder:
    """`fold` names the videos that are held out."""
    key = {**settings(cfg, Affects.WEIGHTS), "files": files.training(cfg), "code": files.training_code, "fold": fold}
    return KeyedFolder(runs / f"run_{digest(key)}", key)


def scoring_place(cfg: Config, run: Path, files: Fingerprints) -> KeyedFolder:
    key = {**settings(cfg, Affects.SCORES), "files": files.scoring(cfg), "code": files.scoring_code}
    return KeyedFolder(run / f"scores_{digest(key)}", key)


def measurement_key(cfg: Config, scores: Path) -> str:
    """Efficiency depends on all that a score does, and on the keys that only change the speed."""
    return digest([scores.parent.name, scores.name, settings(cfg, Affects.SPEED)])


def count_of_other_code(runs: Path, files: Fingerprints) -> int:
    """The finished runs in the folder that other source code has scored. Release 0.1.0 recorded no code."""
    others = set()
    for record in runs.glob(f"run_*/scores_*/{_RECORD}"):
        if record.with_name(METRICS).exists():
            stored = read_versioned(record, FORMAT_VERSION).get("settings")
            if not isinstance(stored, dict) or stored.get("code") != files.scoring_code:
                others.add(record.parents[1])
    return len(others)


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
    return [path.name, sha256(path)]


def _stamp(path: str | Path) -> list[int] | None:
    """Size and time of change: reading all features would take minutes."""
    try:
        status = os.stat(path)
    except OSError, ValueError:  # opening the data set explains a missing file
        return None
    return [status.st_size, status.st_mtime_ns]
