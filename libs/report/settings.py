"""The runs' configs as texts to compare. A page is passed on, so a path shows no more of itself than it must."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

from ..config import load_config, read_yaml
from ..errors import TadkitError
from ..formats.run_folder import CONFIG

_HOMES = ("home", "Users")  # the folders that hold one folder for each user
_LEAST_PARTS = 2


def read_settings(folder: Path) -> dict[str, Any] | None:
    """The folder's config, if it has one. Paths in a project become absolute, since two projects have the same ones."""
    if not (folder / CONFIG).exists():
        return None
    try:
        return load_config(folder.resolve() / CONFIG).model_dump(mode="json")
    except TadkitError:  # it has keys that this installation does not know, which can still be compared
        return read_yaml(folder / CONFIG)


def setting_texts(configs: Sequence[Mapping[str, Any]]) -> list[dict[str, str]]:
    """Each config's values by dotted key. Paths that differ get texts that differ."""
    flat = [dict(_flatten(config)) for config in configs]
    texts: list[dict[str, str]] = [{} for _ in flat]
    for key in dict.fromkeys(key for values in flat for key in values):
        short = _shortened([path for values in flat for path in _paths(values.get(key))])
        for values, column in zip(flat, texts, strict=True):
            if key in values:
                column[key] = _text(values[key], short)
    return texts


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        elif key != "output_folder":
            yield f"{prefix}{key}", value


def _paths(value: Any) -> list[PurePath]:
    if isinstance(value, list):
        return [path for item in value for path in _paths(item)]
    return [PurePath(value)] if isinstance(value, str) and PurePath(value).is_absolute() else []


def _shortened(paths: Sequence[PurePath]) -> dict[PurePath, str]:
    """As many last parts as tell the paths apart. Those that differ only in their home folder get numbers."""
    parts = {path: _outside_home(path) for path in paths}
    depth = _LEAST_PARTS
    while len({each[-depth:] for each in parts.values()}) < len(set(parts.values())):
        depth += 1
    short = {}
    for path, own in parts.items():
        alike = [other for other in parts if parts[other] == own]
        number = f" (place {alike.index(path) + 1})" if len(alike) > 1 else ""
        short[path] = "/".join(("…", *own[-depth:])) + number
    return short


def _outside_home(path: PurePath) -> tuple[str, ...]:
    """The parts after a user's home folder, or after any folder with the name of this user's."""
    parts, own_home = path.parts, os.path.basename(os.path.expanduser("~"))
    for n in reversed(range(1, len(parts))):
        if parts[n - 1] in _HOMES or parts[n] == own_home:
            return parts[n + 1 :]
    return parts[1:]


def _text(value: Any, short: Mapping[PurePath, str]) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_text(item, short) for item in value)}]"
    if isinstance(value, str):
        return short.get(PurePath(value), value)
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
