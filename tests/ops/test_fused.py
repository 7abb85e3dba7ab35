"""Without a GPU, the kernels are run by Triton's interpreter and compiled for an RTX 3090."""

import logging
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tiny import tiny_config

from tadkit.datasets.batching import example_batch
from tadkit.engine.training.step import Stepper
from tadkit.modeling.detectors import build_detector
from tadkit.ops.attention import window_attention
from tadkit.ops.convolution import masked_max_pool
from tadkit.ops.fused import gpu
from tadkit.ops.normalisation import depthwise_norms, layer_norm
from tadkit.ops.residual import add_branch

triton = pytest.importorskip("triton")

from tadkit.ops.fused import normalisation, tiles  # noqa: E402

KERNELS = {"layer_norm", "depthwise_norms", "add_branch", "masked_max_pool", "window_attention", "assign", "AdamW"}


def train(device, precision, steps):
    settings = {"runtime.precision": precision, "model.n_mha_win_size": 5, "opt.warmup": False}
    settings |= {"model.backbone_arch": [1, 0, 1], "model.regression_range": [[0, 6], [6, 10000]]}
    cfg = tiny_config("LocPointTransformer", overrides=settings)
    torch.manual_seed(0)
    stepper = Stepper(build_detector(cfg), cfg, torch.device(device), 1)
    batch = example_batch(cfg, stepper.detector.packing, (41, 9), dtype=stepper.dtype).to(torch.device(device))
    return torch.stack([stepper(batch, step) for step in range(steps)])


def call_with_awkward_shapes(device, dtype):
    """Each first call compares the kernel with PyTorch. Widths are no powers of two, and there are several tiles."""
    torch.manual_seed(0)

    def learning(*shape):
        return torch.randn(shape).to(device, dtype).requires_grad_()

    count, width = 44, 136
    x, clip = learning(count, width), torch.arange(count, device=device) // 15
    valid = torch.arange(count, device=device) % 15 < 11
    keep, readable = valid[:, None].to(dtype), (torch.arange(count, device=device) % 15 < 13)[:, None].to(dtype)
    layer_norm(x, learning(1, width, 1), learning(1, width, 1), keep, readable, True)
    add_branch(x, learning(count, width), learning(width), keep, clip, torch.tensor([0.9, 0.1, 0.5]).to(device), 0.3)
    for stride, taps in ((1, 3), (4, 5)):
        filters, weights, biases = (
            [learning(*shape) for _ in range(3)] for shape in [(width, 1, taps), *[(width,)] * 2]
        )
        depthwise_norms(x, filters, weights, biases, stride)
    masked_max_pool(x, readable, keep[::4], 4)
    for radius in (16, 20):
        window_attention(learning(3, count, 2, 24), clip, valid, radius, None)


def interpret():
    expected = train("cpu", "float32", 2)
    gpu.DEVICE_TYPE, gpu.DTYPE, gpu._TOLERANCE = "cpu", torch.float32, 1e-4  # the interpreter has no bfloat16
    call_with_awkward_shapes("cpu", torch.float32)
    actual = train("cpu", "float32", 2)
    assert not gpu.failures and {key[0] for key in gpu.verified} == KERNELS, gpu.failures
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-5)


@pytest.mark.skipif(
    triton.__version__.startswith("3.6.") and np.lib.NumpyVersion(np.__version__) >= "2.4.0",
    reason="Triton 3.6's interpreter does not work with NumPy 2.4",
)
def test_interpreted_kernels_match_pytorch_alone_and_in_training():
    paths = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    environment = {**os.environ, "TRITON_INTERPRET": "1", "PYTHONPATH": paths}  # read when Triton is imported
    result = subprocess.run([sys.executable, __file__], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_every_kernel_of_a_step_compiles_for_an_rtx_3090(monkeypatch):
    from triton.backends.compiler import GPUTarget
    from triton.runtime.jit import mangle_type

    compiled = {}

    def compile_in_place_of_a_launch(kernel, *args, grid, warmup, num_warps=4, **constants):
        if kernel not in compiled:
            given = dict(zip(kernel.arg_names, args, strict=False))
            constants |= {name: None for name, value in given.items() if value is None}
            types = {name: "constexpr" if name in constants else mangle_type(given[name]) for name in kernel.arg_names}
            source = triton.compiler.ASTSource(kernel, types, constants)
            compiled[kernel] = triton.compile(source, GPUTarget("cuda", 86, 32), {"num_warps": num_warps})

    monkeypatch.setattr(triton.JITFunction, "run", compile_in_place_of_a_launch)
    monkeypatch.setattr(tiles, "_TILE_ELEMENTS", 512)  # a thread then has little code, which compiles quickly
    monkeypatch.setattr(gpu, "DEVICE_TYPE", "meta")
    monkeypatch.setattr(gpu, "works", lambda *_: True)
    train("meta", "bfloat16", 1)
    assert len(compiled) == 13
    assert all(each.asm["cubin"] and each.metadata.shared <= 99 * 1024 for each in compiled.values())


def wrong_gradient(x, weight, bias, *_):
    return torch.nn.functional.layer_norm(x, (8,), weight, 2 * bias - bias.detach())


def broken_toolchain(*_):
    raise RuntimeError("Failed to find C compiler")


@pytest.mark.parametrize(("kernel", "cause"), [(wrong_gradient, "gradient is off"), (broken_toolchain, "C compiler")])
def test_a_bad_kernel_is_refused_with_one_notice(kernel, cause, monkeypatch, caplog):
    for name, value in {"DEVICE_TYPE": "cpu", "verified": set(), "failures": {}}.items():
        monkeypatch.setattr(gpu, name, value)
    monkeypatch.setattr(normalisation, "layer_norm", kernel)
    x, weight, bias = (torch.ones(shape, dtype=torch.bfloat16, requires_grad=True) for shape in ((5, 8), 8, 8))
    state = torch.get_rng_state()
    with caplog.at_level(logging.WARNING, "tadkit"):
        for _ in range(2):
            layer_norm(x, weight, bias, None, None, False).sum().backward()
    assert len(caplog.records) == 1 and cause in caplog.text
    assert bias.grad.tolist() == [10] * 8 and torch.equal(state, torch.get_rng_state())


@pytest.mark.gpu
def test_the_kernels_match_pytorch_on_a_gpu():
    call_with_awkward_shapes("cuda:0", torch.bfloat16)
    actual, expected = (train("cuda:0", precision, 2) for precision in ("bfloat16", "float32"))
    assert not gpu.failures and {key[0] for key in gpu.verified} == KERNELS
    torch.testing.assert_close(actual, expected, rtol=0.1, atol=0.02)


if __name__ == "__main__":
    interpret()
