"""Scoring a model on `val_split`: for the `eval` command, and during training."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from ..config import Config, with_overrides
from ..datasets import VideoDataset
from ..datasets.classes import used_classes
from ..datasets.pieces import trained_on
from ..errors import TadkitError, first_few
from ..evaluation import Metrics, ScoreFile, evaluate, fuse, read_score_file, write_results
from ..evaluation.events import EventRules, rate_events
from ..evaluation.replacing import check_results_replaceable
from ..evaluation.results import RESULT_FILES
from ..formats.detections import write_detections, write_raw_detections
from ..formats.run_folder import RAW_DETECTIONS, SUBMISSION
from ..modeling.detectors import build_detector
from ..ops.distributed import rank
from ..structures import Annotations, Detections, Segments
from .calibration import Calibration
from .checkpoints import Checkpoint, load_checkpoint
from .checks import check_dataset
from .inference.events import events_among, joined
from .inference.folds import unseen_parts
from .inference.predictor import Predictor
from .inference.video_scores import fused_events
from .processes import on_all_devices, on_first_process

_log = logging.getLogger(__name__)


class ValidationSet:
    """The videos of `val_split`, and how detections on them are labelled and scored."""

    def __init__(self, cfg: Config) -> None:
        self.dataset = VideoDataset(cfg, cfg.val_split, training=False)
        self.cfg = cfg
        check_dataset(self.dataset)

    def video_scores(self) -> ScoreFile | None:
        if not (path := self.cfg.test_cfg.ext_score_file):
            return None
        scores = read_score_file(Path(path))
        scores.classes_for(self.dataset.annotations.classes)  # other names are refused before the work
        return scores

    def detect(self, predictor: Predictor, *, progress: bool = False) -> Detections:
        return predictor.detect(self.dataset.videos, self.dataset.ids, progress=progress)

    def detect_and_list(
        self, predictor: Predictor, rules: EventRules, folds: Sequence[Sequence[str]]
    ) -> tuple[Detections, Detections]:
        """The detections, and the events that `predict` lists. Each video goes to a model that has not seen it."""
        detections, events = [], []
        for own_predictor, indices in unseen_parts(predictor, folds, self.dataset.ids):
            videos, ids = [self.dataset.videos[n] for n in indices], [self.dataset.ids[n] for n in indices]
            detections.append(own_predictor.detect(videos, ids, progress=True))
            events.append(events_among(detections[-1], own_predictor, videos, rules))
        return joined(detections, self.dataset.ids), joined(events, self.dataset.ids)

    def labelled(self, detections: Detections, scores: ScoreFile | None) -> tuple[Detections, Annotations]:
        """Detections and ground truth to compare. Without video-level scores, an agnostic model has one class."""
        truth = self.dataset.annotations
        if scores is not None:
            return fuse(detections, scores.scores, scores.classes_for(truth.classes)), truth
        if not self.dataset.agnostic:
            return detections, truth
        videos = {
            key: replace(video, segments=Segments(video.segments.bounds, np.zeros_like(video.segments.labels)))
            for key, video in truth.videos.items()
        }
        return detections, Annotations(videos, detections.classes, truth.path)


class Validator:
    """Scores a run's weights as it trains."""

    def __init__(self, cfg: Config, classes: tuple[str, ...]) -> None:
        self.videos = ValidationSet(cfg)
        self.scores = self.videos.video_scores()
        self.predictor = Predictor(build_detector(cfg), cfg, classes)

    def __call__(self, weights: Mapping[str, Tensor], known: Calibration) -> tuple[float, float | None, Calibration]:
        """The average mAP, the best threshold on the model's own scores, and the new calibration."""
        self.predictor.detector.load_state_dict(weights)
        detections = self.videos.detect(self.predictor)
        metrics = evaluate(*self.videos.labelled(detections, self.scores), self.videos.cfg.tiou_thresholds)
        return metrics.average_mAP, *known.tuned(*self.videos.labelled(detections, None))


def warn_if_unscorable(cfg: Config) -> None:
    """Training needs no validation features, but their faults should not show only once it is over."""
    try:
        VideoDataset(cfg, cfg.val_split, training=False)
        if (path := cfg.test_cfg.ext_score_file) and not Path(path).is_file():
            raise TadkitError(f"{path}: not found. Check test_cfg.ext_score_file.")
    except TadkitError as error:
        _log.warning("Scoring this run will fail unless you mend this: %s", error)


def evaluate_run(
    cfg: Config, run: str | Path, *, epoch: int | None = None, out: str | Path | None = None, save_only: bool = False
) -> Metrics | None:
    """Score a checkpoint, or a run's last one, and write the results to `out` (by default, beside the checkpoint).

    With `save_only`, write ActionFormer's `eval_results.pkl` instead, and for videos without labels `submission.json`.
    Then, and on all processes but the first of a job, the result is None.
    """
    return on_all_devices(_evaluate, cfg, Path(run), epoch, out and Path(out), save_only)


