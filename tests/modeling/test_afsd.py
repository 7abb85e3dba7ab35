"""AFSD against a plain version that takes one window, channels first, with a loop over its points."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from clips import pack
from tiny import WIDTH, WINDOW, tiny_config

from tadkit.engine.inference.chunks import chunks
from tadkit.errors import TadkitError
from tadkit.modeling.detectors import build_detector
from tadkit.modeling.detectors.afsd.splicing import splice
from tadkit.ops.packing import pyramid

PER_STEP = 2
SEGMENTS = [([[1.2, 4.1], [9.4, 24.3]], [0, 2]), ([[2.3, 9.6]], [1])]


def conv(layer, x):
    if layer.stride == (2,):
        return F.conv1d(F.pad(x, (0, 2)), layer.weight, layer.bias, stride=2)
    return F.conv1d(x, layer.weight, layer.bias, padding="same")


def blocks(layers, x):
    for layer in layers:
        x = F.group_norm(conv(layer.conv, x)[None], 4, layer.norm.weight, layer.norm.bias)[0].relu()
    return x


def pool(x, a, b, width):
    inner, outer, parts = max(width / 4, 1), max(width / 10, 1), []
    for region, half in zip(((a - outer, a + inner), (b - inner, b + outer)), x.chunk(2), strict=True):
        first, last = (min(max(round(end), 0), x.shape[1] - 1) for end in region)
        parts.append(half[:, first : last + 1].amax(dim=1))
    return torch.cat(parts)


def plain_forward(model, features):
    """For each point: level, centre, logits, distances, new logits, corrections, quality. And the three sequences."""
    x = blocks([model.embedding], features.T)
    frames = blocks(model.frame_blocks, x.repeat_interleave(PER_STEP, dim=1))
    rows, sequences = [], [frames]
    for level, scale in enumerate(model.scale.parameters()):
        x = blocks([model.downsampling[level - 1]], x) if level else x
        size, towers = 2**level * PER_STEP, [blocks(branch.tower, x) for branch in (model.reg, model.cls)]
        distances = (size / 2 * (scale * conv(model.reg_head, towers[0])).exp()).T
        spans = [(i, (i + 0.5) * size, left, right) for i, (left, right) in enumerate(distances.tolist())]
        at_frames = torch.stack([pool(frames, c - a, c + b, a + b + 1) for _, c, a, b in spans], dim=1)
        refined = []
        for branch, tower in zip((model.reg, model.cls), towers, strict=True):
            wide = blocks([branch.widen], tower)
            sequences += [wide] * (level == 0)
            at_level = torch.stack([pool(wide, i - a / size, i + b / size, (a + b) / size) for i, _, a, b in spans], 1)
            parts = [blocks([branch.frame], at_frames), at_level, blocks([branch.centre], tower)]
            refined.append(blocks([branch.reduce], torch.cat(parts)))
        logits, new_logits = conv(model.cls_head, towers[1]).T, conv(model.refined_cls_head, refined[1]).T
        corrections, quality = conv(model.refined_reg_head, refined[0]).T, conv(model.quality_head, refined[0])[0]
        rows += [(level, c, logits[i], distances[i], new_logits[i], corrections[i], quality[i]) for i, c, _, _ in spans]
    return rows, sequences


def focal(logits, label):
    p = logits.softmax(dim=0)[label]
    return -(0.75 if label else 0.25) * (1 - p) ** 2 * p.log()


def tiou(c, distances, a, b):
    start, end = c - distances[0], c + distances[1]
    common = end.clamp(max=b) - start.clamp(min=a)
    return common / (end - start + b - a - common)


def plain_terms(cfg, rows, sequences, bounds, labels):
    actions = [((a + 0.5) * PER_STEP, (b + 0.5) * PER_STEP, k + 1) for (a, b), k in zip(bounds, labels, strict=True)]
    assigned = {}
    for n, (level, c, _, distances, *_) in enumerate(rows):
        low, high = np.multiply(cfg.model.regression_range[level], PER_STEP)
        if found := [(b - a, a, b, k) for a, b, k in actions if a <= c <= b and low < max(c - a, b - c) <= high]:
            assigned[n] = (*min(found)[1:], tiou(c, distances, *min(found)[1:3]))
    settings = cfg.model.afsd
    needed = min(settings.refine_tiou, max(each[3] for each in assigned.values()) if settings.refine_best else 1)
    refined = {n for n, each in assigned.items() if each[3] >= needed}
    names = ("cls", "reg", "refined_cls", "refined_reg", "quality", "boundary")
    terms = {name: torch.zeros(()) for name in names}
    for n, (_, c, logits, distances, new_logits, corrections, quality) in enumerate(rows):
        a, b, label, overlap = assigned.get(n, (0, 0, 0, 0))
        terms["cls"] += focal(logits, label) / len(assigned)
        terms["refined_cls"] += focal(new_logits, label * (n in refined)) / max(len(refined), 1)
        if label:
            terms["reg"] += (1 - overlap) / len(assigned)
            target = tiou(c, distances + corrections * distances.sum() / 2, a, b).clamp(min=0)
            terms["quality"] += F.binary_cross_entropy_with_logits(quality, target) / len(assigned)
        if n in refined:
            wanted = ((torch.tensor([c - a, b - c]) - distances) / (distances.sum() / 2)).detach()
            compare = getattr(F, f"{settings.refine_loss}_loss")
            terms["refined_reg"] += compare(corrections, wanted, reduction="sum") / len(refined)
    targets = torch.zeros(2, sequences[0].shape[1])
    for a, b, _ in actions:
        for side, frame in enumerate((a, b)):
            reach = max((b - a) / 10, 2) / 2
            targets[side, max(round(frame - reach), 0) : round(frame + reach) + 1] = 1
    for x, weight, stride in zip(sequences, (1, 0.1, 0.1), (1, PER_STEP, PER_STEP), strict=True):
        for half, target in zip(x.chunk(2), targets[:, ::stride], strict=True):
            terms["boundary"] += weight * F.binary_cross_entropy(half.tanh().mean(dim=0), target)
    return terms


def plain_contrast(model, features, pieces):
    loss = 0
    for x, weight, rows in zip(plain_forward(model, features)[1], (1, 0.1, 0.1), (PER_STEP, 1, 1), strict=True):
        first, second, background = (pool(x, a * rows, b * rows - 1, (b - a) * rows).chunk(2) for a, b in pieces)
        loss += weight * ((first[1] - second[0]).norm() - (first[1] - background[0]).norm() + 1).relu()
    return loss


@pytest.mark.parametrize("settings", [{"refine_tiou": 0.9}, {"refine_best": False, "refine_loss": "smooth_l1"}])
def test_terms_gradients_and_candidates_match_the_plain_version(settings):
    torch.manual_seed(1)
    overrides = {f"model.afsd.{key}": value for key, value in settings.items()} | {"train_cfg.loss_weight": 3}
    cfg = tiny_config("AFSD", overrides=overrides)
    model = build_detector(cfg)
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.reg_head.bias.data += 1
    windows = [torch.randn(length, WIDTH) for length in (28, 13)]
    batch = pack(cfg, model, [window.numpy() for window in windows], SEGMENTS)
    outputs = model(batch)
    terms, found = model.loss(outputs, batch), model.decode(outputs)

    each = []
    for video, (window, segments) in enumerate(zip(windows, SEGMENTS, strict=True)):
        rows, sequences = plain_forward(model, window)
        each.append(plain_terms(cfg, rows, sequences, *segments))
        edges = [c + torch.tensor([-1, 1]) * (d + delta * d.sum() / 2) for _, c, _, d, _, delta, _ in rows]
        scores = [(old.softmax(0) + new.softmax(0))[1:] / 2 * q.sigmoid() for _, _, old, _, new, _, q in rows]
        expected = (torch.stack(edges) / PER_STEP).clamp(0, len(window)) - 0.5, torch.stack(scores)
        own = outputs.points.valid & (found.clip == video)
        torch.testing.assert_close((found.bounds[own], found.scores[own]), expected, atol=1e-4, rtol=1e-4)
    edit = splice(batch, outputs.levels[0], model.count)
    assert edit.possible.tolist() == [True, False]
    expected = {f"{name}_loss": (each[0][name] + each[1][name]) / 2 for name in each[0]}
    expected["contrastive_loss"] = plain_contrast(model, windows[0][edit.source[:28]], edit.pieces[0].tolist()) / 2
    assert all(expected.values())
    weights = {"reg_loss": 3, "refined_reg_loss": 3, "contrastive_loss": 0.1}
    expected["final_loss"] = sum(weights.get(name, 1) * value for name, value in expected.items())
    torch.testing.assert_close(terms, expected, atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(loss["final_loss"], list(model.parameters())) for loss in (terms, expected)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_a_splice_moves_background_into_a_long_action():
    cfg = tiny_config("AFSD")
    model = build_detector(cfg)
    segments = [
        ([[0.5, 8.5]], [0]),  # no action is twice as long as the shortest
        ([[5.5, 8.5], [11.5, 20.5]], [0, 1]),  # h is 3, and the long action has the steps 12 to 20
        ([[-0.5, 2.5], [4.5, 24.5]], [0, 1]),  # no 3 steps of background in a row
        ([], []),
    ]
    batch = pack(cfg, model, [np.zeros((26, WIDTH), np.float32)] * 4, segments)
    steps, first, seen = pyramid(batch, model.packing)[0], int(batch.starts[1]), set()
    for count in range(300):
        edit = splice(batch, steps, torch.tensor(count))
        assert edit.possible.tolist() == [False, True, False, False]
        source = edit.source.tolist()
        edited = [slot - first for slot in source[first : first + 26]]
        assert source[:first] + sorted(source[first : first + 26]) + source[first + 26 :] == list(range(len(source)))
        (a, cut), (resume, b), background = edit.pieces[1].tolist()
        assert background == [cut, resume] and edited[a:cut] + edited[resume:b] == list(range(12, 21))
        assert edited[cut:resume] == list(range(edited[cut], edited[cut] + 3))
        assert edited[:cut] + edited[resume:] == sorted(edited[:cut] + edited[resume:])
        seen.add((cut - a, edited[cut]))
    assert seen == {(part, start) for part in (3, 4, 5, 6) for start in (0, 1, 2, 3, 9, 21, 22, 23)}


def test_windows_overlap_by_half_and_report_all_their_points():
    pieces = list(chunks(0, 2 * WINDOW + 5, build_detector(tiny_config("AFSD")).packing))
    assert [piece.clip.start for piece in pieces] == [0, WINDOW // 2, WINDOW, 3 * WINDOW // 2]
    assert all(piece.stop - piece.first == piece.clip.length <= WINDOW for piece in pieces)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model.afsd.multipliers": [1, 1]}, "one number for each of the 3 levels"),
        ({"model.afsd.groups": 5}, "must divide model.embd_dim"),
        ({"model.scale_factor": 4}, "needs model.scale_factor 2"),
        ({"dataset.max_seq_len": 40_000}, "over 65536 frames"),
    ],
)
def test_impossible_settings_are_refused(overrides, message):
    with pytest.raises(TadkitError, match=message):
        tiny_config("AFSD", overrides=overrides)
