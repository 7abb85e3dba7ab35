"""A head that says, for each step and class, how much of the step an action covers.

A detector's own scores peak at an action's centre. This head's rise at its start and fall at its end, as BMA assumes,
and they do so however long the action is.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..config import Config
from ..ops.distributed import sum_over_processes
from ..ops.packing import Batch, Level
from .heads import prior_bias
from .layers import Conv1d, upsample

_WIDTH = 64
_PRIOR = 0.05


class StepHead(nn.Module):
    """Two convolutions on the sum of all levels, at the finest grid."""

    longest: Tensor  # (K,) steps of each class's longest training action

    def __init__(self, cfg: Config) -> None:
        super().__init__()
        classes = cfg.dataset.num_classes
        self.hidden = Conv1d(cfg.model.width if cfg.model_name == "AFSD" else cfg.model.fpn_dim, _WIDTH, 3)
        self.output = Conv1d(_WIDTH, classes, 3)
        self.output.bias = prior_bias(classes, _PRIOR, cfg.train_cfg.head_empty_cls)
        self.register_buffer("longest", torch.zeros(classes))

    def forward(self, features: Sequence[Tensor], levels: Sequence[Level]) -> Tensor:
        """(N, K) float32 logits, from a (slots, width) tensor for each of the last of `levels`."""
        total, stride = features[-1], levels[-1].stride
        for x, level in zip(features[-2::-1], levels[-2::-1], strict=False):
            total, stride = x + upsample(total, stride // level.stride), level.stride
        keep = levels[0].keep
        return self.output((F.relu(self.hidden(upsample(total, stride) * keep)) * keep).float())


@torch.no_grad()
def covered_share(batch: Batch, steps: Level, classes: int) -> Tensor:
    """(N, K) how much of each step lies in an action of each class."""
    start, end = batch.segments.index_select(0, steps.clip).unbind(dim=2)
    labels, position = batch.labels.index_select(0, steps.clip), steps.position[:, None].float()
    shares = (torch.minimum(end, position + 0.5) - torch.maximum(start, position - 0.5)).clamp(min=0) * (labels >= 0)
    return shares.new_zeros(shares.shape[0], classes).scatter_add_(1, labels.clamp(min=0), shares).clamp(max=1)


def coverage_loss(logits: Tensor, batch: Batch, steps: Level) -> Tensor:
    """This process's share of the binary cross-entropy, summed over the classes and averaged over all steps."""
    errors = F.binary_cross_entropy_with_logits(logits, covered_share(batch, steps, logits.shape[1]), reduction="none")
    return (errors.sum(dim=1) * steps.valid).sum() / sum_over_processes(batch.lengths.sum())
