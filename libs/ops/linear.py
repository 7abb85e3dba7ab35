"""Linear layers, one at a time or several as one batched product."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """From (n, inputs) to (n, outputs), with (outputs, inputs) weights."""
    if torch.compiler.is_compiling() or not _suits_onednn(x):
        return F.linear(x, weight, bias)
    return _Linear.apply(x, weight, bias)


def stacked_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`linear` for S layers of one size. Every tensor has S as a first dimension."""
    if torch.compiler.is_compiling():
        return torch.baddbmm(bias[:, None], x, weight.mT)
    return _Linear.apply(x, weight, bias)


class _Linear(torch.autograd.Function):
    """Autograd's own backward pass would leave oneDNN, and give stacked weights a gradient that must be transposed."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (for_x, for_weight, for_bias) = ctx.saved_tensors, ctx.needs_input_grad
        return (
            _product(gradient, weight.mT) if for_x else None,
            _product(gradient.mT, x.mT) if for_weight else None,
            gradient.sum(dim=-2) if for_bias else None,
        )


def _suits_onednn(x: Tensor) -> bool:
    """PyTorch gives a CPU's float32 products to MKL, which on AMD processors has half the speed of oneDNN."""
    return _HAS_ONEDNN and x.is_cpu and x.dtype == torch.float32


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if not _suits_onednn(x):
        return x @ weight.mT if bias is None else torch.baddbmm(bias[:, None], x, weight.mT)
    if x.ndim == 3:
        return torch.stack([_product(x[n], weight[n], None if bias is None else bias[n]) for n in range(len(x))])
    # With other strides than those of a matrix or its transpose, oneDNN would take its slow reference code.
    weight = weight if weight.mT.is_contiguous() else weight.contiguous()
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
