"""Layers for (slots, channels) tensors. Parameters have the names and shapes of ActionFormer's checkpoints."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops.packing import Level, Points


def _as_image(x: Tensor) -> Tensor:
    """A channels-last (1, C, 1, n) view: the layout for which the convolution libraries need no copy."""
    return x[None, None].permute(0, 3, 1, 2)


def _as_sequence(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).flatten(0, 2)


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
        (kernel,), (stride,) = self.kernel_size, self.stride
        weight, bias = self.weight.to(x.dtype), None if self.bias is None else self.bias.to(x.dtype)
        # A CPU's float32 matrix product goes to MKL, which on AMD has half the speed of a wide convolution in oneDNN.
        if kernel == self.groups == 1 and not (x.is_cpu and x.dtype == torch.float32 and self.in_channels >= 256):
            return F.linear(x if stride == 1 else x[::stride], weight.squeeze(2), bias)
        image = F.conv2d(_as_image(x), weight.unsqueeze(2), bias, (1, stride), (0, kernel // 2), groups=self.groups)
        return _as_sequence(image)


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

    def forward(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[1:], self.weight.view(-1), self.bias.view(-1))


def optional_norms(width: int, count: int, enabled: bool) -> nn.ModuleList:
    return nn.ModuleList(LayerNorm(width) if enabled else nn.Identity() for _ in range(count))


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
        gate = level.keep
        if self.scale is not None:
            branch = branch * self.scale.view(-1)
            if self.training:
                kept = (torch.rand(level.starts.shape[0], 1, device=skip.device) >= self.drop) / (1 - self.drop)
                gate = gate * kept.to(gate.dtype)[level.clip]
        return torch.addcmul(skip, branch, gate)


def max_pool(x: Tensor, source: Level, target: Level) -> Tensor:
    """Pool from one level to the next. As in ActionFormer, the halo takes part in the maximum."""
    stride = target.stride // source.stride
    x = x + (source.readable - 1) * 1e9
    return _as_sequence(F.max_pool2d(_as_image(x), (1, stride + 1), (1, stride), (0, stride // 2))) * target.keep


def upsample(x: Tensor, factor: int) -> Tensor:
    """Repeat each slot of (n, ...) `factor` times."""
    return x.unsqueeze(1).expand(-1, factor, *x.shape[1:]).flatten(0, 1)
