"""When the Triton solver is used: for which input, and only once it has matched the plain one on the device."""

import logging

import torch
from torch import Tensor

from ...errors import error_summary
from . import plain
from .geometry import LogScan
from .plain import Solution

log = logging.getLogger(__name__)

MAX_TRITON_STEPS = 8192  # a row has to fit in the registers of one program
MAX_TRITON_RANGE = 2**22  # of T / epsilon, which leaves room in the kernel's exponents for a spacing of up to 11
MAX_FLOAT32_RANGE = 32  # the largest span / epsilon at which the kernel needs no exponents of its own

_verdicts: dict[tuple[torch.device, int, bool], bool] = {}


def solve(
    mu: Tensor, nu: Tensor, mask: Tensor, spacing: Tensor, epsilon: float, iterations: int, span: float
) -> Solution | None:
    """`plain.solve` for power 1, on contiguous tensors; None if the kernel cannot take them."""
    length = mu.shape[1]
    if mu.is_cuda and mu.dtype == torch.float32 and length <= min(MAX_TRITON_STEPS, MAX_TRITON_RANGE * epsilon):
        block, wide = max(512, 1 << (length - 1).bit_length()), span / epsilon > MAX_FLOAT32_RANGE
        with torch.cuda.device(mu.device):
            if triton_works(mu.device, block, wide):
                from . import kernel

                return kernel.solve(mu, nu, mask, spacing, epsilon, iterations, block, wide)
    return None


def triton_works(device: torch.device, block: int, wide: bool) -> bool:
    """Whether this variant of the kernel has matched the plain solver on this device. The first call finds out."""
    if (device, block, wide) not in _verdicts:
        if torch.cuda.is_available() and torch.cuda.is_current_stream_capturing():
            return False  # the check needs the host, so a graph that had no eager step before it gets the plain solver
        try:
            verify_triton(device, block, wide)
        except Exception as error:  # Triton may be missing, or fail to build for this GPU
            log.warning(f"BMA uses its slower PyTorch solver: the Triton one is unusable ({error_summary(error)}).")
            _verdicts[device, block, wide] = False
        else:
            _verdicts[device, block, wide] = True
    return _verdicts[device, block, wide]


def verify_triton(device: torch.device, block: int, wide: bool) -> None:
    """Raises AssertionError unless the kernel agrees with the plain solver on a small problem."""
    from . import kernel

    length, epsilon, iterations = block - 1, 0.05, 2
    mask = torch.arange(length) < torch.tensor([[length], [2 * length // 3]])
    draws = torch.rand(2, 2, length, generator=torch.Generator().manual_seed(0), dtype=torch.float32)
    mu, nu = torch.nn.functional.normalize(draws * (draws > 0.2) * mask, p=1, dim=-1)
    spacing = torch.tensor([1 / length, 1.0 if wide else 2 / length], dtype=torch.float64)
    expected = plain.solve(LogScan(spacing, length, epsilon), mu, nu, mask, iterations, True)
    mu, nu, mask, spacing = (part.to(device) for part in (mu, nu, mask, spacing))
    actual = kernel.solve(mu, nu, mask, spacing, epsilon, iterations, block, wide)
    for name, ours, theirs in zip(Solution._fields, actual, expected, strict=True):
        gap, size = (value.reshape(2, -1).abs().amax(-1) for value in (ours.cpu() - theirs, theirs))
        if not (gap <= 1e-3 * size + 1e-5).all():
            raise AssertionError(f"its {name} is off by {gap.max():.2g}")
