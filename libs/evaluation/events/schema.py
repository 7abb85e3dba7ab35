"""`events` in metrics.json. Shares are fractions."""

from pydantic import BaseModel, ConfigDict

from .listing import EventRules

TIOU = 0.5  # from which a listed event and a labelled one of its class are the same event
EVENTS_TO_JUDGE = 10  # with fewer, one event moves a class's recall by over ten points
VIDEOS_FOR_INTERVAL = 5


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Estimate(_Record):
    value: float | None  # None where it is undefined, as is the recall of a class without events
    low: float | None = None  # the 95% interval from resampling the videos, where that can give one
    high: float | None = None


class Rating(_Record):
    """Of one class, or of all together."""

    events: int  # labelled ones, on which all the figures rest
    videos: int  # that have any of those
    listed: int
    correct: int
    seconds: float  # labelled
    listed_seconds: float
    precision: Estimate
    recall: Estimate
    F1: Estimate
    count_error: Estimate  # the sum over videos of |listed - labelled|, as a share of all that was labelled
    count_bias: Estimate  # the same with its sign, so that errors in different videos cancel
    time_error: Estimate
    time_bias: Estimate
    kappa: Estimate  # Cohen's, over time

    @property
    def judged(self) -> bool:
        return self.events >= EVENTS_TO_JUDGE


class EventScores(_Record):
    tiou: float = TIOU
    videos: int
    rules: EventRules | None  # by which the events were listed; None if the file held them as they are
    tuned_on_scored_videos: bool  # whether the thresholds were chosen on any of these videos, which flatters
    folds: int | None = None  # of cross-validation, if each video was predicted by the model that had not seen it
    overall: Rating
    per_class: dict[str, Rating]
