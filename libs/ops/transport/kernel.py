"""Sinkhorn's iterations and their gradient in one Triton launch, for the cost |i - j|.

One program holds one row in its registers. A number is a pair (m, e) of a float32 and an int32 that stands for m * 2^e:
float32 logarithms would lose their digits on long videos, and float64 is slow on consumer GPUs. Unless WIDE, float32
has range enough by itself: every e is then 0, the compiler removes it, and a scan is a plain running sum.
"""

# mypy: disable-error-code="no-untyped-def"
import math

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

from .plain import Solution

ZERO_EXPONENT = tl.constexpr(-(2**29))
MAX_EXPONENT = tl.constexpr(2**26)  # of the kernel's entries; sums of a few of these two still fit in an int32


@triton.jit
def _scale(m, e, WIDE: tl.constexpr):
    """m * 2^e as a plain float32."""
    if WIDE:
        m *= (tl.minimum(tl.maximum(e + 127, 0), 254) << 23).to(tl.float32, bitcast=True)
    return m


@triton.jit
def _normalise(m, e, WIDE: tl.constexpr):
    """The same number with 1 <= |m| < 2, or zero."""
    if WIDE:
        bits = m.to(tl.int32, bitcast=True)
        shift = ((bits >> 23) & 255) - 127
        m = tl.where(shift > -127, (bits - (shift << 23)).to(tl.float32, bitcast=True), 0.0)
        e = tl.where(shift > -127, e + shift, ZERO_EXPONENT)
    else:
        e = tl.zeros_like(e)
    return m, e


@triton.jit
def _add(a_m, a_e, b_m, b_e, WIDE: tl.constexpr):
    e = tl.maximum(a_e, b_e)
    return _scale(a_m, a_e - e, WIDE) + _scale(b_m, b_e - e, WIDE), e


@triton.jit
def _add_wide(a_m, a_e, b_m, b_e):
    return _add(a_m, a_e, b_m, b_e, True)


@triton.jit
def _running_sum(m, e, REVERSE: tl.constexpr, WIDE: tl.constexpr):
    if WIDE:
        m, e = tl.associative_scan((m, e), 0, _add_wide, reverse=REVERSE)
    else:
        m = tl.cumsum(m, 0, reverse=REVERSE)
    return m, e


@triton.jit
def _one_way(m, e, there_m, back_m, there_e, REVERSE: tl.constexpr, WEIGHED: tl.constexpr, WIDE: tl.constexpr):
    m, e = _running_sum(m * there_m, e + there_e, REVERSE, WIDE)
    if WEIGHED:  # a second sum counts step j once for each step on its way to i, and once too often
        twice_m, twice_e = _running_sum(m, e, REVERSE, WIDE)
        m, e = _add(twice_m, twice_e, -m, e, WIDE)
    return m * back_m, e - there_e


@triton.jit
def _apply(m, e, up_m, down_m, up_e, WEIGHED: tl.constexpr, WIDE: tl.constexpr):
    """K x, or (K * |i - j|) x if WEIGHED."""
    left_m, left_e = _one_way(m, e, up_m, down_m, up_e, False, WEIGHED, WIDE)
    right_m, right_e = _one_way(m, e, down_m, up_m, -up_e, True, WEIGHED, WIDE)
    sum_m, sum_e = _add(left_m, left_e, right_m, right_e, WIDE)
    if not WEIGHED:  # both ways hold x[i] itself
        sum_m, sum_e = _add(sum_m, sum_e, -m, e, WIDE)
    return sum_m, sum_e


@triton.jit
def _times_applied(y_m, y_e, x_m, x_e, up_m, down_m, up_e, WEIGHED: tl.constexpr, WIDE: tl.constexpr):
    """y times `_apply` of x, as a plain float32."""
    m, e = _apply(x_m, x_e, up_m, down_m, up_e, WEIGHED, WIDE)
    return _scale(y_m * m, y_e + e, WIDE)


@triton.jit
def _load(history_m, history_e, at, WIDE: tl.constexpr):
    e = tl.zeros(at.shape, tl.int32)
    if WIDE:
        e = tl.load(history_e + at)
    return tl.load(history_m + at), e


@triton.jit
def _or_one(divisor):
    """For quotients that are 0 wherever the divisor is."""
    return tl.where(divisor >= 1.1754944e-38, divisor, 1.0)