def _evaluate(cfg: Config, run: Path, epoch: int | None, out: Path | None, save_only: bool) -> Metrics | None:
    checkpoint = load_checkpoint(run, epoch)
    folder, known = out or checkpoint.path.parent, checkpoint.calibration
    if known.folds and checkpoint.config:  # the config describes the model of one fold
        cfg = with_overrides(cfg, {"model.members": checkpoint.config.model.members}, checkpoint.path)
    videos = ValidationSet(cfg)
    dataset = videos.dataset
    has_labels = bool(used_classes(dataset.annotations))
    if save_only:
        outputs = [RAW_DETECTIONS]
    elif has_labels:
        outputs = list(RESULT_FILES)
    else:
        outputs = [SUBMISSION]
    on_first_process(lambda: check_results_replaceable(folder, outputs))
    scores = None if save_only else videos.video_scores()
    predictor = Predictor.load(checkpoint, cfg, dataset.classes)
    seen = _compare(checkpoint, dataset)
    _log.info("%s %s on %d videos", "Scoring" if has_labels else "Running", checkpoint.path, len(dataset))
    rules = known.rules(checkpoint.threshold)
    detections, events = videos.detect_and_list(predictor, rules, known.folds)
    if rank() > 0:
        return None
    if save_only:
        write_raw_detections(folder / RAW_DETECTIONS, detections)
        _log.info("Wrote %s", folder / RAW_DETECTIONS)
        return None
    if not has_labels:
        _write_submission(folder / SUBMISSION, videos, detections, scores)
        return None
    protocol: dict[str, Any] = {
        "subset": ", ".join(cfg.val_split),
        "checkpoint": checkpoint.path.name,
        "cap": None if cfg.test_cfg.nms_method == "none" else cfg.test_cfg.max_seg_num,
        "fusion": cfg.test_cfg.ext_score_file and Path(cfg.test_cfg.ext_score_file).name,
        "class_agnostic": dataset.agnostic and scores is None,
        "skipped_videos": list(dataset.skipped),
        "training_videos_scored": seen,
        "precision": str(predictor.dtype).removeprefix("torch."),
    }
    steps = {key: grid.step_seconds for key, grid in zip(dataset.ids, dataset.grids, strict=True)}
    detections, truth = videos.labelled(detections, scores)
    rating = rate_events(
        events if scores is None else fused_events(events, scores.scores, detections.classes, rules),
        truth,
        rules=rules,
        tuned_on_scored_videos=_is_tuned_on(checkpoint, dataset),
        folds=len(known.folds) if any(set(fold) & set(dataset.ids) for fold in known.folds) else None,
        durations=dataset.durations,
    )
    return write_results(
        folder, detections, truth, cfg.tiou_thresholds, protocol=protocol, step_seconds=steps, events=rating
    )


def _is_tuned_on(checkpoint: Checkpoint, dataset: VideoDataset) -> bool:
    """A checkpoint that does not name the videos of its threshold took it from the usual validation videos."""
    videos = checkpoint.calibration.tuned_on
    return bool(checkpoint.threshold) and (videos is None or not set(videos).isdisjoint(dataset.ids))


def _write_submission(path: Path, videos: ValidationSet, detections: Detections, scores: ScoreFile | None) -> None:
    """The detections as a challenge's server takes them. A video that was skipped has an empty list."""
    labelled, _ = videos.labelled(detections, scores)
    write_detections(path, replace(labelled, video_ids=(*labelled.video_ids, *videos.dataset.skipped)))
    _log.info(
        "These videos have no labels, so there is no score. Wrote a challenge submission: %s (%d detections, %s).",
        path,
        len(labelled),
        "without fusion" if scores is None else f"fused with {videos.cfg.test_cfg.ext_score_file}",
    )
    if videos.dataset.agnostic and scores is None:
        _log.warning("The model names no classes. For a submission with classes, set test_cfg.ext_score_file.")


def _compare(checkpoint: Checkpoint, dataset: VideoDataset) -> int:
    """Refuse classes that the model cannot give, and count the videos that it was trained on."""
    if checkpoint.classes is not None and not dataset.agnostic:
        unknown = [name for name in used_classes(dataset.annotations) if name not in checkpoint.classes]
        if unknown:
            raise TadkitError(
                f"{checkpoint.path}: it does not know the annotated classes {first_few(unknown)}; its own are "
                f"{first_few(checkpoint.classes)}. Use the names that it was trained with."
            )
    learned = checkpoint.lineage.parent_videos if checkpoint.calibration.folds else checkpoint.videos
    if seen := sorted(set(trained_on(learned, dataset.annotations)) & set(dataset.ids)):
        _log.warning(
            "The score is too high: the model was trained on %d of these videos (%s).", len(seen), first_few(seen)
        )
    return len(seen)
