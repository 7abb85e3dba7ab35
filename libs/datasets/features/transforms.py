"""The input stage: from a video's rows to what a detector takes.

It is written once for NumPy and for torch, so that an exported model holds the very code that training ran.
"""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np

from ...config import Config

LINEAR_UP_TO = 8.0  # deviations; larger values are compressed, so that one glitch cannot drown its surroundings
MAX_EXCESS = 1e4  # deviations beyond that, from which all values are alike

Array = Any  # of NumPy or of torch


class Scaling(NamedTuple):
    """A channel becomes (value - centre) * factor. Both are (channels,) float64."""

    centre: Array
    factor: Array  # 0 for a channel that was constant in training: no weight has learned what its changes mean


@dataclass(frozen=True)
class InputStage:
    """Leaves out channels, adds rates of change, standardises, and joins each `merge` rows into one step."""

    channels: list[int] | None  # those that are kept; None: all
    add_rates: bool
    merge: int
    stack: bool  # whether merged rows lie side by side; otherwise they are averaged
    has_gaps: bool  # whether a channel may be missing in a whole video, as NaN

    @classmethod
    def of(cls, cfg: Config) -> Self:
        data = cfg.dataset
        channels = sorted(set(range(data.width)) - set(data.drop_channels)) if data.drop_channels else None
        merge = cfg.rows_per_step // cfg.keep_every
        return cls(channels, data.add_rates, merge, data.thinning == "stack", data.is_raw)

    @property
    def changes_nothing(self) -> bool:
        return self.channels is None and not self.add_rates and self.merge == 1 and not self.has_gaps

    def derive(self, rows: Array, xp: ModuleType = np) -> Array:
        """The channels that are standardised, from (n, width) rows. The first row's rate of change is 0."""
        if self.channels is not None:
            rows = rows[:, self.channels]
        if self.add_rates:
            before = rows[(xp.arange(rows.shape[0]) - 1).clip(min=0)]
            rows = xp.concatenate([rows, rows - before], axis=1)
        return rows

    def finish(self, rows: Array, scaling: Scaling | None, xp: ModuleType = np) -> Array:
        """Steps from derived rows. The last row is repeated to fill the last step."""
        if scaling is not None:
            rows = standardised(rows, scaling, xp)
        if self.has_gaps:
            rows = xp.where(xp.isnan(rows), 0.0, rows)
        if self.merge == 1:
            return rows
        count = rows.shape[0]
        firsts = xp.arange((count + self.merge - 1) // self.merge) * self.merge
        groups = rows[(firsts[:, None] + xp.arange(self.merge)).clip(max=count - 1)]  # (steps, merge, channels)
        return groups.reshape(-1, self.merge * rows.shape[1]) if self.stack else groups.mean(axis=1)


def standardised(rows: Array, scaling: Scaling, xp: ModuleType = np) -> Array:
    values = (rows - scaling.centre) * scaling.factor
    if xp is np and not (np.abs(values) > LINEAR_UP_TO).any():  # the usual case, which needs no logarithms
        return values
    excess = (abs(values) - LINEAR_UP_TO).clip(0.0, MAX_EXCESS)
    return values.clip(-LINEAR_UP_TO, LINEAR_UP_TO) + xp.sign(values) * xp.log1p(excess)
