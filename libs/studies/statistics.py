"""The statistics of repeated runs: mean and spread, and paired differences with a confidence interval."""

import math
import statistics
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

CONFIDENCE = 0.95
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Summary:
    count: int
    mean: float
    deviation: float | None  # the sample's standard deviation; None for one value

    @property
    def interval(self) -> tuple[float, float] | None:
        """Student's t interval for the mean. One value gives none."""
        if self.deviation is None:
            return None
        from scipy.special import stdtrit

        margin = float(stdtrit(self.count - 1, (1 + CONFIDENCE) / 2)) * self.deviation / math.sqrt(self.count)
        return self.mean - margin, self.mean + margin


def summarise(values: Sequence[float]) -> Summary | None:
    if not values:
        return None
    return Summary(len(values), statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None)


def paired_difference(values: Mapping[Key, float], baseline: Mapping[Key, float]) -> Summary | None:
    """Of `values` minus `baseline`, over the keys that both have."""
    return summarise([value - baseline[key] for key, value in values.items() if key in baseline])


def across_datasets(values: Mapping[tuple[str, int], float], datasets: Sequence[str]) -> Summary | None:
    """Of each seed's mean over `datasets`, from values by data set and seed.

    A seed that lacks a data set is left out: the mean would depend on how hard the missing one is.
    """
    seeds = dict.fromkeys(seed for _, seed in values)
    complete = [seed for seed in seeds if all((name, seed) in values for name in datasets)]
    return summarise([statistics.fmean(values[name, seed] for name in datasets) for seed in complete])
