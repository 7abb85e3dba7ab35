import ctypes
import json
import logging
import math
import os
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tadkit.errors import TadkitError
from tadkit.ops import batched_nms
from tadkit.ops.nms import build as native
from tadkit.ops.nms import compiled as nms_native
from tadkit.ops.nms.plain import Rule

COMPILER = shutil.which(os.environ.get("CXX", "c++"))
NVCC = native.nvcc()
DEFAULTS = {
    "method": "soft",
    "iou_threshold": 0.4,
    "min_score": 0.05,
    "sigma": 0.5,
    "max_count": 10,
    "per_class": True,
    "voting_threshold": 0.7,
}

# Just enough of CUDA to run nms.cu on CPU threads, one block at a time.
CUDA_ON_THREADS = """
#include <barrier>
#include <thread>
#include <vector>
#define THREADS 4
#define __global__
#define __device__
#define __launch_bounds__(n)
#define __shared__ static
struct dim3 { unsigned x; };
using cudaStream_t = void*;
static thread_local dim3 threadIdx, blockIdx;
static std::barrier<> meeting(THREADS);
static void __syncthreads() { meeting.arrive_and_wait(); }
template <class A, class B, class C>
int cudaLaunchKernel(void (*kernel)(A, B, C), dim3 grid, dim3 block, void** a, int, cudaStream_t) {
  for (unsigned b = 0; b < grid.x; ++b) {
    std::vector<std::jthread> threads;
    for (unsigned t = 0; t < block.x; ++t)
      threads.emplace_back([=] { threadIdx.x = t, blockIdx.x = b; kernel(*(A*)a[0], *(B*)a[1], *(C*)a[2]); });
  }
  return 0;
}
#include "nms.cu"
"""


@pytest.fixture(scope="module")
def emulated_library(tmp_path_factory):
    if not COMPILER:
        pytest.skip("needs a C++ compiler")
    path = tmp_path_factory.mktemp("cuda") / "nms.so"
    command = [COMPILER, "-std=c++20", "-shared", "-fPIC", "-pthread", f"-I{native.SOURCES}", "-xc++", "-", "-o", path]
    subprocess.run(command, input=CUDA_ON_THREADS, text=True, check=True)
    return ctypes.CDLL(str(path))


@pytest.fixture(params=["plain", "c++", "emulated cuda", pytest.param("cuda", marks=pytest.mark.gpu)])
def nms(request, monkeypatch):
    """`batched_nms` through one implementation, on and to the CPU."""
    device = torch.device("cuda:0" if request.param == "cuda" else "cpu")
    if request.param == "plain":
        monkeypatch.setattr(native, "cpu_library", lambda: None)
    elif request.param == "emulated cuda":
        library, call = request.getfixturevalue("emulated_library"), native.call
        monkeypatch.setattr(native, "cpu_library", lambda: library)
        monkeypatch.setattr(native, "call", lambda function, *args: call(function, *args, torch.empty_like(args[1]), 0))
    elif not COMPILER or (device.type == "cuda" and not native.nvcc()):
        pytest.skip("needs a compiler")
    else:
        assert nms_native.cuda_library(device) if device.type == "cuda" else native.cpu_library()
        monkeypatch.setattr(nms_native, "_race_on", lambda _: nms_native.select_on_gpu)

    def run(bounds, scores, labels=None, videos=None, **changes):
        zeros = torch.zeros(len(scores), dtype=torch.int64)
        inputs = (
            torch.as_tensor(zeros if part is None else part).to(device) for part in (bounds, scores, labels, videos)
        )
        results = batched_nms(*inputs, **DEFAULTS | changes)
        assert all(part.device == device for part in results)
        return [part.cpu() for part in results]

    return run


def test_matches_actionformer_with_all_cases_shuffled_into_one_batch(nms, shared):
    cases, sizes = np.load(shared / "parity/nms/cases.npz"), (0, 1, 50, 3000)

    def joined(prefix):
        columns = [
            np.concatenate([cases[f"n{n}/{prefix}{key}"] for n in sizes]) for key in ("segments", "scores", "labels")
        ]
        return [*columns, np.repeat(sizes, [len(cases[f"n{n}/{prefix}scores"]) for n in sizes])]

    order = np.random.default_rng(0).permutation(sum(sizes))
    for name, case in json.loads((shared / "parity/nms/settings.json").read_text()).items():
        found = nms(
            *(column[order] for column in joined("")),
            method=case["nms_method"],
            iou_threshold=case["iou_threshold"],
            min_score=case["min_score"],
            sigma=case["nms_sigma"],
            max_count=case["max_seg_num"],
            per_class=case["multiclass_nms"],
            voting_threshold=case["voting_thresh"],
        )
        for ours, theirs, tolerance in zip(found, joined(f"{name}/"), (2e-3, 1e-6, 0, 0), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance, err_msg=name)


