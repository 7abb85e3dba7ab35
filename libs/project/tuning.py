"""What `tadkit init --train-extractor` adds to the recipe. docs/extractor-training.md gives the reasons."""

from typing import Any

from ..video.presets import is_cpu

_ADAPTER_RATE = 2e-4  # AdaTAD's for VideoMAE-S on THUMOS14


def tuning_recipe(learning_rate: float, device: str | None) -> dict[str, Any]:
    """The keys under `dataset.train_extractor`. `learning_rate` is the detector's."""
    if is_cpu(device):  # it can afford to run the network a few times for each video, but not in every epoch
        return {"enabled": True, "stages": 1, "views": 5, "chunk_frames": 256}
    return {"enabled": True, "rate_factor": round(_ADAPTER_RATE / learning_rate, 3)}
