"""Temporal action detection. Importing this package is instant: its parts load torch when they are used."""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import TadkitError

if TYPE_CHECKING:
    from . import ops, testing
    from .config import Config, load_config
    from .config.registry import LossSection, register_backbone, register_detector, register_loss
    from .config.section import Section
    from .engine.inference.events import Event
    from .engine.inference.model import Model, Predictions, load
    from .engine.scoring import evaluate_run
    from .engine.training.listeners import Listener
    from .engine.training.trainer import train
    from .formats.event_summary import SummaryRow
    from .modeling.backbones import BlockBackbone
    from .modeling.bma import BoundaryMeasureAlignment
    from .modeling.detectors import Candidates, Detector
    from .plugins import load_plugin
    from .studies.cross_validation import train_folds

__all__ = [
    "BlockBackbone",
    "BoundaryMeasureAlignment",
    "Candidates",
    "Config",
    "Detector",
    "Event",
    "Listener",
    "LossSection",
    "Model",
    "Predictions",
    "Section",
    "SummaryRow",
    "TadkitError",
    "evaluate_run",
    "load",
    "load_config",
    "load_plugin",
    "ops",
    "register_backbone",
    "register_detector",
    "register_loss",
    "testing",
    "train",
    "train_folds",
]

_HOMES = {
    "BlockBackbone": ".modeling.backbones",
    "BoundaryMeasureAlignment": ".modeling.bma",
    "Candidates": ".modeling.detectors",
    "Config": ".config",
    "Detector": ".modeling.detectors",
    "Event": ".engine.inference.events",
    "Listener": ".engine.training.listeners",
    "LossSection": ".config.registry",
    "Model": ".engine.inference.model",
    "Predictions": ".engine.inference.model",
    "Section": ".config.section",
    "SummaryRow": ".formats.event_summary",
    "evaluate_run": ".engine.scoring",
    "load": ".engine.inference.model",
    "load_config": ".config",
    "load_plugin": ".plugins",
    "register_backbone": ".config.registry",
    "register_detector": ".config.registry",
    "register_loss": ".config.registry",
    "train": ".engine.training.trainer",
    "train_folds": ".studies.cross_validation",
}

if not TYPE_CHECKING:  # a type checker would accept any name, however misspelt

    def __getattr__(name: str) -> Any:
        if name in ("ops", "testing"):
            return importlib.import_module(f".{name}", __name__)
        if name in _HOMES:
            return getattr(importlib.import_module(_HOMES[name], __name__), name)
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
