"""The CPU's own paths through the layers, against PyTorch in float64."""

import pytest
import torch
import torch.nn.functional as F

from tadkit.ops.convolution import convolve
from tadkit.ops.linear import linear, stacked_linear
from tadkit.ops.normalisation import layer_norm


def assert_same_values_and_gradients(ours, reference, shapes, dtype):
    torch.manual_seed(0)
    inputs = [torch.randn(shape).to(dtype) for shape in shapes]
    gradient, results = (torch.randn_like(ours(*inputs)) + 0.5), []
    for function, precision in ((ours, dtype), (reference, torch.float64)):
        leaves = [each.to(precision).detach().requires_grad_() for each in inputs]
        result = function(*leaves)
        results.append([result, *torch.autograd.grad(result, leaves, gradient.to(precision))])
    for actual, expected in zip(*results, strict=True):
        assert actual.shape == expected.shape
        assert (actual - expected).norm() <= (1e-5 if dtype == torch.float32 else 0.03) * expected.norm()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("relu", [False, True])
def test_a_norm_learns_from_every_row_of_a_long_batch(dtype, relu):
    before, after = torch.rand(2, 5000, 1, generator=torch.Generator().manual_seed(0)) > 0.2

    def reference(x, weight, bias):
        normalised = F.layer_norm(x * before, (16,), weight.flatten(), bias.flatten())
        return (normalised.relu() if relu else normalised) * after

    def ours(x, weight, bias):
        return layer_norm(x, weight, bias, before.to(dtype), after.to(dtype), relu)

    assert_same_values_and_gradients(ours, reference, [(5000, 16), (1, 16, 1), (1, 16, 1)], dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(37, 12, 20), (1, 5, 3), (9, 1, 4), (9, 4, 1)])
def test_linear_layers(dtype, rows, inputs, outputs):
    shapes = [(rows, inputs), (outputs, inputs), (outputs,)]
    assert_same_values_and_gradients(linear, F.linear, shapes, dtype)
    assert_same_values_and_gradients(stacked_linear, torch.vmap(F.linear), [(3, *shape) for shape in shapes], dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("kernel", "stride", "groups"), [(3, 2, 8), (5, 4, 8), (3, 1, 1), (1, 2, 1)])
def test_convolutions(dtype, kernel, stride, groups):
    assert_same_values_and_gradients(
        lambda x, weight, bias: convolve(x, weight, bias, stride, groups),
        lambda x, weight, bias: F.conv1d(x.T, weight, bias, stride, kernel // 2, groups=groups).T,
        [(40, 8), (8, 8 // groups, kernel), (8,)],
        dtype,
    )
