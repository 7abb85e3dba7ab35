"""The blocks of ActionFormer's two backbones. Each maps the slots of one level to those of the same or the next."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops.attention import Neighbourhood
from ..ops.packing import Level
from .layers import Conv1d, LayerNorm, MaskedConv, Residual, max_pool


class Attention(nn.Module):
    """Self-attention whose queries, keys and values each pass through a depthwise convolution, which may downsample."""

    def __init__(self, width: int, heads: int, stride: int, relative_radius: int | None) -> None:
        super().__init__()
        self.heads = heads
        kernel = max(stride + 1, 3)
        self.query_conv, self.key_conv, self.value_conv = (
            MaskedConv(width, width, kernel, stride=stride, groups=width, bias=False) for _ in range(3)
        )
        self.query_norm, self.key_norm, self.value_norm = (LayerNorm(width) for _ in range(3))
        self.query, self.key, self.value, self.proj = (Conv1d(width, width) for _ in range(4))
        self.rel_pe = None
        if relative_radius is not None:
            table = torch.empty(1, 1, heads, 2 * relative_radius + 1)
            self.rel_pe = nn.Parameter(nn.init.trunc_normal_(table, std=math.sqrt(2 / width)))

    def forward(self, x: Tensor, neighbours: Neighbourhood) -> Tensor:
        # No output masks here: attention ignores keys outside the clips, and the block drops such queries.
        query = self.query(self.query_norm(self.query_conv.conv(x))).unflatten(1, (self.heads, -1))
        key = self.key(self.key_norm(self.key_conv.conv(x))).unflatten(1, (self.heads, -1))
        value = self.value(self.value_norm(self.value_conv.conv(x))).unflatten(1, (self.heads, -1))
        relative = None if self.rel_pe is None else self.rel_pe[0, 0]
        return self.proj(neighbours.attend(query, key, value, relative).flatten(1))


class TransformerBlock(nn.Module):
    worth_compiling = True

    def __init__(
        self, width: int, heads: int, stride: int, *, relative_radius: int | None, dropout: float, droppath: float
    ) -> None:
        super().__init__()
        self.stride = stride
        self.ln1, self.ln2 = LayerNorm(width), LayerNorm(width)
        self.attn = Attention(width, heads, stride, relative_radius)
        self.dropout = nn.Dropout(dropout)
        self.mlp = nn.Sequential(Conv1d(width, 4 * width), nn.GELU(), self.dropout, Conv1d(4 * width, width))
        self.drop_path_attn, self.drop_path_mlp = Residual(width, droppath), Residual(width, droppath)

    def forward(self, x: Tensor, source: Level, neighbours: Neighbourhood) -> Tensor:
        target = neighbours.level
        skip = x * target.keep if self.stride == 1 else max_pool(x, source, target)
        x = self.drop_path_attn(skip, self.dropout(self.attn(self.ln1(x) * source.readable, neighbours)), target)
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
