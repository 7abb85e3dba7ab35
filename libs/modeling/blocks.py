"""The blocks of ActionFormer's two backbones. Each maps the slots of one level to those of the same or the next."""

import math
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops.attention import attend
from ..ops.linear import stacked_linear
from ..ops.normalisation import depthwise_norms
from ..ops.packing import Level
from .layers import Conv1d, LayerNorm, MaskedConv, Residual, max_pool


class Attention(nn.Module):
    """Self-attention whose queries, keys and values each pass through a depthwise convolution, which may downsample."""

    def __init__(self, width: int, heads: int, stride: int, radius: int | None, relative: bool) -> None:
        super().__init__()
        self.heads, self.stride, self.radius = heads, stride, radius
        kernel = max(stride + 1, 3)
        self.query_conv, self.key_conv, self.value_conv = (
            MaskedConv(width, width, kernel, stride=stride, groups=width, bias=False) for _ in range(3)
        )
        self.query_norm, self.key_norm, self.value_norm = (LayerNorm(width) for _ in range(3))
        self.query, self.key, self.value, self.proj = (Conv1d(width, width) for _ in range(4))
        self.rel_pe = None
        if relative and radius is not None:
            table = torch.empty(1, 1, heads, 2 * radius + 1)
            self.rel_pe = nn.Parameter(nn.init.trunc_normal_(table, std=math.sqrt(2 / width)))

    def forward(self, x: Tensor, level: Level) -> Tensor:
        """The heads' outputs side by side, before `proj`. They are arbitrary outside the clips of `level`."""
        norms, layers = (self.query_norm, self.key_norm, self.value_norm), (self.query, self.key, self.value)
        inputs = depthwise_norms(
            x,
            [each.conv.weight for each in (self.query_conv, self.key_conv, self.value_conv)],
            [norm.weight for norm in norms],
            [norm.bias for norm in norms],
            self.stride,
        )
        weights = torch.stack([layer.weight for layer in layers]).squeeze(3)
        qkv = stacked_linear(inputs, weights, torch.stack([cast(Tensor, layer.bias) for layer in layers]))
        relative = None if self.rel_pe is None else self.rel_pe[0, 0]
        return attend(qkv.unflatten(2, (self.heads, -1)), level, self.radius, relative).flatten(1)


class TransformerBlock(nn.Module):
    """It runs in two calls. `mix` looks across slots, and depends on the block's stride and window.

    `forward` takes each slot by itself. It is alike in all blocks, so one compiled version serves them all.
    """

    worth_compiling = True

    def __init__(
        self,
        width: int,
        heads: int,
        stride: int,
        radius: int | None,
        *,
        relative: bool,
        dropout: float,
        droppath: float,
    ) -> None:
        super().__init__()
        self.stride = stride
        self.ln1, self.ln2 = LayerNorm(width), LayerNorm(width)
        self.attn = Attention(width, heads, stride, radius, relative)
        self.dropout = nn.Dropout(dropout)
        self.mlp = nn.Sequential(Conv1d(width, 4 * width), nn.GELU(), self.dropout, Conv1d(4 * width, width))
        self.drop_path_attn, self.drop_path_mlp = Residual(width, droppath), Residual(width, droppath)

    def mix(self, x: Tensor, source: Level, target: Level) -> tuple[Tensor, Tensor]:
        """The skip path and the attention's output."""
        skip = x * target.keep if self.stride == 1 else max_pool(x, source, target)
        return skip, self.attn(self.ln1(x, after=source.readable), target)

    def forward(self, skip: Tensor, attended: Tensor, target: Level) -> Tensor:
        x = self.drop_path_attn(skip, self.dropout(self.attn.proj(attended)), target)
        return self.drop_path_mlp(x, self.dropout(self.mlp(self.ln2(x))), target)


class ConvBlock(nn.Module):
    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.conv1 = MaskedConv(width, 2 * width, 3, stride=stride)
        self.conv2 = MaskedConv(2 * width, width, 3)
        self.downsample = MaskedConv(width, width, stride=stride) if stride > 1 else None

    def forward(self, x: Tensor, source: Level, target: Level) -> Tensor:
        skip = x if self.downsample is None else self.downsample(x, None, target)
        return F.relu(self.conv2(F.relu(self.conv1(x, source, target)), None, target) + skip)
