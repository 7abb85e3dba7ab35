"""The keys under `train_cfg.bma`; docs/bma.md explains them."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from .registry import LossSection
from .section import require

if TYPE_CHECKING:
    from .schema import Config


class BMAConfig(LossSection):
    enabled: bool = False
    weight: NonNegativeFloat = 0.05
    sigma: PositiveFloat = 1.0
    epsilon: PositiveFloat = 0.05
    iterations: int = Field(default=20, ge=1, le=10_000)
    power: float = Field(default=1.0, gt=0, le=4)
    unit: Literal["video", "step"] = "video"
    source: Literal["pyramid", "finest", "confidence", "head"] | None = None  # None: the detector's own choice
    head_weight: NonNegativeFloat = 1.0  # of the head's own cross-entropy
    sides: Literal["both", "start", "end"] = "both"
    loss: Literal["sinkhorn", "exact", "bce", "l2", "kl"] = "sinkhorn"
    noise: NonNegativeFloat = 0.0

    @model_validator(mode="after")
    def _check_power(self) -> Self:
        require(self.loss != "exact" or self.power >= 1, "the exact loss needs a power of 1 or more. Raise the power.")
        return self

    @property
    def active(self) -> bool:
        return self.enabled and (self.weight > 0 or (self.source == "head" and self.head_weight > 0))

    def check(self, cfg: Config) -> None:
        require(
            self.source != "confidence" or cfg.model_name == "AFSD" or cfg.detector.is_plugin,
            f"train_cfg.bma.source is confidence, but {cfg.model_name} has no start and end confidences. "
            "Use pyramid or finest.",
        )
