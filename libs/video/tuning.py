"""Giving a pretrained encoder parts that can be trained, and putting stored ones back."""

import functools
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from ..config.dataset import ExtractorConfig, TuningConfig
from ..errors import TadkitError
from .adapters import TemporalAdapter
from .encoders import Encoder, VideoEncoder
from .stages import find_stages, hidden_state, stage_outputs, with_hidden_state


class TrainedParts(nn.ModuleList):
    """The adapters, or the last stages. The rest of the network is no part of any optimiser or checkpoint.

    They stay in float32 and run under autocast, whatever the detector's precision is.
    """

    def train(self, mode: bool = True) -> Self:
        """Batch norms keep their pretrained statistics: the frames of a few clips are far too alike to give any."""
        return super().train(False)


@dataclass(frozen=True)
class TunedWeights:
    """All that turns a pretrained extractor into a trained one."""

    tuning: TuningConfig
    base_digest: str  # of the pretrained weights
    weights: Mapping[str, Tensor]  # the `state_dict` of the `TrainedParts`

    @functools.cached_property
    def digest(self) -> str:
        return _digest(self.weights.values())[:16]

    def marked(self, settings: ExtractorConfig) -> ExtractorConfig:
        """The settings that features of this extractor are recorded with."""
        return settings.model_copy(update={"trained": self.digest})


def base_digest(encoder: Encoder) -> str:
    # The pooler is never run, and is random where a model's files lack it.
    return _digest(value for name, value in encoder.network.state_dict().items() if not name.startswith("pooler."))


def _digest(tensors: Iterable[Tensor]) -> str:
    """Names and order do not count, since they change between versions of the libraries."""
    each = (hashlib.sha256(tensor.detach().cpu().contiguous().numpy().tobytes()).digest() for tensor in tensors)
    return hashlib.sha256(b"".join(sorted(each))).hexdigest()


def check_base(model: str, digest: str, trained_with: str) -> None:
    if digest != trained_with:
        raise TadkitError(
            f"{model}: these are not the weights that the extractor was trained from (their hash is {digest[:12]}, "
            f"not {trained_with[:12]}). Put those back, or train again."
        )


def add_trained_parts(encoder: Encoder, tuning: TuningConfig, model: str) -> tuple[TrainedParts, list[nn.Module]]:
    """Gives those parts, and the stages whose own outputs no training can change. `encoder` must be on the CPU."""
    stages = find_stages(encoder.network)
    if not stages or (tuning.stages or 0) > len(stages):
        raise TadkitError(f"{model}: it has {len(stages)} stages. Lower dataset.train_extractor.stages to that.")
    first = len(stages) - (tuning.stages or len(stages))
    encoder.network.requires_grad_(False)
    if tuning.method == "weights":
        return TrainedParts(stages[first:]).requires_grad_(True), stages[:first]

    if isinstance(encoder, VideoEncoder) and encoder.time_steps is None:
        raise TadkitError(
            f"{model}: of the video models, only X-CLIP, VideoMAE and V-JEPA 2 take adapters. "
            "Set dataset.train_extractor.method=weights."
        )
    parts, outputs = TrainedParts(), stage_outputs(encoder.run_network, stages, encoder.example())
    for stage, output in zip(stages[first:], outputs[first:], strict=True):
        shape = hidden_state(output).shape
        channels_first = len(shape) == 4 and shape[2] == shape[3]  # maps are square
        adapter = TemporalAdapter(shape[1] if channels_first else shape[-1], tuning.adapter_ratio)
        stage.register_forward_hook(_AdapterHook(adapter, encoder, shape[0], channels_first))
        parts.append(adapter)
    if not isinstance(encoder, VideoEncoder):
        encoder.reach = len(parts)
    return parts, stages[: first + 1]


class _AdapterHook:
    """Shows a stage's output to an adapter by time. An image model's batch is consecutive pictures of one video."""

    def __init__(self, adapter: TemporalAdapter, encoder: Encoder, rows_of_a_clip: int, channels_first: bool) -> None:
        self.adapter, self.rows_of_a_clip, self.channels_first = adapter, rows_of_a_clip, channels_first
        self.time_steps = encoder.time_steps if isinstance(encoder, VideoEncoder) else None

    def __call__(self, stage: nn.Module, inputs: Any, output: Any) -> Any:
        hidden = hidden_state(output)
        if self.channels_first:
            hidden = hidden.movedim(1, -1)
        if self.time_steps is None:
            clips, steps = 1, len(hidden)
        else:
            clips, steps = len(hidden) // self.rows_of_a_clip, self.time_steps
        adapted = self.adapter(hidden.reshape(clips, steps, -1, hidden.shape[-1])).view(hidden.shape)
        return with_hidden_state(output, adapted.movedim(-1, 1) if self.channels_first else adapted)


def load_trained_parts(parts: TrainedParts, weights: Mapping[str, Tensor], model: str) -> None:
    try:
        parts.load_state_dict(weights)
    except RuntimeError:
        raise TadkitError(
            f"{model}: the checkpoint's trained parts do not fit this model. Copy the checkpoint again, or install "
            "the versions of timm and transformers that it was trained with."
        ) from None


@torch.no_grad()
def apply_tuned(encoder: Encoder, tuned: TunedWeights, model: str) -> TrainedParts:
    check_base(model, base_digest(encoder), tuned.base_digest)
    parts, _ = add_trained_parts(encoder, tuned.tuning, model)
    load_trained_parts(parts, tuned.weights, model)
    return parts
