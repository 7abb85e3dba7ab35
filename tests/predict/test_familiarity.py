"""The statistics by which `predict` tells input that is unlike the training data."""

import numpy as np
import pytest
import torch
from predict.builders import small_config
from scipy.spatial.distance import cdist, mahalanobis

import tadkit
from tadkit.datasets import wrap_features
from tadkit.engine.checkpoints import find_checkpoint
from tadkit.engine.familiarity import FeatureStatistics, measure_features

WIDTH = 64
MIXING = np.random.default_rng(0).normal(size=(12, WIDTH))


def scene(rows, seed):
    """Channels that move together, as those of real features do."""
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(rows, len(MIXING))) @ MIXING + rng.normal(size=(rows, WIDTH))).astype(np.float32)


def video(rows):
    return wrap_features(rows, small_config(dataset__input_dim=rows.shape[1]))


def measured(arrays):
    return measure_features([video(each) for each in arrays], [str(n) for n in range(len(arrays))])


@pytest.mark.parametrize("videos", [1, 2, 9])
def test_another_unit_or_order_is_unlike_the_training_videos(videos):
    statistics, new = measured([scene(300, seed) for seed in range(videos)]), scene(100, seed=99)
    assert statistics.distance(video(new)) < 1
    assert statistics.distance(video(5 * new)) > 1 and statistics.distance(video(new[:, ::-1])) > 1


def test_the_distance_is_that_of_the_stored_covariance():
    steps = scene(500, seed=1).astype(float)
    part = FeatureStatistics.fit(steps).size
    directions, (*along, elsewhere) = np.array(part.directions), part.variances
    covariance = directions.T @ np.diag(along) @ directions + elsewhere * (np.eye(WIDTH) - directions.T @ directions)
    expected = [mahalanobis(step, part.mean, np.linalg.inv(covariance)) for step in steps[:5]]
    np.testing.assert_allclose(part.distances(steps[:5]), expected)


@pytest.mark.parametrize("rows", [32, 100, 1000])
def test_no_step_is_stored_as_a_direction_not_even_an_outlier(rows):
    steps = scene(rows, seed=1)
    steps[7] = 30 * np.random.default_rng(2).normal(size=WIDTH)
    statistics = measured([steps])
    patterns = steps / np.linalg.norm(steps, axis=1, keepdims=True)
    for part, own in ((statistics.pattern, patterns), (statistics.size, steps / statistics.deviations)):
        assert cdist(own - part.mean, part.directions + [-each for each in part.directions], "cosine").min() > 0.05


def test_too_few_steps_to_hide_one_give_no_statistics():
    assert measured([scene(10, seed) for seed in range(3)]) is None


@pytest.mark.parametrize("width", [1, 4])
def test_features_that_never_change_flag_nothing(width):
    statistics = measured([np.full((50, width), 3.1, np.float32)] * 3)
    assert statistics.distance(video(scene(50, seed=0)[:, :width])) == 0


@pytest.mark.parametrize("letters", [7, 32])
def test_damaged_statistics_are_refused(learned, tmp_path, letters):
    content = torch.load(find_checkpoint(learned.run))
    stored = content["calibration"]["feature_statistics"]["pattern"]
    stored["mean"] = stored["mean"][letters:]
    torch.save(content, tmp_path / "a.pth.tar")
    with pytest.raises(tadkit.TadkitError, match="damaged"):
        tadkit.load(tmp_path / "a.pth.tar")
