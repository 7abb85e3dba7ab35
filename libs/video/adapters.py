"""The temporal-informative adapter of AdaTAD (Liu, Zhang, Zhao and Ghanem, CVPR 2024)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional


class TemporalAdapter(nn.Module):
    """Adds a correction to a stage's output, from the same place in the pictures before and after. It starts at 0."""

    def __init__(self, channels: int, ratio: float) -> None:
        super().__init__()
        narrow = max(int(channels * ratio), 1)
        self.down = nn.Linear(channels, narrow)
        self.taps = nn.Parameter(torch.randn(3, narrow) * math.sqrt(2 / 3))  # a depthwise convolution over time
        self.mix = nn.Linear(narrow, narrow)
        self.up = nn.Linear(narrow, channels)
        self.scale = nn.Parameter(torch.ones(1))
        for layer, deviation in ((self.down, 0.02), (self.mix, math.sqrt(2 / narrow)), (self.up, 0.0)):
            nn.init.normal_(layer.weight, std=deviation)
            nn.init.zeros_(layer.bias)

    def forward(self, hidden: Tensor) -> Tensor:
        """(clips, time, places, channels), in and out."""
        narrow = functional.gelu(self.down(hidden))
        # As three shifted products, the convolution needs no change of layout.
        padded, taps = functional.pad(narrow, (0, 0, 0, 0, 1, 1)), self.taps.to(narrow.dtype)
        around = taps[0] * padded[:, :-2] + taps[1] * narrow + taps[2] * padded[:, 2:]
        correction = self.up(narrow + self.mix(around))
        return hidden + self.scale.to(correction.dtype) * correction
