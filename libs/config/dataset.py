"""The keys under `dataset`."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from .section import Fraction, Probability, Section, require

MAX_RAW_CHANNELS = 127  # the narrowest features of networks in common use have 128
POSE_VERSION = 1  # a change to what either computes needs a new number, and the old ones must go on working
SENSOR_VERSION = 1

TimeUnit = Literal["d", "h", "min", "s", "ms", "us", "ns"]
TimeZero = Literal["first_row", "clock"]


def as_list(value: str | list[str]) -> list[str]:
    """For `feat_folder` and `file_ext`, which hold one value or several."""
    return [value] if isinstance(value, str) else value


class ExtractorConfig(Section):
    """How `tadkit extract` made the features, so that `tadkit predict` can treat a new video alike."""

    model: str  # a name on the model hub, or a folder
    fps: PositiveFloat  # frames sampled per second of video
    window: PositiveInt  # sampled frames that one row covers
    stride: PositiveInt  # sampled frames between rows
    size: Annotated[int, Field(ge=16, le=2048)] | None = None  # the side of the pictures; None: the model's own
    clip: PositiveInt | None = None  # set: a video model takes so many frames at once, and gives all their rows
    trained: str | None = None  # the digest of the trained parts, if `extract` took them from a run

    def as_options(self) -> str:
        """Those of `tadkit extract` that give these settings."""
        text = f"--model {self.model} --fps {self.fps:.12g} --window {self.window} --stride {self.stride}"
        if self.size:
            text += f" --size {self.size}"
        if self.clip:
            text += f" --clip {self.clip}"
        return text

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(
            self.clip is None or (self.window == self.stride and self.clip % self.stride == 0),
            "with a clip, window and stride must be equal, and divide it.",
        )
        return self

    @model_serializer(mode="wrap")
    def _only_what_is_set(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value is not None}


class TuningConfig(Section):
    """Training the extractor together with the detector. docs/extractor-training.md explains the keys."""

    enabled: bool = False
    method: Literal["adapters", "weights"] = "adapters"  # what is trained: new modules, or the stages themselves
    stages: PositiveInt | None = None  # the last so many; None: all
    adapter_ratio: Annotated[float, Field(gt=0, le=1)] = 0.25  # an adapter's width, of its stage's
    rate_factor: PositiveFloat = 1.0  # of opt.learning_rate
    zoom: Annotated[float, Field(ge=0.1, le=1)] = 0.8  # the least share of a picture's side that a view keeps
    colour: Probability = 0.2  # the most by which a view changes brightness and contrast
    flip: bool = False  # left and right may be classes
    time_shift: bool = True  # whether a view lies up to half a row off the grid
    views: PositiveInt | None = None  # set: a video has so many, and the frozen stages run once for each
    cache_gb: NonNegativeFloat = 4.0  # for decoded pictures or, with `views`, the frozen stages' outputs
    chunk_frames: PositiveInt = 64  # whose activations are in memory at once


class PoseConfig(Section):
    """The skeleton of pose tracks, and how channels are derived from them. docs/poses.md describes each version."""

    version: PositiveInt = POSE_VERSION
    keypoints: Annotated[list[str], Field(min_length=1)]  # of each animal
    animals: Annotated[list[str], Field(min_length=1)] = Field(default=[""])
    landmarks: list[str] = Field(default=[])  # points that belong to no animal
    dimensions: Literal[2, 3] = 2
    interchangeable: bool = True  # whether it does not matter which animal is which
    place: bool = False  # whether position and direction in the picture are channels too
    min_confidence: NonNegativeFloat = 0.2  # a point with less counts as missing
    smoothing: Annotated[float, Field(ge=0, le=2)] = 0.17  # seconds that the running median spans
    body_size: PositiveFloat | None = None  # in the files' unit of length; None: measured in each recording

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.version <= POSE_VERSION, f"this tadkit knows no version {self.version}. Upgrade tadkit.")
        for names in (self.keypoints, self.animals, self.landmarks):
            require(len(set(names)) == len(names), "a name appears twice.")
        require(len(self.keypoints) > 1 or self.body_size is not None, "with one keypoint, body_size must be given.")
        return self


class SensorConfig(Section):
    """The columns of tables that have a clock. Their rows are resampled to `default_fps`."""

    version: PositiveInt = SENSOR_VERSION
    time_column: str
    time_unit: TimeUnit = "s"  # if the column holds numbers
    time_zero: TimeZero = "first_row"  # what time 0 of the annotations and events is: that, or 0 in the column
    columns: Annotated[list[str], Field(min_length=1)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.version <= SENSOR_VERSION, f"this tadkit knows no version {self.version}. Upgrade tadkit.")
        return self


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
    thinning: Literal["skip", "mean", "stack"] = "skip"  # what becomes of each `downsample_rate` rows
    drop_channels: list[NonNegativeInt] = Field(default=[])  # counted from 0
    add_rates: bool = False  # each channel's change since the row before becomes a channel too
    standardise: Literal["auto"] | bool = "auto"  # auto: raw signals, and features that are badly scaled
    raw_signal: Literal["auto"] | bool = "auto"  # measurements, as opposed to a network's features
    max_seq_len: int = Field(default=2304, ge=1, le=2**20)
    trunc_thresh: Fraction = 0.5
    crop_ratio: tuple[Fraction, Fraction] | None = None
    force_upsampling: bool = False
    missing_features: Literal["error", "skip"] = "error"
    classes: list[str] | None = None  # names in the order of the model's outputs; None: from the annotations
    tiou_thresholds: Annotated[list[Annotated[float, Field(gt=0, le=1)]], Field(min_length=1)] | None = None
    extractor: ExtractorConfig | None = None
    train_extractor: TuningConfig = TuningConfig()
    pose: PoseConfig | None = None
    sensor: SensorConfig | None = None

    @property
    def width(self) -> int:
        """Channels in the feature files, or derived from pose tracks."""
        return sum(self.input_dim) if isinstance(self.input_dim, list) else self.input_dim

    @property
    def is_raw(self) -> bool:
        """Whether the rows are measurements, such as a sensor's or a pose tracker's."""
        if self.raw_signal != "auto":
            return self.raw_signal
        if self.pose or self.sensor:
            return True
        one_frame = self.feat_stride > 0 and self.num_frames == 1
        return one_frame and self.width <= MAX_RAW_CHANNELS and self.extractor is None

    @model_validator(mode="after")
    def _check(self) -> Self:
        low, high = self.crop_ratio or (1, 1)
        require(low <= high and high > 0, "crop_ratio must be [low, high] with low <= high and high > 0.")
        require(self.num_frames > 0 or self.feat_stride <= 0, "num_frames must be positive.")
        require(
            self.classes is None or len(set(self.classes)) == len(self.classes) == self.num_classes,
            f"classes must list num_classes ({self.num_classes}) different names.",
        )
        require(
            all(channel < self.width for channel in self.drop_channels) and len(set(self.drop_channels)) < self.width,
            f"drop_channels must leave some of the channels 0 to {self.width - 1}, and name no other.",
        )
        require(
            not isinstance(self.input_dim, list)
            or not (self.drop_channels or self.add_rates or self.thinning == "stack"),
            "drop_channels, add_rates and thinning: stack need one number as input_dim. Give the sum.",
        )
        if self.train_extractor.enabled:
            require(
                self.extractor is not None and self.extractor.trained is None and isinstance(self.feat_folder, str),
                "train_extractor needs the extractor and the one feat_folder of `tadkit extract` with a pretrained "
                "model. Make the project with `tadkit init --videos DIR --train-extractor`.",
            )
        if self.pose or self.sensor:
            require(not (self.pose and self.sensor), "the files hold pose tracks or sensor tables. Keep one section.")
            require(
                self.feat_stride == self.num_frames == 1 and len(as_list(self.feat_folder)) == 1,
                "pose and sensor need feat_stride: 1, num_frames: 1 and a single feat_folder.",
            )
        if self.sensor:
            count = len(self.sensor.columns)
            require(self.default_fps is not None, "sensor needs default_fps, the rows a second to resample to.")
            require(self.width == count, f"input_dim must be {count}, the number of sensor.columns.")
        return self
