"""When a kernel is used: for training in bfloat16 on a GPU, and only once it has matched PyTorch on that device."""

import functools
import logging
from collections.abc import Callable, Hashable
from importlib import import_module
from importlib.util import find_spec
from typing import Any, cast

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from ...errors import error_summary

_log = logging.getLogger(__name__)

DEVICE_TYPE, DTYPE = "cuda", torch.bfloat16
_MAX_ELEMENTS = 2**28  # the kernels' offsets are int32, and some results are several times their input's size
_TOLERANCE = 0.02  # of a result's norm; bfloat16 has three digits

verified: set[tuple[Hashable, ...]] = set()  # the name of a kernel, followed by what makes the variant
failures: dict[str, str] = {}  # by the name of a kernel, why it is not used


def with_kernel[Function: Callable[..., Tensor]](
    module: str, suits: Callable[..., bool] = lambda *_: True
) -> Callable[[Function], Function]:
    """Lets the function of the same name in `module` take the calls that it `suits`. Arguments go by position."""

    def decorate(plain: Function) -> Function:
        def kernel(*args: Any) -> Tensor:
            return getattr(import_module(f"{__package__}.{module}"), plain.__name__)(*args)

        @functools.wraps(plain)
        def choose(*args: Any) -> Tensor:
            if _is_training_on_gpu(args) and suits(*args):
                variant = [_variant(each) for each in tree_leaves(args)]
                if works(plain.__name__, args[0].device, variant, lambda: compare(kernel, plain, args)):
                    return kernel(*args)
            return plain(*args)

        return cast(Function, choose)

    return decorate


def has_kernels(x: Tensor) -> bool:
    """Whether the kernels are for this device and precision. torch.compile writes kernels of its own."""
    return not torch.compiler.is_compiling() and x.device.type == DEVICE_TYPE and x.dtype == DTYPE


def works(name: str, device: torch.device, variant: list[Hashable], check: Callable[[], None]) -> bool:
    """Whether this variant of a kernel has passed its `check` on this device. The first call finds out."""
    key = (name, device, *variant)
    if name in failures or not _has_triton():
        return False
    if key not in verified:
        if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            return False  # the check needs the host
        try:
            check()
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # Triton may lack a C compiler, or fail to build for this GPU
            failures[name] = error_summary(error)
            if list(failures.values()).count(failures[name]) == 1:
                _log.warning("Training is slower without the Triton kernel for %s (%s).", name, failures[name])
            return False
        verified.add(key)
    return True


def compare(kernel: Callable[..., Tensor], plain: Callable[..., Tensor], args: tuple[Any, ...]) -> None:
    """Raises AssertionError unless the kernel's result and gradients are those of `plain` in float32.

    Random numbers take the place of the arguments that have a gradient: a new model's zeros and ones would hide faults.
    """
    generator = torch.Generator().manual_seed(0)

    def random_like(x: Tensor) -> Tensor:
        return torch.randn(x.shape, generator=generator).to(x)

    def in_float32(x: Tensor) -> Tensor:
        return x.detach().float().requires_grad_(x.requires_grad) if x.is_floating_point() else x

    ours = tree_map_only(Tensor, lambda x: random_like(x).requires_grad_() if x.requires_grad else x, args)
    theirs = tree_map_only(Tensor, in_float32, ours)
    actual, expected = kernel(*ours), plain(*theirs)
    require_close("result", actual, expected, _TOLERANCE)
    direction = random_like(actual)
    gradients = torch.autograd.grad(actual, _learning(ours), direction)
    exact_gradients = torch.autograd.grad(expected, _learning(theirs), direction.float())
    for gradient, exact in zip(gradients, exact_gradients, strict=True):
        require_close("gradient", gradient, exact, _TOLERANCE)


def require_close(what: str, actual: Tensor, expected: Tensor, tolerance: float) -> None:
    gap, size = (actual.detach() - expected.detach()).norm(), expected.detach().norm()
    if not gap <= tolerance * size:
        raise AssertionError(f"its {what} is off by {gap / size:.1%}")


@functools.cache
def _has_triton() -> bool:
    if find_spec("triton") is None:
        _log.warning("Training is slower without Triton, which is not installed.")
        return False
    return True


def _is_training_on_gpu(args: tuple[Any, ...]) -> bool:
    """Prediction is too short to earn back the time that the kernels take to compile."""
    x = args[0]
    return has_kernels(x) and torch.is_grad_enabled() and x.numel() <= _MAX_ELEMENTS and bool(_learning(args))


def _learning(args: tuple[Any, ...]) -> list[Tensor]:
    return [each for each in tree_leaves(args) if isinstance(each, Tensor) and each.requires_grad]


def _variant(argument: Any) -> Hashable:
    """What a kernel is compiled for. That leaves out the numbers of slots and clips, which come before the channels."""
    if not isinstance(argument, Tensor):
        return argument
    return argument.dtype, argument.shape[2:] if argument.ndim > 2 else argument.shape[1:]
