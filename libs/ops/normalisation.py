"""Layer normalisation of (slots, channels) tensors, together with the steps that come next to it."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .convolution import convolve
from .fused.gpu import with_kernel

EPSILON = 1e-5


@with_kernel("normalisation")
def layer_norm(
    x: Tensor, weight: Tensor, bias: Tensor, before: Tensor | None, after: Tensor | None, relu: bool
) -> Tensor:
    """`weight` and `bias` have C elements. `before` and `after` are (n, 1) masks for the input and the result."""
    if x.is_cpu and x.dtype == torch.bfloat16 and torch.is_grad_enabled() and not torch.compiler.is_compiling():
        return _CpuBfloat16Norm.apply(x, weight, bias, before, after, relu)
    x = F.layer_norm(x if before is None else x * before, x.shape[1:], weight.view(-1), bias.view(-1), EPSILON)
    if relu:
        x = x.relu_()
    return x if after is None else x * after


@with_kernel("depthwise")
def depthwise_norms(
    x: Tensor, filters: Sequence[Tensor], weights: Sequence[Tensor], biases: Sequence[Tensor], stride: int
) -> Tensor:
    """(S, n / stride, C): S depthwise convolutions of `x` by (C, 1, kernel) filters, each followed by its own norm."""
    results = []
    for taps, weight, bias in zip(filters, weights, biases, strict=True):
        results.append(layer_norm(convolve(x, taps, None, stride, x.shape[1]), weight, bias, None, None, False))
    return torch.stack(results)


class _CpuBfloat16Norm(torch.autograd.Function):
    """`layer_norm` with the right gradients for `weight` and `bias`.

    PyTorch's CPU kernel adds those up in bfloat16, where after a few hundred rows one more no longer counts.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, before: Tensor | None, after: Tensor | None, relu: bool
    ) -> Tensor:
        if before is not None:
            x = x * before
        normalised, mean, factor = torch.native_layer_norm(x, x.shape[1:], None, None, EPSILON)
        result = torch.addcmul(bias.view(-1), normalised, weight.view(-1))
        if relu:
            result.relu_()
        if after is not None:
            result.mul_(after)
        if before is not None:
            factor.mul_(before)  # the input's gradient is proportional to it, and so needs no mask of its own
        ctx.save_for_backward(x, weight, normalised, mean, factor, after, result if relu else None)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, normalised, mean, factor, after, rectified = ctx.saved_tensors
        if rectified is not None:  # it is 0 wherever `after` is
            gradient = torch.ops.aten.threshold_backward.default(gradient, rectified, 0)
        elif after is not None:
            gradient = gradient * after
        for_x, _, _ = torch.ops.aten.native_layer_norm_backward.default(
            gradient, x, x.shape[1:], mean, factor, weight.view(-1), None, (True, False, False)
        )
        for_weight, for_bias = (gradient * normalised).sum(dim=0), gradient.sum(dim=0)
        return for_x, for_weight.view_as(weight), for_bias.view_as(weight), None, None, None
