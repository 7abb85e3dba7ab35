"""TriDet's backbone: Scalable-Granularity Perception (SGP) layers in place of self-attention."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ....config import Config
from ....config.detectors import TriDetConfig
from ....ops.clip_statistics import ClipGroups
from ....ops.packing import Batch, Level
from ...backbones import Backbone, PositionTable
from ...group_norm import GroupNorm
from ...layers import Conv1d, LayerNorm, Residual, max_pool


class Depthwise(Conv1d):
    def __init__(self, width: int, kernel: int, std: float) -> None:
        super().__init__(width, width, kernel, groups=width)
        nn.init.normal_(self.weight, std=std)

    def forward(self, x: Tensor) -> Tensor:
        if self.kernel_size[0] > 1 or self.bias is None:
            return super().forward(x)
        return torch.addcmul(self.bias, x, self.weight.view(-1))


class SGPLayer(nn.Module):
    """`gap` is the least number of empty slots between two clips at the layer's level."""

    worth_compiling = True

    def __init__(self, width: int, window: int, gap: int, settings: TriDetConfig, droppath: float) -> None:
        super().__init__()
        wide, std = settings.wide_window(window), settings.init_std
        radius = max(window, wide) // 2
        self.extra_gap = radius if radius > gap else 0  # alike on all levels that need it, which then compile as one
        self.norm, self.mlp_norm = LayerNorm(width), GroupNorm(settings.groups, width)
        self.instant, self.instant_gate = Depthwise(width, 1, std), Depthwise(width, 1, std)
        self.narrow, self.wide, self.window_gate = (Depthwise(width, size, std) for size in (window, wide, window))
        self.mlp = nn.Sequential(Conv1d(width, settings.mlp_dim), nn.GELU(), Conv1d(settings.mlp_dim, width))
        self.drop_path_mix, self.drop_path_mlp = Residual(width, droppath), Residual(width, droppath)

    def forward(self, x: Tensor, level: Level, clips: ClipGroups) -> Tensor:
        normed = self.norm(x) * level.keep
        gate = clips.spread(F.relu(self.instant_gate(clips.mean(normed.float())))).to(x.dtype)
        mixed = torch.addcmul(normed + self._windows(normed, level), self.instant(normed), gate)
        x = self.drop_path_mix(x, mixed, level)
        return self.drop_path_mlp(x, self.mlp(self.mlp_norm(x, clips)), level)

    def _windows(self, x: Tensor, level: Level) -> Tensor:
        if not self.extra_gap:
            return (self.narrow(x) + self.wide(x)) * self.window_gate(x)
        # Gaps wide enough for these kernels would be paid for by every layer, so the clips are moved apart only here.
        slots = torch.arange(x.shape[0], device=x.device) + level.clip * self.extra_gap
        x = x.new_zeros(x.shape[0] + level.starts.shape[0] * self.extra_gap, x.shape[1]).index_copy(0, slots, x)
        return ((self.narrow(x) + self.wide(x)) * self.window_gate(x)).index_select(0, slots)


class SGPBackbone(Backbone):
    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg)
        model, settings, coarsest = cfg.model, cfg.model.tridet, cfg.model.strides[-1]
        self.noise = settings.input_noise
        self.positions = PositionTable(cfg.dataset.max_seq_len, model.width) if model.use_abs_pe else None
        self.stem = nn.ModuleList(
            SGPLayer(model.width, 1, coarsest, settings, 0) for _ in range(model.backbone_arch[1])
        )
        self.branch = nn.ModuleList(
            SGPLayer(model.width, settings.window, coarsest // stride, settings, cfg.train_cfg.droppath)
            for stride in model.strides[1:]
        )

    def forward(self, batch: Batch, levels: Sequence[Level]) -> list[Tensor]:
        x, clips = batch.features, ClipGroups.of(levels[:1])
        if self.training and self.noise > 0:
            x = torch.addcmul(x, torch.randn_like(x), levels[0].keep, value=self.noise)
        x = self.embed(x, levels[0])
        if self.positions is not None:
            x = x + self.positions(batch, levels[0])
        for layer in self.stem:
            x = layer(x, levels[0], clips)
        outputs = [x]
        for layer, source, level in zip(self.branch, levels, levels[1:], strict=False):
            outputs.append(layer(max_pool(outputs[-1], source, level), level, ClipGroups.of([level])))
        return outputs
