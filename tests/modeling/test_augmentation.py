import pytest
import torch
from tiny import tiny_config

from tadkit import testing
from tadkit.datasets.batching import example_batch
from tadkit.engine.training.step import Stepper
from tadkit.modeling.augmentation import with_speed
from tadkit.modeling.detectors import build_detector
from tadkit.modeling.objective import Objective
from tadkit.ops.packing import pyramid


@pytest.fixture
def clock():
    """A batch whose every channel holds the step's number, and its level 0."""
    cfg = tiny_config("FCOS")
    packing = build_detector(cfg).packing
    batch = example_batch(cfg, packing, (90, 50, 1))
    steps = pyramid(batch, packing)[0]
    return batch._replace(features=(steps.position[:, None] * steps.keep).expand_as(batch.features)), steps


def test_segments_move_with_the_rows_at_any_speed(clock):
    (batch, steps), slopes = clock, []
    for seed in range(50):
        torch.manual_seed(seed)
        changed = with_speed(batch, steps, 1.5, 0.5)
        assert not changed.features[steps.position >= changed.lengths[steps.clip]].any()
        for clip in range(2):
            old_steps = changed.features[batch.starts[clip] :][: changed.lengths[clip], 0]
            slopes.append(slope := float(old_steps[-2] - old_steps[1]) / (len(old_steps) - 3))
            shown = old_steps[1] + slope * (torch.tensor([-0.5, len(old_steps) - 0.5]) - 1)
            expected = batch.segments[clip].clamp(*shown)
            kept = expected.diff()[:, 0] >= 0.5 * batch.segments[clip].diff()[:, 0]
            assert torch.equal(changed.labels[clip] >= 0, kept)
            torch.testing.assert_close(old_steps[1] + slope * (changed.segments[clip] - 1), expected, atol=0.01, rtol=0)
    assert 1 / 1.5 <= min(slopes) < 0.75 and 1.35 < max(slopes) <= 1.5


def test_the_setting_reaches_the_loss_and_keeps_the_step_static():
    losses = []
    for overrides in ({}, {"train_cfg.speed_change": 1.4}):
        cfg = tiny_config("FCOS", overrides=overrides)
        torch.manual_seed(0)
        objective = Objective(build_detector(cfg), cfg)
        losses.append(objective(example_batch(cfg, objective.detector.packing))["final_loss"])
    assert losses[0] != losses[1]
    testing.check_static_step(cfg)


def test_stacked_rows_stay_evenly_spaced_in_time(clock):
    batch, steps = clock
    rows = (4 * steps.position[:, None] + torch.arange(4.0)) * steps.keep
    torch.manual_seed(1)
    changed = with_speed(batch._replace(features=rows), steps, 2.0, 0.5, stacked=4)
    times = changed.features[: changed.lengths[0]].flatten()[2:-2]
    slope = times.diff().mean()
    assert abs(slope - 1) > 0.01
    torch.testing.assert_close(times.diff(), slope.expand(len(times) - 1), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("step", "as_without"), [(0, False), (70, False), (80, True)])
def test_faded_augmentation_leaves_the_batch_as_it_is(step, as_without):
    schedule = {"opt.epochs": 9, "opt.warmup_epochs": 1, "train_cfg.droppath": 0}
    faded = {"train_cfg.speed_change": 1.4, "train_cfg.feature_noise": 1, "train_cfg.fade_augmentation": True}
    losses = []
    for overrides in (schedule, schedule | faded):
        cfg = tiny_config("FCOS", overrides=overrides)
        torch.manual_seed(0)
        stepper = Stepper(build_detector(cfg), cfg, torch.device("cpu"), steps_per_epoch=10)
        losses.append(stepper(example_batch(cfg, stepper.detector.packing), step))
    assert torch.allclose(*losses) == as_without
