"""A trainer from whichever tadkit is on the path, so that one script can measure this checkout and release 0.1.0."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tadkit.config import load_config
from tadkit.engine.runtime import prepare_process

TRAINING = "tadkit.engine.training" if find_spec("tadkit.engine.training") else "tadkit.engine"


def build_trainer(config: Path, settings: dict[str, Any]) -> Any:
    cfg = load_config(config, {"train_cfg.val_every": 0, **settings})
    prepare_process(cfg)
    return import_module(f"{TRAINING}.trainer").Trainer(cfg)
