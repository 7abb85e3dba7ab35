"""Continuing a run from its checkpoint."""

import logging
from pathlib import Path

from ...config import Config
from ...config.identity import Affects, changes
from ...errors import TadkitError, first_few
from ..checkpoints import Checkpoint, Lineage, list_checkpoints, load_checkpoint
from .run import is_run
from .step import Stepper

_log = logging.getLogger(__name__)


def resume_point(path: Path | None) -> Checkpoint | None:
    """None for a new run, and for one that stopped before its first checkpoint."""
    if path is None or (path.is_dir() and is_run(path) and not list_checkpoints(path)):
        return None
    return load_checkpoint(path)


def restore(stepper: Stepper, checkpoint: Checkpoint, classes: tuple[str, ...]) -> int:
    """Put the checkpoint's state into `stepper`, and give the number of steps taken."""
    checkpoint.check_fits(stepper.cfg, stepper.detector)
    if checkpoint.classes not in (None, classes):
        raise TadkitError(
            f"{checkpoint.path}: its classes are not the data's. To fine-tune it, set train_cfg.init_from."
        )
    progress, weights = checkpoint.progress, [checkpoint.weights(ema=ema, with_losses=True) for ema in (False, True)]
    try:
        if progress is None:
            raise KeyError("optimizer")
        stepper.optimizer.restore(weights[0], weights[1], progress.optimizer)
        for name, value in progress.loss_state.items():
            stepper.loss_state()[name].copy_(value)
        return progress.epoch * stepper.steps_per_epoch + min(progress.extra_steps, stepper.steps_per_epoch - 1)
    except KeyError, IndexError, TypeError, ValueError, AttributeError, RuntimeError:
        raise TadkitError(
            f"{checkpoint.path}: it holds no {stepper.cfg.opt.type} state to resume from. "
            "Set the opt.type that it was trained with, or fine-tune it through train_cfg.init_from."
        ) from None


def check_unchanged(checkpoint: Checkpoint, cfg: Config, lineage: Lineage, *, in_place: bool) -> None:
    """A run's folder is the record of one experiment. With other settings or data, it continues only in a new one."""
    if checkpoint.config is None:
        return
    changed = changes(checkpoint.config, cfg, Affects.STEPS)
    changed += [f"the loss '{name}', whose plug-in is not loaded" for name in checkpoint.unloaded_losses]
    if checkpoint.lineage.videos != lineage.videos:
        changed.append("the training videos")
    else:
        digests = checkpoint.lineage.digests
        changed += [f"the training {part}" for part, digest in digests.items() if lineage.digests.get(part) != digest]
    if changed and in_place:
        raise TadkitError(
            f"{checkpoint.path}: this changed since it was saved: {first_few(changed)}. Add --output NAME to continue "
            f"as a new run, or resume with the same data and {checkpoint.path.with_name('config.yaml')} as the config."
        )
    if changed:
        _log.warning("Changed since the checkpoint: %s", first_few(changed))
