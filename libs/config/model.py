"""The keys under `model`."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from .detectors import AFSDConfig, FCOSConfig, TriDetConfig
from .section import Section, require

Width = Annotated[int, Field(ge=1, le=16_384)]
Depth = Annotated[int, Field(ge=0, le=64)]
Kernel = Annotated[int, Field(ge=1, le=63)]
Window = Annotated[int, Field(le=4097)]  # 1 or less: global attention

MAX_AFSD_FRAMES = 2**16  # in a window: the longest range that boundary pooling takes


class ModelConfig(Section):
    backbone_type: Literal["convTransformer", "conv"] = "convTransformer"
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

    def _check_embedding_and_neck(self, input_dim: int | list[int]) -> None:
        parts = [len(dim) if isinstance(dim, list) else 0 for dim in (input_dim, self.embd_dim)]
        require(parts[0] == parts[1], "dataset.input_dim and model.embd_dim must both be numbers, or equal lists.")
        require(
            self.backbone_arch[0] > 0 or parts[0] > 0 or input_dim == self.width,
            "without embedding layers (the first number of model.backbone_arch), embd_dim must equal input_dim.",
        )
        require(
            self.fpn_type == "fpn" or self.fpn_dim == self.width,
            f"model.fpn_dim ({self.fpn_dim}) must equal embd_dim ({self.width}) when fpn_type is identity.",
        )

    def _check_groups(self, section: str, groups: int, **widths: int) -> None:
        for key, width in widths.items():
            require(width % groups == 0, f"model.{section}.groups ({groups}) must divide model.{key} ({width}).")

    def check_actionformer(self, input_dim: int | list[int]) -> None:
        self._check_embedding_and_neck(input_dim)
        if self.backbone_type == "convTransformer":
            require(self.width % self.n_head == 0, f"model.n_head ({self.n_head}) must divide embd_dim ({self.width}).")
            require(
                len(self.windows) == len(self.strides),
                f"model.n_mha_win_size must be one number, or one for each of the {len(self.strides)} levels.",
            )

    def check_fcos(self) -> None:
        require(self.backbone_arch[0] > 0, "FCOS needs an embedding layer. Raise the first number of backbone_arch.")
        self._check_groups("fcos", self.fcos.groups, embd_dim=self.width, head_dim=self.head_dim)

    def check_afsd(self, window: int) -> None:
        afsd, levels = self.afsd, len(self.strides)
        self._check_groups("afsd", afsd.groups, embd_dim=self.width)
        require(self.width % 2 == 0, "AFSD gives half of its channels to each boundary. Make model.embd_dim even.")
        require(
            self.scale_factor == 2 and self.fpn_start_level == 0,
            "AFSD needs model.scale_factor 2 and model.fpn_start_level 0.",
        )
        require(
            afsd.multipliers is None or len(afsd.multipliers) == levels,
            f"model.afsd.multipliers must have one number for each of the {levels} levels.",
        )
        require(
            window * afsd.frames_per_step <= MAX_AFSD_FRAMES,
            f"a window has over {MAX_AFSD_FRAMES} frames. Lower dataset.max_seq_len or model.afsd.frames_per_step.",
        )

    def check_tridet(self, input_dim: int | list[int]) -> None:
        self._check_embedding_and_neck(input_dim)
        self._check_groups("tridet", self.tridet.groups, embd_dim=self.width)
        require(self.tridet.window % 2 == 1, "model.tridet.window must be odd.")
