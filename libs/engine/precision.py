"""Which precision a model computes in."""

import copy
import logging
from typing import Any

import torch
from torch import nn

from ..config import Config
from ..datasets.batching import example_batch
from ..errors import TadkitError, error_summary
from ..modeling.detectors import Detector
from ..modeling.objective import Objective
from ..video.tuning import TrainedParts

_log = logging.getLogger(__name__)
# Smaller models gain nothing from bfloat16: their time goes into calls, not arithmetic.
_BFLOAT16_FROM_PARAMETERS = 500_000


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device computes in it natively."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def working_dtype(cfg: Config, model: Detector[Any] | Objective, device: torch.device) -> torch.dtype:
    """For training an `Objective`, or for predicting with a detector."""
    if device.type == "mps" and isinstance(model, Objective):
        check_mps_can_train(cfg, device)
    if cfg.runtime.precision != "auto":
        return getattr(torch, cfg.runtime.precision)
    detector = model.detector if isinstance(model, Objective) else model
    large = sum(parameter.numel() for parameter in detector.parameters()) >= _BFLOAT16_FROM_PARAMETERS
    if not (large and has_bfloat16(device)):
        return torch.float32
    if cfg.plugins and (error := _failure(cfg, model, device, torch.bfloat16)):
        if _failure(cfg, model, device, torch.float32) is None:
            _log.warning("Computing in float32, because a plug-in fails in bfloat16 (%s).", error_summary(error))
        return torch.float32
    return torch.bfloat16


def check_mps_can_train(cfg: Config, device: torch.device) -> None:
    if cfg.train_cfg.bma.enabled:
        raise TadkitError("BMA computes in float64, which mps lacks. Set devices=cpu, or train_cfg.bma.enabled=false.")
    # Clipping and the halt at a bad loss rest on these two arguments, which older versions of torch ignore there.
    weight = torch.ones(4, device=device, requires_grad=True)
    weight.grad = torch.ones_like(weight)
    optimizer = getattr(torch.optim, cfg.opt.type)([weight], lr=1.0, fused=True)
    optimizer.grad_scale, optimizer.found_inf = torch.ones(2, device=device).unbind()
    try:
        optimizer.step()
        halted = bool((weight == 1).all())
    except RuntimeError:
        halted = False
    if not halted:
        raise TadkitError(
            f"the fused {cfg.opt.type} of torch {torch.__version__} cannot clip gradients on mps. "
            "Run `pip install --upgrade torch`, or set devices=cpu."
        )


def full_precision_parameters(model: nn.Module) -> set[nn.Parameter]:
    """Those of batch normalisation, whose kernels want them in the precision of its running statistics, and those
    of a trained extractor."""
    modules = (each for each in model.modules() if isinstance(each, nn.modules.batchnorm._NormBase | TrainedParts))
    return {parameter for module in modules for parameter in module.parameters()}


def cast_parameters(model: nn.Module, dtype: torch.dtype) -> None:
    """Buffers stay as they are: they hold geometry and statistics."""
    kept = full_precision_parameters(model)
    for parameter in model.parameters():
        if parameter.is_floating_point() and parameter not in kept:
            parameter.data = parameter.data.to(dtype)


def _failure(
    cfg: Config, model: Detector[Any] | Objective, device: torch.device, dtype: torch.dtype
) -> Exception | None:
    """What a copy of the model raises in this precision. Ordinary code may mix in float32 tensors of its own."""
    trial = copy.deepcopy(model).to(device)
    cast_parameters(trial, dtype)
    packing = trial.detector.packing if isinstance(trial, Objective) else trial.packing
    batch = example_batch(cfg, packing, dtype=dtype).to(device)
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            trial(batch)
    except RuntimeError as error:
        return error
    return None
