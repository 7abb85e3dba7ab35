"""The step head, BMA on it, and ensembles."""

import numpy as np
import pytest
import torch
from scipy.stats import wasserstein_distance
from tiny import CLASSES, DETECTORS, tiny_config, write_tiny_data

import tadkit
from tadkit import testing
from tadkit.datasets.batching import example_batch
from tadkit.engine.checkpoints import load_checkpoint
from tadkit.modeling.detectors import build_detector
from tadkit.modeling.objective import Objective
from tadkit.modeling.step_head import covered_share
from tadkit.ops.packing import pyramid

HEAD = {"train_cfg.bma.enabled": True, "train_cfg.bma.source": "head"}
TOGETHER = {"model.members": 2, "model.step_head": True}


def objective_and_batch(name, overrides):
    cfg = tiny_config(name, overrides=overrides)
    torch.manual_seed(0)
    objective = Objective(build_detector(cfg), cfg).eval()
    return objective, example_batch(cfg, objective.detector.packing)


def test_the_target_is_the_share_of_each_step_that_is_covered():
    objective, batch = objective_and_batch("FCOS", {})
    steps = pyramid(batch, objective.detector.packing)[0]
    shares, _ = steps.unpack(covered_share(batch, steps, CLASSES))
    for clip, length in enumerate(batch.lengths.tolist()):
        instants, expected = (np.arange(1000 * length) + 0.5) / 1000 - 0.5, np.zeros((length, CLASSES))
        for (start, end), label in zip(batch.segments[clip].tolist(), batch.labels[clip], strict=True):
            expected[:, label] += ((start < instants) & (instants < end)).reshape(length, -1).mean(axis=1)
        np.testing.assert_allclose(shares[clip, :length], expected, atol=2e-3)


def test_transport_compares_each_classs_edges_with_its_own_boundaries():
    objective, batch = objective_and_batch("FCOS", HEAD | {"train_cfg.bma.loss": "exact", "train_cfg.bma.weight": 1})
    features, levels = objective.detector.pyramid_features(objective.detector(batch))
    trajectories, _ = levels[0].unpack(objective.extra_losses[0]["bma"].head(features, levels).sigmoid().detach())
    costs = []
    for clip, length in enumerate(batch.lengths.tolist()):
        steps = np.arange(length)
        for bounds, label in zip(batch.segments[clip].numpy(), batch.labels[clip], strict=True):  # one for each class
            rise = np.diff(trajectories[clip, :length, label], prepend=trajectories[clip, 0, label])
            for response, boundary in zip((rise, -rise), bounds, strict=True):
                target = np.exp(-0.5 * (steps - np.round(boundary)) ** 2)
                costs.append(wasserstein_distance(steps, steps, response.clip(0) + 1e-6, target) / length)
    assert objective(batch)["bma_loss"].item() == pytest.approx(2 * np.mean(costs), rel=1e-3)


@pytest.mark.parametrize("name", DETECTORS)
def test_the_heads_two_losses_are_separate_and_leave_the_model_as_it_is(name):
    plain, batch = objective_and_batch(name, {})
    terms = {}
    for weight, head_weight in ((0, 1), (0.5, 0), (0.5, 2)):
        objective, _ = objective_and_batch(
            name, HEAD | {"train_cfg.bma.weight": weight, "train_cfg.bma.head_weight": head_weight}
        )
        torch.testing.assert_close(objective.detector.state_dict(), plain.detector.state_dict(), atol=0, rtol=0)
        values = objective(batch)
        terms[weight, head_weight] = extra = values["final_loss"] - values["detection_loss"]
        assert torch.autograd.grad(extra, next(objective.detector.parameters()))[0].any()
    torch.testing.assert_close(terms[0.5, 2], terms[0.5, 0] + 2 * terms[0, 1], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("check", testing.CHECKS)
@pytest.mark.parametrize("name", ["LocPointTransformer", "TriDet"])
def test_an_ensemble_with_a_step_head_keeps_the_contract(name, check):
    check(tiny_config(name, overrides=TOGETHER | HEAD))


@pytest.mark.parametrize("name", DETECTORS)
def test_an_ensembles_scores_are_the_mean_of_its_members(name):
    objective, batch = objective_and_batch(name, TOGETHER)
    ensemble = objective.detector
    together, apart = ensemble.decode(ensemble(batch)), [each.decode(each(batch)) for each in ensemble.members]
    apart = [each.scores.view(len(together.scores), -1, CLASSES).sum(dim=1) for each in apart]
    assert not torch.equal(*apart)
    torch.testing.assert_close(together.scores, (apart[0] + apart[1]) / 2)


def test_an_ensemble_with_bmas_own_heads_resumes_exactly_and_is_fine_tuned(tmp_path):
    write_tiny_data(tmp_path)
    settings = HEAD | {"model.members": 2, "opt.epochs": 1, "opt.warmup_epochs": 1, "train_cfg.feature_noise": 1}
    cfg = tiny_config("LocPointTransformer", tmp_path, settings)
    run = tadkit.train(cfg, ckpt_freq=1)
    resumed = tadkit.train(cfg, resume=run / "epoch_001.pth.tar", output="resumed")
    whole = load_checkpoint(run).weights(with_losses=True)
    torch.testing.assert_close(load_checkpoint(resumed).weights(with_losses=True), whole, atol=0, rtol=0)
    frozen = {"train_cfg.init_from": run, "opt.rate_factors.backbone": 0}
    tuned = load_checkpoint(tadkit.train(tiny_config("LocPointTransformer", tmp_path, settings | frozen))).weights()
    assert {name.split(".")[2] for name in tuned if not torch.equal(tuned[name], whole[name])} == {
        "neck",
        "cls_head",
        "reg_head",
    }
