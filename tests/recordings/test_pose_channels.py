"""The channels that are derived from tracks."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pose_samples import walk

from tadkit.config.dataset import PoseConfig
from tadkit.datasets.features.pose_channels import channel_names, derive_channels
from tadkit.errors import TadkitError
from tadkit.formats.poses import tracks_of_array


def recipe(tracks, **settings):
    return PoseConfig(keypoints=tracks.keypoints, animals=tracks.animals, dimensions=tracks.dimensions, **settings)


def channels(points, fps=30, **settings):
    tracks = tracks_of_array("t", points, points.shape[-1] - 1)
    return derive_channels(tracks, recipe(tracks, **settings), fps, 30)[0]


def test_version_1_by_hand():
    """A body of sides 3, 4 and 5 walks 10 units a second along x, towards one that stands still."""
    points = np.zeros((31, 2, 3, 2)) + [[0, 3], [0, 0], [4, 0]]  # noqa: RUF005
    points[:, 0, :, 0] += np.arange(31)[:, None] / 3
    points[:, 1, :, 0] += 25
    tracks = tracks_of_array("t", points)
    pose = recipe(tracks, interchangeable=False, place=True)
    row = dict(zip(channel_names(pose), derive_channels(tracks, pose, 30, 30)[0][15], strict=True))
    expected = {
        "0: distance from 0 to 1": np.log(3 / 5 + 0.1),
        "0: change in distance from 0 to 1": 0,
        "0: speed of 2": np.log(10 / 5 + 0.2),
        "1: speed of 2": np.log(0.2),
        "0: confidence of 0": 1,
        "0: angle at 1": 0,
        "0: distance from 1 to the neighbour's 2": np.log(24 / 5 + 0.1),
        "0: change in distance from 1 to the neighbour's 1": np.arcsinh(-2 / 4.1),
        "0: angle towards the neighbour": -0.8,
        "1: angle towards the neighbour": 0.8,
        "0: angle to the neighbour's axis": 1,
        "0: position in x": 5 + 4 / 3,
        "0: velocity in x": np.arcsinh(2),
        "0: offset of 0 in y": 2 / 5,
    }
    assert {name: row[name] for name in expected} == pytest.approx(expected, abs=2e-3)
    # Checkpoints depend on the order too.
    assert [list(row).index(name) for name in expected] == [0, 1, 10, 47, 7, 12, 21, 20, 25, 62, 26, 27, 28, 34]


@given(st.floats(1e-3, 1e3), st.floats(0, 6), st.permutations(range(3)))
def test_unit_turn_and_order_of_animals_do_not_matter(unit, angle, order):
    points = walk(20, animals=3)
    moved = points[:, order]
    moved[..., :2] = (moved[..., :2] + 50) @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]] * unit
    np.testing.assert_allclose(channels(moved, smoothing=0), channels(points, smoothing=0), atol=1e-4)


@pytest.mark.parametrize("fps", [25, 60, 120])
def test_another_frame_rate_gives_nearly_the_same(fps):
    expected, actual = channels(walk(120), place=True), channels(walk(4 * fps, fps=fps), fps, place=True)
    assert actual.shape == expected.shape
    assert (np.abs(actual - expected)[3:-3].mean(axis=0) <= 0.05 * expected.std(axis=0) + 1e-6).all()


def test_unsure_points_gaps_and_jumps_leave_no_trace():
    points = np.broadcast_to(walk(1), (40, 2, 3, 3)).copy()
    points[..., 0] += np.arange(40)[:, None, None]
    spoilt = points.copy()
    spoilt[10:20, 0, 0], spoilt[22:26, 1] = [9999, 0, 0.01], np.nan
    spoilt[30:32, 0, 1, 1] = 9999  # a sure but wrong point, which the median removes
    tracks = tracks_of_array("t", spoilt)
    rows, notes = derive_channels(tracks, pose := recipe(tracks), 30, 30)
    geometry = ["confidence" not in name for name in channel_names(pose)]
    np.testing.assert_allclose(rows[:, geometry], channels(points)[:, geometry], atol=1e-5)
    assert list(notes.values()) == [12, 10, 0]
    assert rows[23, channel_names(pose).index("least confidence of 0")] == 0


def test_a_keypoint_that_is_never_seen_spoils_only_its_own_channels():
    points = walk(animals=1)
    points[:, 0, 1] = np.nan
    names = channel_names(recipe(tracks_of_array("t", points), place=True))
    missing = np.isnan(channels(points, place=True)).any(axis=0)
    assert missing.any() and list(missing) == ["1" in name and "confidence" not in name for name in names]


@pytest.mark.parametrize(("animals", "keypoints"), [(1, 1), (1, 2), (1, 133), (2, 1), (4, 8), (40, 30)])
def test_width_is_bounded(animals, keypoints):
    rows = channels(walk(3, animals, keypoints, 3), body_size=40, place=True, interchangeable=animals > 4)
    assert rows.shape[1] <= (200 if animals == 1 else 600) and np.isfinite(rows).all()


def test_names_decide_the_order_and_other_skeletons_are_refused():
    names = {"animals": ("female", "male"), "keypoints": ("a", "b", "c")}
    tracks = replace(tracks_of_array("t", walk()), **names)
    pose = recipe(tracks, interchangeable=False)
    turned = replace(tracks_of_array("t", walk()[:, ::-1, ::-1]), **{key: each[::-1] for key, each in names.items()})
    np.testing.assert_array_equal(derive_channels(turned, pose, 30, 30)[0], derive_channels(tracks, pose, 30, 30)[0])
    others = {
        "lacks the keypoints c; it has the unknown keypoints d": replace(tracks, keypoints=("a", "b", "d")),
        "number of animals is 1, not 2": replace(tracks, animals=("male",)),
        "in 3-D, not 2-D": replace(tracks_of_array("t", walk(dimensions=3)), **names),
    }
    for message, other in others.items():
        with pytest.raises(TadkitError, match=message):
            derive_channels(other, pose, 30, 30)
