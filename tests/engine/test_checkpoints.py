"""Checkpoints that are damaged, foreign or for other settings; and fine-tuning."""

import json
import os
import random

import numpy as np
import pytest
import torch

from tadkit.config import load_config
from tadkit.datasets import VideoDataset
from tadkit.engine.checkpoints import list_checkpoints, load_checkpoint
from tadkit.engine.scoring import evaluate_run
from tadkit.engine.training.step import Stepper
from tadkit.engine.training.trainer import Trainer, train
from tadkit.errors import TadkitError


@pytest.fixture
def checkpoint(config):
    return train(load_config(config, {"opt.early_stop_epochs": 1})) / "epoch_001.pth.tar"


def rewrite(path, **changes):
    content = {key: value for key, value in (torch.load(path) | changes).items() if value is not ...}
    torch.save(content, path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_bytes(b""), "cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "cut short"),
        (lambda path: path.write_text("<html>Not found</html>"), "not a checkpoint"),
        (lambda path: torch.save([1, 2], path), "not a checkpoint"),
        (lambda path: rewrite(path, state_dict_ema=...), "no EMA weights"),
        (lambda path: rewrite(path, state_dict_ema={"a": torch.tensor(torch.nan)}), "not finite"),
        (lambda path: rewrite(path, format_version=3), "Upgrade tadkit"),
        (lambda path: rewrite(path, classes=["one"]), "class names"),
        (lambda path: rewrite(path, config={"opt": 3}), "dataset"),
    ],
)
def test_a_bad_checkpoint_is_named_with_its_cause(config, checkpoint, cli, damage, cause):
    damage(checkpoint)
    status, _, error = cli("eval", config, checkpoint)
    assert status == 1 and str(checkpoint) in error and cause in error


def test_randomly_damaged_checkpoints_load_or_are_refused(config, checkpoint):
    whole, rng, cfg, refused = checkpoint.read_bytes(), random.Random(0), load_config(config), 0
    for n in range(25):
        data = bytearray(whole)
        for _ in range(3):
            data[rng.randrange(len(data) // 3)] = rng.randrange(256)
        (path := checkpoint.with_name(f"{n}.pth.tar")).write_bytes(data)
        try:
            Trainer(cfg, load_checkpoint(path))
        except TadkitError as error:
            refused += str(path) in str(error)
    assert refused > 10


def test_loading_runs_no_code(config, checkpoint, cli):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(config.parent / "made"),)

    rewrite(checkpoint, scheduler=MakesFolder())
    assert "could run code" in cli("eval", config, checkpoint)[2]
    assert not (config.parent / "made").exists()


@pytest.mark.parametrize(
    ("setting", "line"),
    [
        ("model.head_dim=16", "model.head_dim: 8 -> 16"),
        ("model.n_head=1", "model.n_head: 2 -> 1"),
        ("dataset.feat_stride=5", "feat_stride: 4 -> 5"),
        ("train_cfg.droppath=0", "drop_path_attn.scale: [1, 8, 1] -> absent"),
    ],
)
def test_other_settings_are_refused_with_what_differs(config, checkpoint, cli, setting, line):
    assert line in cli("eval", config, checkpoint, "--set", setting)[2]
    assert line in cli("train", config, "--resume", checkpoint, "--set", setting)[2]


def test_actionformers_checkpoints_are_compared_by_shape(config, checkpoint, cli):
    rewrite(checkpoint, format_version=..., config=..., classes=...)
    assert "[8, 8, 3] -> [16, 8, 3]" in cli("eval", config, checkpoint, "--set", "model.head_dim=16")[2]


def test_the_last_checkpoint_is_found_by_number(tmp_path):
    names = ["epoch_999", "epoch_999_step_000002", "epoch_1000"]
    for name in [*names, "model_best", "epoch_999 copy"]:
        (tmp_path / f"{name}.pth.tar").touch()
    assert [path.name for path in list_checkpoints(tmp_path)] == [f"{name}.pth.tar" for name in names]


def test_fine_tuning_keeps_the_weights_and_the_rows_of_known_classes(config, checkpoint):
    old = load_checkpoint(checkpoint)
    classes = ["new", *reversed(old.classes)]
    settings = {"dataset.classes": classes, "dataset.num_classes": 5, "train_cfg.init_from": str(checkpoint)}
    new, before = Trainer(load_config(config, settings)).stepper.detector.state_dict(), old.weights()
    for name, value in new.items():
        assert torch.equal(value[1:].flip(0) if "cls_head.cls_head" in name else value, before[name])
    with pytest.raises(TadkitError, match="head_dim: 8 -> 16"):
        Trainer(load_config(config, settings | {"model.head_dim": 16}))


def test_a_short_run_is_scored_on_weights_that_have_learned(config):
    def score(warmup):
        settings = {"opt.epochs": 50, "opt.learning_rate": 0.02, "train_cfg.bma.enabled": False}
        cfg = load_config(config, settings | {"train_cfg.ema_warmup": warmup, "train_cfg.dropout": 0})
        return evaluate_run(cfg, train(cfg)).average_mAP

    assert score(True) > max(0.5, score(False) + 0.3)


def test_the_threshold_with_the_best_f1_is_stored(config):
    run = train(load_config(config, {"opt.epochs": 20, "train_cfg.val_every": 100}))
    assert 0.01 < load_checkpoint(run).threshold < 0.9
    validated = json.loads((run / "history.json").read_text())["validation"][-1]["average_mAP"]
    assert evaluate_run(load_config(config), run).average_mAP == pytest.approx(validated)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--set", "loader.batch_size=13"], "only 12 clips"),
        (["--set", "output_folder=/dev/null/runs"], "cannot be made"),
        (["--resume", "nowhere"], "no such checkpoint"),
        (["--set", "dataset.json_file=data/thumos/thumos14.json"], "data/README.md"),
    ],
)
def test_impossible_runs_are_explained(config, cli, words, cause):
    status, _, error = cli("train", config, *words)
    assert status == 1 and cause in error


def test_running_out_of_gpu_memory_is_explained(config, cli, monkeypatch):
    def exhaust(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(Stepper, "__call__", exhaust)
    assert "ran out of memory. Raise loader.micro_batches" in cli("train", config)[2]


def test_validation_features_of_another_stride_are_refused(config, checkpoint, cli):
    for video in VideoDataset(load_config(config), ["validation"], training=False).videos:
        np.save(video.name, video.read()[::4])
    assert "stride of 16" in cli("eval", config, checkpoint)[2]
    assert "stride of 16" in cli("train", config, "--set", "train_cfg.val_every=1")[2]


def test_eval_notices_training_videos_and_renamed_classes(config, checkpoint, cli):
    assert "trained on 12 of these videos" in cli("eval", config, checkpoint, "--set", "val_split=training")[2]
    assert json.loads(checkpoint.with_name("metrics.json").read_text())["protocol"]["training_videos_scored"] == 12
    annotations = config.with_name("annotations.json")
    annotations.write_text(annotations.read_text().replace("class_3", "jump"))
    assert "does not know the annotated classes jump" in cli("eval", config, checkpoint)[2]


def test_training_says_at_once_if_scoring_will_fail(config, cli):
    status, _, notices = cli("train", config, "--set", "test_cfg.ext_score_file=absent.json", "opt.early_stop_epochs=1")
    assert status == 0 and notices.index("absent.json") < notices.index("Training on")
