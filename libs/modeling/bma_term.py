"""BMA as an extra loss of tadkit's detectors."""

from typing import Any

import torch
from torch import Tensor, nn

from ..config import Config
from ..ops.distributed import sum_over_processes, world_size
from ..ops.packing import Batch, Level
from .bma import DETECTOR_KEYS, Alignment, BoundaryMeasureAlignment
from .detectors import Detector
from .layers import upsample
from .step_head import StepHead, coverage_loss


class BMATerm(nn.Module):
    """On the detector's own evidence or, with `source: head`, on each class's trajectory from a step head.

    That is the detector's head if it has one. Otherwise it is this loss's own, and so no part of the predicting model.
    """

    def __init__(self, cfg: Config) -> None:
        super().__init__()
        self.settings = settings = cfg.train_cfg.bma
        self.bma = BoundaryMeasureAlignment(**settings.model_dump(exclude=DETECTOR_KEYS))
        self.head = None
        if settings.source == "head" and not cfg.model.step_head:
            self.head = StepHead(cfg)

    def forward(self, detector: Detector[Any], outputs: Any, batch: Batch) -> dict[str, Tensor]:
        if self.settings.source != "head":
            evidence = detector.evidence(outputs, self.settings.source)
            return _terms(self.bma.align(evidence.values, evidence.mask, batch.segments, batch.labels >= 0))
        features, levels = detector.pyramid_features(outputs)
        logits = (self.head or detector.step_head)(features, levels)
        terms = {"loss": logits.new_zeros(())}
        if self.settings.weight > 0:
            terms = _terms(self._align_classes(logits, batch, levels[0]))
        if self.head is not None:
            terms["head_loss"] = self.settings.head_weight * coverage_loss(logits, batch, levels[0]) * world_size()
        return terms

    def _align_classes(self, logits: Tensor, batch: Batch, steps: Level) -> Alignment:
        """One problem for each clip and class. A clip has no more classes than segments, which bounds their number."""
        probabilities, mask = steps.unpack(logits.sigmoid())  # (B, T, K)
        all_classes = torch.arange(logits.shape[1], device=logits.device)
        occurring = (batch.labels[:, :, None] == all_classes).any(dim=1)
        classes = occurring.float().topk(min(logits.shape[1], batch.labels.shape[1]), dim=1).indices  # (B, M)
        count = classes.shape[1]
        trajectories = probabilities.gather(2, classes[:, None].expand(-1, mask.shape[1], -1)).mT.flatten(0, 1)
        present = (batch.labels[:, None] == classes[:, :, None]).flatten(0, 1)
        return self.bma.align(trajectories, upsample(mask, count), upsample(batch.segments, count), present)


def _terms(alignment: Alignment) -> dict[str, Tensor]:
    """The cost is averaged over the problems of all processes."""
    problems_per_process = sum_over_processes(alignment.counted.sum()).clamp(min=1) / world_size()
    return {"loss": alignment.costs.sum() / problems_per_process, "marginal_error": alignment.marginal_error}
