"""The keys under `model.fcos`, `model.afsd` and `model.tridet`; docs/detectors.md explains them."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from .section import Fraction, Section


class FCOSConfig(Section):
    groups: PositiveInt = 32
    tower_blocks: int = Field(default=4, ge=1, le=64)


class AFSDConfig(Section):
    groups: PositiveInt = 32
    tower_blocks: int = Field(default=2, ge=1, le=64)
    frames_per_step: int = Field(default=4, ge=1, le=64)
    multipliers: list[PositiveFloat] | None = None  # frames, for each level; None: half of the level's stride
    refine_tiou: Fraction = 0.5
    refine_best: bool = True  # a window's best proposal is refined even if it misses `refine_tiou`
    refine_loss: Literal["l1", "smooth_l1"] = "l1"
    contrastive_weight: NonNegativeFloat = 0.1


class TriDetConfig(Section):
    groups: PositiveInt = 16
    window: int = Field(default=1, ge=1, le=63)
    window_factor: float = Field(default=5.0, gt=0, le=16)
    mlp_dim: int = Field(default=768, ge=1, le=65_536)
    init_std: NonNegativeFloat = 0.2
    bins: int = Field(default=16, ge=1, le=256)
    iou_power: float = Field(default=0.2, ge=0, le=16)
    input_noise: NonNegativeFloat = 0.0

    def wide_window(self, window: int) -> int:
        """The odd size of the wider kernel in an SGP layer whose other kernels have the size `window`."""
        return round((window + 1) * self.window_factor) | 1
