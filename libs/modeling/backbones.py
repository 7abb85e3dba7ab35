"""Backbones: from packed features to one tensor per level of the pyramid."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import cast

import torch
from torch import Tensor, nn

from ..config import Config
from ..ops.packing import Batch, Level
from .blocks import ConvBlock, TransformerBlock
from .layers import MaskedConv, activate, max_pool, optional_norms

_BIAS_DEVIATION = 0.3  # about half of what the layer gives for standardised input


class Backbone(nn.Module):
    """The embedding that every backbone starts with."""

    def __init__(self, cfg: Config) -> None:
        super().__init__()
        model, inputs = cfg.model, cfg.dataset.input_dim
        self.parts = inputs if isinstance(inputs, list) else []
        widths = model.embd_dim if isinstance(model.embd_dim, list) else []
        self.proj = nn.ModuleList(MaskedConv(part, width) for part, width in zip(self.parts, widths, strict=True))
        first = model.width if self.parts else cfg.input_width
        self.embd = nn.ModuleList(
            MaskedConv(model.width if n else first, model.width, model.embd_kernel_size, bias=not model.embd_with_ln)
            for n in range(model.backbone_arch[0])
        )
        if model.embd_bias and self.embd:
            cast(MaskedConv, self.embd[0]).conv.bias = nn.Parameter(torch.randn(model.width) * _BIAS_DEVIATION)
        self.embd_norm = optional_norms(model.width, len(self.embd), model.embd_with_ln)

    def embed(self, x: Tensor, level: Level) -> Tensor:
        if self.parts:
            parts = zip(self.proj, x.split(self.parts, dim=1), strict=True)
            x = torch.cat([project(part, None, level) for project, part in parts], dim=1)
        for n, (layer, norm) in enumerate(zip(self.embd, self.embd_norm, strict=True), start=1):
            readable = level.readable if n < len(self.embd) else None  # only a further convolution needs this mask
            x = activate(cast(MaskedConv, layer).conv(x), norm, level.keep, readable)
        return x


class TransformerBackbone(Backbone):
    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg)
        model, train = cfg.model, cfg.train_cfg
        radii = [window // 2 if window > 1 else None for window in model.windows]
        self.positions = PositionTable(cfg.dataset.max_seq_len, model.width) if model.use_abs_pe else None

        def block(stride: int, radius: int | None) -> TransformerBlock:
            return TransformerBlock(
                model.width,
                model.n_head,
                stride,
                radius,
                relative=model.use_rel_pe,
                dropout=train.dropout,
                droppath=train.droppath,
            )

        self.stem = nn.ModuleList(block(1, radii[0]) for _ in range(model.backbone_arch[1]))
        self.branch = nn.ModuleList(block(model.scale_factor, radius) for radius in radii[1:])

    def forward(self, batch: Batch, levels: Sequence[Level]) -> list[Tensor]:
        x = self.embed(batch.features, levels[0])
        if self.positions is not None:
            x = x + self.positions(batch, levels[0])
        for block in cast(Iterable[TransformerBlock], self.stem):
            x = block(*block.mix(x, levels[0], levels[0]), levels[0])
        outputs = [x]
        for n, block in enumerate(cast(Iterable[TransformerBlock], self.branch)):
            outputs.append(block(*block.mix(outputs[-1], levels[n], levels[n + 1]), levels[n + 1]))
        return outputs


class ConvBackbone(Backbone):
    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg)
        model = cfg.model
        self.stem = nn.ModuleList(ConvBlock(model.width, 1) for _ in range(model.backbone_arch[1]))
        self.branch = nn.ModuleList(ConvBlock(model.width, model.scale_factor) for _ in model.strides[1:])

    def forward(self, batch: Batch, levels: Sequence[Level]) -> list[Tensor]:
        x = self.embed(batch.features, levels[0])
        for block in self.stem:
            x = block(x, levels[0], levels[0])
        outputs = [x]
        for n, block in enumerate(self.branch):
            outputs.append(block(outputs[-1], levels[n], levels[n + 1]))
        return outputs


class BlockBackbone(Backbone):
    """ActionFormer's embedding and levels, round blocks in ordinary PyTorch. Max pooling leads from level to level.

    `make_block()` gives a module that is called with x (clips, model.embd_dim, steps) and a mask (clips, 1, steps), and
    gives a tensor like x. Both are 0 after a clip's end. Each clip has its own row, so none can leak into another.
    """

    def __init__(self, cfg: Config, make_block: Callable[[], nn.Module]) -> None:
        super().__init__(cfg)
        self.positions = PositionTable(cfg.dataset.max_seq_len, cfg.model.width) if cfg.model.use_abs_pe else None
        self.stem = nn.ModuleList(make_block() for _ in range(cfg.model.backbone_arch[1]))
        self.branch = nn.ModuleList(make_block() for _ in cfg.model.strides[1:])

    def forward(self, batch: Batch, levels: Sequence[Level]) -> list[Tensor]:
        x = self.embed(batch.features, levels[0])
        if self.positions is not None:
            x = x + self.positions(batch, levels[0])
        for block in self.stem:
            x = self._on_each_clip(block, x, levels[0])
        outputs = [x]
        for n, block in enumerate(self.branch):
            outputs.append(self._on_each_clip(block, max_pool(outputs[-1], levels[n], levels[n + 1]), levels[n + 1]))
        return outputs

    @staticmethod
    def _on_each_clip(block: nn.Module, x: Tensor, level: Level) -> Tensor:
        clips, inside = level.unpack(x)
        mask = inside[:, None].to(x.dtype)
        return level.pack(block(clips.mT * mask, mask).mT).to(x.dtype) * level.keep


class PositionTable(nn.Module):
    """Sinusoidal positions, stretched linearly over a video that is padded to more than the table's length."""

    table: Tensor

    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        channels = torch.arange(width, dtype=torch.float64)
        angles = torch.arange(length)[:, None] / 10000 ** (channels // 2 * 2 / width)
        table = torch.where(channels % 2 == 0, angles.sin(), angles.cos()) / math.sqrt(width)
        self.register_buffer("table", table.float(), persistent=False)

    def forward(self, batch: Batch, level: Level) -> Tensor:
        length = self.table.shape[0]
        steps = level.position + batch.offsets[level.clip]
        place = ((steps + 0.5) * (length / batch.padded)[level.clip] - 0.5).clamp(0, length - 1)
        below = place.long()
        rows = torch.lerp(self.table[below], self.table[(below + 1).clamp(max=length - 1)], (place - below)[:, None])
        return rows.to(level.keep.dtype) * level.keep
