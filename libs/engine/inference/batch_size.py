"""How many slots go into a batch of prediction."""

from typing import Any

import torch

from ...config import Config
from ...datasets.batching import example_batch
from ...modeling.detectors import Detector
from ...ops.tensor_memory import TensorMemory

_CPU_SLOTS = 2048  # what stays in a CPU's cache
GPU_SLOTS = 32_768  # what keeps a GPU busy
_GPU_BYTES = 2**31  # for a batch's tensors. A detector that needs more for each slot also does more work on each
_TRIAL_STEPS = 512


def prediction_slots(detector: Detector[Any], cfg: Config, device: torch.device, dtype: torch.dtype) -> int:
    """It does not depend on the free memory, so that results do not depend on what else is running."""
    if cfg.runtime.predict_steps != "auto":
        return cfg.runtime.predict_steps
    return _CPU_SLOTS if device.type == "cpu" else gpu_slots(detector, cfg, device, dtype)


def gpu_slots(detector: Detector[Any], cfg: Config, device: torch.device, dtype: torch.dtype) -> int:
    """From the memory that one short clip takes."""
    batch = example_batch(cfg, detector.packing, [_TRIAL_STEPS], dtype=dtype, labelled=False).to(device)
    with torch.no_grad(), TensorMemory() as memory:
        detector.decode(detector(batch))
    bytes_per_slot = (memory.peak + batch.features.nbytes) / len(batch.features)
    slots = GPU_SLOTS
    while slots > _TRIAL_STEPS and slots * bytes_per_slot > _GPU_BYTES:
        slots //= 2
    return slots
