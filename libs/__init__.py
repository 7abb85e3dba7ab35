"""Temporal action detection. Importing this package is instant: its parts load torch when they are used."""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import TadkitError

if TYPE_CHECKING:
    from . import ops
    from .config import Config, load_config
    from .engine.inference.events import Event
    from .engine.inference.model import Model, Predictions, load
    from .engine.scoring import evaluate_run
    from .engine.training.trainer import train
    from .modeling.bma import BoundaryMeasureAlignment

__all__ = [
    "BoundaryMeasureAlignment",
    "Config",
    "Event",
    "Model",
    "Predictions",
    "TadkitError",
    "evaluate_run",
    "load",
    "load_config",
    "ops",
    "train",
]

_HOMES = {
    "BoundaryMeasureAlignment": ".modeling.bma",
    "Config": ".config",
    "Event": ".engine.inference.events",
    "Model": ".engine.inference.model",
    "Predictions": ".engine.inference.model",
    "evaluate_run": ".engine.scoring",
    "load": ".engine.inference.model",
    "load_config": ".config",
    "train": ".engine.training.trainer",
}

if not TYPE_CHECKING:  # a type checker would accept any name, however misspelt

    def __getattr__(name: str) -> Any:
        if name == "ops":
            return importlib.import_module(".ops", __name__)
        if name in _HOMES:
            return getattr(importlib.import_module(_HOMES[name], __name__), name)
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
