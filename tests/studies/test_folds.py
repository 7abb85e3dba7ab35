"""Cross-validation."""

import json
from pathlib import Path

import numpy as np
import pytest

from tadkit.config import load_config
from tadkit.datasets import read_annotations
from tadkit.engine.checkpoints import load_checkpoint
from tadkit.errors import TadkitError
from tadkit.structures import Annotations, Segments, Video
from tadkit.studies.design.folds import copied_videos, divide
from tadkit.studies.design.groups import GroupBy, video_groups


def annotations_of(labels):
    videos = {
        key: Video(key, "training", Segments(np.zeros((len(own), 2)), np.array(own, np.int64)))
        for key, own in labels.items()
    }
    return Annotations(videos, tuple("abcde"), Path("a.json"))


@pytest.mark.parametrize("seed", range(20))
def test_folds_divide_all_videos_keep_groups_whole_and_ignore_the_files_order(seed):
    rng = np.random.default_rng(seed)
    labels = {f"p{rng.integers(12)}_{n}": rng.integers(5, size=rng.integers(3)).tolist() for n in range(40)}
    count, by_person = int(rng.integers(2, 6)), GroupBy(pattern=r"^(p\d+)_")
    folds = divide(annotations_of(labels), count, by_person)
    assert sorted(video for fold in folds for video in fold) == sorted(labels)
    people = [{video.split("_")[0] for video in fold} for fold in folds]
    assert sum(map(len, people)) == len(set.union(*people))
    assert len(folds) == count and all(any(labels[video] for video in fold) for fold in folds)
    assert divide(annotations_of(dict(reversed(labels.items()))), count, by_person) == folds


def test_each_fold_gets_its_share_of_every_class():
    kinds = [[0]] * 20 + [[1]] * 8 + [[0, 2]] * 4 + [[]] * 4
    labels = {f"v{n}": own for n, own in enumerate(kinds)}
    for fold in divide(annotations_of(labels), 4, None):
        assert (np.bincount([n for video in fold for n in labels[video]]).tolist(), len(fold)) == ([6, 2, 1], 9)


def test_a_video_and_its_copy_share_a_fold(folder):
    rows = np.zeros((5, 16), np.float32)
    np.save(folder / "features/a.npy", rows)
    np.save(folder / "features/a - Copy.npy", rows)
    rows[0] = 1
    np.save(folder / "features/b.npy", rows)
    labels = {"a": [0, 0], "a - Copy": [0, 0], "b": [0]}
    copies = copied_videos(load_config("toy.yaml"), list(labels))
    assert divide(annotations_of(labels), 2, None, copies) == [("a", "a - Copy"), ("b",)]


def test_groups_from_a_column(tmp_path):
    table = tmp_path / "labels.csv"
    by_rat = GroupBy(table=str(table), column="rat")
    table.write_text("File;Rat;label\nday1/A.mp4;Tom;x\nday1/A.mp4;;y\nb.mp4;tom ;x\nc;Ann;x\n")
    assert video_groups(by_rat, ["a", "b", "c"]) == {"a": "tom", "b": "tom", "c": "ann"}
    with pytest.raises(TadkitError, match="'d' has none"):
        video_groups(by_rat, ["a", "d"])
    table.write_text("video,rat\na,Tom\na,Ann\n")
    with pytest.raises(TadkitError, match="'a' has ann, tom"):
        video_groups(by_rat, ["a"])


def test_a_study_holds_each_training_video_out_once_and_never_opens_the_others(
    write_study, cli, jobs_done, folder, read_csv
):
    annotations = read_annotations(folder / "annotations.json")
    training = set(annotations.select(["training"]).videos)
    for video in set(annotations.videos) - training:
        (folder / "features" / f"{video}.npy").write_text("damaged")
    words = ["study", write_study(folds=2, grid={"opt.learning_rate": [0.02, 0.01]}), "--out", "out"]
    assert cli(*words, "--table")[0] == 0 and not (folder / "out").exists()
    status, table, error = cli(*words, "--devices", "cpu")
    assert status == 0, error
    assert "Paired folds" in table and cli(*words, "--devices", "cpu")[1] == table and len(jobs_done) == 4

    held_out = {"1": [], "2": []}
    for row in read_csv("study.runs.csv"):
        scores = folder / "out" / row["folder"]
        scored = set(json.loads((scores / "detections.json").read_text())["results"])
        assert set(load_checkpoint(scores.parent).videos) == training - scored
        held_out[row["fold"]].append(scored)
    (one, one_again), (two, two_again) = held_out.values()
    assert (one, two) == (one_again, two_again) and one | two == training and not one & two
