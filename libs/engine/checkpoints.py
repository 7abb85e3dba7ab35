"""Checkpoints: ActionFormer's files, with a format version, the config and the class names added."""

import pickle
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel, FiniteFloat
from torch import Tensor, nn

from ..config import Config, validate
from ..config.identity import KEYS, Affects, changes, differences
from ..config.model import ModelConfig
from ..config.registry import find_section
from ..config.schema import TrainConfig
from ..datasets.features.transforms import Scaling
from ..errors import TadkitError, first_few
from ..files import atomic_path, check_version
from ..plugins import plugin_name
from ..video.tuning import TunedWeights
from .calibration import Calibration

FORMAT_VERSION = 2
SUFFIX = ".pth.tar"
EXTRACTOR = "trained_extractor"  # how the names of its trained parts start
_PREFIX = "module."
_OWN_NAME = re.compile(r"epoch_\d+(_step_\d+)?\.pth\.tar")


@dataclass(frozen=True)
class Lineage:
    """What a model was trained on."""

    videos: tuple[str, ...] = ()  # the ids of its run's training videos
    parent_videos: tuple[str, ...] = ()  # those of all the runs that it was fine-tuned or continued from
    digests: Mapping[str, str] = field(default_factory=dict)  # of its run's "labels" and "features"; none in version 1


@dataclass(frozen=True)
class Progress:
    """What a run needs besides its weights to go on."""

    epoch: int
    extra_steps: int  # since the end of that epoch
    optimizer: Mapping[str, Any]
    scheduler: Mapping[str, Any]  # only for ActionFormer, which can resume from the file
    loss_state: Mapping[str, Tensor]


@dataclass(frozen=True)
class Checkpoint:
    """ActionFormer's own files have only the weights and the progress."""

    path: Path
    trained_weights: Any  # as stored; `weights` checks them
    ema_weights: Any
    progress: Progress | None = None
    config: Config | None = None
    classes: tuple[str, ...] | None = None
    threshold: float | None = None  # for all classes, from the validation videos
    scaling: Scaling | None = None
    lineage: Lineage = Lineage()
    calibration: Calibration = field(default_factory=Calibration)
    unloaded_losses: tuple[str, ...] = ()  # of plug-ins; only training needs them, so `config` leaves them out
    base_digest: str | None = None  # of the pretrained extractor's weights, if parts of it were trained

    @property
    def videos(self) -> tuple[str, ...]:
        """All that the weights were ever trained on."""
        return tuple(dict.fromkeys((*self.lineage.videos, *self.lineage.parent_videos)))

    def weights(self, *, ema: bool = True, with_losses: bool = False) -> dict[str, Tensor]:
        """The detector's `state_dict`; `with_losses`, also what extra losses and the extractor have trained."""
        stored = self.ema_weights if ema else self.trained_weights
        if not isinstance(stored, Mapping) or not all(isinstance(value, Tensor) for value in stored.values()):
            kind = "EMA weights" if ema else "weights"
            raise TadkitError(f"{self.path}: it holds no {kind}. Give a checkpoint written by training.")
        # A buffer may hold minus infinity, as a mask for attention.
        if broken := [str(name) for name, value in stored.items() if not (value.sum() < torch.inf)]:
            raise TadkitError(f"{self.path}: {first_few(broken, 2)} are not finite. Use an earlier checkpoint.")
        weights = {str(name).removeprefix(_PREFIX): value for name, value in stored.items()}
        return weights if with_losses else detector_weights(weights)

    def tuned_extractor(self) -> TunedWeights | None:
        """With the EMA weights. None if the extractor was not trained."""
        if self.config is None or not self.config.dataset.train_extractor.enabled:
            return None
        if self.base_digest is None:
            raise TadkitError(f"{self.path}: it does not say which weights its extractor started from. Copy it again.")
        weights = extractor_weights(self.weights(with_losses=True))
        return TunedWeights(self.config.dataset.train_extractor, self.base_digest, weights)

    def check_fits(self, cfg: Config, model: nn.Module) -> None:
        """Refuse a model or features that are not those of the checkpoint, and say what differs."""
        mismatches = []
        if self.config is not None:
            mismatches = changes(self.config, cfg, Affects.ROWS | Affects.OUTPUTS)
        elif cfg.dataset.train_extractor.enabled:
            mismatches = ["dataset.train_extractor.enabled: False -> True"]
        shapes = [
            {name: list(value.shape) for name, value in each.items()} for each in (self.weights(), model.state_dict())
        ]
        self.refuse(mismatches or differences(*shapes))

    def refuse(self, mismatches: list[str]) -> None:
        """Raise an error if any differences from a config were found."""
        if len(mismatches) > 8:
            mismatches = [*mismatches[:8], f"and {len(mismatches) - 8} more"]
        if mismatches:
            raise TadkitError(
                f"{self.path} does not fit the config. In the checkpoint -> in the config:\n  "
                + "\n  ".join(mismatches)
                + "\nUse the config that it was trained with."
            )


def detector_weights(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: value for name, value in weights.items() if not name.startswith(("extra_losses.", f"{EXTRACTOR}."))}


