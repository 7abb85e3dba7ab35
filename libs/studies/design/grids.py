"""`grid:` in a study file: every combination of some lists of values."""

import itertools
import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator

from ...config.identity import dotted
from ...config.section import require


def _checked(grid: Any) -> Any:
    grid = dotted(grid)
    if isinstance(grid, dict):
        for key, values in grid.items():
            require(isinstance(values, list) and bool(values), f"{key} needs a list of values, as in [1, 2].")
            require(len(set(map(_spelled, values))) == len(values), f"{key} has a value twice. List each once.")
    return grid


Grid = Annotated[dict[str, list[Any]], BeforeValidator(_checked)]


def grid_size(grid: Mapping[str, Sequence[Any]]) -> int:
    return math.prod(len(values) for values in grid.values())


def grid_points(grid: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """The overrides of each combination. An empty grid has one, without any."""
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def point_name(variant: str, point: Mapping[str, Any]) -> str:
    """Such as `BMA, bma.weight=0.1, epochs=20`. A key loses its section, unless two would then look alike."""
    short = {key: key.split(".", 1)[-1] for key in point}
    uses = Counter(short.values())
    parts = [f"{short[key] if uses[short[key]] == 1 else key}={_spelled(value)}" for key, value in point.items()]
    return ", ".join([variant, *parts] if variant else parts)


def _spelled(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
