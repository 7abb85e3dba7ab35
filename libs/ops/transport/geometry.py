"""Products with Sinkhorn's kernel K = exp(-C / epsilon), for C = (spacing |i - j|)^power, in float64.

With a small epsilon the scalings u and v leave the range of any float, so they are held as logarithms. Only where the
costs are known to be small are they plain numbers, which is several times faster.
"""

import math
from abc import ABC, abstractmethod

import torch
import torch.nn.functional as F
from torch import Tensor

MAX_PLAIN_RANGE = 200.0  # the largest cost / epsilon at which float64 needs no logarithms


class Kernel(ABC):
    """Scalings are (B, T) plain numbers here, and logarithms in `LogKernel`."""

    @abstractmethod
    def product(self, x: Tensor, with_cost: bool = False) -> Tensor:
        """K x, or (K * C) x, for scalings x of shape (..., B, T)."""

    def scaling(self, numbers: Tensor) -> Tensor:
        return numbers

    def balance(self, measure: Tensor, other: Tensor) -> Tensor:
        """measure / (K other). All three are scalings."""
        return measure / self.product(other)

    def flow(self, u: Tensor, v: Tensor, weights: Tensor | None = None, with_cost: bool = False) -> Tensor:
        """The plain row sums of the plan u K v, with its columns multiplied by `weights`, which may be negative."""
        return u * self.product(v if weights is None else v * weights, with_cost)


class LogKernel(Kernel):
    def scaling(self, numbers: Tensor) -> Tensor:
        return numbers.log()

    def balance(self, measure: Tensor, other: Tensor) -> Tensor:
        return measure - self.product(other)

    def flow(self, u: Tensor, v: Tensor, weights: Tensor | None = None, with_cost: bool = False) -> Tensor:
        if weights is None:
            return (u + self.product(v, with_cost)).exp()
        positive, negative = self.flow(u, v + torch.stack([weights, -weights]).clamp(min=0).log(), None, with_cost)
        return positive - negative


class Scan(Kernel):
    """For power 1, a product is a running sum in each direction (Liao et al., Fast Sinkhorn I, 2022)."""

    def __init__(self, spacing: Tensor, mask: Tensor, epsilon: float) -> None:
        self.spacing = spacing[:, None]
        steps = torch.arange(mask.shape[1], device=mask.device) - mask.int().argmax(-1, keepdim=True)
        self.rising = (steps * (self.spacing / epsilon)).clamp(0, MAX_PLAIN_RANGE).exp()  # clamps only padding
        self.falling = 1 / self.rising

    def product(self, x: Tensor, with_cost: bool = False) -> Tensor:
        left, right = (x * self.rising).cumsum(-1), (x * self.falling).flip(-1).cumsum(-1)
        if with_cost:  # summing again counts step j once for each of the |i - j| steps on its way to i
            left, right = (F.pad(sums.cumsum(-1), (1, -1)) * self.spacing for sums in (left, right))
        both = torch.addcmul(left * self.falling, right.flip(-1), self.rising)
        return both if with_cost else both - x


class LogScan(LogKernel):
    def __init__(self, spacing: Tensor, length: int, epsilon: float) -> None:
        self.spacing = spacing[:, None]
        self.ramp = torch.arange(length, device=spacing.device) * (self.spacing / epsilon)

    def product(self, x: Tensor, with_cost: bool = False) -> Tensor:
        sums = (torch.stack([x, x.flip(-1)]) + self.ramp).logcumsumexp(-1)
        if with_cost:
            left, right = F.pad(sums.logcumsumexp(-1), (1, -1), value=-math.inf) - self.ramp + self.spacing.log()
        else:
            left, right = sums[0] - self.ramp, F.pad(sums[1], (1, -1), value=-math.inf) - self.ramp
        return torch.logaddexp(left, right.flip(-1))


class Dense(Kernel):
    """For any power, from (B, T, T) costs."""

    def __init__(self, costs: Tensor, epsilon: float) -> None:
        self.costs, self.matrix = costs, (-costs / epsilon).clamp(min=-MAX_PLAIN_RANGE).exp()  # clamps only padding

    def product(self, x: Tensor, with_cost: bool = False) -> Tensor:
        return torch.einsum("...bj,bji->...bi", x, self.matrix * self.costs if with_cost else self.matrix)


class LogDense(LogKernel):
    def __init__(self, costs: Tensor, epsilon: float) -> None:
        self.costs, self.matrix = costs, -costs / epsilon

    def product(self, x: Tensor, with_cost: bool = False) -> Tensor:
        return ((self.matrix + self.costs.log() if with_cost else self.matrix) + x[..., None, :]).logsumexp(-1)


def make_kernel(spacing: Tensor, mask: Tensor, epsilon: float, power: float, span: float) -> Kernel:
    """`spacing` is (B,). No two steps of the (B, T) `mask` are over `span` apart."""
    plain = span <= (MAX_PLAIN_RANGE * epsilon) ** (1 / power)
    if power == 1:
        return Scan(spacing, mask, epsilon) if plain else LogScan(spacing, mask.shape[1], epsilon)
    steps = torch.arange(mask.shape[1], device=mask.device)
    costs = ((steps * spacing[:, None]) ** power)[:, (steps[:, None] - steps).abs()]
    return Dense(costs, epsilon) if plain else LogDense(costs, epsilon)
