"""Builds the C++ and CUDA sources in csrc/ on first use.

They have a plain C interface and include no PyTorch header, so they build in seconds with any version of it.
"""

import ctypes
import functools
import hashlib
import logging
import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
from torch import Tensor

from ...errors import TadkitError, error_summary
from ...files import atomic_path, write_text

log = logging.getLogger(__name__)

SOURCES = Path(__file__).parent / "csrc"
_TOOLCHAIN_VARIABLES = ("CXX", "CC", "CPATH", "LIBRARY_PATH", "INCLUDE", "LIB", "NVCC_CCBIN", "NVCC_PREPEND_FLAGS")


class BuildFailed(Exception):
    """The message is the compiler's most telling line."""


@functools.cache
def cpu_library() -> ctypes.CDLL | None:
    """NMS for the CPU; None, after a notice, if it cannot be built."""
    try:
        return load(["nms.cpp"])
    except Exception as error:  # a missing or broken toolchain fails in many ways
        log.warning(
            "NMS on the CPU uses its slower PyTorch version, because the C++ one could not be built "
            f"({error_summary(error)}). To get that, install a C++ compiler such as g++, and run `tadkit doctor`."
        )
        return None


def load(names: list[str], cuda_flags: tuple[str, ...] = ()) -> ctypes.CDLL:
    """The library of these files in csrc/, from the cache or newly built. With `cuda_flags`, nvcc builds it.

    A build that has failed is not tried again, by any process, until the sources or the compilers change.
    """
    sources = [SOURCES / name for name in names]
    contents = [path.read_bytes() for path in [*sources, *sorted(SOURCES.glob("*.h"))]]
    name = "tadkit_" + _digest(contents, cuda_flags, torch.__version__, platform.machine(), platform.libc_ver())
    cached = _cache_folder() / f"{name}.so"
    with suppress(OSError):
        return ctypes.CDLL(str(cached))

    toolchain = [cpp_compiler(), nvcc()] if cuda_flags else [cpp_compiler()]
    variables = [os.environ.get(variable) for variable in _TOOLCHAIN_VARIABLES]
    failure = cached.with_name(f"{name}_{_digest(toolchain, list(map(version_of, toolchain)), variables)}.failed")
    with suppress(OSError):
        raise BuildFailed(failure.read_text(encoding="utf-8"))

    # Parallel jobs each build in a private folder, so there is no lock that a killed job could leave behind.
    with tempfile.TemporaryDirectory(prefix="tadkit_build_", ignore_cleanup_errors=True) as folder:
        try:
            built = _build_cuda(sources, cuda_flags, Path(folder)) if cuda_flags else _build_cpp(sources, Path(folder))
        except Exception as error:  # a missing or broken toolchain fails in many ways
            with suppress(TadkitError):  # here and below, a read-only cache only costs the next build
                write_text(failure, error_summary(error))
            raise BuildFailed(error_summary(error)) from error
        with suppress(TadkitError), atomic_path(cached) as partial:
            shutil.copy(built, partial)
        return ctypes.CDLL(str(built))


def forget_failures() -> None:
    """For causes outside the compilers, such as a full disk or a missing header."""
    for path in _cache_folder().glob("tadkit_*.failed"):
        with suppress(OSError):
            path.unlink()


def cpp_compiler() -> str | None:
    return shutil.which(os.environ.get("CXX", "cl" if os.name == "nt" else "c++"))


def nvcc() -> str | None:
    stated = [os.path.join(os.environ[name], "bin") for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)]
    return shutil.which("nvcc", path=os.pathsep.join([*stated, *os.get_exec_path(), "/usr/local/cuda/bin"]))


def version_of(compiler: str | None) -> str:
    """Its own first line with a version number. A wrapper script's path and date would say nothing."""
    if compiler is None:
        return "not found"
    try:
        answer = subprocess.run([compiler, "--version"], capture_output=True, text=True, errors="replace", timeout=20)
    except OSError, subprocess.TimeoutExpired:
        return "does not start"
    line = re.search(r"^.*\d\.\d.*$", answer.stdout + answer.stderr, re.MULTILINE)
    return line[0].strip() if line else "unknown version"


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def _cache_folder() -> Path:
    root = os.environ.get("TORCH_EXTENSIONS_DIR") or os.path.expanduser("~/.cache/torch_extensions")
    return Path(root).absolute() / "tadkit"


def _build_cuda(sources: list[Path], flags: tuple[str, ...], folder: Path) -> Path:
    """nvcc links it too: it alone knows where its runtime is. PyTorch guesses that from the path of `nvcc`."""
    if (compiler := nvcc()) is None:
        raise BuildFailed("nvcc not found")
    built = folder / "library.so"
    command = [compiler, "-std=c++17", "-O3", "-shared", *flags, *map(str, sources), "-o", str(built)]
    if os.name != "nt":
        command += ["-Xcompiler", "-fPIC"]
    answer = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    if answer.returncode:
        raise BuildFailed(answer.stdout)
    return built


def _build_cpp(sources: list[Path], folder: Path) -> Path:
    import ninja

    if not shutil.which("ninja"):  # the environment that holds it has not been activated
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), ninja.BIN_DIR])
    with _quiet_builder():
        from torch.utils import cpp_extension  # it already warns on import

        cpp_extension.load(
            folder.name, list(map(str, sources)), ["-O3"], build_directory=str(folder), is_python_module=False
        )
    return next(folder.glob(f"*{cpp_extension.LIB_EXT}"))


@contextmanager
def _quiet_builder() -> Iterator[None]:
    """Its warnings are about CUDA, and about matching PyTorch's own compiler, which a C interface does not need."""
    builder = logging.getLogger("torch.utils.cpp_extension")
    level = builder.level
    builder.setLevel(logging.ERROR)
    try:
        yield
    finally:
        builder.setLevel(level)


def call(function: ctypes._NamedFuncPointer, *arguments: Tensor | int | float) -> None:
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