def group_by_group(rows, method, max_count, per_class):
    """Exhausts each group, then sorts and cuts, as ActionFormer does. Rows are (start, length, score, label, video)."""
    kept = []
    ranked = list(enumerate(sorted(rows, key=lambda row: -row[2])))
    for group in {(row[4], row[3] * per_class) for row in rows}:
        left = [(-row[2], rank, row) for rank, row in ranked if (row[4], row[3] * per_class) == group]
        left = [entry for entry in left if method == "soft" or -entry[0] > 0.25]
        while left:
            (score, rank, pick), *others = sorted(left)
            kept.append((pick[4], score, rank, pick))
            left = []
            for score, rank, row in others:
                overlap = max(min(pick[0] + pick[1], row[0] + row[1]) - max(pick[0], row[0]), 0)
                iou = overlap / (pick[1] + row[1] + 2e-6 - overlap)
                score *= math.exp(-iou * iou / 0.5) if method == "soft" else 1
                if -score >= 0.25 if method == "soft" else iou < 0.4:
                    left.append((score, rank, row))
    kept = [entry for video in range(3) for entry in sorted(entry for entry in kept if entry[0] == video)[:max_count]]
    return [(row[0], row[0] + row[1], -score, row[3], video) for video, score, _, row in kept]


ROW = st.tuples(*(st.integers(0, 6),) * 2, st.sampled_from([0.125, 0.25, 0.5, 1.0]), *(st.integers(0, 2),) * 2)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.differing_executors], max_examples=30)
@given(st.lists(ROW, max_size=40), st.sampled_from(["soft", "hard"]), st.sampled_from([0, 3, 2**70]), st.booleans())
def test_ties_and_empty_segments_follow_the_definition(nms, rows, method, max_count, per_class):
    table = torch.tensor(rows, dtype=torch.float64).view(-1, 5)
    rule = {"method": method, "max_count": max_count, "per_class": per_class}
    found = nms(table[:, :2].cumsum(1), table[:, 2], *table[:, 3:].long().T, min_score=0.25, voting_threshold=0, **rule)
    expected = torch.tensor(group_by_group(rows, **rule), dtype=torch.float64).view(-1, 5)
    torch.testing.assert_close(torch.column_stack(found), expected)


def test_voting_keeps_float64_precision_and_leaves_an_empty_segment_alone(nms):
    bounds = torch.tensor([[0.01, 1.01], [0.01, 0.81], [5, 5]], dtype=torch.float64) + 1e6
    found, scores, _, _ = nms(bounds, [0.5, 0.25, 0.125], method="hard", per_class=False)
    assert (found - 1e6).flatten().tolist() == pytest.approx([0.01, (0.5 * 1.01 + 0.2 * 0.81) / 0.7, 5, 5], abs=1e-8)
    assert scores.dtype == torch.float32


def test_a_float32_score_at_the_limit_is_not_over_it(nms):
    assert nms([[0.0, 1.0], [2.0, 3.0]], [0.1, 0.5], method="hard", min_score=0.1)[1].tolist() == [0.5]


def test_none_only_sorts():
    bounds, scores, videos = torch.ones(3, 2), torch.tensor([0.0, 1.0, 0.5]), torch.tensor([2, 7, 2])
    found = batched_nms(bounds, scores, torch.arange(3), videos, **DEFAULTS | {"method": "none", "max_count": 1})
    assert found[2].tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    ("bounds", "change", "message"),
    [
        ([[0, math.inf]], {}, "NaN or infinite"),
        ([[0, 1, 2]], {}, "shape"),
        ([[0, 1]], {"method": "gentle"}, "soft, hard or none"),
        ([[0, 1]], {"sigma": 0}, "positive sigma"),
    ],
)
def test_bad_arguments_are_explained(bounds, change, message):
    with pytest.raises(TadkitError, match=message):
        batched_nms(torch.tensor(bounds).float(), torch.ones(1), *torch.zeros(2, 1).long(), **DEFAULTS | change)


