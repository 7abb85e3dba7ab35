"""Clipping, AdamW, the moving average of the weights and their cast to the working precision, in one pass."""

# mypy: disable-error-code="no-untyped-def"
import math
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from .gpu import require_close

_BLOCK = tl.constexpr(1024)


class Vectors(NamedTuple):
    """All of one length. All but the gradient are updated."""

    gradient: Tensor
    weights: Tensor
    mean: Tensor  # AdamW's moving average of the gradient
    square: Tensor  # and of its square
    ema: Tensor
    working: Tensor


class Scalars(NamedTuple):
    """On the device, so that a CUDA graph sees their changes."""

    steps: Tensor  # taken so far, with this one
    learning_rate: Tensor
    ema_rate: Tensor
    divisor: Tensor  # of the gradient
    halted: Tensor  # unless it is 0, the weights and AdamW's averages stay as they are


@triton.jit
def _update(
    gradient_ptr, weights_ptr, mean_ptr, square_ptr, ema_ptr, working_ptr,
    steps_ptr, learning_rate_ptr, ema_rate_ptr, divisor_ptr, halted_ptr,
    length, weight_decay, mean_rate, square_rate, log_beta1, log_beta2, epsilon,
):  # fmt: skip
    at = tl.program_id(0).to(tl.int64) * _BLOCK + tl.arange(0, _BLOCK)
    inside = at < length
    weights = tl.load(weights_ptr + at, mask=inside, other=0.0)
    if tl.load(halted_ptr) == 0:
        steps, rate = tl.load(steps_ptr), tl.load(learning_rate_ptr)
        gradient = tl.load(gradient_ptr + at, mask=inside, other=0.0).to(tl.float32) / tl.load(divisor_ptr)
        mean = tl.load(mean_ptr + at, mask=inside, other=0.0)
        square = tl.load(square_ptr + at, mask=inside, other=0.0)
        mean += (gradient - mean) * mean_rate
        square += (gradient * gradient - square) * square_rate
        deviation = tl.sqrt(square / (1 - tl.exp(steps * log_beta2))) + epsilon
        weights -= rate * (weight_decay * weights + mean / (1 - tl.exp(steps * log_beta1)) / deviation)
        tl.store(mean_ptr + at, mean, mask=inside)
        tl.store(square_ptr + at, square, mask=inside)
        tl.store(weights_ptr + at, weights, mask=inside)
        tl.store(working_ptr + at, weights, mask=inside)
    ema = tl.load(ema_ptr + at, mask=inside, other=0.0)
    tl.store(ema_ptr + at, ema + (weights - ema) * tl.load(ema_rate_ptr), mask=inside)


def update(vectors: Vectors, scalars: Scalars, weight_decay: float, betas: tuple[float, float], epsilon: float) -> None:
    length, rates, logs = len(vectors.weights), [1 - beta for beta in betas], [math.log(beta) for beta in betas]
    _update[(triton.cdiv(length, _BLOCK.value),)](*vectors, *scalars, length, weight_decay, *rates, *logs, epsilon)


def verify(device: torch.device, gradient_dtype: torch.dtype, working_dtype: torch.dtype) -> None:
    """Raises AssertionError unless two steps, and a third that is halted, agree with PyTorch's AdamW."""
    start, *gradients = torch.randn(4, 3008, generator=torch.Generator().manual_seed(0))
    weights, ema = start.clone(), start.clone()
    reference = torch.optim.AdamW([weights], lr=0.1, betas=(0.8, 0.9), eps=0.01, weight_decay=0.3)
    state = [each.to(device, copy=True) for each in (start, 0 * start, 0 * start, start, start.to(working_dtype))]
    for steps, (gradient, halted) in enumerate(zip(gradients, (0, 0, 1), strict=True), start=1):
        vectors = Vectors(gradient.to(device, gradient_dtype), *state)
        scalars = Scalars(*(vectors.weights.new_full((), value) for value in (steps, 0.1, 0.25, 2, halted)))
        update(vectors, scalars, 0.3, (0.8, 0.9), 0.01)
        if not halted:
            weights.grad = vectors.gradient.cpu().float() / 2
            reference.step()
        ema.lerp_(weights, 0.25)
    require_close("update", vectors.weights.cpu() - start, weights - start, 1e-3)
    require_close("average", vectors.ema.cpu() - start, ema - start, 1e-3)
    require_close("cast", vectors.working.cpu().float(), weights, 1e-2)
