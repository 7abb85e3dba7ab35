"""The detection losses.

Every term is this process's sum divided by a count over all processes, so that the processes' terms add up to the
loss of the whole batch. Masks multiply; nothing selects, so shapes are static and the host never waits.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.distributed import sum_over_processes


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


def weighted_regression(reg_loss: Tensor, cls_loss: Tensor, weight: float) -> Tensor:
    """With a `weight` of 0 or less, the regression loss is scaled to the size of the classification loss."""
    return reg_loss * (
        weight if weight > 0 else sum_over_processes(cls_loss) / sum_over_processes(reg_loss).clamp(min=0.01)
    )


def smoothed(classes: Tensor, smoothing: float) -> Tensor:
    """(P, K) targets, with a share of `smoothing` spread over the classes and the background."""
    return classes * (1 - smoothing) + smoothing / (classes.shape[1] + 1)
