"""What a pretrained model's JSON files say about it, in a folder or on the Hugging Face Hub. No torch."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..errors import TadkitError
from ..files import read_json
from .sources import file_version

_LONGEST_WAIT = 24 * 3600  # seconds


def read_model_file(model: str, name: str) -> dict[str, Any] | None:
    """None if the model has no such file."""
    path = Path(model) / name if Path(model).is_dir() else _download(model, name)
    if path is None or not path.is_file():
        return None
    if not isinstance(content := read_json(path), dict):
        raise TadkitError(f"{path}: this is not a model's description. Save or download the model again.")
    return content


def read_model_config(model: str) -> dict[str, Any]:
    if (config := read_model_file(model, "config.json")) is None:
        raise TadkitError(f"{model}: there is no config.json. Name a model that timm or transformers has saved.")
    return config


def clip_frames(config: dict[str, Any]) -> int | None:
    """The frames that a video model was trained to take at once; None for an image model."""
    vision = config.get("vision_config")
    vision = vision if isinstance(vision, dict) else config
    frames = vision.get("num_frames") or vision.get("frames_per_clip")
    return frames if isinstance(frames, int) else None


def _download(model: str, name: str) -> Path | None:
    require_extra()
    from huggingface_hub import constants, errors, hf_hub_download

    # Package proxies advise a huge timeout, which overflows in the client. A model's config is always fetched first.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    try:
        return Path(hf_hub_download(model, name))
    except (OSError, ValueError, errors.EntryNotFoundError) as error:
        # Offline, a file that the model never had looks like one that cannot be fetched.
        if isinstance(error, errors.EntryNotFoundError) and name != "config.json":
            return None
        raise TadkitError(
            f"{model}: this is not a folder, and no such model could be downloaded from the Hugging Face Hub. "
            "Check the name and the connection."
        ) from None


def require_extra() -> None:
    if missing := [name for name in ("av", "timm", "transformers") if find_spec(name) is None]:
        project = Path(__file__).resolve().parents[2]
        if (project / "libs").is_dir() and (project / "pyproject.toml").is_file():
            remedy = f'Run: pip install -e "{project}[video]"'
        else:
            remedy = 'In the folder of tadkit\'s source, run: pip install ".[video]"'
        raise TadkitError(f"Reading videos needs packages that are not installed: {', '.join(missing)}. {remedy}")


def model_version(model: str) -> str | None:
    """Text that changes whenever the model's files do. None if they are not on this machine. Asks no server."""
    if (folder := Path(model)).is_dir():
        try:
            return repr([(file.name, file_version(file)) for file in sorted(folder.iterdir()) if file.is_file()])
        except OSError:
            return None
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(model, "config.json")
    except OSError, ValueError:
        return None
    return Path(config).parent.name if isinstance(config, str) else None  # the folder is named after the commit
