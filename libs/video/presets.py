"""Short names for models, and the sampling that suits each model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..config import validate
from ..config.dataset import ExtractorConfig
from ..errors import TadkitError, suggest
from ..formats.manifest import read_manifest
from .model_files import clip_frames, read_model_config

# Each gives four rows a second.
PRESETS = {
    "xclip": ExtractorConfig(model="microsoft/xclip-base-patch32", fps=8, window=8, stride=2),
    "vjepa2": ExtractorConfig(model="facebook/vjepa2-vitl-fpc64-256", fps=16, window=16, stride=4),
    "resnet18": ExtractorConfig(model="timm/resnet18.a1_in1k", fps=8, window=4, stride=2),
}
DEFAULT_MODEL, DEFAULT_CPU_MODEL = "xclip", "resnet18"
MAX_FPS = 1000
MAX_WINDOW = 1024


def resolve_settings(
    model: str | None = None,
    fps: float | None = None,
    window: int | None = None,
    stride: int | None = None,
    size: int | None = None,
    clip: int | None = None,
) -> ExtractorConfig:
    """Complete settings: the model by its hub name or absolute path, and its defaults for what is not given."""
    options = {"fps": fps, "window": window, "stride": stride, "size": size, "clip": clip}
    given = {key: value for key, value in options.items() if value is not None}
    settings = validate(ExtractorConfig, _defaults(str(model or DEFAULT_MODEL)).model_dump() | given, "extractor")
    check_limits(settings)
    return settings


def settings_for_folder(folder: Path, device: str | None, options: Mapping[str, Any]) -> ExtractorConfig:
    """`options` are those of `resolve_settings`. Any that is None follows the features that the folder already has."""
    given = {key: value for key, value in options.items() if value is not None}
    if (manifest := read_manifest(folder)) and manifest.videos:
        return resolve_settings(**manifest.extractor.model_dump(exclude={"trained"}) | given)
    if "model" not in given:
        given["model"] = DEFAULT_CPU_MODEL if is_cpu(device) else DEFAULT_MODEL
    return resolve_settings(**given)


def is_cpu(device: str | None) -> bool:
    """Whether the named device, or else the default one, is the CPU."""
    from ..ops.devices import choose_device  # it loads torch

    return choose_device(device).type == "cpu"


def check_limits(settings: ExtractorConfig) -> None:
    if settings.fps > MAX_FPS or (settings.clip or settings.window) > MAX_WINDOW:
        raise TadkitError(f"{describe(settings)}: choose an fps of at most {MAX_FPS} and a window up to {MAX_WINDOW}.")


def describe(settings: ExtractorConfig) -> str:
    """The settings as the options that give them."""
    text = settings.as_options()
    return f"{text} (as trained by a run: {settings.trained})" if settings.trained else text


def _defaults(model: str) -> ExtractorConfig:
    for name, preset in PRESETS.items():
        if model in (name, preset.model):
            return preset
    if (folder := Path(model).expanduser()).is_dir():
        model = str(folder.resolve())
    elif "/" not in model:
        raise TadkitError(
            f"There is no model '{model}'.{suggest(model, PRESETS)} Choose {', '.join(PRESETS)}, a folder, or a full "
            "name on the Hugging Face Hub, such as timm/resnet50.a1_in1k."
        )
    config = read_model_config(model)
    if config.get("model_type") == "vjepa2":
        return PRESETS["vjepa2"].model_copy(update={"model": model})
    if frames := clip_frames(config):
        return ExtractorConfig(model=model, fps=frames, window=frames, stride=max(1, frames // 4))
    return PRESETS["resnet18"].model_copy(update={"model": model})
