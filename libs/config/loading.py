"""From a YAML file and overrides to a checked `Config`."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ..errors import TadkitError, suggest
from .schema import Config
from .tridet_release import from_tridet_release, is_tridet_release
from .yaml_files import parse_yaml, read_yaml

MAX_BASES = 32
_PACKAGE = Path(__file__).resolve().parents[1]
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"  # wheel, or clone
_PATH_KEYS = ("dataset.json_file", "dataset.feat_folder", "test_cfg.ext_score_file", "train_cfg.init_from")


def load_config(path: str | Path, overrides: Mapping[str, Any] | None = None) -> Config:
    """Read a config file, or a shipped config by its name. `overrides` maps dotted keys to values.

    Paths in the result are absolute. Those in the file start from its `root:`, if it has one. Otherwise they start
    from the working directory, as in ActionFormer, unless the annotation file is only found beside the config.
    """
    path = find_config(path)
    values: dict[str, Any] = {"output_folder": "ckpt"} | _inherit(path, MAX_BASES)
    annotations = str(_get(values, "dataset.json_file"))
    if root := values.pop("root", None):
        values = _anchor(values, root, (*_PATH_KEYS, "output_folder"))
    elif not os.path.exists(annotations) and os.path.exists(path.parent / annotations):
        values = _anchor(values, path.parent, _PATH_KEYS)
    for key, value in (overrides or {}).items():
        values = _set(values, key, value)
    values = _anchor(values, Path(), (*_PATH_KEYS, "output_folder"))
    return validate(Config, values, f"{path} with its overrides" if overrides else path)


def config_for(folder: Path, cfg: Config) -> dict[str, Any]:
    """`cfg` as the content of a file in the run `folder`. Paths in the project are relative, so that it can move."""
    values, project = cfg.model_dump(mode="json"), Path(cfg.output_folder).parent
    if folder.resolve().parent.parent != project.resolve():
        return values

    def relative(path: str) -> str:
        return Path(path).relative_to(project).as_posix() if Path(path).is_relative_to(project) else path

    return {"root": "../..", **_map_paths(values, relative, (*_PATH_KEYS, "output_folder"))}


def with_overrides(cfg: Config, overrides: Mapping[str, Any], source: object) -> Config:
    """`cfg`, which came from `source`, with other values for these dotted keys."""
    values = cfg.model_dump(mode="json")
    for key, value in overrides.items():
        values = _set(values, key, value)
    return validate(Config, values, f"{source} with its overrides")


def find_config(name: str | Path, folder: Path = Path()) -> Path:
    """The file `name` in `folder`, or `name/config.yaml`, or else the shipped config of that name."""
    for path in (folder / name, folder / name / "config.yaml", SHIPPED / name, SHIPPED / f"{name}.yaml"):
        if os.path.isfile(path):
            return path
    remedy = suggest(Path(name).stem, (file.stem for file in SHIPPED.glob("*.yaml"))) or " Check the path."
    raise TadkitError(f"{folder / name}: no such config file.{remedy}")


def parse_overrides(items: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` words from the command line. Values are read as YAML."""
    overrides = {}
    for item in items:
        key, equals, text = item.partition("=")
        if not key or not equals:
            raise TadkitError(f"--set {item}: expected KEY=VALUE, such as opt.epochs=10.")
        overrides[key] = parse_yaml(text, f"--set {item}", key)
    return overrides


def validate[Model: BaseModel](schema: type[Model], values: Any, source: object) -> Model:
    """Check `values`, and report every wrong key at once."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problems: dict[str, str] = {}
        for problem in error.errors():
            # A key that may have several types gives one error for each, located at the type's name.
            key = ".".join(str(part) for part in problem["loc"] if not _is_type_name(part))
            if problem["type"] == "value_error":
                text = str(problem["ctx"]["error"])
            elif problem["type"] == "missing":
                text = "this is required. Add it."
            elif problem["type"] == "model_type":
                text = "this is a section. Put lines of `key: value` under it."
            else:
                text = f"{problem['msg'].replace('Input', 'the value', 1)}, but it is {problem['input']!r:.60}."
            problems.setdefault(key, f"{key}: {text}" if key else text)
        lines = list(problems.values())[:20]
        raise TadkitError(f"{source}:" + (" " if len(lines) == 1 else "\n  ") + "\n  ".join(lines)) from None


def _is_type_name(part: str | int) -> bool:
    return isinstance(part, str) and (part in ("int", "float", "str", "bool") or "[" in part or "constrained-" in part)


def _inherit(path: Path, allowed: int) -> dict[str, Any]:
    values = read_yaml(path)
    if values.get("root") is not None:
        values["root"] = path.parent / os.path.expanduser(str(values["root"]))
    if (base := values.pop("base", None)) is None:
        return from_tridet_release(values, path) if is_tridet_release(values) else values
    if not isinstance(base, str):
        raise TadkitError(f"{path}: base must be the name of one config file.")
    if not allowed:
        raise TadkitError(f"{path}: base leads round in a circle, or through over {MAX_BASES} files. Remove a base.")
    return _merge(_inherit(find_config(base, path.parent), allowed - 1), values)


def _merge(base: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        section = isinstance(base.get(key), dict)
        if section and isinstance(value, dict):
            merged[key] = _merge(base[key], value)
        elif not (section and value is None and key != "extractor"):  # an empty heading changes nothing
            merged[key] = value
    return merged


def _get(values: Any, key: str) -> Any:
    for part in key.split("."):
        values = values.get(part) if isinstance(values, dict) else None
    return values


def _set(values: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    for part in reversed(key.split(".")):
        value = {part: value}
    return _merge(values, value)


def _anchor(values: dict[str, Any], folder: Path, keys: Iterable[str]) -> dict[str, Any]:
    return _map_paths(values, lambda path: os.path.abspath(folder / os.path.expanduser(path)), keys)


def _map_paths(values: dict[str, Any], change: Callable[[str], str], keys: Iterable[str]) -> dict[str, Any]:
    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return [changed(item) for item in value]
        return change(str(value)) if isinstance(value, str | Path) else value

    for key in keys:
        if (value := _get(values, key)) is not None:
            values = _set(values, key, changed(value))
    return values
