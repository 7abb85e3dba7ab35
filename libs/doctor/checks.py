"""The table of checks. To add one, write a function of the device that raises if it fails, and give it a row."""

import importlib.util
from functools import partial

import torch

from ..engine.precision import has_bfloat16
from ..ops.nms import build
from . import detectors, fast_training, operators
from .examples import DETECTORS
from .running import Check


def _cuda(device: torch.device) -> str | None:
    return None if device.type == "cuda" else "needs a CUDA GPU"


def _float64(device: torch.device) -> str | None:
    return "mps has no float64, so BMA cannot train there" if device.type == "mps" else None


def _bfloat16(device: torch.device) -> str | None:
    return None if has_bfloat16(device) else "this device computes in float32"


def _cpp_compiler(_: torch.device) -> str | None:
    return None if build.cpp_compiler() else "needs a C++ compiler; NMS uses its slower PyTorch version"


def _nvcc(_: torch.device) -> str | None:
    return None if build.nvcc() else "needs nvcc; NMS runs on the CPU"


def _triton(_: torch.device) -> str | None:
    return None if importlib.util.find_spec("triton") else "needs Triton; PyTorch's own operators take over"


def _code_generator(device: torch.device) -> str | None:
    if device.type == "cpu" and not build.cpp_compiler():
        return "needs a C++ compiler; training runs uncompiled"
    return _triton(device) if device.type == "cuda" else None


CHECKS = [
    Check("nms-c++", operators.cpp_nms, [_cpp_compiler]),
    Check("nms-cuda", operators.cuda_nms, [_cuda, _nvcc]),
    Check("sinkhorn", operators.sinkhorn, [_float64]),
    Check("sinkhorn-triton", operators.triton_sinkhorn, [_cuda, _triton]),
    *(Check(f"step-{name}", partial(detectors.step, name)) for name in DETECTORS),
    *(Check(f"predict-{name}", partial(detectors.prediction, name)) for name in DETECTORS),
    Check("adamw", detectors.adamw),
    Check("bfloat16", detectors.bfloat16, [_bfloat16]),
    Check("graphs", fast_training.graphs, [_cuda]),
    Check("graphs-recovery", fast_training.recovery, [_cuda]),
    Check("thumos14-step", fast_training.thumos_step),
    Check("compile", fast_training.compiling, [_code_generator]),
]
