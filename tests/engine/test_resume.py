"""Nothing is lost when a run is stopped, and nothing changes when it continues."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tadkit.config import load_config
from tadkit.engine.checkpoints import find_checkpoint, list_checkpoints, load_checkpoint
from tadkit.engine.processes import Interrupted
from tadkit.engine.training.run import open_run
from tadkit.engine.training.step import Stepper
from tadkit.engine.training.trainer import train
from tadkit.errors import TadkitError


def assert_same_bits(first, second):
    first, second = torch.load(find_checkpoint(first)), torch.load(find_checkpoint(second))
    for key in ("state_dict", "state_dict_ema", "carried"):
        torch.testing.assert_close(first[key], second[key], rtol=0, atol=0)
    torch.testing.assert_close(first["optimizer"]["state"], second["optimizer"]["state"], rtol=0, atol=0)


def before_step(monkeypatch, number, action):
    take = Stepper.__call__

    def patched(self, batch, step, part=0):
        return take(self, (action(batch) or batch) if step == number else batch, step, part)

    monkeypatch.setattr(Stepper, "__call__", patched)


def names(folder):
    return [path.name.removesuffix(".pth.tar") for path in list_checkpoints(folder)]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("settings", [{}, {"opt.type": "SGD", "runtime.precision": "bfloat16"}])
def test_a_signal_saves_and_the_run_ends_with_the_same_bits(config, monkeypatch, number, settings):
    cfg = load_config(config, settings)
    alone = train(cfg, print_freq=1)
    with monkeypatch.context() as patch, pytest.raises(Interrupted, match="--resume"):
        before_step(patch, 4, lambda _: os.kill(os.getpid(), number))
        train(cfg, output="stopped", print_freq=1)
    folder = Path(cfg.output_folder, "run_stopped")
    assert names(folder) == ["epoch_001_step_000002"]

    assert train(cfg, resume=folder, print_freq=1) == folder
    assert names(folder) == ["epoch_004"]
    assert_same_bits(alone, folder)
    assert (alone / "history.json").read_text() == (folder / "history.json").read_text()


def test_logging_validation_and_caching_do_not_change_training(config):
    plain = train(load_config(config, {"runtime.cache_features": False}), print_freq=100)
    watched = train(load_config(config, {"train_cfg.val_every": 3}), print_freq=1, ckpt_freq=1)
    assert_same_bits(plain, watched)
    history = json.loads((watched / "history.json").read_text())
    assert [row["epoch"] for row in history["validation"]] == [3, 4]
    assert all(row["bma_marginal_error"] >= 0 and row["bma_loss"] > 0 for row in history["steps"])
    assert sum(row.get("bma_gradient_ratio", 0) > 0 for row in history["steps"]) == 6


def test_kills_at_random_moments(tmp_path):
    script = Path(__file__).parents[2] / "benchmarks/kill_and_resume.py"
    result = subprocess.run([sys.executable, script, "--kills", "4"], capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "4 of 4" in result.stdout


def test_no_run_overwrites_another(config):
    cfg = load_config(config)
    first = train(cfg, output="a", ckpt_freq=2)
    with pytest.raises(TadkitError, match="this run exists"):
        train(cfg, output="a")
    with pytest.raises(TadkitError, match="would overwrite later checkpoints"):
        train(cfg, resume=first / "epoch_002.pth.tar")
    with open_run(first, cfg), pytest.raises(TadkitError, match="another process"):
        train(load_config(config, {"opt.early_stop_epochs": 5}), resume=first)
    branch = train(cfg, resume=first / "epoch_002.pth.tar", output="b")
    assert branch != first
    assert_same_bits(first, branch)
    assert train(cfg) != train(cfg)  # usually within one second


def test_a_full_disk_keeps_the_last_checkpoint(config, cli):
    run = train(load_config(config, {"opt.early_stop_epochs": 1}))
    good = (run / "epoch_001.pth.tar").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(good) // 2, limits[1]))
    try:
        status, _, error = cli("train", config, "--resume", run, "-c", 1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1 and "epoch_002.pth.tar: cannot be written" in error
    assert names(run) == ["epoch_001"] and (run / "epoch_001.pth.tar").read_bytes() == good
    assert not list(run.glob(".partial*"))


def test_a_loss_that_is_not_finite_stops_the_run(config, cli, monkeypatch):
    before_step(monkeypatch, 7, lambda batch: batch._replace(features=batch.features * torch.inf))
    status, _, error = cli("train", config, "--output", "x", "-c", 1)
    assert status == 1 and "step 8: not finite: cls_loss" in error
    assert error.partition("on the videos")[2].count(",") >= 3  # the batch's four
    run = config.parent / "ckpt/tiny_x"
    assert names(run) == ["epoch_001", "epoch_002"]
    assert all(value.isfinite().all() for value in load_checkpoint(run).weights(ema=False).values())


def test_a_run_continues_in_its_folder_only_with_its_own_settings(config, cli):
    run = train(load_config(config, {"opt.early_stop_epochs": 2, "loader.batch_size": 2}), print_freq=1)
    record = {name: (run / name).read_text() for name in ("config.yaml", "history.json")}
    assert "loader.batch_size: 2 -> 4" in cli("train", config, "--resume", run)[2]
    assert "already had all 1 epochs" in cli("train", run, "--resume", run, "--set", "opt.early_stop_epochs=1")[2]
    assert cli("train", config, "--resume", run, "--output", "branch")[0] == 0
    assert record == {name: (run / name).read_text() for name in record}
    assert cli("train", run, "--resume", run, "--set", "opt.early_stop_epochs=3")[0] == 0
    assert names(run) == ["epoch_002", "epoch_003"]


def test_tensorboard_reads_the_values_of_the_history(config):
    run = train(load_config(config), print_freq=5)
    events = EventAccumulator(str(run / "logs")).Reload()
    rows = json.loads((run / "history.json").read_text())["steps"]
    for name in ("final_loss", "bma_loss", "learning_rate"):
        assert [event.step for event in events.Scalars(f"train/{name}")] == [5, 10, 12]
        assert [event.value for event in events.Scalars(f"train/{name}")] == pytest.approx([row[name] for row in rows])


def test_a_runs_config_moves_with_its_project_and_keeps_names_as_text(config, tmp_path_factory):
    classes = ["1e3", "no", "007", "a: b"]
    annotations = config.with_name("annotations.json")
    text = annotations.read_text()
    for n, name in enumerate(classes):
        text = text.replace(f"class_{n}", name)
    annotations.write_text(text)
    train(load_config(config, {"dataset.classes": classes, "opt.early_stop_epochs": 1}), output="a")
    copy = shutil.copytree(config.parent, tmp_path_factory.mktemp("other") / "project")
    cfg = load_config(copy / "ckpt/run_a")
    assert cfg.dataset.classes == classes
    assert (cfg.dataset.feat_folder, cfg.output_folder) == (str(copy / "features"), str(copy / "ckpt"))
