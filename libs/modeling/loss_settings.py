"""What `train_cfg.loss_weight` and `label_smoothing` mean, for every detector that reads them."""

from torch import Tensor

from ..ops.distributed import total


def weighted_regression(reg_loss: Tensor, cls_loss: Tensor, weight: float) -> Tensor:
    """With a `weight` of 0 or less, the regression loss is scaled to the size of the classification loss."""
    return reg_loss * (weight if weight > 0 else total(cls_loss) / total(reg_loss).clamp(min=0.01))


def smoothed(classes: Tensor, smoothing: float) -> Tensor:
    """(P, K) targets, with a share of `smoothing` spread over the classes and the background."""
    return classes * (1 - smoothing) + smoothing / (classes.shape[1] + 1)
