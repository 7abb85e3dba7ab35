"""A loss and a backbone of one's own, in ordinary PyTorch. docs/plugins.md explains them.

tadkit demo
tadkit study study.yaml --plugin plugin.py
"""

import torch.nn.functional as F
from pydantic import Field
from torch import nn

import tadkit


class SmoothnessSettings(tadkit.LossSection):
    """The keys under `train_cfg.smoothness`, beside `enabled` and `weight`."""

    power: float = Field(default=2.0, ge=1)


@tadkit.register_loss("smoothness", SmoothnessSettings)
class Smoothness(nn.Module):
    """Charges the detector for a foreground probability that flickers from step to step."""

    def __init__(self, cfg):
        super().__init__()
        self.power = cfg.train_cfg.smoothness.power

    def forward(self, detector, outputs, batch):
        foreground, inside = detector.evidence(outputs, "finest")  # both are (clips, steps)
        changes = foreground.diff(dim=1).abs() ** self.power
        # A mask that multiplies, where indexing would select, keeps the shapes static and the fast path on.
        return (changes * inside[:, 1:]).sum() / inside.sum()


class GatedSettings(tadkit.Section):
    """The keys under `model.gated`."""

    radius: int = Field(default=2, ge=1)  # steps that a block sees to either side


class GatedBlock(nn.Module):
    def __init__(self, width, radius):
        super().__init__()
        self.conv = nn.Conv1d(width, 2 * width, 2 * radius + 1, padding=radius)
        self.norm = nn.BatchNorm1d(2 * width)

    def forward(self, x, mask):
        """x is (clips, width, steps) and the mask (clips, 1, steps). Both are 0 after a clip's end."""
        return x + F.glu(self.norm(self.conv(x)), dim=1) * mask


@tadkit.register_backbone("gated", GatedSettings)
def gated_backbone(cfg):
    return tadkit.BlockBackbone(cfg, lambda: GatedBlock(cfg.model.width, cfg.model.gated.radius))
