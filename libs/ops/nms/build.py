"""Builds the C++ and CUDA sources in csrc/ on first use.

They have a plain C interface and include no PyTorch header, so they build in seconds with any version of it.
"""

import ctypes
import functools
import hashlib
import logging
import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
from torch import Tensor

from ...errors import TadkitError, error_summary
from ...files import atomic_path

log = logging.getLogger(__name__)

SOURCES = Path(__file__).parent / "csrc"


@functools.cache
def cpu_library() -> ctypes.CDLL | None:
    """NMS for the CPU; None, after a notice, if it cannot be built."""
    try:
        return load(["nms.cpp"])
    except Exception as error:  # a missing or broken toolchain fails in many ways
        log.warning(
            "NMS on the CPU uses its slower PyTorch version, because the C++ one could not be built "
            f"({error_summary(error)}). To get that, install a C++ compiler such as g++."
        )
        return None


def load(names: list[str], cuda_flags: tuple[str, ...] = ()) -> ctypes.CDLL:
    """The library of these files in csrc/, from the cache or newly built."""
    digest = hashlib.sha256(repr((torch.__version__, platform.machine(), platform.libc_ver(), cuda_flags)).encode())
    for path in [*(SOURCES / name for name in names), *sorted(SOURCES.glob("*.h"))]:
        digest.update(path.read_bytes())
    name = f"tadkit_{digest.hexdigest()[:16]}"
    root = os.environ.get("TORCH_EXTENSIONS_DIR") or os.path.expanduser("~/.cache/torch_extensions")
    cached = Path(root).absolute() / "tadkit" / f"{name}.so"
    with suppress(OSError):
        return ctypes.CDLL(str(cached))

    # Parallel jobs each build in a private folder, so there is no lock that a killed job could leave behind.
    with tempfile.TemporaryDirectory(prefix="tadkit_build_", ignore_cleanup_errors=True) as folder, _quiet_builder():
        built = _build(names, cuda_flags, Path(folder))
        with suppress(TadkitError), atomic_path(cached) as partial:  # a read-only cache only costs the next build
            shutil.copy(built, partial)
        return ctypes.CDLL(str(built))


def _build(names: list[str], cuda_flags: tuple[str, ...], folder: Path) -> Path:
    import ninja
    from torch.utils import cpp_extension

    if not shutil.which("ninja"):  # the environment that holds it has not been activated
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), ninja.BIN_DIR])
    cpp_extension.load(
        folder.name,
        [str(SOURCES / name) for name in names],
        extra_cflags=["-O3"],
        extra_cuda_cflags=["-O3", *cuda_flags],
        build_directory=str(folder),
        is_python_module=False,
    )
    return next(folder.glob(f"*{cpp_extension.LIB_EXT}"))


@contextmanager
def _quiet_builder() -> Iterator[None]:
    """Its warnings are about matching PyTorch's own compiler and CUDA, which a C interface does not need."""
    builder = logging.getLogger("torch.utils.cpp_extension")
    level = builder.level
    builder.setLevel(logging.ERROR)
    try:
        yield
    finally:
        builder.setLevel(level)


def call(function: "ctypes._NamedFuncPointer", *arguments: Tensor | int | float) -> None:
    """Passes contiguous tensors as pointers, floats as double, and the rest as int64_t. A status but 0 is an error."""

    def convert(argument: Tensor | int | float) -> ctypes.c_void_p | ctypes.c_double | ctypes.c_int64:
        if isinstance(argument, Tensor):
            assert argument.is_contiguous()
            return ctypes.c_void_p(argument.data_ptr())
        return ctypes.c_double(argument) if isinstance(argument, float) else ctypes.c_int64(argument)

    if status := function(*map(convert, arguments)):
        raise RuntimeError(
            f"{function.__name__} " + ("ran out of memory" if status < 0 else f"met CUDA error {status}")
        )
