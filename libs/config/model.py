"""The keys under `model`."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from .detectors import AFSDConfig, FCOSConfig, TriDetConfig
from .registry import OpenSection
from .section import require

Width = Annotated[int, Field(ge=1, le=16_384)]
Depth = Annotated[int, Field(ge=0, le=64)]
Kernel = Annotated[int, Field(ge=1, le=63)]
Window = Annotated[int, Field(le=4097)]  # 1 or less: global attention


class ModelConfig(OpenSection):
    own_key = "model"

    backbone_type: str = "convTransformer"
    fpn_type: Literal["identity", "fpn"] = "identity"
    backbone_arch: tuple[Depth, Depth, Depth] = (2, 2, 5)  # embedding layers, stem blocks, downsampling blocks
    scale_factor: int = Field(default=2, ge=2, multiple_of=2)
    regression_range: list[tuple[NonNegativeFloat, PositiveFloat]] = Field(
        default=[(0, 4), (4, 8), (8, 16), (16, 32), (32, 64), (64, 10000)]
    )
    n_head: Width = 4
    n_mha_win_size: Window | list[Window] = -1
    embd_kernel_size: Kernel = 3
    embd_dim: Width | list[Width] = 512
    embd_with_ln: bool = True
    embd_bias: bool = False  # without one, the norm after the first layer hides how strong the input is
    fpn_dim: Width = 512
    fpn_with_ln: bool = True
    fpn_start_level: NonNegativeInt = 0
    head_dim: Width = 512
    head_kernel_size: Kernel = 3
    head_num_layers: int = Field(default=3, ge=1, le=64)
    head_with_ln: bool = True
    max_buffer_len_factor: PositiveFloat = 6.0  # with global attention, videos over this times max_seq_len go in chunks
    use_abs_pe: bool = False
    use_rel_pe: bool = False
    members: int = Field(default=1, ge=1, le=64)  # detectors that are trained side by side, and predict together
    step_head: bool = False  # also say what each step shows, which finds events longer than any in training
    fcos: FCOSConfig = FCOSConfig()
    afsd: AFSDConfig = AFSDConfig()
    tridet: TriDetConfig = TriDetConfig()

    @property
    def width(self) -> int:
        return sum(self.embd_dim) if isinstance(self.embd_dim, list) else self.embd_dim

    @property
    def strides(self) -> list[int]:
        """Of every level of the backbone, in feature steps."""
        return [self.scale_factor**level for level in range(self.backbone_arch[2] + 1)]

    @property
    def windows(self) -> list[int]:
        size = self.n_mha_win_size
        return size if isinstance(size, list) else [size] * len(self.strides)

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.strides[-1] <= 2**14, "the coarsest stride is over 16384. Lower the last number of backbone_arch.")
        require(self.embd_kernel_size % 2 == self.head_kernel_size % 2 == 1, "kernel sizes must be odd.")
        require(self.fpn_start_level < len(self.strides), f"fpn_start_level must be below {len(self.strides)}.")
        require(all(low < high for low, high in self.regression_range), "each regression_range must be [low, high].")
        return self

    def check_ranges(self) -> None:
        levels = len(self.strides) - self.fpn_start_level
        require(
            len(self.regression_range) == levels,
            f"model.regression_range has {len(self.regression_range)} ranges, but backbone_arch gives {levels} levels. "
            "Give one range per level.",
        )
