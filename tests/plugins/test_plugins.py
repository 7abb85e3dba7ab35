"""A user's own detector, backbone and loss, through every command."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from tiny import tiny_config, write_tiny_data

import tadkit
from tadkit import testing
from tadkit.config.yaml_files import dump_yaml
from tadkit.engine import precision
from tadkit.engine.checkpoints import load_checkpoint
from tadkit.engine.training.trainer import Trainer

MINE = Path(__file__).with_name("mine.py")
EXAMPLE = Path(__file__).parents[2] / "examples/plugin"
SHORT = {"opt.epochs": 2, "opt.warmup_epochs": 1}
UNTIDY = SHORT | {"model.backbone_type": "untidy", "train_cfg.probe.weight": 0.5}


@pytest.fixture
def data(tmp_path):
    tadkit.load_plugin(MINE)
    write_tiny_data(tmp_path)
    return tmp_path


def config(folder, overrides):
    return tiny_config("LocPointTransformer", folder, overrides)


def command(folder, *words, path=None):
    """In a new process, which has no plug-in loaded."""
    environment = os.environ.copy()
    if path:
        environment["PYTHONPATH"] = os.pathsep.join([str(path), environment.get("PYTHONPATH", "")])
    words = [sys.executable, "-P", "-m", "tadkit", *map(str, words)]
    return subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)


def test_the_example_runs_in_a_copy_and_an_edit_retrains_only_its_runs(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "copy")
    assert command(folder, "demo", "--set", "opt.epochs=1").returncode == 0
    missing = command(folder, "study", "study.yaml")
    assert missing.returncode == 1 and "--plugin" in missing.stderr and "Traceback" not in missing.stderr

    result = command(folder, "study", "study.yaml", "--plugin", "plugin.py")
    assert result.returncode == 0, result.stderr
    scores = {line.split()[0]: float(line.split()[1]) for line in result.stdout.splitlines()[2:5]}
    assert scores.keys() == {"baseline", "smoothness", "gated"} and len(set(scores.values())) == 3
    assert min(scores.values()) > 50

    with (folder / "plugin.py").open("a") as file:
        file.write("EDITED = True\n")
    table = command(folder, "study", "study.yaml", "--plugin", "plugin.py", "--table").stdout
    assert "2 of 6 runs have finished" in table and f"{scores['baseline']:.2f}" in table


@pytest.mark.parametrize("check", testing.CHECKS)
@pytest.mark.parametrize("overrides", [{"model_name": "Flat"}, {"model.backbone_type": "untidy"}], ids=str)
def test_the_contract_holds_for_a_plugin(data, check, overrides):
    check(config(data, overrides))


def test_the_contract_finds_a_leak_between_clips_and_a_dynamic_shape(data):
    with pytest.raises(AssertionError, match="depends on its batch"):
        testing.check_clips_are_independent(config(data, {"model_name": "Flat", "model.flat.masked": False}))
    with pytest.raises(AssertionError, match="CUDA graphs: index"):
        testing.check_static_step(config(data, {"train_cfg.selecting.weight": 1}))


def test_state_in_python_is_an_obstacle_to_graphs(data):
    with pytest.raises(AssertionError, match=r"CUDA graphs: Ramp\.steps"):
        testing.check_static_step(config(data, {"train_cfg.ramp.weight": 1}))


def test_a_loss_cannot_replace_another_term(data):
    with pytest.raises(tadkit.TadkitError, match="final_loss, which is taken"):
        testing.check_learning(config(data, {"train_cfg.final.weight": 1}))


def test_a_plugins_keys_are_typed_and_its_defaults_are_stored(data):
    assert config(data, {"model_name": "Flat"}).model_dump()["model"]["flat"] == {"hidden": 16, "masked": True}
    for overrides, message in (
        ({"model_name": "Flat", "model.flat.hidden": "wide"}, "model.flat.hidden: the value should be a valid integer"),
        ({"model_name": "Flat", "model.flat.hiden": 3}, "model.flat: unknown key 'hiden'. Did you mean 'hidden'"),
        ({"model_name": "Steep"}, "no detector 'Steep'.*--plugin"),
        ({"model.backbone_type": "os.path"}, "no backbone 'os.path'.*--plugin"),
        ({"train_cfg.other.weight": 1}, "unknown key 'other'.*--plugin"),
        ({"model_name": "FCOS", "model.fcos.groups": 4, "model.backbone_type": "untidy"}, "would do nothing"),
    ):
        with pytest.raises(tadkit.TadkitError, match=message):
            config(data, overrides)


@pytest.mark.parametrize("name", ["bma", "dropout", "probe", "two words"])
def test_a_name_that_is_taken_is_refused(data, name):
    with pytest.raises(tadkit.TadkitError, match="name"):
        tadkit.register_loss(name)(torch.nn.Identity)


def test_a_broken_plugin_is_named_with_its_line(tmp_path, cli):
    (tmp_path / "broken.py").write_text("x = 1\nprint(y)\n")
    assert "NameError in broken.py, line 2" in cli("check", "demo", "--plugin", tmp_path / "broken.py")[2]
    assert "no such plug-in file" in cli("check", "demo", "--plugin", tmp_path / "absent.py")[2]
    assert "No module named 'absent'" in cli("check", "demo", "--plugin", "absent")[2]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_batch_norm_and_frozen_unused_and_tied_parameters_train_and_resume(data, dtype):
    probe = {"train_cfg.probe.enabled": dtype == "float32"}
    cfg = config(data, UNTIDY | probe | {"runtime.precision": dtype, "train_cfg.val_every": 1})
    run = tadkit.train(cfg, ckpt_freq=1)
    first, last = (load_checkpoint(run, epoch).weights(ema=False, with_losses=True) for epoch in (1, 3))
    moved = {name for name in first if not torch.equal(first[name], last[name])}
    assert {"backbone.stem.0.norm.running_mean", "backbone.stem.0.norm.weight", "backbone.stem.0.tied.weight"} <= moved
    assert ("extra_losses.0.probe.layer.weight" in moved) == (dtype == "float32")
    assert not any("frozen" in name for name in moved) and last["backbone.stem.0.frozen.weight"].dtype == torch.float32

    resumed = tadkit.train(cfg, resume=run / "epoch_001.pth.tar", output="resumed")
    torch.testing.assert_close(load_checkpoint(resumed).weights(ema=False, with_losses=True), last, atol=0, rtol=0)
    validated = json.loads((run / "history.json").read_text())["validation"][-1]["average_mAP"]
    assert tadkit.evaluate_run(cfg, run).average_mAP == validated


def test_a_plugin_that_fails_in_bfloat16_trains_in_float32_by_default(data, monkeypatch, caplog):
    monkeypatch.setattr(precision, "has_bfloat16", lambda device: True)
    monkeypatch.setattr(precision, "_BFLOAT16_FROM_PARAMETERS", 0)
    assert Trainer(config(data, {"model.backbone_type": "untidy"})).stepper.dtype == torch.bfloat16
    assert Trainer(config(data, UNTIDY)).stepper.dtype == torch.float32
    assert "a plug-in fails in bfloat16" in caplog.text


def test_plugins_reach_every_process_and_a_checkpoint_only_names_them(data):
    cfg = config(data, UNTIDY | {"devices": ["cpu", "cpu"]})
    (data / "mine.yaml").write_text(dump_yaml(cfg.model_dump(mode="json")))
    shutil.copy(MINE, data)
    trained = command(data, "train", "mine.yaml", "--output", "a", "--plugin", "mine.py")
    assert trained.returncode == 0 and "--plugin mine.py" in trained.stdout, trained.stderr

    predict = ("predict", "runs/mine_a", "features/synthetic_000.npy", "--fps", "30", "--threshold", "0")
    refused = command(data, *predict)  # although the file lies in the working directory
    assert refused.returncode == 1 and "'untidy' from the plug-in 'mine.py'. Pass that with --plugin" in refused.stderr

    installed = data / "site/mine-1.dist-info"
    installed.mkdir(parents=True)
    (installed / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[tadkit.plugins]\nmine = mine\n")
    shutil.copy(MINE, installed.parent)
    assert "class_" in command(data, *predict, path=installed.parent).stdout


def test_a_model_needs_no_plugin_for_the_loss_that_it_was_trained_with(data):
    run = tadkit.train(config(data, SHORT | {"train_cfg.probe.weight": 1}))
    assert "probe_mean" in json.loads((run / "history.json").read_text())["steps"][-1]
    assert "class_" in command(data, "predict", run, "features/synthetic_000.npy", "--fps", 30, "--threshold", 0).stdout


def test_a_plugin_backbone_is_exported(data, cli):
    pytest.importorskip("onnxscript")
    shallow = {"model.backbone_arch": [1, 0, 1], "model.regression_range": [[0, 6], [6, 999]]}
    run = tadkit.train(config(data, UNTIDY | shallow))
    status, _, errors = cli("export", run, "--out", data / "model.onnx")  # it compares the outputs itself
    assert status == 0, errors
