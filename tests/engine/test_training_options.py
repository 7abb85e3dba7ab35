"""Listeners, and the settings that must reach the training."""

import json
import random

import numpy as np
import pytest
import torch

import tadkit
from tadkit.config import Config
from tadkit.config.identity import KEYS, affects
from tadkit.config.section import dotted
from tadkit.engine import runtime
from tadkit.engine.checkpoints import load_checkpoint
from tadkit.engine.training.trainer import Trainer


class Recorder(tadkit.Listener):
    def __init__(self, stop_after=None):
        self.heard, self.stop_after = [], stop_after

    def on_start(self, run):
        self.heard.append(("start", run.step, run.steps))

    def on_step(self, report):
        self.heard.append(("step", report.step, report.values["final_loss"]))

    def on_validation(self, report):
        self.heard.append(("validation", report.step, report.average_mAP))

    def should_stop(self):
        return self.heard[-1][:2] == self.stop_after

    def on_end(self):
        self.heard.append(("end",))


def weights_after(config, steps=3, **settings):
    trainer = Trainer(tadkit.load_config(config, settings))
    list(trainer.take_steps(steps))
    optimizer = trainer.stepper.optimizer
    return optimizer.model_state(optimizer.weights)


def test_a_listener_hears_what_the_history_records(config):
    listener = Recorder()
    run = tadkit.train(tadkit.load_config(config, {"train_cfg.val_every": 2}), print_freq=1, listeners=[listener])
    history = json.loads((run / "history.json").read_text())
    expected = [("step", row["step"], row["final_loss"]) for row in history["steps"]]
    expected += [("validation", row["step"], row["average_mAP"]) for row in history["validation"]]
    assert len(expected) == 14
    assert listener.heard == [("start", 0, 12), *sorted(expected, key=lambda each: each[1]), ("end",)]


@pytest.mark.parametrize("moment", [("step", 4), ("validation", 6)])
def test_a_listener_stops_a_run_that_can_then_be_resumed(config, moment):
    cfg, listener = tadkit.load_config(config, {"train_cfg.val_every": 2}), Recorder(moment)
    run = tadkit.train(cfg, listeners=[listener])
    progress = load_checkpoint(run).progress
    assert listener.heard[-2][:2] == moment and 3 * progress.epoch + progress.extra_steps == moment[1]
    resumed, whole = tadkit.train(cfg, resume=run), tadkit.train(cfg)
    torch.testing.assert_close(load_checkpoint(resumed).weights(), load_checkpoint(whole).weights(), atol=0, rtol=0)


def test_feature_noise_reaches_the_training(config):
    plain, again, noisy = (weights_after(config, **{"train_cfg.feature_noise": each}) for each in (0, 0, 1))
    name = "backbone.embd.0.conv.weight"
    assert torch.equal(plain[name], again[name]) and not torch.equal(plain[name], noisy[name])


def test_crop_overlap_gives_each_video_as_many_crops_as_windows_cover_it(config):
    settings = {"dataset.max_seq_len": 32, "loader.crop_overlap": 0.5, "loader.batch_size": 1}
    trainer = Trainer(tadkit.load_config(config, settings))
    windows = [len(range(0, length - 32, 16)) + 1 for length in trainer.dataset.lengths]
    drawn = [clip.video for step in range(trainer.steps_per_epoch) for clip in trainer.batches.clips(step)]
    assert np.bincount(drawn).tolist() == windows and trainer.steps == 4 * sum(windows)


def test_micro_batches_add_up_to_the_whole_batch(config):
    # AFSD's loss is a mean over clips, so splitting the batch changes nothing but the rounding.
    settings = {"model_name": "AFSD", "model.afsd.groups": 2, "model.afsd.contrastive_weight": 0, "opt.type": "SGD"}
    settings["train_cfg.bma.enabled"] = False
    start = weights_after(config, 0, **settings)
    whole, parts = (weights_after(config, **settings, **{"loader.micro_batches": each}) for each in (1, 2))
    torch.testing.assert_close(parts, whole, atol=1e-6, rtol=1e-5)
    assert max((whole[name] - start[name]).abs().max() for name in whole) > 1e-4
    with pytest.raises(tadkit.TadkitError, match="a multiple of 3"):
        weights_after(config, **{"loader.micro_batches": 3})


def test_a_rate_factor_of_0_freezes_and_the_longest_name_counts(config):
    factors = {"opt.rate_factors": {"backbone": 0, "backbone.stem": 0.1}}
    start, end = weights_after(config, 0), weights_after(config, **factors)
    moved = {".".join(name.split(".")[:2]) for name in start if not torch.equal(start[name], end[name])}
    assert {name for name in moved if name.startswith("backbone")} == {"backbone.stem"} and "cls_head.head" in moved
    with pytest.raises(tadkit.TadkitError, match=r"no parameter's name starts with 'back'\. Try backbone"):
        weights_after(config, **{"opt.rate_factors.back": 0})


def test_loading_a_model_leaves_the_process_alone(config, monkeypatch):
    run = tadkit.train(tadkit.load_config(config))
    monkeypatch.setattr(runtime, "_reuse_freed_memory", lambda: pytest.fail("the allocator was changed"))
    before = torch.get_rng_state(), random.getstate(), torch.get_num_threads()
    tadkit.load(run).predict(config.parent / "features/synthetic_000.npy", fps=30)
    assert torch.equal(before[0], torch.get_rng_state()) and before[1:] == (random.getstate(), torch.get_num_threads())


def test_the_table_of_keys_has_every_key_and_no_other(config):
    cfg = tadkit.load_config(config)
    keys = dotted(cfg.model_dump())
    assert all(affects(cfg, key) is not None for key in keys)
    known = {*keys, *Config.model_fields, "opt.rate_factors", "dataset.train_extractor"}
    assert {key for key in KEYS if not key.startswith(("dataset.pose.", "dataset.sensor."))} <= known


@pytest.mark.parametrize(("ckpt_freq", "epochs"), [(None, [4]), (1, [1, 2, 4])])
def test_checkpoints_that_were_asked_for_outlast_resuming(config, ckpt_freq, epochs):
    cfg = tadkit.load_config(config, {"train_cfg.keep_checkpoints": 1})
    run = tadkit.train(cfg, ckpt_freq=ckpt_freq, listeners=[Recorder(("step", 6))])
    tadkit.train(cfg, resume=run)
    assert sorted(path.name for path in run.glob("*.pth.tar")) == [f"epoch_{epoch:03d}.pth.tar" for epoch in epochs]
