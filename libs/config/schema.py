"""A whole config. Keys and defaults are ActionFormer's; docs/configuration.md lists those that tadkit adds."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from ..plugins import how_to_load, load_plugin
from . import built_in  # noqa: F401 (it registers what configs name)
from .bma import BMAConfig
from .dataset import DatasetConfig
from .model import ModelConfig
from .registry import Component, Kind, OpenSection, find_component, find_section
from .section import Fraction, Probability, Section, dotted, require

_TIOU_PERCENT = {
    "thumos": range(30, 71, 10),
    "anet": range(50, 96, 5),
    "epic": range(10, 51, 10),
    "ego4d": range(10, 51, 10),
}


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


def _device(value: Any) -> str:
    name = f"cuda:{value}" if isinstance(value, int) else str(value)
    known = re.fullmatch(r"cpu|mps|cuda(:(0|[1-9][0-9]?))?", name)
    require(bool(known), f"'{value}' is no device. Write cpu, mps, or cuda:0 and so on.")
    return name


def _known_dataset(value: Any) -> Any:
    require(
        isinstance(value, str) and value in _TIOU_PERCENT,
        f"{value!r:.60} is none of {', '.join(_TIOU_PERCENT)}. For your own data write thumos, and give "
        "dataset.tiou_thresholds unless you want 0.3 to 0.7. For HACS and FineAction write anet.",
    )
    return value


Names = Annotated[list[str], BeforeValidator(_as_list)]
Device = Annotated[str, BeforeValidator(_device)]


class LoaderConfig(Section):
    batch_size: int = Field(default=8, ge=1, le=65_536)  # over all devices
    micro_batches: PositiveInt = 1  # parts that a batch passes in, one after the other, adding up their gradients
    num_workers: int = Field(default=4, ge=0, le=256)  # threads that read ahead
    crop_overlap: Probability | None = None  # set: a video gives as many crops as it has windows with this overlap


class TrainConfig(OpenSection):
    own_key = "train_cfg"

    center_sample: Literal["radius", "none"] = "radius"
    center_sample_radius: PositiveFloat = 1.5
    loss_weight: float = 1.0  # 0 or less: balanced against the classification loss
    cls_prior_prob: float = Field(default=0.01, lt=1)
    offset_prior: float = Field(default=2.0, ge=0, le=100)  # in strides; ActionFormer's is 0
    init_loss_norm: PositiveFloat = 2000
    clip_grad_l2norm: float = -1
    head_empty_cls: list[NonNegativeInt] = Field(default=[])
    dropout: Probability = 0.0
    droppath: Probability = 0.1
    label_smoothing: Probability = 0.0
    feature_noise: float = Field(default=0.0, ge=0, le=10)  # in deviations of the features
    speed_change: float = Field(default=1.0, ge=1, le=4)  # a clip plays up to so many times as fast, or as slowly
    fade_augmentation: bool = False  # whether those two fade out before the end of the run
    ema_decay: Probability = 0.999
    ema_warmup: bool = True
    val_every: NonNegativeInt = 0  # epochs; 0: never
    keep_checkpoints: PositiveInt | None = None  # the latest so many; None: all
    init_from: str | None = None  # a checkpoint to fine-tune
    bma: BMAConfig = BMAConfig()


class TestConfig(Section):
    pre_nms_thresh: Fraction = 0.001
    pre_nms_topk: PositiveInt = 5000
    iou_threshold: Fraction = 0.1
    min_score: float = Field(default=0.01, le=1)
    max_seg_num: PositiveInt = 1000
    cap_steps: PositiveInt | None = None  # set: pre_nms_topk and max_seg_num count for each so many steps of a video
    nms_method: Literal["soft", "hard", "none"] = "soft"
    nms_sigma: PositiveFloat = 0.5
    duration_thresh: NonNegativeFloat = 0.05
    multiclass_nms: bool = True
    ext_score_file: str | None = None
    voting_thresh: float = Field(default=0.75, le=1)
    contrast: float = Field(default=0.0, ge=0, le=4)  # how much it counts that a segment stands out in a step head
    plain_words: bool = False  # whether `eval` also says in words how far the listed events can be trusted


class OptConfig(Section):
    type: Literal["AdamW", "SGD"] = "AdamW"
    momentum: Probability = 0.9
    weight_decay: NonNegativeFloat = 0.0
    learning_rate: PositiveFloat = 0.001
    # Of the learning rate, by the start of the parameters' names. 0 freezes them.
    rate_factors: Annotated[dict[str, NonNegativeFloat], BeforeValidator(dotted)] = Field(default={})
    eta_min: NonNegativeFloat = 1e-8  # where the cosine ends after a warm-up
    epochs: PositiveInt = 30
    warmup: bool = True
    warmup_epochs: NonNegativeInt = 5
    schedule_type: Literal["cosine", "multistep"] = "cosine"
    schedule_steps: list[NonNegativeInt] = Field(default=[])
    schedule_gamma: PositiveFloat = 0.1
    early_stop_epochs: PositiveInt | None = None

    @property
    def total_epochs(self) -> int:
        return self.early_stop_epochs or self.epochs + self.warmup_epochs


class RuntimeConfig(Section):
    """How the work is done. `auto` picks what is fastest on the device at hand."""

    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    compile: Literal["auto"] | bool = "auto"
    cuda_graphs: bool = True
    cache_features: Literal["auto"] | bool = "auto"
    predict_steps: Literal["auto"] | PositiveInt = "auto"  # feature steps in a batch of prediction


class Config(Section):
    init_rand_seed: int = Field(default=1234567891, ge=0, lt=2**63)
    dataset_name: Annotated[Literal["thumos", "anet", "epic", "ego4d"], BeforeValidator(_known_dataset)] = "epic"
    devices: Annotated[list[Device], BeforeValidator(_as_list), Field(min_length=1)] = Field(default=["cuda:0"])
    train_split: Names = Field(default=["training"], min_length=1)
    val_split: Names = Field(default=["validation"], min_length=1)
    model_name: str = "LocPointTransformer"
    output_folder: str = "./ckpt/"
    dataset: DatasetConfig
    loader: LoaderConfig = LoaderConfig()
    model: ModelConfig = ModelConfig()
    train_cfg: TrainConfig = TrainConfig()
    test_cfg: TestConfig = TestConfig()
    opt: OptConfig = OptConfig()
    runtime: RuntimeConfig = RuntimeConfig()

    @property
    def tiou_thresholds(self) -> list[float]:
        return self.dataset.tiou_thresholds or [percent / 100 for percent in _TIOU_PERCENT[self.dataset_name]]

    @property
    def detector(self) -> Component:
        return find_component("detector", self.model_name)

    @property
    def backbone(self) -> Component:
        return find_component("backbone", self.model.backbone_type)

    @property
    def extra_losses(self) -> list[Component]:
        """Those that are on, by name."""
        return [each for each in self._with_section() if each.kind == "loss" and self.settings_of(each).active]

    @property
    def plugins(self) -> list[Component]:
        """The components in use that are not tadkit's own."""
        return [each for each in (self.detector, self.backbone, *self.extra_losses) if each.is_plugin]

    def settings_of(self, component: Component) -> Any:
        section = getattr(getattr(self, component.parent), component.key, None)
        return component.settings() if section is None else section

    @property
    def unused_sections(self) -> list[str]:
        """The sections that change nothing, by dotted name: those of other models and of losses that are off."""
        used = (self.detector, self.backbone, *self.extra_losses)
        return [f"{each.parent}.{each.key}" for each in self._with_section() if each not in used]

    def _with_section(self) -> list[Component]:
        sections = [
            (parent.own_key, key)
            for parent in (self.model, self.train_cfg)
            for key, value in parent
            if isinstance(value, Section)
        ]
        return [component for place in sorted(sections) if (component := find_section(*place))]

    @property
    def resizes_rows(self) -> bool:
        return self.dataset.force_upsampling and self.dataset_name == "anet"

    @property
    def thins_rows(self) -> bool:
        """Whether `dataset.downsample_rate` applies."""
        return self.dataset.feat_stride > 0 and not self.resizes_rows

    @property
    def rows_per_step(self) -> int:
        """Stored rows for each step of the model."""
        return self.dataset.downsample_rate if self.thins_rows else 1

    @property
    def keep_every(self) -> int:
        """Of so many stored rows, only the first is read."""
        return self.rows_per_step if self.dataset.thinning == "skip" else 1

    @property
    def input_width(self) -> int:
        """Channels that the detector gets in each step."""
        data = self.dataset
        width = data.width - len(set(data.drop_channels))
        if data.add_rates:
            width *= 2
        if data.thinning == "stack":
            width *= self.rows_per_step
        return width

    @property
    def input_parts(self) -> int | list[int]:
        """`input_width`, or the widths of the parts that each get a projection of their own."""
        return self.dataset.input_dim if isinstance(self.dataset.input_dim, list) else self.input_width

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(
            all(label < self.dataset.num_classes for label in self.train_cfg.head_empty_cls),
            "train_cfg.head_empty_cls must hold ids below dataset.num_classes.",
        )
        self.model.check_ranges()
        components = [self.detector, *(each for each in self._with_section() if each.kind == "loss")]
        if self.backbone.is_plugin or self.model_name == "LocPointTransformer":  # the others bring their own
            components.append(self.backbone)
        for component in components:
            self.settings_of(component).check(self)
        return self

    @model_validator(mode="before")
    @classmethod
    def _state_sections_in_use(cls, values: Any) -> Any:
        """A plug-in's defaults are then stored with a run, and stay as they were if the plug-in is edited."""
        model = (values.get("model") or {}) if isinstance(values, dict) else None
        if not isinstance(model, dict):
            return values
        names: dict[Kind, Any] = {"detector": values.get("model_name"), "backbone": model.get("backbone_type")}
        for kind, name in names.items():
            if isinstance(name, str):
                component = find_component(kind, name)
                if component.is_plugin and component.settings.model_fields:
                    model = {component.key: {}, **model}
        return {**values, "model": model}

    def __reduce__(self) -> tuple[Any, ...]:
        """A config that is sent to another process takes its plug-ins along."""
        modules = [each.module for each in (self.detector, self.backbone, *self._with_section()) if each.is_plugin]
        return _received, (list(filter(None, map(how_to_load, modules))), self.model_dump(mode="json"))


def _received(plugins: Sequence[str], values: dict[str, Any]) -> Config:
    for plugin in plugins:
        load_plugin(plugin)
    return Config.model_validate(values)
