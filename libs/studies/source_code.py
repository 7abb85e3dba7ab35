"""The source code that a run's weights and scores depend on."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from .. import plugins
from ..config import Config

PACKAGE = Path(__file__).resolve().parents[1]
_SUFFIXES = (".py", ".cpp", ".cu", ".h")
# Folders are listed by what they cannot change, so that a new one counts until somebody decides otherwise.
_WITHOUT_EFFECT = ("cli", "configs", "project", "report", "studies")
_SCORING_ONLY = ("evaluation",)


def source_files(*, scoring: bool) -> dict[str, Path]:
    """The files that can affect training, or with `scoring` a score too, by names that hold wherever they lie."""
    left_out = _WITHOUT_EFFECT if scoring else (*_WITHOUT_EFFECT, *_SCORING_ONLY)
    files = {}
    for path in PACKAGE.rglob("[!.]*"):
        name = path.relative_to(PACKAGE)
        if path.suffix in _SUFFIXES and name.parts[0] not in left_out:
            files[name.as_posix()] = path
    return files


def plugin_files(cfg: Config) -> dict[str, Path]:
    """Those of the plug-ins that the config uses, so that editing one leaves the other runs alone."""
    return {
        f"{plugin.name} {number}": path
        for plugin in cfg.plugins
        for number, path in enumerate(plugins.source_files(plugin.module))
    }


def source_digests(files: Mapping[str, Path]) -> dict[str, str]:
    """Of each file's content. Line ends do not count, since Git may convert them."""
    return {name: hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest() for name, path in files.items()}
