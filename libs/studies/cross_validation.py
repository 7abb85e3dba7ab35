"""`train --folds K`: K models that each leave out some of the videos, and then predict together."""

import logging
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..config import Config, with_overrides
from ..datasets import VideoDataset
from ..datasets.classes import used_classes
from ..engine.calibration import calibrate_on_training
from ..engine.checkpoints import Checkpoint, Lineage, load_checkpoint, save_checkpoint
from ..engine.inference.predictor import Predictor
from ..engine.processes import Interrupted, on_all_devices, on_first_process
from ..engine.scoring import ValidationSet, evaluate_run
from ..engine.training.run import choose_folder, open_run
from ..engine.training.trainer import train
from ..errors import TadkitError
from ..formats.annotations import read_annotations
from ..formats.run_folder import fold_annotations, fold_count
from ..modeling.detectors import build_unseeded
from .design.folds import BOTH_SIDES, Fold, copied_videos, divide, training_annotations

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Options:
    folds: int
    name: str
    output: str | None
    resume: Path | None
    print_freq: int
    ckpt_freq: int | None


def train_folds(
    cfg: Config,
    folds: int,
    name: str = "run",
    *,
    output: str | None = None,
    resume: str | Path | None = None,
    print_freq: int = 10,
    ckpt_freq: int | None = None,
) -> Path:
    """Cross-validate on the training and validation videos together. The other arguments are those of `train`.

    Gives the run's folder. Its checkpoint holds all the models. Its thresholds and its results come from predicting
    each video with the model that has not seen it.
    """
    if folds < 2:
        raise TadkitError(f"folds is {folds}. Give 2 or more, such as 5.")
    if cfg.dataset.train_extractor.enabled:
        raise TadkitError(
            "each fold would train an extractor of its own, so the models could not be joined. Leave out --folds, "
            "or set dataset.train_extractor.enabled=false."
        )
    if resume and (earlier := fold_count(Path(resume))) != folds:
        raise TadkitError(f"{resume}: this run has {earlier} folds, not {folds}. Resume it as it was started.")
    _joint_config(cfg, folds)  # too many members are refused before the work
    options = _Options(folds, name, output, Path(resume) if resume else None, print_freq, ckpt_freq)
    return on_all_devices(_train_folds, _with_all_labelled_videos(cfg), options)


def _with_all_labelled_videos(cfg: Config) -> Config:
    """A subset without any label, such as a benchmark's test videos, would be learned as background."""
    annotations = read_annotations(cfg.dataset.json_file)
    labelled = [
        name
        for name in cfg.val_split
        if name.lower() in annotations.subsets and used_classes(annotations.select([name]))
    ]
    subsets = list(dict.fromkeys([*cfg.train_split, *labelled]))
    return cfg.model_copy(update={"train_split": subsets, "val_split": subsets})


def _joint_config(cfg: Config, folds: int) -> Config:
    return with_overrides(cfg, {"model.members": folds * cfg.model.members}, f"the config for {folds} folds")


def _train_folds(cfg: Config, options: _Options) -> Path:
    everything = VideoDataset(cfg, cfg.train_split, training=True)
    annotations = training_annotations(cfg)
    held_out = divide(annotations, options.folds, None, copied_videos(cfg, list(annotations.videos)))
    folder = on_first_process(lambda: choose_folder(cfg, options.name, options.output, options.resume))
    source = cfg.model_copy(update={"output_folder": str(folder)})
    folds = [Fold(source, videos, fold_annotations(folder, n)) for n, videos in enumerate(held_out, 1)]
    on_first_process(lambda: _describe(folder, cfg, folds))

    runs = []
    for number, fold in enumerate(folds, 1):
        held, total = len(fold.held_out), len(annotations.videos)
        _log.info("Fold %d of %d leaves out %d of the %d videos.", number, len(folds), held, total)
        runs.append(_train_fold(fold, number, options))
    joint = _joined([load_checkpoint(run) for run in runs], _joint_config(cfg, len(folds)), everything, folder)
    joint = _tuned(replace(joint, calibration=calibrate_on_training(everything)), held_out)
    on_first_process(lambda: save_checkpoint(joint))
    _log.info("Joined the %d models in %s", len(folds), joint.path)
    evaluate_run(cfg, joint.path)
    return folder


def _describe(folder: Path, cfg: Config, folds: Sequence[Fold]) -> None:
    with open_run(folder, cfg):
        for fold in folds:
            fold.write()


def _train_fold(fold: Fold, number: int, options: _Options) -> Path:
    earlier = options.resume and options.resume / f"fold_{number}"
    try:
        return train(
            fold.config(),
            "fold",
            output=str(number),
            resume=earlier if earlier and earlier.is_dir() else None,
            print_freq=options.print_freq,
            ckpt_freq=options.ckpt_freq,
            scaling_split=BOTH_SIDES,  # the models are to share one input
        )
    except Interrupted:
        resume = shlex.join(["--resume", str(fold.path.parent)])
        raise Interrupted(
            f"stopped and saved in fold {number}. To continue, repeat the command with {resume}"
        ) from None


def _joined(parts: Sequence[Checkpoint], cfg: Config, everything: VideoDataset, folder: Path) -> Checkpoint:
    """One ensemble of the folds' last weights."""
    ensemble, members = build_unseeded(cfg), []
    for part in parts:
        assert part.config is not None
        detector = build_unseeded(part.config)
        detector.load_state_dict(part.weights())
        members += detector.members
    for place, member in zip(ensemble.members, members, strict=True):
        place.load_state_dict(member.state_dict())
    weights = ensemble.state_dict()
    parent_videos = tuple(sorted({video for part in parts for video in part.lineage.parent_videos}))
    return Checkpoint(
        path=folder / max(part.path.name for part in parts),
        trained_weights=weights,
        ema_weights=weights,
        config=cfg,
        classes=parts[0].classes,
        scaling=parts[0].scaling,
        lineage=Lineage(everything.ids, parent_videos),
    )


def _tuned(joint: Checkpoint, held_out: Sequence[tuple[str, ...]]) -> Checkpoint:
    assert joint.config is not None and joint.classes is not None
    videos, predictor = ValidationSet(joint.config), Predictor.load(joint, joint.config, joint.classes)
    known = joint.calibration.model_copy(update={"folds": tuple(held_out)})
    detections, _ = videos.detect_and_list(predictor, known.rules(None), known.folds)
    threshold, known = known.tuned(*videos.labelled(detections, None))
    return replace(joint, threshold=threshold, calibration=known)
