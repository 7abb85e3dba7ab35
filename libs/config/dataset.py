"""The keys under `dataset`."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from .section import Fraction, Section, require


def as_list(value: str | list[str]) -> list[str]:
    """For `feat_folder` and `file_ext`, which hold one value or several."""
    return [value] if isinstance(value, str) else value


class ExtractorConfig(Section):
    """How `tadkit extract` made the features, so that `tadkit predict` can treat a new video alike."""

    model: str  # a name on the model hub, or a folder
    fps: PositiveFloat  # frames sampled per second of video
    window: PositiveInt  # sampled frames that one row covers
    stride: PositiveInt  # sampled frames between rows


class DatasetConfig(Section):
    json_file: str
    feat_folder: str | Annotated[list[str], Field(min_length=1)]  # several are joined along channels
    file_prefix: str | None = None
    file_ext: str | Annotated[list[str], Field(min_length=1)] = ".npy"  # likewise: [_rgb.npy, _flow.npy]
    feat_stride: int | float = 16  # frames; 0 or less: the rows are spread over the video's duration
    num_frames: int | float = 32
    default_fps: PositiveFloat | None = None
    input_dim: PositiveInt | Annotated[list[PositiveInt], Field(min_length=1)] = 2304
    num_classes: int = Field(default=97, ge=1, le=100_000)
    downsample_rate: PositiveInt = 1
    max_seq_len: int = Field(default=2304, ge=1, le=2**20)
    trunc_thresh: Fraction = 0.5
    crop_ratio: tuple[Fraction, Fraction] | None = None
    force_upsampling: bool = False
    missing_features: Literal["error", "skip"] = "error"
    classes: list[str] | None = None  # names in the order of the model's outputs; None: from the annotations
    tiou_thresholds: Annotated[list[Annotated[float, Field(gt=0, le=1)]], Field(min_length=1)] | None = None
    extractor: ExtractorConfig | None = None

    @property
    def width(self) -> int:
        return sum(self.input_dim) if isinstance(self.input_dim, list) else self.input_dim

    @model_validator(mode="after")
    def _check(self) -> Self:
        low, high = self.crop_ratio or (1, 1)
        require(low <= high and high > 0, "crop_ratio must be [low, high] with low <= high and high > 0.")
        require(self.num_frames > 0 or self.feat_stride <= 0, "num_frames must be positive.")
        require(
            self.classes is None or len(set(self.classes)) == len(self.classes) == self.num_classes,
            f"classes must list num_classes ({self.num_classes}) different names.",
        )
        return self
