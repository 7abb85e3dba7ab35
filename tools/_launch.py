"""Loads this checkout's `libs/` under the name `tadkit`, so that the scripts work without installing it."""

import importlib.util
import sys
from pathlib import Path

_spec = importlib.util.spec_from_file_location("tadkit", Path(__file__).resolve().parents[1] / "libs" / "__init__.py")
sys.modules["tadkit"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules["tadkit"])


def launch(verb: str) -> None:
    from tadkit.cli import main

    sys.exit(main([verb, *sys.argv[1:]]))
