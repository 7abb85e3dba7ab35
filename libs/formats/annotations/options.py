"""The choices that a user has when annotations are read."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import TadkitError

ALL_CODERS = "all"


@dataclass(frozen=True)
class ReadOptions:
    """What some files do not say themselves. Each but `classes` is also a flag of `tadkit init`."""

    format: str | None = None  # the layout's name, if it is not to be told from the content
    label_column: str | None = None  # a column, tier or attribute; `Subject+Behavior` joins two
    label_fps: float | None = None  # the rate at which frames were counted
    point_length: float | None = None  # seconds that an event without a length is given
    coder: str | Sequence[str] | None = None  # whose labels to use where a video has several; by preference
    split_by: str | None = None  # the column that gives each video's group
    classes: Sequence[str] | None = None  # of a model that exists; if `Ambiguous` is among them, it stays a class

    def __post_init__(self) -> None:
        for name, value in (("label_fps", self.label_fps), ("point_length", self.point_length)):
            if value is not None and not 1e-6 < value < 1e6:
                raise TadkitError(f"{name} is {value}. Give a number above 0 and below a million.")

    @property
    def coders(self) -> list[str]:
        return [self.coder] if isinstance(self.coder, str) else list(self.coder or ())

    @property
    def label_parts(self) -> list[str]:
        """The names that `label_column` joins."""
        return [name.strip() for name in (self.label_column or "").split("+") if name.strip()]
