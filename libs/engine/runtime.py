"""Which device and precision the work runs in."""

import ctypes
import functools
import logging
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ..config import Config
from ..errors import TadkitError, error_summary
from ..ops.distributed import rank, world_size

_log = logging.getLogger(__name__)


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
        return devices[0]
    if world_size() > 1 and len(devices) == 1:  # torchrun, with a config that lists no devices of its own
        devices = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    if local >= len(devices):
        raise TadkitError(f"process {local} of this machine has no GPU. Start at most {len(devices)} processes here.")
    return devices[local]


def prepare_process(cfg: Config) -> None:
    """Tune the whole process for the work. Training and the commands do this; loading a model does not."""
    device = own_device(cfg)
    if device.type == "cpu":
        _reuse_freed_memory()
        os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "8192")  # room for the kernels of every batch size
    elif device.type == "cuda":
        torch.cuda.set_device(device)


@contextmanager
def computing_on(device: torch.device, cfg: Config) -> Iterator[None]:
    """Makes a GPU the current one, with the config's precision, and undoes both afterwards."""
    if device.type != "cuda":
        yield
        return
    allowed = torch.backends.cudnn.allow_tf32  # by default, convolutions round their inputs to 10 bits
    torch.backends.cudnn.allow_tf32 = allowed and cfg.runtime.precision != "float32"
    try:
        with torch.cuda.device(device):
            yield
    finally:
        torch.backends.cudnn.allow_tf32 = allowed


def _reuse_freed_memory() -> None:
    """By default glibc hands large tensors back to the system, and every step pays to fault their pages in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt, mmap_threshold, trim_threshold = ctypes.CDLL(None).mallopt, -3, -1
        if mallopt(mmap_threshold, 2**28):
            mallopt(trim_threshold, 2**31 - 1)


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
