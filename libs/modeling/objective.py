"""What training minimises: a detector's own loss, and the terms that are added to it."""

from typing import Any

from torch import Tensor, nn

from ..config.bma import BMAConfig
from ..ops.distributed import sum_over_processes, world_size
from ..ops.packing import Batch, pyramid
from .bma import BoundaryMeasureAlignment
from .detectors import Detector
from .feature_noise import with_noise


class Objective(nn.Module):
    """What training minimises: a detector's own loss, plus BMA if that is on."""

    def __init__(self, detector: Detector[Any], bma: BMAConfig, feature_noise: float = 0) -> None:
        super().__init__()
        self.feature_noise = feature_noise
        self.detector, self.source, self.weight = detector, bma.source, bma.weight
        self.bma = BoundaryMeasureAlignment(**bma.model_dump(exclude={"enabled", "source"})) if bma.active else None

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Named scalars. `final_loss` is the one to differentiate."""
        if self.feature_noise:
            batch = with_noise(batch, pyramid(batch, self.detector.packing)[0], self.feature_noise)
        outputs = self.detector(batch)
        terms = self.detector.loss(outputs, batch)
        if self.bma is None:
            return terms
        evidence = self.detector.evidence(outputs, self.source)
        alignment = self.bma.align(evidence.values, evidence.mask, batch.segments, batch.labels >= 0)
        cost = (alignment.costs.sum(dim=1) * alignment.counted).sum() / sum_over_processes(
            alignment.counted.sum()
        ).clamp(min=1)
        return terms | {
            "detection_loss": terms["final_loss"],
            "bma_loss": self.weight * cost,
            "bma_marginal_error": alignment.marginal_error / world_size(),
            "final_loss": terms["final_loss"] + self.weight * cost,
        }
