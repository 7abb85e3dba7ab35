"""Two real processes on gloo."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from tadkit.config import load_config, parse_overrides
from tadkit.engine.checkpoints import find_checkpoint, load_checkpoint
from tadkit.engine.scoring import evaluate_run
from tadkit.engine.training.trainer import train

TOOLS = Path(__file__).parents[2] / "tools"
TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=2",
]
# SGD, because Adam turns the rounding noise of a gradient that is really 0 into full steps. Three clips split unevenly.
NO_DROPOUT = ["train_cfg={dropout: 0, droppath: 0, loss_weight: -1, bma: {noise: 0, weight: 1}}", "opt.type=SGD"]
NO_DROPOUT += ["opt.learning_rate=0.1", "loader.batch_size=3", "train_cfg.val_every=2"]


def test_two_processes_train_and_score_like_one(config):
    cfg = load_config(config, parse_overrides(NO_DROPOUT))
    one, two = train(cfg, print_freq=1), config.parent / "ckpt/tiny_two"
    command = [*TORCHRUN, TOOLS / "train.py", config, "--output", "two", "-p", "1", "--set", *NO_DROPOUT]
    subprocess.run(command, check=True, timeout=300)
    for ema in (False, True):
        torch.testing.assert_close(*(load_checkpoint(run).weights(ema=ema) for run in (one, two)), atol=2e-5, rtol=0)
    histories = [json.loads((run / "history.json").read_text()) for run in (one, two)]
    for mine, other in zip(*(history["steps"] for history in histories), strict=True):
        del mine["bma_marginal_error"], other["bma_marginal_error"]  # a mean of the processes' means
        assert other == pytest.approx(mine, rel=1e-3)

    alone = evaluate_run(cfg, one, out=config.parent / "alone")
    shared = evaluate_run(cfg.model_copy(update={"devices": ["cpu", "cpu"]}), one, out=config.parent / "shared")
    assert shared.mAP == pytest.approx(alone.mAP)
    found = [
        json.loads((config.parent / name / "detections.json").read_text())["results"] for name in ("alone", "shared")
    ]
    assert {video: len(rows) for video, rows in found[0].items()} == {
        video: len(rows) for video, rows in found[1].items()
    }


@pytest.fixture
def job(config):
    """A long run on a `devices` list, once it is training."""
    settings = ["devices=[cpu, cpu]", "opt.epochs=100000"]
    command = [sys.executable, TOOLS / "train.py", config, "--output", "job", "-c", "1", "--set", *settings]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            deadline = time.monotonic() + 300
            while not (config.parent / "ckpt/tiny_job/epoch_001.pth.tar").exists():
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.skipif(sys.platform != "linux", reason="finds the workers in /proc")
def test_the_job_ends_with_an_error_if_a_process_dies(job):
    children = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
    workers = [int(pid) for pid in children if "spawn_main" in Path(f"/proc/{pid}/cmdline").read_text()]
    assert len(workers) == 2
    os.kill(workers[1], signal.SIGKILL)
    error = job.communicate(timeout=120)[1]
    assert job.returncode == 1 and "--resume" in error and "Traceback" not in error


def test_sigterm_stops_all_processes_at_one_step(job, config):
    job.terminate()
    error = job.communicate(timeout=120)[1]
    content = torch.load(find_checkpoint(config.parent / "ckpt/tiny_job"))
    assert f"stopped and saved at step {3 * content['epoch'] + content['extra_steps']}." in error
    assert job.returncode == 1 and "Traceback" not in error
