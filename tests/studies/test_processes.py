"""Real worker processes: faults, signals and two commands at once."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest
import torch
from studies.toy_jobs import ToyJob

from tadkit.config import load_config
from tadkit.engine.checkpoints import load_checkpoint
from tadkit.engine.processes import caught_signals
from tadkit.engine.training.trainer import train
from tadkit.studies.workers import Workers

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")


def test_a_worker_lives_on_and_is_replaced_only_after_a_crash(tmp_path):
    actions = ["work", "refuse", "work", "die", "work", "crash"]
    with Workers(["cpu"]) as workers:
        outcomes = workers.run(ToyJob(action, tmp_path / action) for action in actions)
        first, refused, second, died, third, crashed = (outcome for _, outcome in outcomes)
    assert first.result == second.result != third.result
    assert (first.error, third.error, first.warnings) == (None, None, ["a flaw"])
    assert (refused.error, crashed.error) == ("bad input", "RuntimeError: a fault")
    assert "its process died" in died.error
    assert "Traceback" in (tmp_path / "crash").read_text()


def test_a_second_command_waits_and_then_resumes_the_run_that_the_first_leaves(write_study, folder):
    path, started = write_study(set={"opt.epochs": 50}), []

    def start():
        words = [sys.executable, "-m", "tadkit", "study", path, "--out", "out", "--devices", "cpu"]
        with caught_signals():  # or a test run in the background would pass on that Ctrl-C is ignored
            started.append(subprocess.Popen(words, stderr=subprocess.PIPE, text=True, start_new_session=True))
        return started[-1]

    try:
        first = start()
        while not list(folder.glob("out/runs/*/epoch_*.pth.tar")):
            assert first.poll() is None, first.stderr.read()
            time.sleep(0.005)
        os.killpg(first.pid, signal.SIGSTOP)
        second = start()
        assert any("Another study is running" in line for line in second.stderr)
        os.killpg(first.pid, signal.SIGINT)  # as Ctrl-C does
        os.killpg(first.pid, signal.SIGCONT)
        errors = [process.communicate(timeout=300)[1] for process in started]
    finally:
        for process in started:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert (first.returncode, second.returncode) == (130, 0), errors
    assert "The same command continues" in errors[0] and "Traceback" not in errors[0]
    (log,), (checkpoint,) = folder.glob("out/logs/*"), folder.glob("out/runs/*/*.pth.tar")
    assert log.read_text().count("Resuming") == 1
    unbroken = train(load_config("toy.yaml", {"opt.epochs": 50, "init_rand_seed": 1}))
    torch.testing.assert_close(load_checkpoint(checkpoint).weights(), load_checkpoint(unbroken).weights())
