"""The trackers' files: each gives the points that were written, or a message that says why not."""

import os
import pickle
import random
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from pose_samples import ANIMALS, KEYPOINTS, SCORER, WRITERS, dlc_table, to_hdf, walk, write_analysis, write_slp

from tadkit.config.dataset import PoseConfig
from tadkit.datasets.features.arrays import open_array
from tadkit.datasets.features.pose_channels import derive_channels
from tadkit.datasets.features.recordings import read_tracks
from tadkit.errors import TadkitError
from tadkit.formats.poses import best_file, by_video, video_name

RUNS = int(os.environ.get("FUZZ_RUNS", 40))


def points_of(tracks):
    joined = np.concatenate([tracks.positions, tracks.confidence[..., None]], axis=-1)
    return joined.reshape(len(joined), len(tracks.animals), len(tracks.keypoints), -1)


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_keeps_points_and_frames(tmp_path, name):
    points = walk()
    points[:3] = points[10:14] = points[20, 1] = points[25, 0, 1] = np.nan  # most formats have no row for these frames
    WRITERS[name](tmp_path / name, points)
    tracks = read_tracks(tmp_path / name)
    np.testing.assert_allclose(points_of(tracks), points, rtol=1e-12)
    assert video_name(tmp_path / name) == "m1"
    if tracks.is_named:
        assert (list(tracks.animals), list(tracks.keypoints)) == (ANIMALS, KEYPOINTS)
        with pytest.raises(TadkitError, match="holds pose tracks, but"):
            open_array(tmp_path / name)


def test_a_real_file_reads_as_pandas_reads_it(shared):
    (path,) = (shared / "data/rat_social").glob("*.csv")
    tracks = read_tracks(path)
    expected = pd.read_csv(path, header=[0, 1, 2, 3], index_col=0)  # it takes the empty frame 0 for a header
    np.testing.assert_allclose(points_of(tracks).reshape(1500, 30), expected.reindex(range(1500)), rtol=1e-12)
    assert tracks.keypoints == ("top", "body", "tail", "tail-m", "tail-e") and video_name(path) == "1"


@pytest.mark.parametrize("layout", ["csv", "table", "fixed"])
def test_one_animal_in_3d_and_landmarks(tmp_path, layout):
    def written(table):
        path = tmp_path / ("a.csv" if layout == "csv" else "a.h5")
        table.to_csv(path) if layout == "csv" else to_hdf(table, path, layout)
        return read_tracks(path)

    points = walk(animals=1, dimensions=3)[..., :3]
    tracks = written(dlc_table(points, None, coords=("x", "y", "z")))
    np.testing.assert_allclose(tracks.positions, points[:, 0])

    feeder = dlc_table(np.full((40, 3), 0.5, np.float32), ["single"], ["feeder"])  # another type, so another block
    tracks = written(pd.concat([feeder, dlc_table(walk())], axis=1))
    assert (list(tracks.animals), tracks.landmarks) == (ANIMALS, ("feeder",))
    np.testing.assert_allclose(tracks.positions[:, :6], walk()[..., :2].reshape(40, 6, 2))
    assert (tracks.positions[:, 6] == 0.5).all()

    with pytest.raises(TadkitError, match="training labels"):
        written(dlc_table(walk()).set_axis([f"labeled-data/m1/img{n}.png" for n in range(40)]))


