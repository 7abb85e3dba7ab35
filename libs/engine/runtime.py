"""Which device and precision the work runs in."""

import ctypes
import functools
import logging
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from ..config import Config
from ..errors import TadkitError, error_summary
from ..ops.distributed import rank, world_size

_log = logging.getLogger(__name__)
# Smaller models gain nothing from bfloat16: their time goes into calls, not arithmetic.
_BFLOAT16_FROM_PARAMETERS = 500_000


def available_devices(cfg: Config) -> list[torch.device]:
    """The config's devices; the CPU instead if they are GPUs and the machine has none."""
    devices = [torch.device("cuda:0" if name == "cuda" else name) for name in cfg.devices]
    if all(device.type == "cpu" for device in devices):
        return devices
    if not torch.cuda.is_available():
        return [torch.device("cpu")]
    count = torch.cuda.device_count()
    if len(set(devices)) < len(devices) or any(device.type == "cpu" or device.index >= count for device in devices):
        raise TadkitError(
            f"devices is [{', '.join(cfg.devices)}], but this machine has cuda:0 to cuda:{count - 1}. "
            "List some of those, each once."
        )
    return devices


def own_device(cfg: Config) -> torch.device:
    """The device of this process."""
    devices, local = available_devices(cfg), int(os.environ.get("LOCAL_RANK", rank()))
    if devices[0].type == "cpu":
        _reuse_freed_memory()
        os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "8192")  # room for the kernels of every batch size
        return devices[0]
    if world_size() > 1 and len(devices) == 1:  # torchrun, with a config that lists no devices of its own
        devices = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    if local >= len(devices):
        raise TadkitError(f"process {local} of this machine has no GPU. Start at most {len(devices)} processes here.")
    torch.cuda.set_device(devices[local])
    if cfg.runtime.precision == "float32":
        torch.backends.cudnn.allow_tf32 = False  # by default, convolutions round their inputs to 10 bits
    return devices[local]


def _reuse_freed_memory() -> None:
    """By default glibc hands large tensors back to the system, and every step pays to fault their pages in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt, mmap_threshold, trim_threshold = ctypes.CDLL(None).mallopt, -3, -1
        if mallopt(mmap_threshold, 2**28):
            mallopt(trim_threshold, 2**31 - 1)


def working_dtype(cfg: Config, model: nn.Module, device: torch.device) -> torch.dtype:
    if cfg.runtime.precision != "auto":
        return getattr(torch, cfg.runtime.precision)
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    large = sum(parameter.numel() for parameter in model.parameters()) >= _BFLOAT16_FROM_PARAMETERS
    return torch.bfloat16 if native and large else torch.float32


@functools.cache
def compiler_works(device: torch.device) -> bool:
    """Whether `torch.compile` has the compilers that it needs here. If not, this says so once."""
    try:
        torch.compile(lambda x: x.sin() + 1)(torch.zeros(8, device=device))
    except Exception as error:  # a missing toolchain fails in many ways
        _log.warning("Training without torch.compile, which does not work here (%s).", error_summary(error))
        return False
    return True


@contextmanager
def explained_memory_errors(remedy: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise TadkitError(f"the GPU ran out of memory. {remedy}") from None
    except RuntimeError as error:
        if "DefaultCPUAllocator" not in str(error):
            raise
        raise TadkitError(f"the machine ran out of memory. {remedy}") from None