def extractor_weights(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copies, so that they outlast the file or the step that they come from."""
    prefix = f"{EXTRACTOR}."
    return {
        name.removeprefix(prefix): value.to("cpu", copy=True)
        for name, value in weights.items()
        if name.startswith(prefix)
    }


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
    stored = Checkpoint(path, content.get("state_dict"), content.get("state_dict_ema"), _progress(content))
    if (version := content.get("format_version")) is None:
        return stored
    check_version(path, version, FORMAT_VERSION)
    extras = validate(_Extras, content, f"{path} is damaged")
    config, unloaded_losses = _config(path, extras)
    if len(extras.classes) != config.dataset.num_classes:
        raise TadkitError(f"{path}: its class names are damaged. Copy it again.")
    return replace(
        stored,
        config=config,
        classes=extras.classes,
        threshold=extras.threshold,
        scaling=_scaling(path, extras.scaling, config),
        lineage=Lineage(extras.videos, extras.parent_videos, extras.digests),
        calibration=extras.calibration,
        unloaded_losses=unloaded_losses,
        base_digest=extras.base_digest,
    )


class _Extras(BaseModel):
    """The plain values that tadkit adds to ActionFormer's keys. Those with a default are new in version 2."""

    config: dict[str, Any]
    classes: tuple[str, ...]
    videos: tuple[str, ...]
    threshold: FiniteFloat | None
    parent_videos: tuple[str, ...] = ()
    digests: dict[str, str] = {}
    plugins: dict[str, str] = {}  # the file or module of each one in use, for messages
    scaling: dict[str, list[FiniteFloat]] | None = None
    calibration: Calibration = Calibration()
    base_digest: str | None = None


def _config(path: Path, extras: _Extras) -> tuple[Config, tuple[str, ...]]:
    """The stored config without the sections of plug-ins that are not loaded, and the losses among those."""
    values, unloaded_losses = dict(extras.config), []
    for parent in (ModelConfig, TrainConfig):
        if not isinstance(section := values.get(parent.own_key), dict):
            continue
        sections = [key for key, value in section.items() if key not in parent.model_fields and isinstance(value, dict)]
        unloaded = [key for key in sections if find_section(parent.own_key, key) is None]
        values[parent.own_key] = {key: value for key, value in section.items() if key not in unloaded}
        if parent is TrainConfig:
            unloaded_losses = [key for key in unloaded if key in extras.plugins]
    for key, source in extras.plugins.items():
        if key not in unloaded_losses and not any(find_section(parent, key) for parent in ("model", "train_cfg")):
            raise TadkitError(
                f"{path}: its model needs '{key:.60}' from the plug-in {source!r:.100}. Pass that with --plugin "
                "FILE_OR_MODULE, or in Python import it first."
            )
    return validate(Config, values, path), tuple(unloaded_losses)


def _progress(content: Mapping[str, Any]) -> Progress | None:
    epoch, extra_steps, optimizer = content.get("epoch"), content.get("extra_steps", 0), content.get("optimizer")
    if not (isinstance(epoch, int) and isinstance(extra_steps, int) and isinstance(optimizer, Mapping)):
        return None
    return Progress(epoch, extra_steps, optimizer, content.get("scheduler", {}), content.get("carried", {}))


def _scaling(path: Path, stored: dict[str, list[float]] | None, config: Config) -> Scaling | None:
    if stored is None:
        return None
    channels = config.input_width // (config.rows_per_step if config.dataset.thinning == "stack" else 1)
    if any(len(stored.get(name, ())) != channels for name in Scaling._fields):
        raise TadkitError(f"{path}: the statistics of its channels are damaged. Copy it again.")
    return Scaling(np.array(stored["centre"]), np.array(stored["factor"]))


def _content(checkpoint: Checkpoint) -> dict[str, Any]:
    cfg, scaling, lineage, progress = checkpoint.config, checkpoint.scaling, checkpoint.lineage, checkpoint.progress
    assert cfg is not None and checkpoint.classes is not None
    feature_keys = {key.removeprefix("dataset.") for key, effects in KEYS.items() if Affects.ROWS in effects}
    content = {
        "format_version": FORMAT_VERSION,
        "config": cfg.model_dump(mode="json"),
        "classes": list(checkpoint.classes),
        "features": cfg.dataset.model_dump(mode="json", include=feature_keys),
        "threshold": checkpoint.threshold,
        "calibration": checkpoint.calibration.model_dump(mode="json"),
        "scaling": scaling and {"centre": scaling.centre.tolist(), "factor": scaling.factor.tolist()},
        "videos": list(lineage.videos),
        "parent_videos": list(lineage.parent_videos),
        "plugins": {plugin.key: plugin_name(plugin.module) for plugin in cfg.plugins},
        "base_digest": checkpoint.base_digest,
        "digests": dict(lineage.digests),
        "state_dict": {_PREFIX + name: value for name, value in checkpoint.trained_weights.items()},
        "state_dict_ema": {_PREFIX + name: value for name, value in checkpoint.ema_weights.items()},
    }
    if progress is not None:
        content.update(epoch=progress.epoch, extra_steps=progress.extra_steps, carried=progress.loss_state)
        content.update(optimizer=progress.optimizer, scheduler=progress.scheduler)
    return content


def save_checkpoint(checkpoint: Checkpoint) -> None:
    path, content = checkpoint.path, _content(checkpoint)
    with atomic_path(path) as partial, partial.open("wb") as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # raised while closing the archive, after the write that really failed
            raise error.__context__ or error from None
