"""Without a GPU, the kernel is run by Triton's interpreter and compiled for an RTX 3090."""

import logging
import math
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from tadkit.ops import sinkhorn_transport
from tadkit.ops.transport import gpu as sinkhorn_gpu
from tadkit.ops.transport import plain as sinkhorn_plain
from tadkit.ops.transport.geometry import LogScan

triton = pytest.importorskip("triton")

from tadkit.ops.transport import kernel as sinkhorn_triton  # noqa: E402


def compare_with_plain(device, length, block, iterations, wide):
    """Rows: noise; masses far apart and of unequal size; valid steps in the middle; no mass; no steps; broken input."""
    mu, nu = torch.rand(2, 7, length, generator=torch.Generator().manual_seed(0)) ** 4
    mask = torch.ones(7, length, dtype=torch.bool)
    mu[1], nu[1] = 1e-6, 0
    mu[1, 0], nu[1, -1], nu[1, -2] = 1e3, 1e-3, 1e-33
    mask[2, :-9] = mask[2, -3:] = mask[4] = False
    mu, nu = mu * mask, nu * mask
    nu[3], mu[5, 1], mu[6, 1] = 0, math.nan, -1
    spacing = (1 if wide else sinkhorn_gpu.MAX_FLOAT32_RANGE * 0.05 / mask.sum(-1).clamp(min=1)) * torch.ones(7)
    spacing = spacing.double()
    kernel = LogScan(spacing, length, 0.05)
    expected = sinkhorn_plain.solve(kernel, mu, nu, mask, iterations, True)
    inputs = (part.to(device) for part in (mu, nu, mask, spacing))
    found = [part.cpu() for part in sinkhorn_triton.solve(*inputs, 0.05, iterations, block, wide)]
    assert found[0][5:].isnan().all()
    for row in range(5):
        size = expected.cost[row].item() + 0.01 * (spacing[row] * nu[row].sum()).item()
        torch.testing.assert_close(found[0][row], expected.cost[row], rtol=0, atol=1e-4 * size)
        torch.testing.assert_close(found[1][row], expected.marginal_error[row], rtol=1e-4, atol=0)
        for ours, theirs, measure in zip(found[2:], expected[2:], (mu, nu), strict=True):
            assert ((ours - theirs) * measure)[row].abs().sum() <= 1e-3 * size


@pytest.mark.skipif(
    triton.__version__.startswith("3.6.") and np.lib.NumpyVersion(np.__version__) >= "2.4.0",
    reason="Triton 3.6's interpreter does not work with NumPy 2.4",
)
def test_interpreted_kernel_matches_the_plain_solver():
    environment = {**os.environ, "TRITON_INTERPRET": "1"}  # read when Triton is imported
    result = subprocess.run([sys.executable, __file__], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("wide", [False, True])
def test_kernel_compiles_for_an_rtx_3090(wide):
    from triton.backends.compiler import GPUTarget

    kernel = sinkhorn_triton._solve_rows
    types = [
        "*fp32",
        "*fp32",
        "*i1",
        "*fp64",
        "*fp64",
        "*fp32",
        "*i32",
        *["*fp32"] * 4,
        "i32",
        "i32",
        *["constexpr"] * 2,
    ]
    aligned = {(position,): [["tt.divisibility", 16]] for position in range(12)}
    signature = dict(zip(kernel.arg_names, types, strict=True))
    source = triton.compiler.ASTSource(kernel, signature, {"BLOCK": 4096, "WIDE": wide}, aligned)
    compiled = triton.compile(source, GPUTarget("cuda", 86, 32), {"num_warps": sinkhorn_triton.warps(4096)})
    assert compiled.asm["cubin"] and compiled.metadata.shared <= 48 * 1024


def test_a_wrong_kernel_is_refused_with_one_notice(monkeypatch, caplog):
    monkeypatch.setattr(sinkhorn_gpu, "_verdicts", {})
    monkeypatch.setattr(sinkhorn_triton, "solve", lambda mu, *_: sinkhorn_plain.Solution.zeros(mu))
    state = torch.get_rng_state()
    with caplog.at_level(logging.WARNING, "tadkit"):
        assert not any(sinkhorn_gpu.triton_works(torch.device("cpu"), 512, False) for _ in range(2))
    assert len(caplog.records) == 1 and "cost is off" in caplog.text
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.gpu
@pytest.mark.parametrize(("length", "block"), [(190, 512), (2304, 4096), (8192, 8192)])
@pytest.mark.parametrize("wide", [False, True])
def test_kernel_matches_the_plain_solver_on_a_gpu(length, block, wide):
    assert sinkhorn_gpu.triton_works(torch.device("cuda", 0), block, wide)
    compare_with_plain("cuda", length, block, 20, wide)


@pytest.mark.gpu
@pytest.mark.parametrize("length", [500, 9000])
def test_a_gpu_gives_the_cost_of_the_cpu(length):
    measures = torch.rand(2, 3, length, generator=torch.Generator().manual_seed(0)).softmax(-1)
    ours, theirs = (sinkhorn_transport(*pair, epsilon=0.05, iterations=20).cost for pair in (measures.cuda(), measures))
    torch.testing.assert_close(ours.cpu(), theirs, rtol=1e-3, atol=1e-5)


if __name__ == "__main__":
    compare_with_plain("cpu", 2304, 4096, 3, wide=False)
    compare_with_plain("cpu", 14, 16, 2, wide=True)  # the interpreter takes a custom scan one step at a time
    sinkhorn_gpu.verify_triton(torch.device("cpu"), 512, wide=False)
