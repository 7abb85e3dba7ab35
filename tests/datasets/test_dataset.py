import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tadkit.config.dataset import DatasetConfig
from tadkit.datasets import VideoDataset, read_annotations
from tadkit.datasets.dataset import random_crop
from tadkit.datasets.synthetic import simulate_features, write_synthetic
from tadkit.errors import TadkitError
from tadkit.structures import Clip, Segments


def training(project, **settings):
    return VideoDataset(project.load(**settings), ["training"], training=True)


def number(project, **ids):
    for video in project.database.values():
        for item in video["annotations"]:
            item["label_id"] = ids[item["label"]]


def test_ids_from_one_are_mapped_by_name(project):
    number(project, run=1, jump=2)
    dataset = training(project)
    assert dataset.classes == dataset.annotations.classes == ("run", "jump")
    assert dataset.clip(0).segments.labels.tolist() == [1, 0]


def test_ids_that_fit_keep_their_place(project):
    number(project, run=0, jump=2)
    dataset = training(project, num_classes=4)
    assert (dataset.clip(0).segments.labels.tolist(), dataset.empty_classes) == ([2, 0], [1, 3])


def test_listed_classes_set_the_order_and_must_be_complete(project):
    assert training(project, classes=["run", "jump"]).clip(0).segments.labels.tolist() == [1, 0]
    with pytest.raises(TadkitError, match=r"not in dataset.classes: jump. Did you mean 'jumps'"):
        training(project, classes=["run", "jumps"])


def test_too_many_classes(project):
    project.add("c", segments=[(1, 2, "sit")])
    with pytest.raises(TadkitError, match=r"3 classes .*num_classes is 2"):
        training(project)


def test_an_agnostic_model_keeps_the_real_classes_for_scoring(project):
    for settings in ({}, {"classes": ["action"]}):
        dataset = training(project, num_classes=1, **settings)
        assert (dataset.classes, dataset.annotations.classes) == (("action",), ("jump", "run"))
        assert (dataset.clip(0).segments.labels.tolist(), dataset.empty_classes) == ([0, 0], [])


def test_a_video_without_features_is_an_error_or_a_recorded_choice(project):
    project.add("lost", rows=0)
    with pytest.raises(TadkitError, match=r"lost.npy: not found. 1 of 3 .*missing_features=skip"):
        training(project)
    dataset = training(project, missing_features="skip")
    assert (dataset.ids, dataset.skipped, list(dataset.annotations.videos)) == (
        ("a", "b"),
        ("lost",),
        ["a", "b", "lost"],
    )
    with pytest.raises(TadkitError, match="file_prefix"):
        training(project, file_prefix="v_")


def test_a_video_without_segments_is_cropped_as_background(project):
    project.add("quiet", segments=[])
    crops = [training(project, max_seq_len=32).crop(2, random.Random(seed)) for seed in range(4)]
    assert all(crop.length == 32 and not len(crop.segments) for crop in crops)
    assert len({crop.start for crop in crops}) > 1


def test_one_segment_with_two_labels_keeps_both(project):
    project.add("both", segments=[(1, 3, "jump"), (1, 3, "run")])
    project.values["dataset_name"] = "anet"  # the layout that drops repeats
    assert training(project).crop(2, random.Random(0)).segments.labels.tolist() == [0, 1]


def test_a_table_serves_as_json_file(project):
    (project.folder / "labels.csv").write_text("video;start;end;label;subset\na.mp4;1;3,5;jump;Training\n")
    dataset = training(project, json_file="labels.csv", default_fps=30, num_classes=1)
    assert (dataset.classes, dataset.clip(0).segments.bounds.tolist()) == (("jump",), [[5.5, 24.25]])


def test_missing_data_says_where_to_get_it(project):
    with pytest.raises(TadkitError, match=r"Download thumos.tar.gz .* unpack it in .*data,"):
        training(project, feat_folder="data/thumos/i3d_features")
    with pytest.raises(TadkitError, match=r"Check dataset.json_file.*tadkit init"):
        training(project, json_file="nothing.json")


@given(
    rows=st.integers(1, 200),
    spans=st.lists(st.tuples(st.floats(-2, 200), st.floats(0.01, 100)), max_size=5),
    threshold=st.sampled_from([0, 0.5, 1]),
    seed=st.integers(0, 99),
)
def test_a_crop_lies_in_its_video_and_keeps_enough_of_each_segment(rows, spans, threshold, seed):
    bounds = np.cumsum(np.reshape(spans, (-1, 2)), axis=1)
    settings = DatasetConfig(json_file="", feat_folder="", max_seq_len=64, crop_ratio=(0, 1), trunc_thresh=threshold)
    crop = random_crop(Clip(0, 0, rows, Segments(bounds, np.arange(len(bounds)))), 2, settings, random.Random(seed))
    assert 0 <= crop.start < crop.start + crop.length <= rows and crop.length <= 64
    for (start, end), n in zip(crop.segments.bounds + crop.start, crop.segments.labels, strict=True):
        assert bounds[n, 0] - 1e-9 <= start < end <= bounds[n, 1] + 1e-9
        assert end - start >= threshold * (bounds[n, 1] - bounds[n, 0]) - 1e-9


def test_synthetic_rows_carry_their_class_and_do_not_depend_on_other_videos(tmp_path):
    annotations = write_synthetic(tmp_path, training=12, validation=4)
    assert "Synthetic" in annotations.path.read_text()
    sides = []
    for subset in ("training", "validation"):
        rows, labels = [], []
        for video in read_annotations(annotations.path).select([subset]).videos.values():
            rows.append(np.load(tmp_path / f"features/{video.id}.npy"))
            times = (np.arange(len(rows[-1]))[:, None] * 4 + 8) / 30
            inside = (video.segments.bounds[:, 0] < times) & (times < video.segments.bounds[:, 1])
            labels.append(inside @ (video.segments.labels + 1))
        sides.append((np.concatenate(rows), np.concatenate(labels)))
    means = np.stack([sides[0][0][sides[0][1] == n].mean(axis=0) for n in range(5)])
    assert (np.linalg.norm(sides[1][0][:, None] - means, axis=2).argmin(axis=1) == sides[1][1]).mean() > 0.85
    simulate_features(annotations.select(["validation"]), tmp_path / "part", width=32, stride=4, window=16, noise=0.5)
    np.testing.assert_array_equal(np.load(tmp_path / f"part/{video.id}.npy"), rows[-1])
