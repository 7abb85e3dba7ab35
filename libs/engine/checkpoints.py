"""Checkpoints: ActionFormer's files, with a format version, the config and the class names added."""

import pickle
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..config import Config, validate
from ..config.identity import Affects, changes, differences, settings
from ..errors import TadkitError, first_few
from ..files import atomic_path, check_version

FORMAT_VERSION = 1
SUFFIX = ".pth.tar"
_PREFIX = "module."
_OWN_NAME = re.compile(r"epoch_\d+(_step_\d+)?\.pth\.tar")


@dataclass(frozen=True)
class Checkpoint:
    """ActionFormer's own files have no config, classes or threshold."""

    path: Path
    content: Mapping[str, Any]
    config: Config | None
    classes: tuple[str, ...] | None
    threshold: float | None  # the score with the best F1 on the validation videos
    videos: tuple[str, ...] = ()  # those that it was trained on

    def weights(self, *, ema: bool = True) -> dict[str, Tensor]:
        stored = self.content.get("state_dict_ema" if ema else "state_dict")
        if not isinstance(stored, Mapping) or not all(isinstance(value, Tensor) for value in stored.values()):
            raise TadkitError(f"{self.path}: it holds no {'EMA ' * ema}weights. Give a checkpoint written by training.")
        if broken := [str(name) for name, value in stored.items() if not value.sum().isfinite()]:
            raise TadkitError(f"{self.path}: {first_few(broken, 2)} are not finite. Use an earlier checkpoint.")
        return {str(name).removeprefix(_PREFIX): value for name, value in stored.items()}

    def check_fits(self, cfg: Config, model: nn.Module) -> None:
        """Refuse a model or features that are not those of the checkpoint, and say what differs."""
        mismatches = []
        if self.config is not None:
            mismatches = changes(self.config, cfg, Affects.ROWS | Affects.OUTPUTS)
        shapes = [
            {name: list(value.shape) for name, value in each.items()} for each in (self.weights(), model.state_dict())
        ]
        self.refuse(mismatches or differences(*shapes))

    def refuse(self, mismatches: list[str]) -> None:
        """Raise an error if any differences from a config were found."""
        if mismatches:
            raise TadkitError(
                f"{self.path} does not fit the config. In the checkpoint -> in the config:\n  "
                + "\n  ".join(mismatches[:8] + [f"and {len(mismatches) - 8} more"] * (len(mismatches) > 8))
                + "\nUse the config that it was trained with."
            )


def checkpoint_name(epoch: int, extra_steps: int = 0) -> str:
    return f"epoch_{epoch:03d}" + (f"_step_{extra_steps:06d}" if extra_steps else "") + SUFFIX


def list_checkpoints(folder: Path) -> list[Path]:
    """Oldest first. Files with other names, such as a user's copy `best.pth.tar`, count only if there are no others."""

    def numbered(path: Path) -> list[Any]:
        return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)]

    files = [path for path in folder.glob(f"*{SUFFIX}") if not path.name.startswith(".")]
    return sorted([path for path in files if _OWN_NAME.fullmatch(path.name)] or files, key=numbered)


def find_checkpoint(path: str | Path, epoch: int | None = None) -> Path:
    """`path` if it is a file; else the checkpoint of `epoch`, or the last one, in that folder."""
    path = Path(path)
    if path.is_file():
        if epoch is not None and path.name != checkpoint_name(epoch):
            raise TadkitError(f"{path}: an epoch can only be chosen from a run's folder. Give the file or the epoch.")
        return path
    if not path.is_dir():
        raise TadkitError(f"{path}: no such checkpoint or run. Check the path.")
    if not (files := list_checkpoints(path)):
        runs = sorted({str(file.parent) for depth in ("*", "*/*") for file in path.glob(f"{depth}/*{SUFFIX}")})
        remedy = f"Give one of the runs in it: {first_few(runs)}." if runs else "Give the folder that training wrote."
        raise TadkitError(f"{path}: it holds no *{SUFFIX} file. {remedy}")
    if epoch is None:
        return files[-1]
    if path / checkpoint_name(epoch) not in files:
        raise TadkitError(
            f"{path}: epoch {epoch} was not saved. Choose from {first_few([file.name for file in files], 10)}."
        )
    return path / checkpoint_name(epoch)


def load_checkpoint(path: str | Path, epoch: int | None = None) -> Checkpoint:
    """Open a checkpoint, or a run's last one. Tensors are read when used, and no code in the file is run."""
    path = find_checkpoint(path, epoch)
    try:
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except PermissionError:
        raise
    except pickle.UnpicklingError:
        raise TadkitError(
            f"{path}: it is damaged, or holds Python objects, which could run code. Give a checkpoint of plain tensors."
        ) from None
    except Exception:  # torch reports a damaged file with whatever error its parser met
        raise TadkitError(f"{path}: this is not a checkpoint, or it is cut short. Copy it again.") from None
    if not isinstance(content, dict):
        raise TadkitError(f"{path}: this is not a checkpoint. Give a file written by training.")
    if (version := content.get("format_version")) is None:
        return Checkpoint(path, content, None, None, None)
    check_version(path, version, FORMAT_VERSION)
    config = validate(Config, content.get("config"), path)
    classes, videos, threshold = content.get("classes"), content.get("videos"), content.get("threshold")
    if not (
        isinstance(classes, list)
        and isinstance(videos, list)
        and len(classes) == config.dataset.num_classes
        and isinstance(threshold, float | None)
    ):
        raise TadkitError(f"{path}: its class names, videos or threshold are damaged. Copy it again.")
    return Checkpoint(path, content, config, tuple(map(str, classes)), threshold, tuple(map(str, videos)))


def checkpoint_content(
    cfg: Config, classes: tuple[str, ...], weights: Mapping[str, Tensor], ema: Mapping[str, Tensor], **state: Any
) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "config": cfg.model_dump(mode="json"),
        "classes": list(classes),
        "videos": [],
        "features": {key.removeprefix("dataset."): value for key, value in settings(cfg, Affects.ROWS).items()},
        "state_dict": {_PREFIX + name: value for name, value in weights.items()},
        "state_dict_ema": {_PREFIX + name: value for name, value in ema.items()},
        **state,
    }


def save_checkpoint(path: Path, content: Mapping[str, Any]) -> None:
    with atomic_path(path) as partial, partial.open("wb") as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # raised while closing the archive, after the write that really failed
            raise error.__context__ or error from None
