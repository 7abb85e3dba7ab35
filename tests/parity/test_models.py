"""Outputs, targets, losses, gradients and detections against those recorded from ActionFormer."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from clips import CPU, pack
from numpy.testing import assert_allclose, assert_array_equal

from tadkit.config import load_config
from tadkit.datasets import wrap_features
from tadkit.engine.checkpoints import load_checkpoint
from tadkit.engine.inference.predictor import Predictor
from tadkit.engine.runtime import own_device
from tadkit.engine.training.optimizer import snapshot
from tadkit.engine.training.step import Stepper
from tadkit.modeling.detectors import build_detector
from tadkit.structures import TimeGrid

VARIANTS = ["a_thumos", "b_anet", "c_fpn_relpe", "d_conv", "e_ego4d", "f_options"]
SHIFT_INVARIANT = ("attn.key.bias", "attn.key_norm.bias")  # their true gradient is 0


def load(shared, variant, ema, **overrides):
    folder = shared / "parity/models" / variant
    cfg = load_config(folder / "config.yaml", {"devices": "cpu", "train_cfg.ema_warmup": False, **overrides})
    checkpoint, detector = load_checkpoint(folder), build_detector(cfg)
    detector.load_state_dict(checkpoint.weights(ema=ema))
    return cfg, detector, checkpoint, np.load(folder / "reference.npz")


def recorded_batch(cfg, detector, arrays, prefix):
    segments = [(arrays[f"{prefix}/segments_{n}"], arrays[f"{prefix}/labels_{n}"]) for n in range(2)]
    return pack(cfg, detector, [arrays[f"{prefix}/feats_{n}"].T for n in range(2)], segments, cropped=True)


@pytest.mark.parametrize("variant", VARIANTS)
def test_training_pass(shared, variant):
    cfg, detector, _, reference = load(shared, variant, ema=False)
    batch = recorded_batch(cfg, detector, reference, "train")
    outputs = detector(batch)
    points, levels = outputs.points, range(len(cfg.model.regression_range))
    targets = detector.targets(outputs, batch)
    for video in range(2):
        ours = (points.clip == video) & points.valid
        valid = np.concatenate([reference[f"train/mask_{level}"][video] for level in levels]).astype(bool)
        for name in ("logits", "offsets"):
            expected = np.concatenate([reference[f"train/{name}_{level}"][video] for level in levels])[valid]
            assert_allclose(getattr(outputs, name)[ours].detach(), expected, atol=5e-5)
        described = torch.column_stack([points.position, detector.ranges[points.level], points.stride])
        assert_array_equal(described[ours], reference["train/points"][valid])
        assert_array_equal(targets.classes[ours], reference["train/cls_targets"][video][valid])
        positive = reference["train/positive"][video].astype(bool)
        assert_array_equal(targets.positive[ours], positive[valid])
        assert_allclose(
            targets.offsets[ours & targets.positive], reference["train/reg_targets"][video][positive], atol=1e-5
        )

    assert detector.normalizer == reference["train/normalizer_before"]
    terms = detector.loss(outputs, batch)
    for name, value in {**terms, "normalizer_after": detector.normalizer}.items():
        assert_allclose(value.item(), reference[f"train/{name}"], rtol=1e-5)
    terms["final_loss"].backward()
    norms = dict(zip(reference["train/grad_names"], reference["train/grad_norms"], strict=True))
    for name, parameter in detector.named_parameters():
        if not name.endswith(SHIFT_INVARIANT):
            assert_allclose(parameter.grad.norm(), norms[f"module.{name}"], rtol=1e-4, atol=1e-9, err_msg=name)
    gradients = [key for key in reference if key.startswith("grad/") and not key.endswith(SHIFT_INVARIANT)]
    assert len(gradients) >= 18
    for key in gradients:
        gradient = detector.get_parameter(key.removeprefix("grad/module.")).grad
        assert_allclose(gradient, reference[key], atol=1e-4 * np.abs(reference[key]).max(), err_msg=key)


@pytest.mark.parametrize("variant", VARIANTS)
def test_inference_in_one_batch(shared, variant):
    cfg, _, checkpoint, reference = load(shared, variant, ema=True, **{"dataset.force_upsampling": False})
    predictor = Predictor.load(checkpoint, cfg, [str(n) for n in range(cfg.dataset.num_classes)])
    names, detector = ["short", "equal", "long"], predictor.detector
    arrays = [reference[f"infer/{name}/feats"].T for name in names]
    batch = pack(cfg, detector, arrays)
    assert batch.padded.tolist() == [reference[f"infer/{name}/padded_length"] for name in names]
    outputs = detector(batch)
    for n, (x, level) in enumerate(zip(detector.backbone(batch, outputs.levels), outputs.levels, strict=True)):
        assert_allclose(x[(level.clip == 0) & level.valid].T, reference[f"infer/short/backbone_{n}"], atol=5e-5)

    videos = [wrap_features(array, cfg, fps=1) for array in arrays]
    for video, name in zip(videos, names, strict=True):
        keys = ("fps", "feat_stride", "feat_num_frames", "duration")
        video.grid = TimeGrid(*(float(reference[f"infer/{name}/{key}"]) for key in keys))
    detections = predictor.detect(videos, names)
    for n, name in enumerate(names):
        for level in range(len(cfg.model.regression_range)):
            ours = (outputs.points.clip == n) & (outputs.points.level == level) & outputs.points.valid
            assert_allclose(outputs.logits[ours], reference[f"infer/{name}/logits_{level}"], atol=5e-5)
            assert_allclose(outputs.offsets[ours], reference[f"infer/{name}/offsets_{level}"], atol=5e-5)
        found = detections[detections.videos == n]
        assert_array_equal(found.labels, reference[f"infer/{name}/labels"])
        assert_allclose(found.scores, reference[f"infer/{name}/scores"], atol=1e-5)
        assert_allclose(found.bounds, reference[f"infer/{name}/segments"], atol=1e-3)


def test_what_padding_changes(shared):
    recorded = np.load(shared / "parity/padding.npz")
    cases = [key.split("/") for key in recorded if not key.endswith("feats")]
    assert len(cases) == 12
    for variant, length, padded in cases:
        cfg, detector, *_ = load(shared, variant, ema=True)
        detector.packing = replace(detector.packing, min_length=int(padded[1:]))
        outputs = detector.eval()(pack(cfg, detector, [recorded[f"{variant}/feats"].T[: int(length[1:])]]))
        rows = torch.cat([outputs.logits, outputs.offsets], dim=1)[outputs.points.valid]
        assert_allclose(rows.detach(), recorded[f"{variant}/{length}/{padded}"], atol=5e-5)


@pytest.mark.parametrize("device", [CPU, pytest.param(torch.device("cuda", 0), marks=pytest.mark.gpu)], ids=str)
@pytest.mark.parametrize(("run", "first"), [("fresh", 0), ("resume", 4)])
def test_optimisation_steps(shared, run, first, device):
    settings = {"devices": str(device), "runtime.precision": "float32"}
    cfg, detector, checkpoint, _ = load(shared, "a_thumos", ema=False, **settings)
    recorded = np.load(shared / "parity/models/a_thumos/steps.npz")
    stepper = Stepper(detector, cfg, own_device(cfg), steps_per_epoch=2)
    optimizer = stepper.optimizer
    if run == "resume":
        optimizer.restore(checkpoint.weights(ema=False), checkpoint.weights(), checkpoint.progress.optimizer)
    if device.type == "cuda":
        stepper.capture(max_slots=512)
    for n, step in enumerate(range(first, 10)):
        batch = recorded_batch(cfg, detector, recorded, f"batch_{n % 2}")._replace(span=192)
        row = stepper(batch.to(device), step).tolist()
        values = dict(zip(stepper.names, row, strict=True))
        values |= {"lr": optimizer.learning_rate.item(), "normalizer": detector.normalizer.item()}
        for name, value in values.items():
            assert_allclose(value, recorded[f"{run}/{name}"][n], rtol=1e-5, err_msg=f"{name} at step {step}")
    for kind, vector, bound in [("weight", optimizer.weights, 5e-6), ("ema", optimizer.ema, 1e-5)]:
        ours, prefix = snapshot(optimizer.views(vector)), f"{run}/{kind}/module."
        keys = [key for key in recorded if key.startswith(prefix) and not key.endswith(SHIFT_INVARIANT)]
        assert keys
        for key in keys:
            assert_allclose(ours[key.removeprefix(prefix)], recorded[key], atol=bound, err_msg=key)
