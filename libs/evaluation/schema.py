"""The content of metrics.json. Scores are fractions; a list of them has one value for each tIoU threshold."""

from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

from .events.schema import EventScores

FORMAT_VERSION = 1

Kind = Literal["duplicate", "wrong_label", "localisation", "confusion", "background"]
KINDS: tuple[Kind, ...] = get_args(Kind)
OUTCOMES = ("correct", *KINDS)
AGREED = "agreed_segments"  # in the protocol of a comparison of coders: how many are paired, at each threshold


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class ClassScores(_Record):
    instances: int
    AP: list[float]
    average_AP: float
    recall_1x: list[float]
    recall_5x: list[float]


class Errors(_Record):
    """Mean absolute errors of starts and of ends, and the mean of the two."""

    E_s: float
    E_e: float
    E_b: float


class BoundaryErrors(_Record):
    matched: float  # the share of instances that a detection of their class overlaps; only these have an error
    seconds: Errors | None
    steps: Errors | None  # None also where the stride is not known


class Group(_Record):
    """The instances whose length, or whose video's density, is above `low` and at most `high`."""

    low: float | None
    high: float | None
    instances: int
    mAP: list[float] | None  # None: the group is empty
    average_mAP: float | None


class FalsePositives(_Record):
    count: list[int]
    gain: list[float]  # in mAP, if they were removed
    average_gain: float


class Results(_Record):
    format_version: int = FORMAT_VERSION
    tiou: list[float] = Field(min_length=1)
    mAP: list[float]
    average_mAP: float
    recall_1x: list[float]
    recall_5x: list[float]
    protocol: dict[str, Any]
    boundary_errors: BoundaryErrors
    by_length: dict[str, Group]  # limits in seconds
    by_density: dict[str, Group]  # limits in boundaries a minute
    false_positives: dict[Kind, FalsePositives] = Field(min_length=len(KINDS))
    profile: dict[str, list[float]]  # "correct" or a kind -> its share of the best 1 G, the next G, ... detections
    per_class: dict[str, ClassScores]
    events: EventScores | None = None  # of the short list that a user receives; absent from release 0.1.0's files

    def content(self) -> dict[str, Any]:
        """As it is stored."""
        return self.model_dump(mode="json", exclude=None if self.events else {"events"})

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not len(self.tiou) == len(self.mAP) == len(self.recall_1x) == len(self.recall_5x):
            raise ValueError("mAP and recall need one value for each tIoU threshold. Score the detections again.")
        if self.profile.keys() != set(OUTCOMES) or len(set(map(len, self.profile.values()))) > 1:
            raise ValueError("profile needs equally many values for each outcome. Score the detections again.")
        return self
