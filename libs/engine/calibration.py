"""What a run measures on its videos for the sake of prediction. A checkpoint stores it as plain values."""

from typing import Self

from pydantic import BaseModel, ConfigDict

from ..config.section import Fraction
from ..datasets import VideoDataset
from ..datasets.features.transforms import Scaling
from ..evaluation.events import EventRules, choose_thresholds, overlapping_classes
from ..structures import Annotations, Detections
from .familiarity import FamiliarSteps, familiar_steps

DEFAULT_THRESHOLD = 0.3


class Calibration(BaseModel):
    """Every field has a default, which is what a checkpoint without it gets."""

    model_config = ConfigDict(frozen=True)

    may_overlap: list[tuple[str, str]] | None = None  # the classes that happen at once in training; None: not known
    familiar: FamiliarSteps | None = None
    class_thresholds: dict[str, Fraction] = {}  # the other classes have the checkpoint's `threshold`
    tuned_on: tuple[str, ...] | None = None  # the videos on which the thresholds were chosen; None: not known
    folds: tuple[tuple[str, ...], ...] = ()  # of cross-validation: the videos that each part of the model has not seen

    def rules(self, threshold: float | None) -> EventRules:
        """Given the checkpoint's own `threshold`."""
        return EventRules(
            threshold=threshold or DEFAULT_THRESHOLD,
            class_thresholds=self.class_thresholds,
            may_overlap=self.may_overlap,
        )

    def tuned(self, detections: Detections, truth: Annotations) -> tuple[float | None, Self]:
        """The common threshold that suits these videos best, and this calibration with the classes' own."""
        if (rules := choose_thresholds(detections, truth, self.may_overlap)) is None:
            return None, self.model_copy(update={"class_thresholds": {}, "tuned_on": ()})
        changes = {"class_thresholds": rules.class_thresholds, "tuned_on": tuple(truth.videos)}
        return rules.threshold, self.model_copy(update=changes)


def calibrate_on_training(dataset: VideoDataset, scaling: Scaling | None = None) -> Calibration:
    """The part that needs no trained model. Validation adds the rest."""
    return Calibration(may_overlap=overlapping_classes(dataset.annotations), familiar=familiar_steps(dataset))
