"""Partly labelled videos: reading, training, scoring, and splitting one by time."""

import json
import math
import random
from pathlib import Path

import numpy as np
import pytest
from annotation_samples import as_lists
from hypothesis import given
from hypothesis import strategies as st

from tadkit import intervals
from tadkit.config import load_config
from tadkit.datasets import VideoDataset, read_annotations
from tadkit.datasets.pieces import trained_on
from tadkit.errors import TadkitError
from tadkit.evaluation import evaluate
from tadkit.formats.annotations import write_annotations
from tadkit.structures import Detections
from tadkit.studies.design.folds import Fold, divide, training_annotations

HEADER = "video,start,end,label\n"
_intervals = st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20)), max_size=6)


@given(_intervals, _intervals)
def test_intervals_agree_with_sets(first, second):
    def cells(bounds):
        return {n for start, end in bounds for n in range(int(start), int(end))}

    one, other = intervals.union(first), intervals.union(second)
    assert cells(one) == cells(first) and (np.diff(one.ravel()) > 0).all()
    assert cells(intervals.intersection(one, other)) == cells(first) & cells(second)
    assert cells(intervals.difference(one, other)) == cells(first) - cells(second)


def table(folder, text):
    (folder / "labels.csv").write_text(text)
    return read_annotations(folder / "labels.csv")


def test_spans_are_read_and_stored(tmp_path):
    rows = "a,0,10,labelled span\na,5,20,Labeled_Span\na,50,,labelled span\na,18,25,x\na,30,35,x\na,60,61,x\n"
    write_annotations(tmp_path / "a.json", table(tmp_path, HEADER + rows))
    again = read_annotations(tmp_path / "a.json")
    assert as_lists(again) == {"a": [(18, 20, "x"), (60, 61, "x")]}
    assert again.videos["a"].labelled.tolist() == [[0, 20], [50, math.inf]]
    write_annotations(tmp_path / "b.json", table(tmp_path, HEADER + "a,1,2,x\n"))
    assert [json.loads((tmp_path / name).read_text())["format_version"] for name in ("a.json", "b.json")] == [2, 1]


def test_spans_may_have_subsets(tmp_path):
    text = "video,start,end,label,subset\na,0,10,labelled span,train\na,10,20,labelled span,val\na,8,14,x,train\n"
    assert as_lists(table(tmp_path, text).select(["val"])) == {"a": [(10, 14, "x")]}
    with pytest.raises(TadkitError, match="overlap at 9 s"):
        table(tmp_path, text.replace("a,10,20", "a,9,20"))


@pytest.mark.parametrize(
    ("extra", "expected"),
    [((30, 40), 1), ((19.9, 40), 1), ((0, 10.5), 1), ((15, 17), 2 / 3), ((9, 11.5), 2 / 3)],
)
def test_only_detections_in_a_span_can_be_false(tmp_path, extra, expected):
    truth = table(tmp_path, HEADER + "a,10,20,labelled span\na,12,14,x\na,19,50,x\n")
    bounds, zeros = np.array([extra, (12, 14), (19, 50)], float), np.zeros(3, int)
    detections = Detections(("a",), ("x",), zeros, bounds, np.array([0.9, 0.8, 0.7]), zeros)
    assert evaluate(detections, truth, [0.5]).average_mAP == pytest.approx(expected)


class Recording:
    """600 s at 10 rows a second. Channel 0 marks the events, and channel 1 encodes the row's number."""

    def __init__(self, folder, cli):
        self.folder, self.cli, self.out = folder, cli, folder / "project"
        (folder / "features").mkdir()
        self.rows = ["cage,20.05,200,labelled span", "cage,300,400,labelled span", *self.add("cage")]

    def add(self, name):
        array = np.random.default_rng(list(name.encode())).normal(0, 0.1, (6000, 3))
        array[:, 1] = np.arange(6000) * 7 % 6007
        for start in range(50, 6000, 100):
            array[start : start + 30, 0] += 1
        np.save(self.folder / "features" / f"{name}.npy", array.astype(np.float32))
        return [f"{name},{start},{start + 3},x" for start in range(5, 600, 10)]

    def init(self, *words, header=HEADER):
        (self.folder / "labels.csv").write_text(header + "\n".join(self.rows))
        sources = ["--annotations", self.folder / "labels.csv", "--features", self.folder / "features"]
        status, _, err = self.cli(
            "init", *sources, "--fps", 10, "--stride", 1, "--window", 4, "--out", self.out, *words
        )
        assert status == 0, err
        return err

    def times(self, subset):
        videos = read_annotations(self.out / "annotations.json").select([subset]).videos
        return {key: video.labelled.tolist() for key, video in videos.items()}


