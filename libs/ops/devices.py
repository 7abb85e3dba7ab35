"""Naming a device, choosing the default one, and saying why one cannot be used."""

import functools
import logging
import os
import re
import subprocess
import warnings
from typing import NamedTuple

import torch

from ..errors import TadkitError

_log = logging.getLogger(__name__)
_CUDA_13_DRIVER = 580  # the oldest driver that runs CUDA 13
_CUDA_13_CAPABILITY = (7, 5)  # the oldest cards that torch's CUDA 13 builds have kernels for
_CUDA_12_6_BELOW = (10, 0)  # its CUDA 12.6 builds have none from here on


class NvidiaCard(NamedTuple):
    """As the driver reports it, whatever torch can do with it."""

    name: str
    capability: tuple[int, int]
    driver: str


def choose_device(name: str | None) -> torch.device:
    """The named device, or an error if it cannot be used. Without a name: the first usable CUDA GPU, or the CPU."""
    if name is None:
        return default_devices()[0]
    device = parse_device(name)
    if problem := why_unusable(device):
        raise TadkitError(f"{name} cannot be used: {problem}")
    if device.type == "mps":
        _warn_once("tadkit has never been run on mps. Check it with `tadkit doctor --device mps`.")
    return device


def parse_device(name: str) -> torch.device:
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9][0-9]?))?", name):
        raise TadkitError(f"{name}: unknown device. Give cpu, mps, or cuda:0 and so on.")
    return torch.device("cuda:0" if name == "cuda" else name)


def default_devices() -> list[torch.device]:
    """Every usable CUDA GPU. Otherwise the CPU, with a warning if the machine has a GPU that torch cannot use."""
    if gpus := usable_gpus():
        return gpus
    if problem := why_gpu_is_idle():
        _warn_once(f"Using the CPU, because {problem}")
    return [torch.device("cpu")]


def usable_gpus() -> list[torch.device]:
    return [device for device in _visible_gpus() if _has_kernels(_capability(device))]


def why_unusable(device: torch.device) -> str | None:
    """The cause and the remedy, or None if the device can be used."""
    if device.type == "cpu":
        return None
    if device.type == "mps":
        return None if torch.backends.mps.is_available() else "it needs a Mac with Apple silicon. Choose cpu."
    visible = _visible_gpus()
    if device in visible:
        return _missing_kernels(device)
    if not visible and (problem := why_gpu_is_idle()):
        return problem
    return f"this machine has no such GPU. Choose from {', '.join(['cpu', *map(str, usable_gpus())])}."


def why_gpu_is_idle() -> str | None:
    """Why torch can use none of the machine's NVIDIA GPUs. None if it can, if there is none, or if they are hidden."""
    if usable_gpus() or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    if visible := _visible_gpus():
        return _missing_kernels(visible[0])
    if not (cards := nvidia_cards()):
        return None
    card, build = cards[0], f"torch {torch.__version__}"
    old_driver = int(card.driver.partition(".")[0]) < _CUDA_13_DRIVER
    remedy = _install_advice(card.capability, old_driver)
    if torch.version.cuda is None:
        return f"{build} is built without CUDA, so it cannot use the {card.name}. {remedy}"
    if old_driver and not torch.version.cuda.startswith("12."):
        return f"the driver of the {card.name} ({card.driver}) is too old for {build}. {remedy}"
    return (
        f"{build} cannot start CUDA, although the driver ({card.driver}) reports the {card.name}. "
        "Check CUDA_VISIBLE_DEVICES, or update the driver and restart the machine."
    )


@functools.cache
def nvidia_cards() -> list[NvidiaCard]:
    command = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    try:
        table = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=10).stdout
    except OSError, subprocess.TimeoutExpired:
        return []
    rows = re.findall(r"^(.+), (\d+)\.(\d+), (\d[\d.]*)$", table, re.MULTILINE)
    return [NvidiaCard(name, (int(major), int(minor)), driver) for name, major, minor, driver in rows]


def _visible_gpus() -> list[torch.device]:
    with warnings.catch_warnings(action="ignore"):  # torch's own words on an old driver
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [torch.device("cuda", index) for index in range(count)]


def _capability(device: torch.device) -> tuple[int, int]:
    with warnings.catch_warnings(action="ignore"):  # torch's own words on missing kernels
        return torch.cuda.get_device_capability(device)


def _has_kernels(capability: tuple[int, int]) -> bool:
    """Machine code (sm) runs on later cards of its own generation, and PTX (compute) on all later cards."""
    targets = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    for kind, major, minor in targets:
        if (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0]):
            return True
    return not targets  # a build for AMD's cards names none


def _missing_kernels(device: torch.device) -> str | None:
    major, minor = capability = _capability(device)
    if _has_kernels(capability):
        return None
    return (
        f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(device)} (sm_{major}{minor}). "
        + _install_advice(capability, old_driver=False)
    )


def _install_advice(capability: tuple[int, int], old_driver: bool) -> str:
    if capability < (5, 0):
        return "No build of torch that tadkit supports has kernels for so old a card."
    first_step, build = "Run", "cu130"
    if capability < _CUDA_13_CAPABILITY or (old_driver and capability < _CUDA_12_6_BELOW):
        build = "cu126"
    elif old_driver:
        first_step = f"Update the driver to {_CUDA_13_DRIVER} or later, and run"
    version = torch.__version__.partition("+")[0]
    return f"{first_step}: pip install torch=={version}+{build} --index-url https://download.pytorch.org/whl/{build}"


@functools.cache
def _warn_once(message: str) -> None:
    _log.warning(message)
