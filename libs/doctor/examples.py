"""Small models and random batches for the checks, and how results are compared."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..config import Config, load_config
from ..config.loading import SHIPPED
from ..datasets.batching import example_batch
from ..modeling.detectors import Detector, build_detector
from ..ops.packing import Batch, Packing

CPU = torch.device("cpu")
SLOTS = 512  # of every batch
DETECTORS: dict[str, dict[str, Any]] = {
    "actionformer": {"model_name": "LocPointTransformer", "model.n_mha_win_size": [7, 7, -1], "model.use_abs_pe": True},
    "fcos": {"model_name": "FCOS", "model.fcos.groups": 4, "model.fcos.tower_blocks": 2},
    "afsd": {"model_name": "AFSD", "model.afsd.groups": 4, "model.afsd.frames_per_step": 2},
    "tridet": {"model_name": "TriDet", "model.tridet.groups": 4, "model.tridet.mlp_dim": 64},
}
_SMALL = {
    "dataset.max_seq_len": 96,
    "dataset.default_fps": 30,
    "model.backbone_arch": [1, 1, 2],
    "model.regression_range": [[0, 6], [6, 12], [12, 10000]],
    "opt.type": "SGD",  # its update is proportional to the gradient, so every error in that shows
    "opt.learning_rate": 0.01,
    "opt.weight_decay": 0,
    "opt.warmup": False,
    "runtime.precision": "float32",
}


def small_config(detector: str, device: torch.device, changes: Mapping[str, Any] | None = None) -> Config:
    machine = {"devices": str(device), "train_cfg.bma.enabled": device.type != "mps"}
    return load_config(SHIPPED / "demo.yaml", {**_SMALL, **DETECTORS[detector], **machine, **(changes or {})})


def random_detector(cfg: Config) -> Detector[Any]:
    """Always the same. Its weights are disturbed, because a new one has branches that are still switched off."""
    torch.manual_seed(0)
    detector = build_detector(cfg)
    for parameter in detector.parameters():
        parameter.data += 0.05 * torch.randn(parameter.shape)
    return detector


def random_batch(cfg: Config, packing: Packing, number: int, dtype: torch.dtype = torch.float32) -> Batch:
    """Batches differ in their clips, but not in their shapes."""
    lengths = (90 - 3 * number, 23 + number, 40 + 2 * number)
    return example_batch(cfg, packing, lengths, dtype=dtype, quantum=SLOTS, span=cfg.dataset.max_seq_len)


@contextmanager
def plain_kernels() -> Iterator[None]:
    """On a CPU too, a reference then runs other kernels than what it is compared with."""
    enabled = torch.backends.mkldnn.enabled
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.mkldnn.enabled = enabled


def compare(what: str, actual: Tensor, expected: Tensor, tolerance: float) -> float:
    """The distance between the two, relative to the size of `expected`. Raises AssertionError above the tolerance."""
    if actual.shape != expected.shape:
        raise AssertionError(f"{what}: the shape is {tuple(actual.shape)}, not {tuple(expected.shape)}")
    actual, expected = actual.detach().cpu().double(), expected.detach().cpu().double()
    error = float((actual - expected).norm() / expected.norm())
    if not error <= tolerance:  # which NaN is not either
        raise AssertionError(f"{what}: off by {error:.1e}, where {tolerance:.0e} is allowed")
    return error