@pytest.fixture
def recording(tmp_path, cli):
    return Recording(tmp_path, cli)


def test_training_sees_only_rows_inside_the_training_spans(recording):
    assert "Split cage by time" in recording.init()
    assert recording.times("validation") == {"cage": [[341.5, 400]]}
    plain = {"downsample_rate": 1, "add_rates": False, "thinning": "mean", "max_seq_len": 256, "drop_channels": []}
    cfg = load_config(recording.out / "config.yaml", {f"dataset.{key}": value for key, value in plain.items()})
    dataset = VideoDataset(cfg, cfg.train_split, training=True)
    seen = [dataset.features(n)[:, 1].astype(int) * pow(7, -1, 6007) % 6007 for n in range(len(dataset))]
    assert [rows.tolist() for rows in seen] == [list(range(201, 1997)), list(range(3000, 3412))]
    for n, rows in enumerate(seen):
        crop = dataset.crop(n, random.Random(0))
        starts = crop.segments.bounds[1:, 0] + crop.start + rows[0] + dataset.grids[n].offset
        assert len(starts) and np.allclose(starts % 100, 50)


def test_times_keep_their_side(recording):
    recording.init()
    recording.rows += ["cage,400,600,labelled span", *recording.add("other")]
    assert "trained on before" not in recording.init("--val-share", 0.5)
    assert recording.times("validation") == {"cage": [[341.5, 400]]}
    assert recording.times("training") == {"cage": [[20.05, 200], [300, 341.5], [400, 600]], "other": [[0, math.inf]]}


def test_a_lone_video_without_spans_is_split_too(recording):
    del recording.rows[:2]
    recording.init()
    assert recording.times("validation") == {"cage": [[481.5, math.inf]]}


def test_train_score_report_and_fine_tune(recording, cli):
    recording.init()
    config = recording.out / "config.yaml"
    small = ["opt.epochs=1", "opt.warmup_epochs=0", "train_cfg.val_every=1"]
    assert cli("train", config, "--set", *small)[0] == 0
    (run,) = (recording.out / "runs").glob("[!.]*")
    status, out, err = cli("eval", config, run)
    assert status == 0 and "trained on" not in err
    protocol = json.loads((run / "metrics.json").read_text())["protocol"]
    assert (protocol["instances"], protocol["labelled_spans"], protocol["training_videos_scored"]) == (6, 1, 0)
    scored = cli("score", run / "detections.json", recording.out / "annotations.json", "--subset", "validation")[1]
    assert scored.splitlines()[-1] in out
    assert cli("report", run, "--out", recording.folder / "report.html")[0] == 0
    assert "trained on 1 of" in cli("eval", config, run, "--out", run / "own", "--set", "val_split=[training]")[2]

    recording.out = recording.folder / "second"
    assert "trained on before" not in recording.init("--from", run, "--val-share", 0.6)
    assert recording.times("validation") == {"cage": [[341.5, 400]]}


def test_overlap_with_training_is_judged_by_time(tmp_path):
    truth = table(tmp_path, HEADER + "a,10,20,labelled span\n")
    names = (["a#t=0,10"], ["a#t=0,10.5"], ["a"], ["b"])
    assert [trained_on(each, truth) for each in names] == [[], ["a"], ["a"], []]


def test_folds_follow_stored_groups_and_keep_held_out_time_out(recording, tmp_path):
    recording.init()
    recording.rows += recording.add("other")
    recording.init()
    cfg = load_config(recording.out / "config.yaml")
    Fold(cfg, ("cage",), tmp_path / "fold.json").write()
    fold = read_annotations(tmp_path / "fold.json").select(["held-out fold"])
    assert fold.videos["cage"].labelled.tolist() == [[20.05, 200], [300, 341.5]]

    recording.out = Path(tmp_path / "grouped")
    recording.rows = [f"{row},{animal}" for animal in "abcde" for n in "12" for row in recording.add(animal + n)]
    recording.init("--split-by", "animal", header="video,start,end,label,animal\n")
    folds = divide(training_annotations(load_config(recording.out / "config.yaml")), 4, None)
    assert [len({video[0] for video in fold}) for fold in folds] == [1] * 4
