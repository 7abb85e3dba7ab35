"""`train --folds`."""

import json
import signal
from dataclasses import replace

import numpy as np
import pytest
import torch
from evaluation.builders import rows_of
from predict.builders import assert_same_events
from tiny import tiny_config, write_tiny_data

import tadkit
from tadkit.config import with_overrides
from tadkit.config.yaml_files import dump_yaml
from tadkit.engine.checkpoints import load_checkpoint
from tadkit.engine.training.trainer import Trainer
from tadkit.evaluation import read_detections, read_results
from tadkit.formats.annotations import write_annotations
from tadkit.structures import Segments

SHORT = {"opt.epochs": 6, "dataset.standardise": True, "model.step_head": True}


@pytest.fixture
def cfg(tmp_path):
    write_tiny_data(tmp_path)
    return tiny_config("LocPointTransformer", tmp_path, SHORT)


@pytest.mark.parametrize("members", [1, 2])
def test_each_video_is_scored_by_the_model_that_left_it_out(cfg, tmp_path, members, caplog):
    cfg = with_overrides(cfg, {"model.members": members}, "test")
    run = tadkit.train_folds(cfg, 2, ckpt_freq=0)
    joint, scored = load_checkpoint(run), rows_of(read_detections(run / "detections.json"))
    assert sorted(video for fold in joint.calibration.folds for video in fold) == sorted(joint.videos)
    assert len(joint.videos) == 6 and "too high" not in caplog.text
    for number, held_out in enumerate(joint.calibration.folds, 1):
        fold = load_checkpoint(run / f"fold_{number}")
        assert set(fold.videos) == set(joint.videos) - set(held_out)
        np.testing.assert_array_equal(fold.scaling, joint.scaling)
        tadkit.evaluate_run(fold.config, fold.path, out=tmp_path / str(number))
        alone = rows_of(read_detections(tmp_path / str(number) / "detections.json"))
        ours, theirs = (
            [(f"{r[0]} {r[3]}", *r[1:3], r[4]) for r in rows if r[0] in held_out] for rows in (scored, alone)
        )
        assert_same_events(ours, theirs)

    events, model = read_results(run).events, tadkit.load(run)
    assert (events.videos, events.folds, events.tuned_on_scored_videos) == (6, 2, True)
    assert model.validated and model.threshold == events.rules.threshold and model.config.model.members == 2 * members
    assert model.predict(tmp_path / "features/synthetic_000.npy", fps=30, threshold=0)
    assert tadkit.evaluate_run(tadkit.load_config(run / "config.yaml"), run).events == events
    assert tadkit.evaluate_run(cfg, run).events.videos == 2


def test_a_stopped_run_goes_on_to_the_same_model(cfg, tmp_path, cli, monkeypatch):
    (config := tmp_path / "config.yaml").write_text(dump_yaml(cfg.model_dump(mode="json")))
    status, out, _ = cli("train", config, "--folds", 2, "--output", "whole")
    assert status == 0 and "the one of 2 models that had not learned from it" in out
    report = Trainer._report_steps

    def stop_in_second_fold(self, unread):
        report(self, unread)
        if self.cfg.dataset.json_file.endswith("fold_2.json") and self.step == 3:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Trainer, "_report_steps", stop_in_second_fold)
    run = tmp_path / "runs/config_stopped"
    status, _, errors = cli("train", config, "--folds", 2, "--output", "stopped")
    assert status == 1 and f"--resume {run}\n" in errors
    assert "has 2 folds, not 3" in cli("train", config, "--folds", 3, "--resume", run)[2]
    assert cli("train", run / "config.yaml", "--resume", run)[0] == 0
    torch.testing.assert_close(load_checkpoint(run).weights(), load_checkpoint(run.with_name("config_whole")).weights())


def test_videos_without_labels_are_not_learned_as_background(cfg, tmp_path):
    truth = tadkit.datasets.read_annotations(tmp_path / "annotations.json")
    for video in truth.select(["validation"]).videos.values():
        truth.videos[video.id] = replace(video, segments=Segments())
    write_annotations(tmp_path / "annotations.json", truth)
    run = tadkit.train_folds(with_overrides(cfg, {"opt.epochs": 1}, "test"), 2)
    assert set(load_checkpoint(run).videos) == truth.select(["training"]).videos.keys()
    assert json.loads((run / "metrics.json").read_text())["events"]["videos"] == 4


@pytest.mark.parametrize("folds, message", [(1, "2 or more"), (7, "only 6"), (100, "members")])
def test_an_impossible_number_is_refused_before_anything_is_written(cfg, tmp_path, folds, message):
    with pytest.raises(tadkit.TadkitError, match=message):
        tadkit.train_folds(cfg, folds)
    assert not (tmp_path / "runs").exists()
