"""NMS and Sinkhorn's solver against their plain versions."""

import torch
from torch import Tensor

from ..ops import sinkhorn_cost
from ..ops.nms import build, compiled
from ..ops.transport.gpu import verify_triton
from .examples import CPU, compare

_EPSILON, _ITERATIONS, _LENGTH = 0.05, 20, 300


def cpp_nms(_: torch.device) -> str:
    compiled.verify(build.load(["nms.cpp"]), CPU)
    return "soft, hard and voting, against PyTorch"


def cuda_nms(device: torch.device) -> str:
    compiled.verify(compiled.build_cuda(*torch.cuda.get_device_capability(device)), device)
    return "soft, hard and voting, against PyTorch"


def sinkhorn(device: torch.device) -> str:
    masses = torch.rand(2, 3, _LENGTH, generator=torch.Generator().manual_seed(0)) ** 8 + 1e-3
    masses = masses / masses.sum(dim=-1, keepdim=True)
    ours, dense = masses.to(device, copy=True).requires_grad_(), masses.double().requires_grad_()
    cost = sinkhorn_cost(ours[0], ours[1], epsilon=_EPSILON, iterations=_ITERATIONS, spacing=1 / _LENGTH)
    expected = _dense_cost(dense[0], dense[1])
    (gradient,), (dense_gradient,) = torch.autograd.grad(cost.sum(), ours), torch.autograd.grad(expected.sum(), dense)
    error = max(compare("the cost", cost, expected, 1e-3), compare("the gradient", gradient, dense_gradient, 1e-2))
    return f"off by {error:.0e} from a dense solver"


def _dense_cost(mu: Tensor, nu: Tensor) -> Tensor:
    places = torch.arange(_LENGTH, dtype=torch.float64) / _LENGTH
    distances = (places[:, None] - places).abs()
    kernel, v = torch.exp(-distances / _EPSILON), torch.ones_like(nu)
    for _ in range(_ITERATIONS):
        u = mu / (v @ kernel)
        v = nu / (u @ kernel)
    return ((u @ (kernel * distances)) * v).sum(dim=1)


def triton_sinkhorn(device: torch.device) -> str:
    for block, wide in ((512, False), (512, True), (4096, False)):  # the last is THUMOS14's
        verify_triton(device, block, wide)
    return "three variants of the kernel, against PyTorch"
