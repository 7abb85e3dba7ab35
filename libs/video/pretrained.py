"""Loading timm and transformers models as encoders. No code in a model's files is run."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..config.dataset import ExtractorConfig
from ..errors import TadkitError, first_few
from .bfloat16 import pack_linear_layers
from .encoders import Encoder, ImageEncoder, PackedResNetEncoder, VideoEncoder, as_map, describe_motion
from .model_files import clip_frames, read_model_config, read_model_file

log = logging.getLogger(__name__)

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def load_encoder(settings: ExtractorConfig, *, cpu_bfloat16: bool) -> Encoder:
    """With `cpu_bfloat16`, the models that have such a form get it. They then run on the CPU only."""
    config = read_model_config(settings.model)
    if "architecture" in config and "pretrained_cfg" in config:
        return _from_timm(settings.model, config, cpu_bfloat16)
    return _from_transformers(settings.model, config, settings.window, cpu_bfloat16)


def _from_timm(model: str, config: dict[str, Any], cpu_bfloat16: bool) -> Encoder:
    import timm

    network = timm.create_model(f"{'local-dir' if Path(model).is_dir() else 'hf-hub'}:{model}", pretrained=True)
    data = timm.data.resolve_model_data_config(network)
    inputs = data["input_size"][-1], data["mean"], data["std"]
    if cpu_bfloat16 and config["architecture"] == "resnet18" and not config.get("model_args"):
        return PackedResNetEncoder(network, *inputs)

    def call(pictures: Tensor) -> Tensor:
        maps = network.forward_features(pictures)
        channels_last = maps.ndim == 4 and maps.shape[1] != network.num_features
        return maps.permute(0, 3, 1, 2) if channels_last else maps

    return ImageEncoder(network, call, *inputs)


def _from_transformers(model: str, config: dict[str, Any], window: int, cpu_bfloat16: bool) -> Encoder:
    network = _load_network(model, config)
    inputs = _input_format(model, config)
    if (frames := clip_frames(config)) is None:
        vision = getattr(network, "vision_model", network)  # CLIP and its kin also have a text model
        return ImageEncoder(vision, lambda pictures: vision(pixel_values=pictures).last_hidden_state, *inputs)

    def call(clips: Tensor) -> Tensor:
        if config["model_type"] == "xclip":
            # X-CLIP's own embedding hardly depends on the direction of a movement, but its patch tokens do.
            output = network.get_video_features(clips)
            maps = as_map(_standardised(output.last_hidden_state)).unflatten(0, clips.shape[:2])
            return torch.cat([_standardised(output.pooler_output), describe_motion(maps)], dim=1)
        options = {"skip_predictor": True} if config["model_type"] == "vjepa2" else {}
        return _standardised(network(clips, **options).last_hidden_state.mean(1))

    encoder = VideoEncoder(network, call, *inputs)
    # V-JEPA 2 takes any number of pairs of frames; the others have a position embedding of fixed length.
    encoder.frames = min(frames, window + window % 2) if config["model_type"] == "vjepa2" else frames
    if config["model_type"] == "xclip":
        del network.text_model, network.prompts_generator  # two fifths of the weights, and never run
        if cpu_bfloat16:
            pack_linear_layers(network.vision_model)
            encoder.in_bfloat16 = True
    return encoder


def _standardised(features: Tensor) -> Tensor:
    """Models differ widely in the scale of their outputs."""
    return torch.nn.functional.layer_norm(features.float(), features.shape[-1:])


def _load_network(model: str, config: dict[str, Any]) -> Any:
    import transformers

    if "auto_map" in config and config.get("model_type") not in transformers.CONFIG_MAPPING:
        raise TadkitError(f"{model}: this model brings its own code, which tadkit never runs. Choose another model.")
    if "quantization_config" in config:  # quantizers may fetch kernels
        raise TadkitError(f"{model}: quantized models are not supported. Choose the model that it was made from.")
    with _quiet(transformers.logging):
        network, report = transformers.AutoModel.from_pretrained(
            model,
            trust_remote_code=False,
            weights_only=True,
            attn_implementation=None,  # overrides the model's config, which could name a kernel to download
            dtype=torch.float32,
            output_loading_info=True,
        )
    # transformers fills missing weights with random numbers. The pooler is unused, and classifiers lack it.
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise TadkitError(f"{model}: its files lack the weights {first_few(missing, 2)}. Save or download it again.")
    return network


def _input_format(model: str, config: dict[str, Any]) -> tuple[int, Any, Any]:
    """The side of the pictures that the model takes, and the mean and deviation of their colours."""
    names = ("preprocessor_config.json", "video_preprocessor_config.json")
    processor = next(filter(None, (read_model_file(model, name) for name in names)), {})
    if not processor:
        log.warning("%s has no preprocessor_config.json, so colours are normalised as for ImageNet.", model)
    size = processor.get("crop_size") if processor.get("do_center_crop", True) else None
    size = size or processor.get("size") or config.get("vision_config", config).get("image_size", 224)
    if isinstance(size, dict):
        size = size.get("height") or size["shortest_edge"]
    if processor.get("do_normalize") is False:
        return size, (0.0,), (1.0,)
    mean, std = processor.get("image_mean", IMAGENET_MEAN), processor.get("image_std", IMAGENET_STD)
    if processor.get("offset"):  # ViViT first maps colours to [0, 255 * rescale_factor] - 1
        scale = 255 * processor.get("rescale_factor", 1 / 127.5)
        mean, std = [(value + 1) / scale for value in mean], [value / scale for value in std]
    return size, mean, std


@contextmanager
def _quiet(logs: Any) -> Iterator[None]:
    """Hides transformers' table of unused weights, such as a classifier's, and keeps its bars out of log files."""
    level, bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
    if not sys.stderr.isatty():
        logs.disable_progress_bar()
    logs.set_verbosity_error()
    try:
        yield
    finally:
        logs.set_verbosity(level)
        if bars and not logs.is_progress_bar_enabled():
            logs.enable_progress_bar()
