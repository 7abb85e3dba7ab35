"""What ActionFormer, TriDet and FCOS share: points on a pyramid, which are assigned to segments by range."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from ...config import Config
from ...ops.distributed import sum_over_processes
from ...ops.packing import Batch, Level, Points, join, pyramid
from ..losses import focal_loss, smoothed, weighted_regression
from ..targets import Targets, assign, matches
from .base import Detector, Evidence, trajectory


class PointOutputs(Protocol):
    @property
    def logits(self) -> Tensor: ...
    @property
    def points(self) -> Points: ...
    @property
    def levels(self) -> Sequence[Level]: ...


class PointDetector[Outputs: PointOutputs](Detector[Outputs]):
    """Its outputs have (P, K) `logits`, the `points` from `model.fpn_start_level` on, and all `levels`."""

    ranges: Tensor

    def __init__(self, cfg: Config) -> None:
        super().__init__()
        self.settings, self.first_level = cfg.train_cfg, cfg.model.fpn_start_level
        self.register_buffer("ranges", torch.tensor(cfg.model.regression_range, dtype=torch.float32), persistent=False)
        self.regression_range = cfg.model.regression_range
        self.radius = self.settings.center_sample_radius if self.settings.center_sample == "radius" else None

    def targets(self, outputs: Outputs, batch: Batch) -> Targets:
        return assign(outputs.points, batch, self.ranges, self.radius, outputs.logits.shape[1])

    def evidence(self, outputs: Outputs, source: str | None) -> Evidence:
        foreground = outputs.logits.amax(dim=1).sigmoid()
        return trajectory(foreground, outputs.levels[self.first_level :], outputs.levels[0], source)

    def can_match(self, bounds: np.ndarray, rows: np.ndarray) -> np.ndarray:
        centres, halves = bounds.mean(axis=1), np.diff(bounds)[:, 0] / 2
        segments, matched = torch.from_numpy(bounds)[:, None], np.zeros(len(bounds), bool)
        for stride, (low, high) in zip(self.packing.strides[self.first_level :], self.regression_range, strict=True):
            # Only the range's lower end favours points far from the centre, so on each side the nearest one decides.
            away = np.maximum(low - halves, 0)
            slots = np.stack([np.floor((centres - away) / stride), np.ceil((centres + away) / stride)], axis=1)
            points = torch.from_numpy(np.clip(slots, 0, (rows[:, None] - 1) // stride) * stride)
            fitting = matches(points, torch.tensor(stride), torch.tensor([low, high]), segments, self.radius)
            matched |= fitting.any(dim=1).numpy()
        return matched


class NormalisedDetector[Outputs: PointOutputs](PointDetector[Outputs]):
    """With ActionFormer's loss, which is divided by a running mean of the number of positive points in a batch."""

    backbone: nn.Module
    neck: nn.Module
    normalizer: Tensor

    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg)
        self.register_buffer("normalizer", torch.tensor(float(self.settings.init_loss_norm)), persistent=False)

    def encode(self, batch: Batch) -> tuple[list[Tensor], Points, list[Level]]:
        """The neck's features and their points, from `model.fpn_start_level` on, and all levels."""
        levels = pyramid(batch, self.packing)
        seen = levels[self.first_level :]
        features = self.neck(self.backbone(batch, levels)[self.first_level :], seen)
        return features, join(seen), levels

    def terms(
        self, outputs: Outputs, targets: Targets, reg_errors: Tensor, cls_weights: Tensor | None = None
    ) -> dict[str, Tensor]:
        """The losses, from the positives' regression errors and (P, K) weights. It moves the normaliser a step."""
        normalizer = torch.lerp(self.normalizer, sum_over_processes(targets.positive.sum()).clamp(min=1).float(), 0.1)
        self.normalizer.copy_(normalizer)
        focal = focal_loss(outputs.logits, smoothed(targets.classes, self.settings.label_smoothing))
        focal = focal if cls_weights is None else focal * cls_weights
        cls_loss, reg_loss = (focal.sum(dim=1) * outputs.points.valid).sum() / normalizer, reg_errors.sum() / normalizer
        weighted = weighted_regression(reg_loss, cls_loss, self.settings.loss_weight)
        return {"cls_loss": cls_loss, "reg_loss": reg_loss, "final_loss": cls_loss + weighted}
