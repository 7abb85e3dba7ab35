"""What kind of features a folder holds or a model expects, and whether two kinds agree."""

import math
from dataclasses import dataclass
from typing import Any, Self

from ...config.dataset import DatasetConfig, ExtractorConfig
from ...config.identity import dotted


@dataclass(frozen=True)
class FeatureSpec:
    """`stride` and `window` are in frames at `fps`. None means unknown, which agrees with any value."""

    fps: float | None = None
    stride: float | None = None
    window: float | None = None
    extractor: ExtractorConfig | None = None

    @classmethod
    def of_extractor(cls, extractor: ExtractorConfig) -> Self:
        return cls(extractor.fps, extractor.stride, extractor.window, extractor)

    @classmethod
    def of_dataset(cls, data: DatasetConfig) -> Self:
        return cls(data.default_fps, data.feat_stride, data.num_frames, data.extractor)

    def as_keys(self) -> dict[str, Any]:
        """The known values, under their keys in a config's `dataset`."""
        keys = {
            "default_fps": self.fps,
            "feat_stride": self.stride,
            "num_frames": self.window,
            "extractor": self.extractor.model_dump() if self.extractor else None,
        }
        return {key: value for key, value in keys.items() if value is not None}

    def differences(self, other: FeatureSpec) -> list[str]:
        """A line `key: own value -> the other's` for each value that both know and that differs."""
        own, others = dotted(self.as_keys()), dotted(other.as_keys())
        if self.extractor and other.extractor:  # what an extractor leaves unset is known too
            for key in (f"extractor.{name}" for name in ExtractorConfig.model_fields):
                own.setdefault(key, None)
                others.setdefault(key, None)
        shared = [key for key in own if key in others]
        return [f"{key}: {own[key]} -> {others[key]}" for key in shared if not _same(key, own[key], others[key])]

    def completed_by(self, other: FeatureSpec) -> FeatureSpec:
        """With the other's values in place of the unknown ones."""
        return FeatureSpec(
            fps=self.fps or other.fps,
            stride=other.stride if self.stride is None else self.stride,
            window=other.window if self.window is None else self.window,
            extractor=self.extractor or other.extractor,
        )


def _same(key: str, first: Any, second: Any) -> bool:
    if key == "default_fps":  # people type 29.97 for 30000 / 1001
        return math.isclose(first, second, rel_tol=1e-5)
    return bool(first == second)
