"""ActionFormer's heads. All levels share them, and so pass through them as one sequence of points."""

import math
from collections.abc import Sequence
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..config.model import ModelConfig
from ..ops.packing import Points
from .layers import MaskedConv, Scale, activate, optional_norms


class Tower(nn.Module):
    """The hidden layers of a head."""

    def __init__(self, model: ModelConfig) -> None:
        super().__init__()
        widths = [model.fpn_dim] + [model.head_dim] * (model.head_num_layers - 1)
        self.width = widths[-1]
        self.head = nn.ModuleList(
            MaskedConv(inputs, model.head_dim, model.head_kernel_size, bias=not model.head_with_ln)
            for inputs in widths[:-1]
        )
        self.norm = optional_norms(model.head_dim, len(self.head), model.head_with_ln)

    def hidden(self, x: Tensor, points: Points) -> Tensor:
        """The input of the output layer, in float32: in bfloat16, scores would tie and boundaries would be rounded."""
        x = x * points.readable
        for layer, norm in zip(self.head, self.norm, strict=True):
            x = activate(cast(MaskedConv, layer).conv(x), norm, points.keep, points.readable)
        return x.float()


class ClassHead(Tower):
    def __init__(self, model: ModelConfig, classes: int, prior: float, empty: Sequence[int]) -> None:
        super().__init__(model)
        self.cls_head = MaskedConv(self.width, classes, model.head_kernel_size)
        self.cls_head.conv.bias = prior_bias(classes, prior, empty)

    def forward(self, x: Tensor, points: Points) -> Tensor:
        """(P, classes) logits."""
        return self.cls_head(self.hidden(x, points), None, points)


class OffsetHead(Tower):
    def __init__(self, model: ModelConfig, prior: float) -> None:
        super().__init__(model)
        self.scale = LevelScales(len(model.regression_range))
        self.offset_head = MaskedConv(self.width, 2, model.head_kernel_size)
        # From 0, one side's ReLU can shut at every point. It then gets no gradient, and segments stay half as long.
        self.offset_head.conv.bias = nn.Parameter(torch.full((2,), prior))

    def forward(self, x: Tensor, points: Points) -> Tensor:
        """(P, 2) distances to the start and the end, in strides."""
        return F.relu(self.scale(self.offset_head(self.hidden(x, points), None, points), points.level))


class LevelScales(nn.ModuleList):
    """One learned factor for each level."""

    def __init__(self, levels: int) -> None:
        super().__init__(Scale(torch.ones(())) for _ in range(levels))

    def forward(self, x: Tensor, level: Tensor) -> Tensor:
        return x * torch.stack(list(self.parameters())).float().index_select(0, level)[:, None]


def prior_bias(classes: int, prior: float, empty: Sequence[int]) -> nn.Parameter:
    """A classifier's bias that starts every class at the probability `prior`, and those without examples near 0."""
    bias = torch.full((classes,), math.log(prior / (1 - prior)) if prior > 0 else 0.0)
    bias[list(empty)] = math.log(1e-6 / (1 - 1e-6))
    return nn.Parameter(bias)
