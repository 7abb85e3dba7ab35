"""The optional packages that reading videos needs."""

from importlib.util import find_spec
from pathlib import Path

from ..errors import TadkitError


def require_extra() -> None:
    if missing := [name for name in ("av", "timm", "transformers") if find_spec(name) is None]:
        project = Path(__file__).resolve().parents[2]
        if (project / "libs").is_dir() and (project / "pyproject.toml").is_file():
            remedy = f'Run: pip install -e "{project}[video]"'
        else:
            remedy = 'In the folder of tadkit\'s source, run: pip install ".[video]"'
        raise TadkitError(f"Reading videos needs packages that are not installed: {', '.join(missing)}. {remedy}")
