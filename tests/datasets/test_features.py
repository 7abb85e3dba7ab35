import os
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import torch
from feature_samples import ARRAY, WRITERS, config, read_features, save_hdf5
from hypothesis import given
from hypothesis import strategies as st

from tadkit.datasets import VideoDataset, wrap_features
from tadkit.errors import TadkitError


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_rows(tmp_path, name):
    WRITERS[name](tmp_path / name, ARRAY)
    video = read_features(tmp_path / name, config())
    assert (video.length, video.grid.duration) == (37, (36 * 4 + 16) / 30)
    spans = [(0, None), (30, 99), (5, 9), (36, 37), (9, 9)] * 3
    with ThreadPoolExecutor(3) as pool:
        for (start, stop), rows in zip(spans, pool.map(lambda span: video.read(*span), spans), strict=True):
            np.testing.assert_array_equal(rows, ARRAY[start:stop])
            assert rows.dtype == (np.float16 if name == "half.npy" else np.float32)
            assert rows.flags.c_contiguous and rows.flags.writeable


@given(rows=st.integers(1, 37), size=st.integers(1, 60), start=st.integers(0, 60), rate=st.integers(1, 5))
def test_any_span_equals_that_span_of_the_whole(rows, size, start, rate):
    resized = wrap_features(ARRAY[:rows], config("anet", force_upsampling=True, max_seq_len=size))
    expected = torch.nn.functional.interpolate(torch.tensor(ARRAY[:rows].T[None]).double(), size, mode="linear")[0].T
    np.testing.assert_allclose(resized.read(start, start + 7), expected[start : start + 7], atol=1e-5)
    thinned = wrap_features(ARRAY[:rows], config(downsample_rate=rate))
    np.testing.assert_array_equal(thinned.read(start // 4, start), ARRAY[:rows:rate][start // 4 : start])


def test_a_wrapped_array_is_not_shared():
    assert not np.shares_memory(wrap_features(ARRAY, config()).read(), ARRAY)


def test_the_grid_needs_a_rate_or_a_duration():
    with pytest.raises(TadkitError, match="frame rate is unknown"):
        wrap_features(ARRAY, config(default_fps=None))
    with pytest.raises(TadkitError, match="give the video's duration"):
        wrap_features(ARRAY, config(feat_stride=0))
    grid = wrap_features(ARRAY, config(feat_stride=0, default_fps=None), duration=74).grid
    assert grid.to_seconds(np.array([0, 36])).tolist() == [1, 73]


def test_rgb_and_flow_are_joined_and_a_missing_one_is_named(project):
    for name in project.database:
        np.save(project.features / f"{name}_rgb.npy", ARRAY[:, :4])
        np.save(project.features / f"{name}_flow.npy", ARRAY[:-1, 4:])
    cfg = project.load(file_ext=["_rgb.npy", "_flow.npy"], input_dim=6)
    np.testing.assert_array_equal(VideoDataset(cfg, ["training"], training=True).features(0), ARRAY[:-1])
    np.save(project.features / "a_flow.npy", ARRAY[::2, 4:])
    (project.features / "b_flow.npy").unlink()
    with pytest.raises(TadkitError, match=r"(?s)b_flow.npy: not found.*a_flow.npy.*differ in their rows"):
        VideoDataset(cfg, ["training"], training=True)


def test_a_folder_and_an_hdf5_file_are_joined(project):
    for name in "ab":
        save_hdf5(project.folder / "all.hdf5", ARRAY, f"v_{name}")
        np.save(project.features / f"v_{name}.npy", -ARRAY)
    cfg = project.load(feat_folder=["all.hdf5", "features"], file_prefix="v_", input_dim=12)
    np.testing.assert_array_equal(
        VideoDataset(cfg, ["training"], training=True).features(1), np.hstack([ARRAY, -ARRAY])
    )
    with pytest.raises(TadkitError, match="entry 'v_v': not found"):
        VideoDataset(cfg, ["validation"], training=False)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros(0), r"empty, of shape \(0,\)"),
        (np.zeros((0, 6)), "empty"),
        (np.zeros((4, 6, 1)), r"Save it as \(rows, channels\)"),
        (ARRAY.T, "Transpose"),
        (ARRAY[:, :5], "5 channels, but dataset.input_dim is 6"),
        (np.full((3, 6), "a"), "plain numbers"),
        (np.where(np.arange(37)[:, None] == 11, np.nan, ARRAY), "row 11 holds NaN"),
        (np.where(np.arange(37)[:, None] == 12, -np.inf, ARRAY).astype(np.float16), "row 12 holds NaN"),
        (np.full((3, 6), 1e300), "row 0 holds NaN or an infinite"),
    ],
)
def test_bad_arrays_are_named(tmp_path, array, message):
    np.save(tmp_path / "bad.npy", array)
    with pytest.raises(TadkitError, match=f"bad.npy: .*{message}"):
        read_features(tmp_path / "bad.npy", config()).read()


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "packed.npz", "a.pt", "a.h5"])
@pytest.mark.parametrize("share", [0, 0.01, 0.9])
def test_cut_files_are_refused_when_opened(tmp_path, name, share):
    WRITERS[name](path := tmp_path / name, ARRAY)
    os.truncate(path, int(path.stat().st_size * share))
    with pytest.raises(TadkitError, match=name):
        read_features(path, config())


def test_pytorchs_old_format_is_refused_with_a_remedy(tmp_path):
    torch.save(torch.tensor(ARRAY), tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    with pytest.raises(TadkitError, match=r"old\.pth: .*before PyTorch 1\.6.*save it again"):
        read_features(tmp_path / "old.pth", config())


@pytest.mark.parametrize("first", [",2,3,4,5,6", "n/a,2,3,4,5,6"])
def test_a_damaged_first_row_is_not_taken_for_a_header(tmp_path, first):
    (tmp_path / "a.csv").write_text(f"{first}\n1,2,3,4,5,6\n")
    with pytest.raises(TadkitError, match=r"a\.csv"):
        read_features(tmp_path / "a.csv", config()).read()


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.pt"])
def test_no_code_runs_from_a_file(tmp_path, name):
    payload = np.array([[MakesFolder(tmp_path / "ran")] * 6])
    {"a.npy": np.save, "a.npz": np.savez, "a.pt": lambda path, a: torch.save(a[0, 0], path)}[name](
        tmp_path / name, payload
    )
    with pytest.raises(TadkitError, match=name):
        read_features(tmp_path / name, config()).read()
    assert not (tmp_path / "ran").exists()


def test_hdf5_links_are_not_followed(tmp_path):
    save_hdf5(tmp_path / "other.h5", ARRAY)
    save_hdf5(tmp_path / "a.h5", h5py.ExternalLink(str(tmp_path / "other.h5"), "anything"))
    with pytest.raises(TadkitError, match="refers to data elsewhere"):
        read_features(tmp_path / "a.h5", config())


@pytest.mark.parametrize("video", ["../outside", "x/../../outside", "..\\outside", "{folder}/outside", "a\0"])
def test_an_id_cannot_leave_the_folder(project, video):
    np.save(project.folder / "outside.npy", np.ones((87, 8)))
    project.add(video.format(folder=project.folder), rows=0)
    with pytest.raises(TadkitError, match=r"leads outside|control character"):
        VideoDataset(project.load(missing_features="skip"), ["training"], training=True)
