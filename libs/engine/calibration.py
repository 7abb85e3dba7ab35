"""What a run measures on its videos for the sake of prediction. A checkpoint stores it as plain values."""

from collections.abc import Callable
from typing import Self

from pydantic import BaseModel, ConfigDict

from ..config.section import Fraction
from ..datasets import VideoDataset, VideoFeatures
from ..evaluation.events import EventRules, choose_thresholds, overlapping_classes
from ..structures import Annotations, Detections
from .familiarity import FeatureStatistics, measure_features

DEFAULT_THRESHOLD = 0.3


class Calibration(BaseModel):
    """Every field has a default, which is what a checkpoint without it gets."""

    model_config = ConfigDict(frozen=True)

    may_overlap: list[tuple[str, str]] | None = None  # the classes that happen at once in training; None: not known
    feature_statistics: FeatureStatistics | None = None  # of the training videos, to tell input unlike them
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

    def with_features(
        self, dataset: VideoDataset, rows_of: Callable[[VideoFeatures], VideoFeatures] | None = None
    ) -> Self:
        """With the statistics of these training videos. `rows_of` gives the rows of a trained extractor."""
        videos = dataset.videos if rows_of is None else list(map(rows_of, dataset.videos))
        groups = [dataset.annotations.videos[key].group or key for key in dataset.ids]
        return self.model_copy(update={"feature_statistics": measure_features(videos, groups)})


def calibrate_on_training(dataset: VideoDataset) -> Calibration:
    """The part that needs no trained model. Validation adds the rest."""
    calibration = Calibration(may_overlap=overlapping_classes(dataset.annotations))
    if dataset.cfg.dataset.train_extractor.enabled:  # its rows are known only once it is trained
        return calibration
    return calibration.with_features(dataset)
