"""The layers of FCOS and AFSD: convolutions with group normalisation over each clip.

Every block gives zero outside the clips, so the next convolution needs no mask.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops.clip_statistics import ClipGroups, group_norm
from .layers import Conv1d


class GroupNorm(nn.Module):
    worth_compiling = True

    def __init__(self, groups: int, width: int) -> None:
        super().__init__()
        self.groups = groups
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor, clips: ClipGroups) -> Tensor:
        return group_norm(x, clips, self.groups, self.weight, self.bias)


class Block(nn.Module):
    """Convolution, group normalisation and ReLU. `clips` describes the output's slots."""

    def __init__(self, inputs: int, outputs: int, kernel: int, groups: int, *, stride: int = 1) -> None:
        super().__init__()
        self.conv, self.norm = Conv1d(inputs, outputs, kernel, stride=stride), GroupNorm(groups, outputs)
        nn.init.xavier_uniform_(self.conv.weight)

    def forward(self, x: Tensor, clips: ClipGroups) -> Tensor:
        return F.relu(self.norm(self.conv(x), clips))


class Blocks(nn.ModuleList):
    """One block after another, all at the same slots."""

    def __init__(self, inputs: int, width: int, kernels: list[int], groups: int) -> None:
        super().__init__(Block(width if n else inputs, width, kernel, groups) for n, kernel in enumerate(kernels))

    def forward(self, x: Tensor, clips: ClipGroups) -> Tensor:
        for block in self:
            x = block(x, clips)
        return x


def start_small(*heads: nn.Module) -> None:
    """Draw the heads' convolutions from normal(0, 0.01)."""
    for head in heads:
        for module in head.modules():
            if isinstance(module, Conv1d):
                nn.init.normal_(module.weight, std=0.01)
