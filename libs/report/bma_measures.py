"""What BMA sees of a trained model on one video, for the report's figure."""

import logging
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..config import Config
from ..datasets import VideoFeatures
from ..datasets.batching import Collator
from ..datasets.features.store import FeatureStore
from ..engine.checkpoints import load_checkpoint
from ..engine.inference.predictor import Predictor
from ..errors import TadkitError
from ..modeling.bma import BoundaryMeasureAlignment
from ..structures import Clip, Segments, Video
from .bma_figure import Measures

log = logging.getLogger(__name__)

PLAN_CELLS = 64
MAX_STEPS = 4096  # about what a page can show


def measure_video(cfg: Config, checkpoint: Path, video: Video) -> Measures:
    """With the EMA weights and the run's own BMA settings, but always both sides, the Sinkhorn cost and no noise."""
    cfg = cfg.model_copy(update={"devices": ["cpu"]})  # one video takes less time than starting a GPU
    data, settings = cfg.dataset, cfg.train_cfg.bma
    store = FeatureStore.of(data)
    if missing := store.missing(video.id):
        raise TadkitError(f"{missing[0]}: not found. Set dataset.feat_folder in {checkpoint.parent / 'config.yaml'}.")
    features = VideoFeatures(store.open(video.id, video.fps), cfg, video.fps, video.duration)
    predictor = Predictor.load(load_checkpoint(checkpoint), cfg, ())
    detector, grid = predictor.detector, features.grid

    length = min(features.length, detector.packing.chunk, MAX_STEPS)
    segments = Segments(grid.to_steps(video.segments.bounds), np.zeros_like(video.segments.labels))
    start = int(np.clip(segments.bounds.min() - length // 8, 0, features.length - length))
    if length < features.length:
        log.warning(f"'{video.id}' has {features.length} steps. Its measures cover {length}, from the first action on.")
        segments = segments[segments.bounds[:, 0] < start + length]
    clip = Clip(0, start, length, Segments(segments.bounds - start, segments.labels))
    batch = Collator([features], detector.packing, predictor.device, predictor.dtype, predictor.scaling)([clip])

    bma = BoundaryMeasureAlignment(**settings.model_dump(include={"sigma", "epsilon", "iterations", "power", "unit"}))
    with torch.inference_mode():
        evidence = detector.evidence(detector(batch), settings.source)
        alignment = bma.align(evidence.values, evidence.mask, batch.segments, batch.labels >= 0)
        predicted, target = alignment.predicted[0, :, :length], alignment.target[0, :, :length]
        plans, cells = zip(*(bma.plan(predicted[n], target[n], max_cells=PLAN_CELLS) for n in range(2)), strict=True)
    return Measures(
        times=grid.to_seconds(start + np.arange(length)),
        trajectory=evidence.values[0, :length].numpy() if isinstance(evidence.values, Tensor) else None,
        predicted=predicted.numpy(),
        target=target.numpy(),
        plans=torch.stack(plans).numpy(),
        cell_edges=grid.to_seconds(start - 0.5 + cells[0] * np.arange(len(plans[0]) + 1)),
        costs=alignment.costs[0].numpy(),
    )
