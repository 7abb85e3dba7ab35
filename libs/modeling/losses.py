"""The detection losses, and the place where BMA is added to them.

Every term is this process's sum divided by a count over all processes, so that the processes' terms add up to the
loss of the whole batch. Masks multiply; nothing selects, so shapes are static and the host never waits.
"""

from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..config.bma import BMAConfig
from ..ops.distributed import total, world_size
from ..ops.packing import Batch, pyramid
from .bma import BoundaryMeasureAlignment
from .feature_noise import with_noise

if TYPE_CHECKING:
    from .detectors import Detector


def focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Sigmoid focal loss (Lin et al., ICCV 2017) with alpha 0.25 and gamma 2, per element. Targets may be soft."""
    miss = torch.addcmul(targets, logits.sigmoid(), 1 - 2 * targets)  # 1 - the probability given to the target
    return (
        (0.75 - 0.5 * targets) * miss.square() * F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    )


def overlap(predicted: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Intersection and union of segments given as (..., 2) distances from a point that they share."""
    return torch.minimum(predicted, target).sum(dim=-1), torch.maximum(predicted, target).sum(dim=-1).clamp(min=1e-8)


def diou_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """Distance-IoU loss (Zheng et al., AAAI 2020) of (..., 2) distances, per segment."""
    intersection, union = overlap(predicted, target)
    left, right = (predicted - target).unbind(dim=-1)
    return 1 - intersection / union + ((right - left) / (2 * union)).square()


class Objective(nn.Module):
    """What training minimises: a detector's own loss, plus BMA if that is on."""

    def __init__(self, detector: "Detector[Any]", bma: BMAConfig, feature_noise: float = 0) -> None:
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
        cost = (alignment.costs.sum(dim=1) * alignment.counted).sum() / total(alignment.counted.sum()).clamp(min=1)
        return terms | {
            "detection_loss": terms["final_loss"],
            "bma_loss": self.weight * cost,
            "bma_marginal_error": alignment.marginal_error / world_size(),
            "final_loss": terms["final_loss"] + self.weight * cost,
        }
