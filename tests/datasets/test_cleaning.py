import numpy as np
import pytest

from tadkit.structures import Segments


@pytest.mark.parametrize("tolerance", [0, 1e-3, 2e-3])
@pytest.mark.parametrize("origin", [-0.004, 1e6])
def test_cleaning_agrees_with_comparing_every_pair(tolerance, origin):
    rng = np.random.default_rng(0)
    bounds, labels = origin + rng.integers(30, size=(400, 2)) * 5e-4, rng.integers(2, size=400)
    kept = []
    for n, (start, end) in enumerate(bounds):
        repeats = (np.abs(bounds[kept] - bounds[n]) <= tolerance).all(axis=1) & (labels[kept] == labels[n])
        kept += [n] * bool(end - start >= tolerance and not repeats.any())
    cleaned = Segments(bounds, labels).cleaned(tolerance)
    assert 0 < len(kept) < 400
    assert (cleaned.bounds.tolist(), cleaned.labels.tolist()) == (bounds[kept].tolist(), labels[kept].tolist())


def test_many_segments_may_share_a_start_and_a_label():
    ends = np.tile(np.arange(1.0, 20_001), 2)
    cleaned = Segments(np.column_stack([0 * ends, ends]), np.zeros(len(ends), np.int64)).cleaned()
    assert cleaned.bounds[:, 1].tolist() == ends[:20_000].tolist()
