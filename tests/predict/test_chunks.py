"""Long videos are predicted in chunks."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import torch
from clips import pack
from hypothesis import given, settings
from hypothesis import strategies as st
from predict.builders import random_detector, random_features, small_config

from tadkit.datasets import wrap_features
from tadkit.engine.inference.chunks import chunks
from tadkit.engine.inference.predictor import Predictor
from tadkit.ops.packing import Packing


@st.composite
def local_actionformers(draw):
    """Configs in which a point sees only so far."""

    def pick(*choices):
        return draw(st.sampled_from(choices))

    scale = pick(2, 2, 4)
    depth = draw(st.integers(0, 3 if scale == 2 else 2))
    first = draw(st.integers(0, depth))
    return small_config(
        model__backbone_type=pick("convTransformer", "convTransformer", "conv"),
        model__fpn_type=pick("identity", "fpn"),
        model__backbone_arch=[pick(1, 2), pick(0, 1, 2), depth],
        model__scale_factor=scale,
        model__fpn_start_level=first,
        model__regression_range=[[n, n + 1] for n in range(depth + 1 - first)],
        model__n_mha_win_size=[pick(3, 5, 9) for _ in range(depth + 1)],
        model__use_abs_pe=pick(False, True),
        model__use_rel_pe=pick(False, True),
        model__embd_kernel_size=pick(3, 5, 1),
        model__head_kernel_size=pick(3, 5, 1),
        model__head_num_layers=pick(1, 3),
        test_cfg={"nms_method": "none", "pre_nms_thresh": 0, "pre_nms_topk": 10**6, "duration_thresh": 0},
    )


def candidates(cfg, features, **packing):
    """Every point's start, end and score for each class, in the order of the points."""
    detector, kept = random_detector(cfg), []
    detector.packing = replace(detector.packing, **packing)
    detector.reg_head.offset_head.conv.bias.data += 10  # a segment without length would be dropped

    def record(found, _):
        kept.append(found)
        return found

    with patch("tadkit.engine.inference.predictor.nms", record):
        Predictor(detector, cfg, "ab").detect([wrap_features(features, cfg)], ["v"])
    (found,) = kept
    return torch.column_stack([found.levels, found.labels, found.bounds, found.scores]).numpy()


def gap(first, second):
    """The largest difference between two sets of candidates, column by column."""
    assert first.shape == second.shape
    groups = [table[:, 0] * 2 + table[:, 1] for table in (first, second)]
    return max(
        np.abs(np.sort(first[groups[0] == n], axis=0) - np.sort(second[groups[1] == n], axis=0)).max()
        for n in np.unique(groups[0])
    )


@settings(max_examples=40)
@given(local_actionformers(), st.integers(1, 5), st.integers(1, 300))
def test_chunks_give_what_the_whole_video_gives(cfg, hop, extra):
    packing = random_detector(cfg).packing
    chunk = 2 * packing.context + max(hop * packing.strides[-1], packing.context)
    features = random_features(chunk + packing.context + extra)
    assert gap(candidates(cfg, features, chunk=chunk), candidates(cfg, features, chunk=10**6)) < 1e-3


def test_too_little_context_would_be_noticed():
    cfg = small_config(test_cfg={"nms_method": "none", "pre_nms_thresh": 0, "duration_thresh": 0})
    features = random_features(300)
    assert gap(candidates(cfg, features, chunk=64, context=4), candidates(cfg, features)) > 1e-2


@settings(max_examples=40)
@given(local_actionformers())
def test_no_point_depends_on_a_step_beyond_its_context(cfg):
    """Far steps have too little effect to show in the values, but their gradient is not zero."""
    detector = random_detector(cfg)
    context, coarsest = detector.packing.context, detector.packing.strides[-1]
    batch = pack(cfg, detector, [random_features(4 * context + coarsest)])
    batch.features.requires_grad_()
    found = detector.decode(detector(batch))
    own = (found.position >= 2 * context) & (found.position < 2 * context + coarsest)
    (found.bounds[own].sum() + found.scores[own].sum()).backward()
    steps = batch.features.grad.abs().sum(dim=1).nonzero()
    assert context <= steps.min() and steps.max() < 3 * context + coarsest


@given(st.integers(1, 500), st.integers(0, 20), st.integers(1, 40))
def test_each_step_is_reported_once_and_with_its_context(length, context, hop):
    pieces = list(chunks(0, length, Packing((1,), 1, 1, 1, 2 * context + hop, context)))
    assert [step for piece in pieces for step in range(piece.first, piece.stop)] == list(range(length))
    assert [piece.last for piece in pieces] == [False] * (len(pieces) - 1) + [True]
    for clip, first, stop, _ in pieces:
        assert clip.length <= 2 * context + hop
        assert (
            clip.start <= max(first - context, 0) and min(stop + context, length) <= clip.start + clip.length <= length
        )
