"""Sinkhorn's iterations and their gradient in plain PyTorch: the reference and fallback of the compiled solvers.

Everything is a float64 logarithm, since with a small epsilon the scalings u and v leave the range of any float.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

MAX_LINEAR_RANGE = 200.0  # the largest cost / epsilon at which float64 needs no logarithms


class Solution(NamedTuple):
    cost: Tensor  # (B,)
    marginal_error: Tensor  # (B,)
    mu_gradient: Tensor  # (B, T), of the cost; may be left at 0 unless asked for
    nu_gradient: Tensor

    @classmethod
    def zeros(cls, mu: Tensor) -> "Solution":
        return cls(*(mu.new_zeros(shape) for shape in (mu.shape[:1], mu.shape[:1], mu.shape, mu.shape)))


class ScanKernel:
    """K = exp(-C / epsilon) for C = spacing |i - j|. A product with it is a running sum in each direction."""

    def __init__(self, spacing: Tensor, length: int, epsilon: float) -> None:
        self.spacing = spacing[:, None]
        self.ramp = torch.arange(length, device=spacing.device) * (self.spacing / epsilon)

    def _running(self, x: Tensor) -> Tensor:
        return (x + self.ramp).logcumsumexp(-1) - self.ramp

    def _running_before(self, x: Tensor) -> Tensor:
        return F.pad((x + self.ramp).logcumsumexp(-1), (1, -1), value=-math.inf) - self.ramp

    def apply(self, x: Tensor) -> Tensor:
        """log(K exp(x)), for x of shape (..., B, T)."""
        return torch.logaddexp(self._running(x), self._running_before(x.flip(-1)).flip(-1))

    def apply_with_cost(self, x: Tensor) -> Tensor:
        """log((K * C) exp(x)). Summing twice counts step j once for each of the |i - j| steps on its way to i."""
        left, right = self._running_before(self._running(torch.stack([x, x.flip(-1)])))
        return torch.logaddexp(left, right.flip(-1)) + self.spacing.log()


class DenseKernel:
    """The same for C = (spacing |i - j|)^power, as a (B, T, T) matrix. No two valid steps are over `span` apart."""

    def __init__(self, spacing: Tensor, length: int, epsilon: float, power: float, span: float) -> None:
        steps = torch.arange(length, device=spacing.device)
        self.distance = (steps[:, None] - steps).abs()
        self.costs = (steps * spacing[:, None]) ** power
        self.log_weights = -self.costs / epsilon
        self.linear = span <= (MAX_LINEAR_RANGE * epsilon) ** (1 / power)
        if self.linear:  # only padding reaches the floor, which keeps its sums above 0
            self.log_weights = self.log_weights.clamp(min=-MAX_LINEAR_RANGE)
        self.matrix = self._matrix(self.log_weights)

    def _matrix(self, log_weights: Tensor) -> Tensor:
        return (log_weights.exp() if self.linear else log_weights)[:, self.distance]

    def _product(self, matrix: Tensor, x: Tensor) -> Tensor:
        if not self.linear:
            return (matrix + x[..., None, :]).logsumexp(-1)
        peak = x.amax(-1, keepdim=True).nan_to_num(neginf=0.0)
        return torch.einsum("...bj,bji->...bi", (x - peak).exp(), matrix).log() + peak

    def apply(self, x: Tensor) -> Tensor:
        return self._product(self.matrix, x)

    def apply_with_cost(self, x: Tensor) -> Tensor:
        return self._product(self._matrix(self.log_weights + self.costs.log()), x)


Kernel = ScanKernel | DenseKernel


def make_kernel(spacing: Tensor, length: int, epsilon: float, power: float, span: float) -> Kernel:
    return ScanKernel(spacing, length, epsilon) if power == 1 else DenseKernel(spacing, length, epsilon, power, span)


def iterate(kernel: Kernel, mu: Tensor, nu: Tensor, mask: Tensor, iterations: int) -> list[Tensor]:
    """The logarithms of v, u, v, ..., u, v in the order in which they arise, each (B, T)."""
    log_measures = mu.double().log(), nu.double().log()
    scalings = [mask.double().log()]
    for half in range(2 * iterations):
        scalings.append(log_measures[half % 2] - kernel.apply(scalings[-1]))
    return scalings


def solve(kernel: Kernel, mu: Tensor, nu: Tensor, mask: Tensor, iterations: int, gradients: bool) -> Solution:
    """`mu` and `nu` are (B, T), and 0 outside `mask`."""
    scalings = iterate(kernel, mu, nu, mask, iterations)
    u, v = scalings[-2:]
    cost_by_source = (u + kernel.apply_with_cost(v)).exp()
    error = ((u + kernel.apply(v)).exp() - mu).abs().sum(-1)

    # An adjoint is the cost's gradient by the logarithm of a scaling, which is also a term of that of its measure.
    measures = mu.double(), nu.double()
    totals = [torch.zeros_like(u), torch.zeros_like(v)]
    if gradients:
        adjoint = (v + kernel.apply_with_cost(u)).exp()
        for half in reversed(range(2 * iterations)):
            measure = measures[half % 2]
            totals[half % 2] += adjoint
            per_mass = torch.where(measure > 0, scalings[half + 1] - measure.log(), -math.inf)
            by_sign = torch.stack([adjoint, -adjoint]).clamp(min=0).log() + per_mass
            positive, negative = (kernel.apply(by_sign) + scalings[half]).exp()
            adjoint = negative - positive + (cost_by_source if half == 2 * iterations - 1 else 0)
        totals = [torch.where(mass > 0, total / mass, 0) for total, mass in zip(totals, measures, strict=True)]

    empty = (mu == 0).all(-1) | (nu == 0).all(-1)
    cost, error = (value.masked_fill(empty, 0).to(mu.dtype) for value in (cost_by_source.sum(-1), error))
    return Solution(cost, error, *(total.masked_fill(empty[:, None], 0).to(mu.dtype) for total in totals))
