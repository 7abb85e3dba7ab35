import numpy as np
import pytest
import torch
from clips import pack

from tadkit.config import load_config
from tadkit.modeling.augmentation import with_noise
from tadkit.modeling.detectors import build_detector
from tadkit.ops.packing import pyramid


@pytest.fixture
def setting():
    """Two clips whose features vary only in the first two channels, with deviations 1 and 3."""
    cfg = load_config("demo", {"train_cfg.droppath": 0})
    detector, rng = build_detector(cfg), np.random.default_rng(0)
    arrays = [5 + rng.normal(size=(length, 32)) * np.pad([1.0, 3.0], (0, 30)) for length in (190, 77)]
    return cfg, detector, pack(cfg, detector, arrays, [([20, 40], [1])] * 2)


def test_noise_is_slow_has_the_features_covariance_and_stays_in_the_clips(setting):
    _, detector, batch = setting
    steps = pyramid(batch, detector.packing)[0]
    torch.manual_seed(0)
    noise = torch.stack([with_noise(batch, steps, 0.5).features - batch.features for _ in range(300)])
    assert not noise[:, ~steps.valid].any() and noise[..., 2:].abs().max() < 1e-4
    inside = noise[:, :190, :2]
    # Interpolating between independent draws leaves two thirds of their variance.
    assert inside.std(dim=(0, 1)).tolist() == pytest.approx(np.array([0.5, 1.5]) * (2 / 3) ** 0.5, rel=0.12)

    # The same process in NumPy: three equal parts, with draws 4, 16 and 64 steps apart.
    rng, times = np.random.default_rng(0), np.arange(200_000)
    expected = sum(np.interp(times, times[::period], rng.normal(size=len(times) // period)) for period in (4, 16, 64))
    for lag in (1, 4, 16, 64, 128):
        correlation = (inside[:, lag:] * inside[:, :-lag]).mean() / inside.square().mean()
        assert correlation == pytest.approx(np.corrcoef(expected[lag:], expected[:-lag])[0, 1], abs=0.06)