def test_a_pickle_in_the_file_is_not_run(tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    to_hdf(dlc_table(walk()), path := tmp_path / "a.h5")
    with h5py.File(path, "r+") as file:
        file["df_with_missing/table"].attrs["values_block_0_kind"] = np.bytes_(pickle.dumps(Marker(), 0))
    with pytest.raises(TadkitError, match=r"it asks for \w+\.mkdir"):
        read_tracks(path)
    assert not (tmp_path / "ran").exists()


def test_a_third_coordinate_is_a_likelihood_only_beside_pixels(tmp_path):
    points = walk(animals=1)[:, 0]
    np.save(tmp_path / "pixels.npy", points)
    np.save(tmp_path / "metres.npy", points / [400, 400, 1])
    assert [read_tracks(tmp_path / name).dimensions for name in ("pixels.npy", "metres.npy")] == [2, 3]


def test_a_correction_replaces_the_prediction(tmp_path):
    points, corrected = walk(), np.full((3, 3), 7.0)
    write_slp(tmp_path / "a.slp", points, corrections=[(5, 1, corrected)])
    points[5, 1] = [7, 7, np.nan]
    np.testing.assert_array_equal(points_of(read_tracks(tmp_path / "a.slp")), points)


def test_broken_tracks_are_joined_and_false_ones_counted(tmp_path):
    points = walk()
    points[:, 1, :, :2] += 500
    points[18:22] = np.nan
    broken = np.full((40, 5, 3, 3), np.nan)
    broken[:20, :2], broken[20:, 2:4] = points[:20], points[20:, ::-1]  # both are lost, and found in the other order
    broken[30:32, 4] = 1
    write_analysis(path := tmp_path / "a.h5", broken, [f"track_{n}" for n in range(5)])
    tracks = read_tracks(path)
    np.testing.assert_array_equal(points_of(tracks), points)
    assert tracks.notes["Surplus bodies that were left out"] == 2


def test_an_animal_that_is_seldom_seen_stays_if_it_is_named_or_expected(tmp_path):
    points = walk()
    points[4:, 1] = np.nan
    write_analysis(tmp_path / "named.h5", points, ["resident", "intruder"])
    write_analysis(tmp_path / "numbered.h5", points, ["track_0", "track_1"])
    np.testing.assert_array_equal(points_of(read_tracks(tmp_path / "named.h5")), points)
    np.testing.assert_array_equal(points_of(read_tracks(tmp_path / "numbered.h5", animals=2)), points)
    assert len(read_tracks(tmp_path / "numbered.h5").animals) == 1


def test_names_of_files():
    names = {
        "m3v1mp4DeepCut_resnet50_openfieldOct30shuffle1_15001.h5": "m3v1mp4",
        "DLC_trial 1DLC_HrnetW32_miceJan1shuffle2_detector_200_snapshot_100_el.h5": "DLC_trial 1",
        "trial_DLC_3D.csv": "trial",
        "my_DLC_run.csv": "my_DLC_run",
        "day.1.avi.240131_101500.predictions.slp": "day.1",
        "m1.mp4.predictions.000_m1.analysis.h5": "m1",
    }
    assert {name: video_name(Path(name)) for name in names} == names
    endings = ["_el.csv", "_el.h5", "_el_filtered.csv", "_el_filtered.h5", "_full.pickle", "_el_skeleton.csv"]
    groups = by_video(Path(f"m1{SCORER}{ending}") for ending in endings)
    assert best_file(groups["m1"]).name == f"m1{SCORER}_el_filtered.h5"
    with pytest.raises(TadkitError, match="tracks of the same video"):
        best_file([*groups["m1"], Path(f"m1{SCORER}0_el.csv")])


def _claim(path, shape):
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})


def _hollow(path):
    with h5py.File(path, "w") as file:
        file["node_names"] = np.array(KEYPOINTS, "S")
        file.create_dataset("tracks", (2, 2, 3, 2**30), "f8", chunks=(1, 1, 1, 8))[0, 0, 0, 0] = 1


