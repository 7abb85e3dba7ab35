"""The settings of tadkit's own detectors and backbones, each with its check; docs/detectors.md explains them."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from .section import Fraction, Section, require

if TYPE_CHECKING:
    from .schema import Config

MAX_AFSD_FRAMES = 2**16  # in a window: the longest range that boundary pooling takes


class ActionFormerConfig(Section):
    """ActionFormer's keys stand directly under `model`, as in its own configs."""

    def check(self, cfg: Config) -> None:
        _check_embedding_and_neck(cfg)


class TransformerConfig(Section):
    def check(self, cfg: Config) -> None:
        model = cfg.model
        require(model.width % model.n_head == 0, f"model.n_head ({model.n_head}) must divide embd_dim ({model.width}).")
        require(
            len(model.windows) == len(model.strides),
            f"model.n_mha_win_size must be one number, or one for each of the {len(model.strides)} levels.",
        )


class FCOSConfig(Section):
    groups: PositiveInt = 32
    tower_blocks: int = Field(default=4, ge=1, le=64)

    def check(self, cfg: Config) -> None:
        model = cfg.model
        require(model.backbone_arch[0] > 0, "FCOS needs an embedding layer. Raise the first number of backbone_arch.")
        _check_groups("fcos", self.groups, embd_dim=model.width, head_dim=model.head_dim)
        _check_own_backbone(cfg)


class AFSDConfig(Section):
    groups: PositiveInt = 32
    tower_blocks: int = Field(default=2, ge=1, le=64)
    frames_per_step: int = Field(default=4, ge=1, le=64)
    multipliers: list[PositiveFloat] | None = None  # frames, for each level; None: half of the level's stride
    refine_tiou: Fraction = 0.5
    refine_best: bool = True  # a window's best proposal is refined even if it misses `refine_tiou`
    refine_loss: Literal["l1", "smooth_l1"] = "l1"
    contrastive_weight: NonNegativeFloat = 0.1

    def check(self, cfg: Config) -> None:
        model, levels = cfg.model, len(cfg.model.strides)
        _check_groups("afsd", self.groups, embd_dim=model.width)
        _check_own_backbone(cfg)
        require(model.width % 2 == 0, "AFSD gives half of its channels to each boundary. Make model.embd_dim even.")
        require(
            model.scale_factor == 2 and model.fpn_start_level == 0,
            "AFSD needs model.scale_factor 2 and model.fpn_start_level 0.",
        )
        require(
            self.multipliers is None or len(self.multipliers) == levels,
            f"model.afsd.multipliers must have one number for each of the {levels} levels.",
        )
        require(
            cfg.dataset.max_seq_len * self.frames_per_step <= MAX_AFSD_FRAMES,
            f"a window has over {MAX_AFSD_FRAMES} frames. Lower dataset.max_seq_len or model.afsd.frames_per_step.",
        )


class TriDetConfig(Section):
    groups: PositiveInt = 16
    window: int = Field(default=1, ge=1, le=63)
    window_factor: float = Field(default=5.0, gt=0, le=16)
    mlp_dim: int = Field(default=768, ge=1, le=65_536)
    init_std: NonNegativeFloat = 0.2
    bins: int = Field(default=16, ge=1, le=256)
    boundary_kernel_size: int | None = Field(default=None, ge=1, le=63)  # None: model.head_kernel_size
    iou_power: float = Field(default=0.2, ge=0, le=16)
    input_noise: NonNegativeFloat = 0.0

    def wide_window(self, window: int) -> int:
        """The odd size of the wider kernel in an SGP layer whose other kernels have the size `window`."""
        return round((window + 1) * self.window_factor) | 1

    def check(self, cfg: Config) -> None:
        _check_embedding_and_neck(cfg)
        _check_groups("tridet", self.groups, embd_dim=cfg.model.width)
        require(self.window % 2 == 1, "model.tridet.window must be odd.")
        require((self.boundary_kernel_size or 1) % 2 == 1, "model.tridet.boundary_kernel_size must be odd.")


def _check_embedding_and_neck(cfg: Config) -> None:
    model, inputs = cfg.model, cfg.input_parts
    parts = [len(dim) if isinstance(dim, list) else 0 for dim in (inputs, model.embd_dim)]
    require(parts[0] == parts[1], "dataset.input_dim and model.embd_dim must both be numbers, or equal lists.")
    require(
        model.backbone_arch[0] > 0 or parts[0] > 0 or inputs == model.width,
        "without embedding layers (the first number of model.backbone_arch), embd_dim must equal input_dim.",
    )
    require(
        model.fpn_type == "fpn" or model.fpn_dim == model.width,
        f"model.fpn_dim ({model.fpn_dim}) must equal embd_dim ({model.width}) when fpn_type is identity.",
    )


def _check_groups(section: str, groups: int, **widths: int) -> None:
    for key, width in widths.items():
        require(width % groups == 0, f"model.{section}.groups ({groups}) must divide model.{key} ({width}).")


def _check_own_backbone(cfg: Config) -> None:
    require(
        not cfg.backbone.is_plugin,
        f"{cfg.model_name} has a backbone of its own, so model.backbone_type would do nothing. Use LocPointTransformer "
        "or TriDet with that backbone.",
    )
