"""Each check passes here, as far as a CPU can run it, and fails once a fault is planted in what it checks."""

import getpass
import os
from pathlib import Path

import pytest
import torch
from doctor import planted_checks
from recorded_graphs import RecordedGraph, use_recorded_graphs

from tadkit import doctor
from tadkit.doctor import fast_training, machine, running
from tadkit.doctor.checks import CHECKS
from tadkit.doctor.examples import DETECTORS, small_config
from tadkit.doctor.running import Check, run_check, run_checks
from tadkit.engine.inference.predictor import Predictor
from tadkit.engine.training import cuda_graphs, step
from tadkit.engine.training.step import Stepper
from tadkit.ops.nms import build, compiled
from tadkit.ops.packing import Batch
from tadkit.ops.transport import plain as plain_solver

CPU = torch.device("cpu")
BY_NAME = {check.name: check for check in CHECKS}


def result_of(name):
    """Whether or not it applies to a CPU."""
    return run_check(BY_NAME[name]._replace(needs=()), CPU)


def spoil(monkeypatch, owner, name, change):
    """From now on, `change` edits what the function gives."""
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **options: change(real(*args, **options)))


def assert_notices(name, plant, words):
    healthy = result_of(name)
    assert healthy.status == "pass", healthy.detail
    plant()
    faulty = result_of(name)
    assert faulty.status == "FAIL" and words in faulty.detail, faulty.detail


def double_the_rate(monkeypatch):
    spoil(monkeypatch, step, "learning_rate", lambda rate: 2 * rate)


@pytest.mark.parametrize("name", [*(f"step-{name}" for name in DETECTORS), "adamw"])
def test_a_wrong_update(monkeypatch, name):
    assert_notices(name, lambda: double_the_rate(monkeypatch), "off by")


def test_wrong_numbers_in_bfloat16(monkeypatch):
    def zero_in_bfloat16(batch):
        return batch._replace(features=batch.features * (batch.features.dtype != torch.bfloat16))

    assert_notices("bfloat16", lambda: spoil(monkeypatch, Batch, "to", zero_in_bfloat16), "off by")


@pytest.mark.parametrize("name", DETECTORS)
def test_videos_that_leak_into_each_other(monkeypatch, name):
    real = Predictor._predict

    def leaking(self, batch, *rest):
        return real(self, batch._replace(features=batch.features + (len(batch.starts) - 1)), *rest)

    assert_notices(f"predict-{name}", lambda: monkeypatch.setattr(Predictor, "_predict", leaking), "video")


@pytest.mark.skipif(not build.cpp_compiler(), reason="needs a C++ compiler")
@pytest.mark.parametrize("name", ["nms-c++", "nms-cuda"])
def test_wrong_picks(monkeypatch, name):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 6))
    monkeypatch.setattr(compiled, "build_cuda", lambda *_: build.cpu_library())
    halved = lambda picks: picks._replace(scores=picks.scores / 2)  # noqa: E731
    assert_notices(name, lambda: spoil(monkeypatch, compiled, "run", halved), "not close")


def test_a_wrong_gradient_of_sinkhorn(monkeypatch):
    def negated(solution):
        return solution._replace(mu_gradient=-solution.mu_gradient)

    assert_notices("sinkhorn", lambda: spoil(monkeypatch, plain_solver, "solve", negated), "gradient")


def test_a_wrong_triton_kernel(monkeypatch):
    kernel = pytest.importorskip("tadkit.ops.transport.kernel")
    monkeypatch.setattr(kernel, "solve", lambda mu, *_: plain_solver.Solution.zeros(mu))
    assert "cost is off" in result_of("sinkhorn-triton").detail


def test_replays_that_do_nothing(monkeypatch):
    use_recorded_graphs(monkeypatch)
    monkeypatch.setattr(fast_training, "DETECTORS", ["actionformer"])
    assert_notices("graphs", lambda: monkeypatch.setattr(RecordedGraph, "replay", lambda _: None), "replay differed")


def test_random_numbers_that_a_failed_capture_has_used_up(monkeypatch):
    use_recorded_graphs(monkeypatch)
    drawing = lambda _: torch.rand(1)  # noqa: E731
    assert_notices("graphs-recovery", lambda: monkeypatch.setattr(cuda_graphs._SavedState, "restore", drawing), "off")


def test_a_compiler_that_fails_or_is_wrong(monkeypatch):
    def use(compiler):
        monkeypatch.setattr(torch, "compile", lambda function, **_: lambda *args: compiler(function(*args)))

    use(lambda result: result)
    assert_notices("compile", lambda: use(lambda result: result.flip(1)), "off by")
    use(lambda result: 1 / 0)
    assert "division by zero" in result_of("compile").detail


def test_a_timed_step_that_is_not_finite(monkeypatch):
    monkeypatch.setattr(fast_training, "load_config", lambda *_: small_config("actionformer", CPU))
    assert_notices("thumos14-step", lambda: spoil(monkeypatch, Stepper, "__call__", lambda x: x / 0), "not finite")


def test_the_report_goes_on_after_a_crash_and_names_no_folder(cli, monkeypatch):
    planted = [Check(name, getattr(planted_checks, name)) for name in ("dies", "names_a_file", "passes")]
    monkeypatch.setattr(doctor, "CHECKS", [*planted, BY_NAME["graphs"]])
    status, output, errors = cli("doctor", "--device", "cpu")
    assert status == 1 and "1 passed, 2 failed, 1 not applicable" in output
    for words in (torch.__version__, "exit status 3", "kernel.so", "all is well", "needs a CUDA GPU"):
        assert words in output
    assert str(Path.home()) not in output + errors


def test_a_check_that_hangs_is_ended(monkeypatch):
    monkeypatch.setattr(running, "_LIMIT_SECONDS", 0.1)
    monkeypatch.setattr(running, "_GRACE_SECONDS", 0)
    (result,) = run_checks([Check("hangs", planted_checks.hangs)], CPU)
    assert result.status == "FAIL" and "did not end" in result.detail


def test_the_exit_status_follows_the_device_too(cli, monkeypatch):
    monkeypatch.setattr(doctor, "run_checks", lambda checks, _: [run_check(check, CPU) for check in checks])
    monkeypatch.setattr(doctor, "why_gpu_is_idle", lambda: "torch is built without CUDA")
    assert cli("doctor", "sinkhorn", "--device", "cpu")[0] == 0
    for words, cause in ((["sinkhorn"], "without CUDA"), (["--device", "cuda:99"], "cannot be used")):
        status, output, _ = cli("doctor", *words)
        assert status == 1 and cause in output and "Python" in output
    assert "Did you mean 'sinkhorn'" in cli("doctor", "sinkorn")[2]


@pytest.mark.parametrize(
    ("home", "text", "expected"),
    [
        ("/home/ada", "/home/ada/my/a.cu:3: error: x", ".../a.cu:3: error: x"),
        ("/home/ada", "-I/lab/x/include '/tmp/torchinductor_ada'", ".../include '.../torchinductor_USER'"),
        (r"C:\Users\Ada King", r"no 'C:\\Users\\Ada King\\k.dll' in D:\lab\x.h", "no '.../k.dll' in .../x.h"),
        ("/", "adamw: see https://download.pytorch.org/whl/cu126, 1 / 2", None),
    ],
)
def test_paths_and_the_users_name_are_left_out(monkeypatch, home, text, expected):
    monkeypatch.setattr(os.path, "expanduser", lambda _: home)
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    assert machine.anonymous(text) == (expected or text)
