"""Sinkhorn's iterations and their gradient in PyTorch: the CPU's solver, and the Triton kernel's reference."""

from typing import NamedTuple

import torch
from torch import Tensor

from .geometry import Kernel


class Solution(NamedTuple):
    cost: Tensor  # (B,)
    marginal_error: Tensor  # (B,)
    mu_gradient: Tensor  # (B, T), of the cost; may be left at 0 unless asked for
    nu_gradient: Tensor

    @classmethod
    def zeros(cls, mu: Tensor) -> Solution:
        return cls(*(mu.new_zeros(shape) for shape in (mu.shape[:1], mu.shape[:1], mu.shape, mu.shape)))


def iterate(kernel: Kernel, mu: Tensor, nu: Tensor, mask: Tensor, iterations: int) -> list[Tensor]:
    """The scalings v, u, v, ..., u, v in the order in which they arise, each (B, T)."""
    measures = kernel.scaling(mu.double()), kernel.scaling(nu.double())
    scalings = [kernel.scaling(mask.double())]
    for half in range(2 * iterations):
        scalings.append(kernel.balance(measures[half % 2], scalings[-1]))
    return scalings


def solve(kernel: Kernel, mu: Tensor, nu: Tensor, mask: Tensor, iterations: int, gradients: bool) -> Solution:
    """`mu` and `nu` are (B, T), and 0 outside `mask`."""
    scalings = iterate(kernel, mu, nu, mask, iterations)
    u, v = scalings[-2:]
    cost_by_source = kernel.flow(u, v, with_cost=True)
    error = (kernel.flow(u, v) - mu).abs().sum(-1)

    # An adjoint is the cost's gradient by the logarithm of a scaling. Per unit of mass, it is also a term of the
    # gradient by that scaling's measure.
    totals = [torch.zeros_like(u), torch.zeros_like(v)]
    if gradients:
        masses = [torch.where(measure > 0, measure.double(), torch.inf) for measure in (mu, nu)]
        adjoint = kernel.flow(v, u, with_cost=True)
        for half in reversed(range(2 * iterations)):
            per_mass = adjoint / masses[half % 2]
            totals[half % 2] += per_mass
            adjoint = -kernel.flow(scalings[half], scalings[half + 1], per_mass)
            if half == 2 * iterations - 1:
                adjoint += cost_by_source

    empty = (mu == 0).all(-1) | (nu == 0).all(-1)
    cost, error = (value.masked_fill(empty, 0).to(mu.dtype) for value in (cost_by_source.sum(-1), error))
    return Solution(cost, error, *(total.masked_fill(empty[:, None], 0).to(mu.dtype) for total in totals))
