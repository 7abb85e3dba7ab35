"""TriDet against plain versions of its parts, one video at a time."""

import pytest
import torch
import torch.nn.functional as F
from clips import pack
from tiny import WIDTH, tiny_config

from tadkit.modeling.detectors import build_detector
from tadkit.modeling.losses import diou_loss, focal_loss
from tadkit.modeling.targets import assign
from tadkit.ops.clip_statistics import ClipGroups
from tadkit.ops.packing import pyramid

CLASSES = 6


@pytest.fixture
def packed():
    torch.manual_seed(0)
    cfg = tiny_config("TriDet", overrides={"dataset.num_classes": CLASSES, "model.tridet.window": 3})
    model = build_detector(cfg).eval()
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    arrays = [torch.randn(length, WIDTH).numpy() for length in (32, 1, 21)]
    segments = [([[3.2, 9.1], [3.2, 9.1], [2.4, 30.3]], [0, 5, 2]), ([], []), ([[5.3, 18.6]], [1])]
    return model, pack(cfg, model, arrays, segments)


def plain_sgp(layer, x):
    def conv(part, x):
        return F.conv1d(x, part.weight, part.bias, padding="same", groups=part.groups)

    normed, x = layer.norm(x).T, x.T
    instant = conv(layer.instant, normed) * conv(layer.instant_gate, normed.mean(dim=1, keepdim=True)).relu()
    window = (conv(layer.narrow, normed) + conv(layer.wide, normed)) * conv(layer.window_gate, normed)
    x = x + layer.drop_path_mix.scale[0] * (instant + window + normed)
    hidden = F.gelu(conv(layer.mlp[0], F.group_norm(x[None], 4, layer.mlp_norm.weight, layer.mlp_norm.bias)[0]))
    return (x + layer.drop_path_mlp.scale[0] * conv(layer.mlp[2], hidden)).T


def test_kernels_that_are_wider_than_the_gap_stay_within_a_clip(packed):
    model, batch = packed
    level, layer = pyramid(batch, model.packing)[1], model.backbone.branch[0]
    assert model.packing.radius == 1 and layer.wide.kernel_size == (21,)
    x = torch.randn(len(level.clip), 16)
    found = layer(x, level, ClipGroups.of([level]))
    for video in range(3):
        rows = level.valid & (level.clip == video)
        torch.testing.assert_close(found[rows], plain_sgp(layer, x[rows]), atol=1e-4, rtol=1e-4)


def plain_offsets(outputs):
    """(P, K, 2), for every class."""
    points, offsets = outputs.points, torch.ones(*outputs.logits.shape, 2)
    for level in range(3):
        for video in range(3):
            rows = (points.valid & (points.level == level) & (points.clip == video)).nonzero()[:, 0]
            starts, ends = F.pad(outputs.boundaries[:, rows], (0, 0, 8, 8))
            for i, row in enumerate(rows):
                for side, near in enumerate((starts[i : i + 9].flip(0), ends[i + 8 : i + 17])):
                    offsets[row, :, side] = torch.arange(9.0) @ (near + outputs.bins[row, side, :, None]).softmax(dim=0)
    return offsets


@torch.no_grad()
def test_the_best_classes_have_their_own_segments_and_all_keep_their_scores(packed):
    model, batch = packed
    outputs = model(batch)
    found, offsets, points = model.decode(outputs), plain_offsets(outputs), outputs.points
    scores, bounds = found.scores.view(-1, 4, CLASSES), found.bounds.view(-1, 4, 2)
    torch.testing.assert_close(scores.sum(dim=1), outputs.logits.sigmoid() * points.valid[:, None])
    for n in points.valid.nonzero()[:, 0].tolist():
        order = outputs.logits[n].argsort(descending=True).tolist()
        for rank, label in enumerate(order):
            (candidate,) = scores[n, :, label].nonzero()[:, 0]
            distances = offsets[n, label if rank < 4 else order[0]] * points.stride[n] * torch.tensor([-1, 1])
            assert bounds[n, candidate].tolist() == pytest.approx((points.position[n] + distances).tolist(), abs=1e-4)


@torch.no_grad()
def test_a_positive_class_is_weighted_by_the_tiou_of_its_own_segment(packed):
    model, batch = packed
    outputs = model(batch)
    targets, offsets = assign(outputs.points, batch, model.ranges, 1.5, CLASSES), plain_offsets(outputs)
    assert targets.classes.sum(dim=1).max() == 2
    errors, regression = focal_loss(outputs.logits, targets.classes), 0
    for n, label in targets.classes.nonzero().tolist():
        predicted, wanted = offsets[n, label], targets.offsets[n]
        errors[n, label] *= (predicted.minimum(wanted).sum() / predicted.maximum(wanted).sum()) ** 0.2
        regression += diou_loss(predicted, wanted)
    normalizer = 0.9 * 10 + 0.1 * targets.positive.sum()
    terms = model.loss(outputs, batch)
    torch.testing.assert_close(terms["cls_loss"], errors[outputs.points.valid].sum() / normalizer)
    torch.testing.assert_close(terms["reg_loss"], regression / normalizer)


def test_the_boundary_heads_do_not_train_the_backbone(packed):
    model, batch = packed
    model(batch).boundaries.sum().backward()
    trained = {name.split(".")[0] for name, parameter in model.named_parameters() if parameter.grad is not None}
    assert trained == {"start_head", "end_head"}
