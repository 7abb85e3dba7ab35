import numpy as np
import pytest
import torch
from tiny import tiny_config

from tadkit.datasets.batching import example_batch
from tadkit.modeling.contrast import with_contrast
from tadkit.modeling.detectors import Candidates, build_detector
from tadkit.project.recipe import repeats_lie_apart
from tadkit.structures import Segments


@pytest.fixture(scope="module")
def batch():
    cfg = tiny_config("FCOS")
    return example_batch(cfg, build_detector(cfg).packing, (60, 1, 35))


def rescored(batch, coverage, bounds, clips, strength=1.0):
    clips = torch.as_tensor(clips)
    scores = torch.ones(len(clips), coverage.shape[1])
    candidates = Candidates(torch.as_tensor(bounds).float(), scores, clips, clips, clips)
    return with_contrast(candidates, coverage, batch, strength).scores.numpy()


def test_scores_equal_those_of_overlaps_summed_step_by_step(batch):
    rng = np.random.default_rng(0)
    coverage = rng.random((len(batch.features), 3), np.float32)  # also between the clips, where it must not count
    clips, starts = rng.integers(3, size=200), rng.uniform(-10, 50, 200)
    bounds = np.column_stack([starts, starts + rng.uniform(0.5, 30, 200)])
    actual = rescored(batch, torch.from_numpy(coverage), bounds, clips, strength=0.7)
    for (start, end), clip, scores in zip(bounds, clips, actual, strict=True):
        steps, margin = np.arange(int(batch.lengths[clip])), max((end - start) / 4, 1.5)
        before, inside, after = (
            (np.minimum(b, steps + 0.5) - np.maximum(a, steps - 0.5)).clip(0)
            @ coverage[int(batch.starts[clip]) + steps]
            / (b - a)
            for a, b in [(start - margin, start), (start, end), (end, end + margin)]
        )
        expected = (np.sqrt(inside.clip(1e-3)) * (1 - before / 2) * (1 - after / 2)) ** 0.7
        np.testing.assert_allclose(scores, expected, rtol=2e-3)


def test_a_whole_action_keeps_its_score_and_beats_a_piece_and_a_pair(batch):
    coverage = torch.zeros(len(batch.features), 1)
    coverage[10:30] = coverage[40:50] = 1
    whole, piece, pair = rescored(batch, coverage, [(9.5, 29.5), (9.5, 19.5), (9.5, 49.5)], [0, 0, 0])[:, 0]
    assert (whole, piece, pair) == pytest.approx((1, 0.5, 0.75**0.5))


@pytest.mark.parametrize(
    ("count", "gap", "classes", "apart"),
    [(200, 20, 1, True), (200, 0, 1, False), (200, 4, 1, False), (50, 20, 1, False), (400, 0, 2, True)],
)
def test_init_uses_it_only_where_the_labels_show_that_repeats_do_not_touch(count, gap, classes, apart):
    starts = np.random.default_rng(0).permutation(count) * (100.0 + gap)
    labels = (starts // (100 + gap)).astype(np.int64) % classes
    assert repeats_lie_apart([Segments(np.column_stack([starts, starts + 100]), labels), Segments()]) == apart
