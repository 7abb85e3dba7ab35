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
_WITH_TUBELETS = ("videomae", "vjepa2")  # their tokens are patches of two frames each, in the order of time
# VideoMAE-S has 6 attention heads, but transformers' converter writes 16. The weights load either way, without a word.
TRUE_HEADS = {"MCG-NJU/videomae-small-finetuned-kinetics": 6, "MCG-NJU/videomae-small-finetuned-ssv2": 6}


def load_encoder(settings: ExtractorConfig, *, cpu_bfloat16: bool) -> Encoder:
    """With `cpu_bfloat16`, the models that have such a form get it. They then run on the CPU only."""
    config = read_model_config(settings.model)
    if settings.clip and config.get("model_type") not in _WITH_TUBELETS:
        raise TadkitError(f"{settings.model}: only VideoMAE and V-JEPA 2 give several rows a clip. Leave out --clip.")
    if "architecture" in config and "pretrained_cfg" in config:
        return _from_timm(settings, config, cpu_bfloat16)
    return _from_transformers(settings, config, cpu_bfloat16)


def _from_timm(settings: ExtractorConfig, config: dict[str, Any], cpu_bfloat16: bool) -> Encoder:
    import timm

    model, size = settings.model, settings.size
    options: dict[str, Any] = {"img_size": size} if size and config["pretrained_cfg"].get("fixed_input_size") else {}
    source = "local-dir" if Path(model).is_dir() else "hf-hub"
    network = timm.create_model(f"{source}:{model}", pretrained=True, **options)
    data = timm.data.resolve_model_data_config(network)
    inputs = size or data["input_size"][-1], data["mean"], data["std"]
    if cpu_bfloat16 and config["architecture"] == "resnet18" and not config.get("model_args"):
        return PackedResNetEncoder(network, *inputs)

    def call(pictures: Tensor) -> Tensor:
        maps = network.forward_features(pictures)
        channels_last = maps.ndim == 4 and maps.shape[1] != network.num_features
        return maps.permute(0, 3, 1, 2) if channels_last else maps

    return ImageEncoder(network, call, *inputs)


def _from_transformers(settings: ExtractorConfig, config: dict[str, Any], cpu_bfloat16: bool) -> Encoder:
    kind = config.get("model_type")
    changes = {"crop_size": settings.size} if kind == "vjepa2" and settings.size else {}
    if settings.clip and settings.model in TRUE_HEADS:  # stored features without a clip have the hub's number
        changes["num_attention_heads"] = TRUE_HEADS[settings.model]
    network = _load_network(settings.model, config, changes)
    own_size, *colours = _input_format(settings.model, config)
    size = settings.size or own_size
    options: dict[str, Any] = {"skip_predictor": True} if kind == "vjepa2" else {}
    if kind == "videomae":
        _place_videomae_positions(network, size)
    elif size != own_size and kind != "vjepa2":
        options["interpolate_pos_encoding"] = True
    if (frames := clip_frames(config)) is None:
        vision = getattr(network, "vision_model", network)  # CLIP and its kin also have a text model
        return ImageEncoder(vision, lambda each: vision(pixel_values=each, **options).last_hidden_state, size, *colours)

    def call(clips: Tensor) -> Tensor:
        if kind == "xclip":
            return _xclip_rows(network, clips, options)
        tokens = network(clips, **options).last_hidden_state
        if settings.clip is None:
            return _standardised(tokens.mean(1))
        tubelets = _standardised(tokens.unflatten(1, (encoder.time_steps, -1)).mean(2))
        return _resampled(tubelets, settings.clip // settings.stride)

    encoder, window = VideoEncoder(network, call, size, *colours), settings.clip or settings.window
    # V-JEPA 2 takes any number of pairs of frames; the others have a position embedding of fixed length.
    encoder.frames = min(frames, window + window % 2) if kind == "vjepa2" else frames
    if kind in _WITH_TUBELETS:
        encoder.time_steps = encoder.frames // network.config.tubelet_size
    if kind == "xclip":
        encoder.time_steps = frames
        del network.text_model, network.prompts_generator  # two fifths of the weights, and never run
        if cpu_bfloat16:
            pack_linear_layers(network.vision_model)
            encoder.in_bfloat16 = True
    return encoder


def _xclip_rows(network: Any, clips: Tensor, options: dict[str, Any]) -> Tensor:
    """X-CLIP's own embedding hardly depends on the direction of a movement, but its patch tokens do."""
    output, by_clip = network.vision_model(pixel_values=clips.flatten(0, 1), **options), (-1, clips.shape[1])
    embedding = network.mit(network.visual_projection(output.pooler_output).unflatten(0, by_clip)).pooler_output
    maps = as_map(_standardised(output.last_hidden_state)).unflatten(0, by_clip)
    return torch.cat([_standardised(embedding), describe_motion(maps)], dim=1)


def _resampled(steps: Tensor, count: int) -> Tensor:
    """(B, T, D) -> (B, count, D), by averaging or by straight lines."""
    mode = "area" if count < steps.shape[1] else "linear"
    return torch.nn.functional.interpolate(steps.transpose(1, 2), count, mode=mode).transpose(1, 2)


def _place_videomae_positions(network: Any, size: int) -> None:
    """Interpolate the position embedding to this size. As a buffer, it is not copied to the GPU for every clip."""
    embeddings, patch = network.embeddings, network.config.patch_size
    side = embeddings.patch_embeddings.image_size[0] // patch
    maps = embeddings.position_embeddings.reshape(-1, side, side, network.config.hidden_size).permute(0, 3, 1, 2)
    maps = torch.nn.functional.interpolate(maps, size // patch, mode="bicubic")
    del embeddings.position_embeddings
    embeddings.register_buffer("position_embeddings", maps.permute(0, 2, 3, 1).flatten(0, 2)[None], persistent=False)
    embeddings.patch_embeddings.image_size = (size, size)


def _standardised(features: Tensor) -> Tensor:
    """Models differ widely in the scale of their outputs."""
    return torch.nn.functional.layer_norm(features.float(), features.shape[-1:])


def _load_network(model: str, config: dict[str, Any], changes: dict[str, Any]) -> Any:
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
            **changes,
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
