"""Augmentation of a clip's pictures. All pictures of a clip are changed alike, so that no motion is made up."""

import random
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from ..config.dataset import TuningConfig

SHIFTS = (-0.375, -0.125, 0.125, 0.375)  # in rows. There are few, so that decoded pictures can be used again
_GREY = 127.5


class View(NamedTuple):
    """One way to look at a video. The default changes nothing."""

    box: tuple[float, float, float, float] = (0, 0, 1, 1)  # left, top, width and height, as shares of the picture
    flip: bool = False
    brightness: float = 1.0
    contrast: float = 1.0
    shift: float = 0.0  # rows by which the pictures are taken later

    @classmethod
    def drawn(cls, tuning: TuningConfig, rng: random.Random) -> Self:
        width, height = (rng.uniform(tuning.zoom, 1) for _ in range(2))
        box = (rng.uniform(0, 1 - width), rng.uniform(0, 1 - height), width, height)
        brightness, contrast = (1 + rng.uniform(-tuning.colour, tuning.colour) for _ in range(2))
        flip, shift = rng.random() < 0.5, rng.choice(SHIFTS)
        return cls(box, flip and tuning.flip, brightness, contrast, shift if tuning.time_shift else 0.0)

    @classmethod
    def numbered(cls, tuning: TuningConfig, video: str, number: int) -> Self:
        """A fixed view of a video, which no seed changes. The first is plain; the others take the shifts in turn."""
        if number == 0:
            return cls()
        view = cls.drawn(tuning, random.Random(f"{video} {number}"))
        return view._replace(shift=SHIFTS[number % len(SHIFTS)] if tuning.time_shift else 0.0)

    def apply(self, pictures: Tensor) -> Tensor:
        """(..., size, size, 3) bytes -> the same shape in float32, from 0 to 255."""
        size = pictures.shape[-2]
        left, top, width, height = (round(share * size) for share in self.box)
        inside = pictures.reshape(-1, size, size, 3)[:, top : top + max(height, 1), left : left + max(width, 1)]
        scaled = functional.interpolate(inside.permute(0, 3, 1, 2).float(), (size, size), mode="bilinear")
        scaled.mul_(self.brightness * self.contrast).add_(_GREY * self.brightness * (1 - self.contrast))
        return torch.clamp_(scaled.flip(3) if self.flip else scaled, 0, 255).permute(0, 2, 3, 1).reshape(pictures.shape)