@triton.jit(do_not_specialize=["halves"])
def _solve_rows(
    mu_ptr,
    nu_ptr,
    mask_ptr,
    spacing_ptr,
    rate_ptr,
    history_m,
    history_e,
    cost_ptr,
    error_ptr,
    mu_gradient_ptr,
    nu_gradient_ptr,
    length,
    halves,
    BLOCK: tl.constexpr,
    WIDE: tl.constexpr,
):
    row = tl.program_id(0).to(tl.int64)
    steps = tl.arange(0, BLOCK)
    zeros = tl.zeros([BLOCK], tl.int32)
    at, inside = row * length + steps, steps < length
    mu = tl.load(mu_ptr + at, mask=inside, other=0.0)
    nu = tl.load(nu_ptr + at, mask=inside, other=0.0)
    valid = tl.load(mask_ptr + at, mask=inside, other=0) != 0

    # With both measures scaled to 1 the scalings cannot drift. The plan of the originals is nu_mass times theirs.
    mu_mass, nu_mass = tl.sum(mu, 0), tl.sum(nu, 0)
    sound = (tl.min(tl.minimum(mu, nu), 0) >= 0) & (mu_mass + nu_mass < float("inf"))
    mu, nu = mu / _or_one(mu_mass), nu / _or_one(nu_mass)

    # K[i, j] is down[i] up[j] for j <= i. The ramp is centred on the valid steps and flat outside them, to stay small.
    first, last = tl.min(tl.where(valid, steps, BLOCK), 0), tl.max(tl.where(valid, steps, 0), 0)
    rate = tl.load(rate_ptr + row)
    sound &= (rate >= 0) & (rate * (last - first) <= MAX_EXPONENT)
    ramp = (tl.minimum(tl.maximum(steps, first), last) - (tl.minimum(first, last) + last) // 2).to(tl.float64) * rate
    up_e = zeros
    if WIDE:
        up_e = ramp.to(tl.int32)
    up_m = tl.exp2((ramp - up_e.to(tl.float64)).to(tl.float32))
    down_m = 1.0 / up_m

    # The scalings are v, u, v, ..., u, v. The history holds all but the last.
    kept = row * halves * BLOCK + steps
    m, e = _normalise(tl.where(valid, 1.0, 0.0), zeros, WIDE)
    for half in range(halves):
        tl.store(history_m + kept + half * BLOCK, m)
        if WIDE:
            tl.store(history_e + kept + half * BLOCK, e)
        mass_m, mass_e = _normalise(tl.where(half % 2 == 0, mu, nu), zeros, WIDE)
        sum_m, sum_e = _apply(m, e, up_m, down_m, up_e, False, WIDE)
        m, e = _normalise(mass_m / _or_one(sum_m), mass_e - sum_e, WIDE)
    tl.debug_barrier()  # a thread may read what another one stored

    factor = tl.where(sound, tl.where(mu_mass > 0, tl.where(nu_mass > 0, 1.0, 0.0), 0.0), float("nan"))
    spacing = factor * tl.load(spacing_ptr + row).to(tl.float32)
    u_m, u_e = _load(history_m, history_e, kept + (halves - 1) * BLOCK, WIDE)
    sent = _times_applied(u_m, u_e, m, e, up_m, down_m, up_e, False, WIDE)
    tl.store(error_ptr + row, factor * tl.sum(tl.abs(sent * nu_mass - mu * mu_mass), 0))
    direct = _times_applied(u_m, u_e, m, e, up_m, down_m, up_e, True, WIDE)
    tl.store(cost_ptr + row, spacing * nu_mass * tl.maximum(tl.sum(direct, 0), 0.0))

    adjoint = _times_applied(m, e, u_m, u_e, up_m, down_m, up_e, True, WIDE)
    mu_total = tl.zeros([BLOCK], tl.float32)
    nu_total = tl.zeros([BLOCK], tl.float32)
    for done in range(halves):
        of_nu = done % 2 == 0
        mu_total += tl.where(of_nu, 0.0, adjoint)
        nu_total += tl.where(of_nu, adjoint, 0.0)
        mass_m, mass_e = _normalise(tl.where(of_nu, nu, mu), zeros, WIDE)
        carried_m, carried_e = _normalise(-adjoint * (m / _or_one(mass_m)), e - mass_e, WIDE)
        m, e = _load(history_m, history_e, kept + (halves - 1 - done) * BLOCK, WIDE)
        adjoint = _times_applied(m, e, carried_m, carried_e, up_m, down_m, up_e, False, WIDE)
        adjoint += tl.where(done == 0, direct, 0.0)
    tl.store(mu_gradient_ptr + at, mu_total / _or_one(mu) * (spacing * nu_mass / _or_one(mu_mass)), mask=inside)
    tl.store(nu_gradient_ptr + at, nu_total / _or_one(nu) * spacing, mask=inside)


def warps(block: int) -> int:
    """Each warp adds to the cost of a scan, so a thread takes as many steps as its registers hold."""
    return min(max(block // 512, 1), 16)


def solve(
    mu: Tensor, nu: Tensor, mask: Tensor, spacing: Tensor, epsilon: float, iterations: int, block: int, wide: bool
) -> Solution:
    """`plain.solve` for power 1, on contiguous float32 measures. `block` is a power of two, at least T."""
    rows, length = mu.shape
    if length % 16:  # aligned rows let a thread hold neighbouring steps, and all lengths share one compiled kernel
        mu, nu, mask = (F.pad(part, (0, -length % 16)) for part in (mu, nu, mask))
    rate = spacing * (math.log2(math.e) / epsilon)
    history_m = mu.new_empty(rows, 2 * iterations, block)
    history_e = mu.new_empty(history_m.shape if wide else 1, dtype=torch.int32)
    results = mu.new_empty(rows), mu.new_empty(rows)
    gradients = torch.empty_like(mu), torch.empty_like(mu)
    tensors = mu, nu, mask, spacing, rate, history_m, history_e, *results, *gradients
    _solve_rows[(rows,)](*tensors, mu.shape[1], 2 * iterations, BLOCK=block, WIDE=wide, num_warps=warps(block))
    return Solution(*results, *(gradient[:, :length].contiguous() for gradient in gradients))
