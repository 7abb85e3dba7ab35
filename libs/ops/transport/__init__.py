"""Entropic optimal transport between measures on a line of evenly spaced steps."""

import math
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...errors import TadkitError
from . import gpu, plain
from .geometry import make_kernel

MAX_DENSE_STEPS = 4096


class Transport(NamedTuple):
    cost: Tensor  # (B,)
    marginal_error: Tensor  # (B,), detached: the L1 distance from the plan's row sums to mu; its column sums are nu


def sinkhorn_cost(
    mu: Tensor,
    nu: Tensor,
    *,
    epsilon: float,
    iterations: int,
    spacing: float | Tensor = 1.0,
    mask: Tensor | None = None,
) -> Tensor:
    """(B,) costs of moving `mu` to `nu` at C[i, j] = spacing |i - j|, in O(T) time and memory.

    With K = exp(-C / epsilon) and from v = 1, it repeats u = mu / (K v), v = nu / (K u). The cost is the sum of
    u[i] K[i, j] v[j] C[i, j], without the entropy term, in float32 or better.

    `mu` and `nu` are (B, T) and not negative; a row without mass costs 0. Gradients flow through the iterations to
    both, and are 0 at steps without mass. `spacing` is one number or (B,). Steps outside the (B, T) `mask` are ignored.
    """
    return sinkhorn_transport(mu, nu, epsilon=epsilon, iterations=iterations, spacing=spacing, mask=mask).cost


def sinkhorn_transport(
    mu: Tensor,
    nu: Tensor,
    *,
    epsilon: float,
    iterations: int,
    spacing: float | Tensor = 1.0,
    mask: Tensor | None = None,
    power: float = 1.0,
    span: float = math.inf,
) -> Transport:
    """`sinkhorn_cost` for C[i, j] = (spacing |i - j|)^power, with the error that the iterations leave.

    A power other than 1 takes O(T^2) time and memory. `span` is a promise that no two steps inside the mask are further
    apart than that, in the unit of `spacing`. A small one allows cheaper arithmetic, for measures of equal mass.
    """
    mu, nu, mask, spacing = _prepare(mu, nu, mask, spacing, epsilon, iterations, power)
    gradients = torch.is_grad_enabled() and (mu.requires_grad or nu.requires_grad)
    cost, error, _, _ = _solve(mu, nu, mask, spacing, epsilon, iterations, power, span, gradients)
    return Transport(cost, error.detach())


@torch.no_grad()
def sinkhorn_plan(
    mu: Tensor,
    nu: Tensor,
    *,
    epsilon: float,
    iterations: int,
    spacing: float = 1.0,
    power: float = 1.0,
    span: float = math.inf,
    cell: int = 1,
) -> Tensor:
    """The plan of `sinkhorn_transport` for two (T,) measures: entry [i, j] is the mass that goes from cell i to cell j.

    A cell is `cell` steps, the last one maybe fewer. The (T, T) plan is never formed.
    """
    mu, nu, mask, spacings = _prepare(mu[None], nu[None], None, spacing, epsilon, iterations, power)
    length = mu.shape[1]
    kernel = make_kernel(spacings, mask, epsilon, power, span)
    u, v = plain.iterate(kernel, mu, nu, mask, iterations)[-2:]
    cells = torch.arange(length, device=mu.device) // cell
    columns = []
    for target in range(math.ceil(length / cell)):
        sent = kernel.flow(u, v, (cells == target).double().expand_as(v))
        columns.append(F.pad(sent, (0, -length % cell)).view(-1, cell).sum(-1))
    return torch.stack(columns, 1).to(mu.dtype)


def _prepare(
    mu: Tensor, nu: Tensor, mask: Tensor | None, spacing: float | Tensor, epsilon: float, iterations: int, power: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Checks what can be checked without reading a tensor, and gives every argument its full shape and its type."""
    if mu.ndim != 2 or mu.shape != nu.shape or mu.shape[1] == 0:
        raise TadkitError(f"mu and nu must both be (B, T) with T > 0, not {tuple(mu.shape)} and {tuple(nu.shape)}.")
    if not (epsilon > 0 and power > 0 and iterations >= 1):
        raise TadkitError(f"epsilon, power and iterations must be positive, not {epsilon}, {power} and {iterations}.")
    batch, length = mu.shape
    if power != 1 and length > MAX_DENSE_STEPS:
        raise TadkitError(
            f"Sinkhorn with power {power:g} is limited to {MAX_DENSE_STEPS} steps, and the input has {length}. "
            "Use power 1, or shorter crops."
        )
    if not isinstance(spacing, Tensor):
        if not spacing > 0:
            raise TadkitError(f"spacing must be positive, not {spacing}.")
        spacing = torch.full((batch,), spacing, dtype=torch.float64, device=mu.device)
    elif spacing.ndim > 1 or spacing.numel() not in (1, batch):
        raise TadkitError(f"spacing must be one number or one per row ({batch}), not {tuple(spacing.shape)}.")
    dtype = torch.promote_types(torch.promote_types(mu.dtype, nu.dtype), torch.float32)
    mu, nu = mu.to(dtype), nu.to(dtype)
    if mask is None:
        mask = torch.ones_like(mu, dtype=torch.bool)
    elif mask.shape != mu.shape or mask.dtype != torch.bool:
        raise TadkitError(f"mask must be bool and {tuple(mu.shape)}, not {mask.dtype} and {tuple(mask.shape)}.")
    else:
        mu, nu = torch.where(mask, mu, 0), torch.where(mask, nu, 0)
    return mu, nu, mask, spacing.detach().to(mu.device, torch.float64).expand(batch)


# One opaque operator keeps the iterations out of torch.compile. A row's cost is one number, so its gradient is found
# along with it: nothing of the iterations outlives the call, and the backward pass is a multiplication.
@torch.library.custom_op("tadkit::sinkhorn", mutates_args=())
def _solve(
    mu: Tensor,
    nu: Tensor,
    mask: Tensor,
    spacing: Tensor,
    epsilon: float,
    iterations: int,
    power: float,
    span: float,
    gradients: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    mu, nu, mask, spacing = mu.contiguous(), nu.contiguous(), mask.contiguous(), spacing.contiguous()
    if power == 1 and (solution := gpu.solve(mu, nu, mask, spacing, epsilon, iterations, span)):
        return (*solution,)
    kernel = make_kernel(spacing, mask, epsilon, power, span)
    return (*plain.solve(kernel, mu, nu, mask, iterations, gradients),)


@_solve.register_fake
def _shapes(mu: Tensor, *_: Any) -> tuple[Tensor, ...]:
    return (*plain.Solution.zeros(mu),)


def _keep_gradients(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(*output[2:])
    ctx.mark_non_differentiable(*output[1:])


def _backward(ctx: Any, cost_gradient: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
    wanted = zip(ctx.saved_tensors, ctx.needs_input_grad, strict=False)
    return *(cost_gradient[:, None] * gradient if needed else None for gradient, needed in wanted), *[None] * 7


_solve.register_autograd(_backward, setup_context=_keep_gradients)
