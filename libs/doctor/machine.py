"""The facts about a machine that a bug report needs, and none about its user."""

import getpass
import os
import platform
import re
from contextlib import suppress
from importlib import metadata

import torch

from ..engine.precision import has_bfloat16
from ..ops.devices import nvidia_cards
from ..ops.nms.build import cpp_compiler, nvcc, version_of


def describe(device: torch.device) -> dict[str, str]:
    build = "without CUDA"
    if torch.version.cuda:
        build = " ".join([f"CUDA {torch.version.cuda}", *torch.cuda.get_arch_list()])
    elif torch.version.hip:
        build = f"ROCm {torch.version.hip}"
    cards = [f"{card.name}, driver {card.driver}" for card in nvidia_cards()]
    return {
        "tadkit": _installed_version("tadkit"),
        "system": f"{platform.platform()}, Python {platform.python_version()}",
        "torch": f"{torch.__version__}, {build}",
        "processor": f"{torch.backends.cpu.get_cpu_capability()}, threads: {torch.get_num_threads()}",
        "NVIDIA cards": "; ".join(cards) or "none found",
        "device": _device(device),
        "C++ compiler": version_of(cpp_compiler()),
        "nvcc": version_of(nvcc()),
        "Triton": _installed_version("triton"),
    }


def anonymous(text: str) -> str:
    """One line, in which a path keeps only its last part, and the user's name is gone."""
    home = os.path.expanduser("~").rstrip("/\\")
    if home:  # it may hold spaces, at which the next pattern would stop
        text = text.replace(home, "/~").replace(repr(home)[1:-1], "/~")
    text = re.sub(r"""(?<![\w:/\\.])(?:-[IL])?(?:[A-Za-z]:)?[/\\](?:[^\s'"/\\]*[/\\])*(?=\S)""", ".../", text)
    with suppress(OSError, KeyError, ImportError):  # a container's user may have no name
        text = re.sub(rf"(?<![^\W_]){re.escape(getpass.getuser())}(?![^\W_])", "USER", text)
    return " ".join(text.split())


def _device(device: torch.device) -> str:
    facts = [str(device)]
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        facts += [card.name, f"sm_{card.major}{card.minor}", f"{card.total_memory / 2**30:.0f} GiB"]
    facts.append("with bfloat16" if has_bfloat16(device) else "without bfloat16")
    return ", ".join(facts)


def _installed_version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"
