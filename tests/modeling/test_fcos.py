"""FCOS against plain versions of its parts, one video at a time."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from clips import pack
from tiny import WIDTH, tiny_config

from tadkit.errors import TadkitError
from tadkit.modeling.detectors import build_detector
from tadkit.ops.clip_statistics import ClipGroups, group_norm
from tadkit.ops.packing import join, pyramid


@pytest.fixture
def packed():
    torch.manual_seed(0)
    cfg = tiny_config("FCOS")
    detector = build_detector(cfg)
    arrays = [torch.randn(length, WIDTH).numpy() for length in (45, 1, 22)]
    segments = [([[3.2, 9.1], [2.4, 40.3]], [0, 2]), ([], []), ([[5.3, 18.6]], [1])]
    return cfg, detector, pack(cfg, detector, arrays, segments, quantum=64)


def test_group_norm_sees_one_clip_at_one_level(packed):
    _, detector, batch = packed
    levels = pyramid(batch, detector.packing)
    points = join(levels)
    inputs = [torch.randn(shape).double().requires_grad_() for shape in ((len(points.clip), 12), 12, 12)]
    x, weight, bias = inputs
    expected = torch.zeros_like(x)
    for level, video in np.ndindex(3, 3):
        rows = points.valid & (points.level == level) & (points.clip == video)
        expected[rows] = F.group_norm(x[rows].T[None], 3, weight, bias)[0].T
    found, pull = group_norm(x, ClipGroups.of(levels), 3, weight, bias), torch.randn_like(x)
    results = [(y, *torch.autograd.grad(y, inputs, pull)) for y in (found, expected)]
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-5)


def test_loss_and_candidates_match_a_plain_loop(packed):
    cfg, detector, batch = packed
    outputs = detector(batch)
    outputs = outputs._replace(offsets=torch.rand_like(outputs.offsets) * 4, logits=torch.randn_like(outputs.logits))
    points, found, focal, positives = outputs.points, detector.decode(outputs), 0, []
    for n in points.valid.nonzero()[:, 0].tolist():
        t, stride, video = (int(column[n]) for column in (points.position, points.stride, points.clip))
        low, high = cfg.model.regression_range[points.level[n]]
        left, right = (outputs.offsets[n] * stride).tolist()
        probabilities, predicted = outputs.logits[n].sigmoid().tolist(), outputs.centerness[n].sigmoid().item()
        assert found.bounds[n].tolist() == pytest.approx([t - left, t + right], abs=1e-5)
        assert found.scores[n].tolist() == pytest.approx([math.sqrt(p * predicted) for p in probabilities])
        actions = [
            (b - a, a, b, label)
            for (a, b), label in zip(batch.segments[video].tolist(), batch.labels[video].tolist(), strict=True)
            if label >= 0 and a < t < b and abs(t - (a + b) / 2) < 1.5 * stride and low <= max(t - a, b - t) <= high
        ]
        _, a, b, label = min(actions, default=[None] * 4)
        for k, p in enumerate(probabilities):
            focal -= 0.25 * (1 - p) ** 2 * math.log(p) if k == label else 0.75 * p**2 * math.log(1 - p)
        if actions:
            centerness = math.sqrt(min(t - a, b - t) / max(t - a, b - t))
            tiou = (min(b, t + right) - max(a, t - left)) / (max(b, t + right) - min(a, t - left))
            entropy = -centerness * math.log(predicted) - (1 - centerness) * math.log(1 - predicted)
            positives.append((centerness, 1 - tiou, entropy))
    weights, errors, entropies = np.transpose(positives)
    expected = {
        "cls_loss": focal / len(positives),
        "reg_loss": np.average(errors, weights=weights),
        "centerness_loss": entropies.mean(),
    }
    terms = {name: value.item() for name, value in detector.loss(outputs, batch).items()}
    assert terms == pytest.approx(expected | {"final_loss": sum(expected.values())}, rel=1e-4)


def test_the_groups_must_divide_the_widths():
    with pytest.raises(TadkitError, match=r"model.fcos.groups \(4\) must divide model.head_dim \(18\)"):
        tiny_config("FCOS", overrides={"model.head_dim": 18})
