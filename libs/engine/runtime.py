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
from ..ops.devices import choose_device, default_devices, parse_device, usable_gpus
from ..ops.distributed import rank, world_size

_log = logging.getLogger(__name__)


def available_devices(cfg: Config) -> list[torch.device]:
    """The config's devices; the CPU instead if they are CUDA GPUs and torch can use none.

    That is no error, because `cuda:0` is what ActionFormer's configs and every stored one state, on any machine.
    """
    devices = [parse_device(name) for name in cfg.devices]
    kinds = {device.type for device in devices}
    if kinds == {"cpu"}:
        return devices
    if "mps" not in kinds and not usable_gpus():
        return default_devices()
    if len(kinds) > 1 or len(set(devices)) < len(devices):
        raise TadkitError(f"devices is [{', '.join(cfg.devices)}]. List devices of one kind, and each GPU once.")
    return [choose_device(name) for name in cfg.devices]


def own_device(cfg: Config) -> torch.device:
    """The device of this process."""
    devices, local = available_devices(cfg), int(os.environ.get("LOCAL_RANK", rank()))
    if devices[0].type == "cpu":
        return devices[0]
    if world_size() > 1 and len(devices) == 1:  # torchrun, with a config that lists no devices of its own
        devices = usable_gpus()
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


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA has an exception of its own for this."""
    signs = ("DefaultCPUAllocator", "MPS backend out of memory", "CUBLAS_STATUS_ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


@contextmanager
def explained_memory_errors(remedy: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        exhausted = "machine" if "DefaultCPUAllocator" in str(error) else "GPU"
        raise TadkitError(f"the {exhausted} ran out of memory. {remedy}") from None
