"""What to tell someone whose data is not where the config says. data/README.md has the same advice at length."""

from pathlib import Path

from ..errors import TadkitError

_ACTIONFORMER = "https://github.com/happyharrycn/actionformer_release"
_ARCHIVES = {
    "thumos": "thumos.tar.gz",
    "anet_1.3": "anet_1.3.tar.gz",
    "epic_kitchens": "epic_kitchens.tar.gz",
}


def missing_data(path: str | Path, key: str) -> TadkitError:
    """The error for the config key `key`, whose `path` does not exist."""
    parts = Path(path).parts
    advice = f"Check {key}, or make a config for your own data with `tadkit init`."
    for depth, part in enumerate(parts):
        home = Path(*parts[:depth])
        if part == "ego4d":
            advice = f"Prepare Ego4D as {_ACTIONFORMER} describes, put it in {home / part}, or change {key}."
        elif part in _ARCHIVES:
            advice = f"Download {_ARCHIVES[part]} from {_ACTIONFORMER} and unpack it in {home}, or change {key}."
    return TadkitError(f"{path}: no such file or folder. {advice} See data/README.md.")