def _linked(path):
    with h5py.File(path, "w") as file:
        file["node_names"], file["tracks"] = np.array(KEYPOINTS, "S"), h5py.ExternalLink("other.h5", "tracks")


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.csv", lambda path: dlc_table(walk(2)).set_axis([0, 10**12]).to_csv(path), "frame number 1e\\+12"),
        ("a.csv", lambda path: dlc_table(walk(2)).set_axis([0, 2**24 - 1]).to_csv(path), "over the limit"),
        ("a.csv", lambda path: dlc_table(walk(2)).set_axis([3, 3]).to_csv(path), "frame 3 has several rows"),
        ("a.csv", lambda path: dlc_table(walk()).iloc[:, 1:].to_csv(path), "'nose' of 'mouse1' has no column x"),
        ("a.csv", lambda path: path.write_text(dlc_table(walk()).to_csv()[:-60]), "line 44: has 1. cells"),
        ("a.slp", lambda path: write_slp(path, walk(), videos=2), "tracks of 2 videos"),
        ("a.slp", lambda path: write_slp(path, walk(), names=[]), "several animals without tracks"),
        ("a.npy", lambda path: _claim(path, (2**23, 1000, 3)), "over the limit"),
        ("a.npy", lambda path: _claim(path, (100, 3, 17)), "frames, keypoints, coordinates"),
        ("a.h5", _hollow, "over the limit"),
        ("a.h5", _linked, "data elsewhere"),
    ],
)
def test_refusals(tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(TadkitError, match=message):
        read_tracks(tmp_path / name)


@pytest.mark.parametrize("name", [name for name in WRITERS if name.endswith((".csv", ".npy", ".npz"))])
def test_mutated_files(tmp_path, name):
    WRITERS[name](path := tmp_path / name, walk(4).round(1))
    original, rng, refused = path.read_bytes(), random.Random(name), 0
    for _ in range(RUNS):
        data = bytearray(original)
        n = rng.randrange(len(data))
        data[n : n + rng.choice([0, 1, 1, 9])] = rng.choice([rng.randbytes(1), b"9", b"-", b",", b"\n", b'"', b"e99"])
        path.write_bytes(data)
        refused += not _usable(path)
    assert 0 < refused < RUNS


@pytest.mark.parametrize("name", [name for name in WRITERS if name.endswith((".h5", ".slp"))])
def test_mutated_hdf5_content(tmp_path, name):
    """Arrays and attributes are lost or spoilt, in a file that is still valid HDF5."""
    WRITERS[name](path := tmp_path / name, walk(4))
    original, rng, refused = path.read_bytes(), random.Random(name), 0
    for _ in range(RUNS):
        path.write_bytes(original)
        with h5py.File(path, "r+") as file:
            keys = []
            file.visit(keys.append)
            node = file[key := rng.choice([key for key in keys if "_i_table" not in key])]
            if len(node.attrs) and rng.random() < 0.5:
                node.attrs[rng.choice(list(node.attrs))] = rng.choice([10**9, -1, "x", "[]"])
            elif isinstance(node, h5py.Dataset) and node.size and node.dtype.kind != "O":
                values = node[()]
                values.reshape(-1).view(np.uint8)[rng.randrange(values.nbytes)] = rng.randrange(256)
                del file[key]
                file[key] = rng.choice([values, values, values[:-1], values.ravel(), np.zeros(0)])
            else:
                del file[key]
        refused += not _usable(path)
    assert 0 < refused < RUNS


def _usable(path):
    try:
        tracks = read_tracks(path)
        pose = PoseConfig(keypoints=tracks.keypoints, animals=tracks.animals, dimensions=tracks.dimensions, body_size=9)
        rows, _ = derive_channels(tracks, pose, 30, 30)
    except TadkitError as error:
        assert str(error).startswith(str(path)) and len(str(error)) < 700
        return False
    assert len(rows) == len(tracks.positions) and np.isfinite(rows).any()
    return True


@pytest.mark.parametrize("stray", ["Total", "female."])
def test_a_stray_row_is_no_animal(tmp_path, stray):
    rows = [f"{name},{frame},1,2" for frame in range(3) for name in ("female", "male")]
    (tmp_path / "a.csv").write_text("\n".join(["track,frame_idx,nose.x,nose.y", *rows, f"{stray},6,6,12"]))
    with pytest.raises(TadkitError, match=f"line 8: it is the only row of the track '{stray}'"):
        read_tracks(tmp_path / "a.csv")
