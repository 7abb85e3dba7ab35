"""A trainer from whichever tadkit is on the path, so that one script can measure this checkout and release 0.1.0."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tadkit.config import load_config
from tadkit.engine import runtime

FIRST_RELEASE = find_spec("tadkit.engine.training") is None
_TRAINING = "tadkit.engine" if FIRST_RELEASE else "tadkit.engine.training"
Stepper, Trainer = import_module(f"{_TRAINING}.step").Stepper, import_module(f"{_TRAINING}.trainer").Trainer


def build_trainer(config: Path, settings: dict[str, Any]) -> Any:
    cfg = load_config(config, {"train_cfg.val_every": 0, **settings})
    if not FIRST_RELEASE:
        runtime.prepare_process(cfg)
    return Trainer(cfg)