def test_without_a_compiler_there_is_one_notice_and_the_same_result(monkeypatch, tmp_path, caplog, request):
    inputs = torch.tensor([[0.0, 2.0], [1.0, 3.0]]), torch.tensor([0.5, 0.75]), *torch.zeros(2, 2).long()
    expected = batched_nms(*inputs, **DEFAULTS)
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))
    monkeypatch.setenv("CXX", str(tmp_path / "absent"))
    native.cpu_library.cache_clear()
    request.addfinalizer(native.cpu_library.cache_clear)
    caplog.clear()
    with caplog.at_level(logging.WARNING, "tadkit"):
        for _ in range(2):
            torch.testing.assert_close(batched_nms(*inputs, **DEFAULTS), expected)
    assert caplog.text.count("install a C++ compiler") == 1


@pytest.mark.skipif(not COMPILER, reason="needs a C++ compiler")
def test_the_cache_follows_the_source_and_survives_damage(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))
    monkeypatch.setattr(native, "SOURCES", tmp_path)
    for answer in (1, 2):
        (tmp_path / "answer.cpp").write_text(f'extern "C" int answer() {{ return {answer}; }}')
        assert native.load(["answer.cpp"]).answer() == answer
    for path in (tmp_path / "tadkit").iterdir():
        path.write_text("not a library")
    assert native.load(["answer.cpp"]).answer() == 2
    monkeypatch.setenv("CXX", str(tmp_path / "absent"))
    assert native.load(["answer.cpp"]).answer() == 2


def test_a_wrong_library_fails_its_check(monkeypatch):
    monkeypatch.setattr(native, "call", lambda *_: None)
    with pytest.raises(AssertionError):
        nms_native.verify(type("Library", (), {"nms": None}), torch.device("cpu"))


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def own_nvcc(monkeypatch, tmp_path):
    """The place of an nvcc that is found first, with no toolkit beside it. The cache is empty."""
    if os.name != "posix":
        pytest.skip("uses shell scripts")
    for name in ("CUDA_HOME", "CUDA_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    return tmp_path / "nvcc"


@pytest.mark.skipif(not (COMPILER and NVCC), reason="needs nvcc and a C++ compiler")
def test_the_cuda_source_builds_for_an_rtx_3090_through_a_wrapper_script(own_nvcc):
    script(own_nvcc, f'exec "{NVCC}" "$@"')
    assert nms_native.build_cuda(8, 6).nms


def test_a_failed_build_is_remembered_until_the_compiler_changes(own_nvcc):
    attempts = own_nvcc.with_name("attempts")

    def attempts_with(version):
        answer = f'[ "$1" = --version ] && echo release {version} && exit'
        script(own_nvcc, f'{answer}; printf x >> "{attempts}"; echo "error: no such card"; exit 1')
        with pytest.raises(native.BuildFailed, match="no such card"):
            nms_native.build_cuda(8, 6)
        return len(attempts.read_text())

    assert [attempts_with(version) for version in ("12.6", "12.6", "13.0", "13.0")] == [1, 1, 2, 2]
    native.forget_failures()
    assert attempts_with("13.0") == 3


@pytest.mark.parametrize("usable", [True, False])
def test_each_kind_of_problem_goes_to_the_side_that_was_faster(monkeypatch, usable):
    clock, sides = [0.0], []
    monkeypatch.setattr(nms_native, "time", SimpleNamespace(perf_counter=lambda: clock[0]))

    def on_cpu(bounds, scores, *_):
        clock[0] += len(scores) / 1000
        sides.append("cpu")
        return "picks"

    def on_gpu(*_):
        if not usable:
            return None
        clock[0] += 0.05 if "gpu" in sides else 10  # the first call builds it
        sides.append("gpu")
        return "picks"

    def last_sides(size, calls):
        for _ in range(calls):
            assert race(None, range(size), None, [0, size], Rule(True, 0.1, 0.0, 0.5, 5, 0.0)) == "picks"
        return set(sides[-5:])

    race = nms_native.Race(on_cpu, on_gpu)
    last_sides(100, 15)
    assert "gpu" not in sides
    assert (last_sides(100, 20), last_sides(2, 20)) == ({"gpu" if usable else "cpu"}, {"cpu"})
