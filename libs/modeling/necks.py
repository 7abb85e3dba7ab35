"""ActionFormer's necks: from the backbone's levels to those that the heads see."""

from collections.abc import Sequence

from torch import Tensor, nn

from ..config.model import ModelConfig
from ..ops.packing import Level
from .layers import MaskedConv, optional_norms, upsample


class IdentityNeck(nn.Module):
    def __init__(self, model: ModelConfig) -> None:
        super().__init__()
        self.fpn_norms = optional_norms(model.fpn_dim, len(model.regression_range), model.fpn_with_ln)

    def forward(self, inputs: Sequence[Tensor], levels: Sequence[Level]) -> list[Tensor]:
        return [norm(x) for norm, x in zip(self.fpn_norms, inputs, strict=True)]


class PyramidNeck(nn.Module):
    """A feature pyramid network: each level also receives the sum of those above it."""

    def __init__(self, model: ModelConfig) -> None:
        super().__init__()
        count, width, bias = len(model.regression_range), model.fpn_dim, not model.fpn_with_ln
        self.lateral_convs = nn.ModuleList(MaskedConv(model.width, width, bias=bias) for _ in range(count))
        self.fpn_convs = nn.ModuleList(MaskedConv(width, width, 3, groups=width, bias=bias) for _ in range(count))
        self.fpn_norms = optional_norms(width, count, model.fpn_with_ln)

    def forward(self, inputs: Sequence[Tensor], levels: Sequence[Level]) -> list[Tensor]:
        laterals = [conv(x, None, level) for conv, x, level in zip(self.lateral_convs, inputs, levels, strict=True)]
        layers = zip(self.fpn_convs, self.fpn_norms, top_down(laterals, levels), levels, strict=True)
        return [norm(conv(x, level, level)) for conv, norm, x, level in layers]


def top_down(laterals: Sequence[Tensor], levels: Sequence[Level]) -> list[Tensor]:
    """Add to each level the upsampled sum of the coarser ones."""
    sums = list(laterals)
    for n in reversed(range(len(sums) - 1)):
        sums[n] = sums[n] + upsample(sums[n + 1], levels[n + 1].stride // levels[n].stride)
    return sums
