"""Scoring a model on `val_split`: for the `eval` command, and during training."""

import pickle
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from ..config import Config
from ..datasets import VideoDataset
from ..evaluation import Metrics, fuse, read_video_scores, write_results
from ..evaluation.matching import match
from ..evaluation.thresholds import best_f1_threshold
from ..files import atomic_path, check_writable
from ..modeling.detectors import build_detector
from ..ops.distributed import rank
from ..structures import Annotations, Detections, Segments
from .checkpoints import load_checkpoint
from .predictor import Predictor
from .processes import on_all_devices


class ValidationSet:
    """The videos of `val_split`, and how detections on them are labelled and scored."""

    def __init__(self, cfg: Config) -> None:
        self.dataset = VideoDataset(cfg, cfg.val_split, training=False)
        self.cfg = cfg

    def video_scores(self) -> dict[str, np.ndarray] | None:
        path = self.cfg.test_cfg.ext_score_file
        return read_video_scores(Path(path)) if path else None

    def detect(self, predictor: Predictor, *, progress: bool = False) -> Detections:
        return predictor.detect(self.dataset.videos, self.dataset.ids, progress=progress)

    def labelled(self, found: Detections, scores: Mapping[str, np.ndarray] | None) -> tuple[Detections, Annotations]:
        """Detections and ground truth to compare. Without video-level scores, an agnostic model has one class."""
        truth = self.dataset.annotations
        if scores is not None:
            return fuse(found, scores, truth.classes), truth
        if not self.dataset.agnostic:
            return found, truth
        videos = {
            key: replace(video, segments=Segments(video.segments.bounds, np.zeros_like(video.segments.labels)))
            for key, video in truth.videos.items()
        }
        return found, Annotations(videos, found.classes, truth.path)


class Validator:
    """Scores a run's weights as it trains."""

    def __init__(self, cfg: Config, classes: tuple[str, ...]) -> None:
        self.videos = ValidationSet(cfg)
        self.scores = self.videos.video_scores()
        self.predictor = Predictor(build_detector(cfg), cfg, classes)

    def __call__(self, weights: Mapping[str, Tensor]) -> tuple[float, float | None]:
        """The average mAP, and the threshold on the model's own scores that has the best F1."""
        self.predictor.detector.load_state_dict(weights)
        found = self.videos.detect(self.predictor)
        metrics = Metrics.of(match(*self.videos.labelled(found, self.scores), self.videos.cfg.tiou_thresholds))
        return metrics.average_mAP, best_f1_threshold(*self.videos.labelled(found, None))


def evaluate_run(
    cfg: Config, run: str | Path, *, epoch: int | None = None, out: str | Path | None = None, save_only: bool = False
) -> Metrics | None:
    """Score a checkpoint, or a run's last one, and write the results to `out` (by default, beside the checkpoint).

    With `save_only`, write ActionFormer's `eval_results.pkl` instead. Then, and on all processes but the first of a
    job, the result is None.
    """
    return on_all_devices(_evaluate, cfg, Path(run), epoch, out and Path(out), save_only)


def _evaluate(cfg: Config, run: Path, epoch: int | None, out: Path | None, save_only: bool) -> Metrics | None:
    checkpoint = load_checkpoint(run, epoch)
    folder = out or checkpoint.path.parent
    check_writable(folder)
    videos = ValidationSet(cfg)
    dataset, scores = videos.dataset, None if save_only else videos.video_scores()
    predictor = Predictor.load(checkpoint, cfg, dataset.classes)
    found = videos.detect(predictor, progress=True)
    if rank() > 0:
        return None
    if save_only:
        _write_columns(folder / "eval_results.pkl", found)
        return None
    protocol: dict[str, Any] = {
        "subset": ", ".join(cfg.val_split),
        "checkpoint": checkpoint.path.name,
        "cap": None if cfg.test_cfg.nms_method == "none" else cfg.test_cfg.max_seg_num,
        "fusion": cfg.test_cfg.ext_score_file and Path(cfg.test_cfg.ext_score_file).name,
        "class_agnostic": dataset.agnostic and scores is None,
        "skipped_videos": list(dataset.skipped),
        "precision": str(predictor.dtype).removeprefix("torch."),
    }
    steps = {key: grid.step_seconds for key, grid in zip(dataset.ids, dataset.grids, strict=True)}
    return write_results(
        folder, *videos.labelled(found, scores), cfg.tiou_thresholds, protocol=protocol, step_seconds=steps
    )


def _write_columns(path: Path, found: Detections) -> None:
    columns = {
        "video-id": [found.video_ids[index] for index in found.videos.tolist()],
        "t-start": found.bounds[:, 0].astype(np.float32),
        "t-end": found.bounds[:, 1].astype(np.float32),
        "label": found.labels,
        "score": found.scores.astype(np.float32),
    }
    with atomic_path(path) as partial:
        partial.write_bytes(pickle.dumps(columns))
