"""The statistics of repeated runs: mean and spread, and paired differences with a confidence interval."""

import functools
import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

CONFIDENCE = 0.95


class Repeat(NamedTuple):
    """What the two runs of a pair have in common."""

    dataset: str
    seed: int
    fold: int | None = None


@dataclass(frozen=True)
class Summary:
    count: int
    mean: float
    deviation: float | None  # the sample's standard deviation; None for one value
    dependence: float = 0.0  # the share of the variance that stays in the mean, however many values there are

    @property
    def interval(self) -> tuple[float, float] | None:
        """Student's t interval for the mean. One value gives none."""
        if self.deviation is None:
            return None
        margin = t_critical(self.count - 1) * self.deviation * math.sqrt(1 / self.count + self.dependence)
        return self.mean - margin, self.mean + margin


def summarise(values: Sequence[float]) -> Summary | None:
    if not values:
        return None
    return Summary(len(values), statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None)


def paired_difference[Key: Hashable](values: Mapping[Key, float], baseline: Mapping[Key, float]) -> Summary | None:
    """Of `values` minus `baseline`, over the keys that both have."""
    return summarise(list(_differences(values, baseline).values()))


def fold_difference(
    values: Mapping[Repeat, float], baseline: Mapping[Repeat, float], datasets: Sequence[str], folds: int
) -> Summary | None:
    """Of each fold's mean difference.

    Folds share most of their training videos, so their differences agree more than independent ones would. Nadeau
    and Bengio's correction adds the ratio of held-out to training videos to the variance's factor.
    """
    summary = across_datasets(_differences(values, baseline), datasets)
    return summary and replace(summary, dependence=1 / (folds - 1))


def across_datasets(values: Mapping[Repeat, float], datasets: Sequence[str]) -> Summary | None:
    """Of each seed's mean over `datasets`. With folds it is of each fold's, and a fold's seeds are averaged first.

    A seed or fold that lacks a data set is left out: the mean would depend on how hard the missing one is.
    """
    units: dict[int, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for repeat, value in values.items():
        units[repeat.seed if repeat.fold is None else repeat.fold][repeat.dataset].append(value)
    complete = [unit for unit in units.values() if all(name in unit for name in datasets)]
    return summarise([statistics.fmean(statistics.fmean(unit[name]) for name in datasets) for unit in complete])


def _differences[Key: Hashable](values: Mapping[Key, float], baseline: Mapping[Key, float]) -> dict[Key, float]:
    return {key: value - baseline[key] for key, value in values.items() if key in baseline}


@functools.cache
def t_critical(freedom: int) -> float:
    """The t for which Student's distribution has `CONFIDENCE` of its mass between -t and t. Found by bisection."""
    low, high = 0.0, math.pi / 2
    for _ in range(60):
        angle = (low + high) / 2
        if _central_mass(angle, freedom) < CONFIDENCE:
            low = angle
        else:
            high = angle
    return math.sqrt(freedom) * math.tan(low)


def _central_mass(angle: float, freedom: int) -> float:
    """P(|T| < sqrt(freedom) * tan(angle)).

    In terms of the angle, the density is proportional to cos ** (freedom - 1). Integrating by parts lowers that power
    by two at a time, down to one or two degrees of freedom.
    """
    sine, cosine = math.sin(angle), math.cos(angle)
    if freedom % 2:
        first, mass, term = 1, 2 * angle / math.pi, 2 * sine * cosine / math.pi
    else:
        first, mass, term = 2, sine, sine * cosine**2 / 2
    for degrees in range(first, freedom, 2):
        mass += term
        term *= cosine**2 * (degrees + 1) / (degrees + 2)
    return mass
