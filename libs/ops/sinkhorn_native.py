"""The C++ Sinkhorn solver, for the CPU."""

import ctypes

from torch import Tensor

from . import native
from .sinkhorn_plain import Solution


def solve(
    library: ctypes.CDLL,
    mu: Tensor,
    nu: Tensor,
    mask: Tensor,
    spacing: Tensor,
    epsilon: float,
    iterations: int,
    gradients: bool,
) -> Solution:
    """`sinkhorn_plain.solve` for power 1, on contiguous tensors."""
    measures = mu.double(), nu.double()
    solution = Solution.zeros(measures[0])
    native.call(library.sinkhorn, *measures, mask, spacing, *mu.shape, float(epsilon), iterations, gradients, *solution)
    return Solution(*(part.to(mu.dtype) for part in solution))
