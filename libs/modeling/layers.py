"""Layers for (slots, channels) tensors. Parameters have the names and shapes of ActionFormer's checkpoints."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops.convolution import convolve, masked_max_pool
from ..ops.normalisation import layer_norm
from ..ops.packing import Level, Points
from ..ops.residual import add_branch


class Conv1d(nn.Conv1d):
    """A convolution along the slots with 'same' zero padding. It computes in its input's precision."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, *, stride: int = 1, groups: int = 1, bias: bool = True
    ) -> None:
        super().__init__(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=bias)
        if inputs > groups and kernel > 1:  # the weights are stored channels last, too
            self.weight.data = self.weight.data.transpose(1, 2).contiguous().transpose(1, 2)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        bias = None if self.bias is None else self.bias.to(x.dtype)
        return convolve(x, self.weight.to(x.dtype), bias, self.stride[0], self.groups)


class MaskedConv(nn.Module):
    """A convolution that stays within each clip and its halo, and gives zero elsewhere."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, *, stride: int = 1, groups: int = 1, bias: bool = True
    ) -> None:
        super().__init__()
        self.conv = Conv1d(inputs, outputs, kernel, stride=stride, groups=groups, bias=bias)

    def forward(self, x: Tensor, source: Level | Points | None, target: Level | Points) -> Tensor:
        """`source` describes the input's slots, or is None if nothing outside the clips needs zeroing."""
        return self.conv(x if source is None else x * source.readable) * target.keep


class LayerNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(1, width, 1))
        self.bias = nn.Parameter(torch.zeros(1, width, 1))

    def forward(
        self, x: Tensor, *, before: Tensor | None = None, after: Tensor | None = None, relu: bool = False
    ) -> Tensor:
        """`before` and `after` are (n, 1) masks for the input and the result."""
        return layer_norm(x, self.weight, self.bias, before, after, relu)


def optional_norms(width: int, count: int, enabled: bool) -> nn.ModuleList:
    return nn.ModuleList(LayerNorm(width) if enabled else nn.Identity() for _ in range(count))


def activate(x: Tensor, norm: nn.Module, keep: Tensor, readable: Tensor | None) -> Tensor:
    """From a convolution's raw output to the next one's input: mask, one of `optional_norms`, ReLU, and mask."""
    if isinstance(norm, LayerNorm):
        return norm(x, before=keep, after=readable, relu=True)
    return F.relu(x * keep)


class Scale(nn.Module):
    """A learned factor."""

    def __init__(self, initial: Tensor) -> None:
        super().__init__()
        self.scale = nn.Parameter(initial)


class Residual(nn.Module):
    """Adds a branch to its skip path. With `drop` > 0 the branch is scaled per channel, and dropped per clip."""

    def __init__(self, width: int, drop: float) -> None:
        super().__init__()
        self.drop = drop
        self.scale = nn.Parameter(torch.full((1, width, 1), 1e-4)) if drop > 0 else None

    def forward(self, skip: Tensor, branch: Tensor, level: Level) -> Tensor:
        if self.scale is None:
            return skip + branch * level.keep
        if not self.training:
            return torch.addcmul(skip, branch * self.scale.view(-1), level.keep)
        draws = torch.rand(level.starts.shape[0], device=skip.device)
        return add_branch(skip, branch, self.scale.view(-1), level.keep, level.clip, draws, self.drop)


def max_pool(x: Tensor, source: Level, target: Level) -> Tensor:
    """Pool from one level to the next. As in ActionFormer, the halo takes part in the maximum."""
    return masked_max_pool(x, source.readable, target.keep, target.stride // source.stride)


def upsample(x: Tensor, factor: int) -> Tensor:
    """Repeat each slot of (n, ...) `factor` times."""
    return x.unsqueeze(1).expand(-1, factor, *x.shape[1:]).flatten(0, 1)
