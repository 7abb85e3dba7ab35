"""Predicted files go back to `init` once they were corrected, and `predict` then leaves them alone."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from annotation_samples import as_lists
from predict.builders import random_checkpoint

import tadkit
from tadkit.datasets import read_annotations


def correct_table(path):
    path.write_text("video,start,end,label,score\nnew,1,2,kind 0,0.9\n")


def correct_workbook(path):
    book = openpyxl.load_workbook(path)
    book["events"].delete_rows(2, book["events"].max_row)
    book["events"].append(["new", 1, 2, "kind 0", 0.9])
    book.save(path)


def correct_project(path):
    project = json.loads(path.read_text())
    project["observations"]["new"]["events"] = [
        [1.0, "", "kind 0", "", "score 0.900", 10],
        [2.0, "", "kind 0", "", "", 20],
    ]
    path.write_text(json.dumps(project))


def export_tasks(path):
    (task,) = json.loads(path.read_text())
    fps, result = task["data"]["fps"], task["predictions"][0]["result"][0]
    result["value"]["ranges"] = [{"start": fps + 1, "end": 2 * fps}]
    task.update(id=1, predictions=[1], annotations=[{"completed_by": 1, "result": [result], "was_cancelled": False}])
    path.with_name("project-1-at-2024-05-31.json").write_text(json.dumps([task]))


@pytest.mark.parametrize(
    ("ending", "correct"),
    [
        (".csv", correct_table),
        (".xlsx", correct_workbook),
        (".boris", correct_project),
        (".labelstudio.json", export_tasks),
    ],
)
def test_the_loop(cli, tmp_path, monkeypatch, ending, correct):
    monkeypatch.chdir(tmp_path)
    Path("features").mkdir()
    for seed, video in enumerate(["a", "b", "new"]):
        np.save(f"features/{video}.npy", np.random.default_rng(seed).normal(size=(60, 4)))
    Path("labels.csv").write_text("video,start,end,label\na,1,3,kind 0\nb,2,4,kind 0\n")
    init = ["init", "--features", "features", "--fps", 10, "--stride", 1, "--window", 1, "--out", "mine"]
    init += ["--annotations", "labels.csv"]
    assert cli(*init)[0] == 0
    checkpoint = random_checkpoint(tmp_path / "model.pth.tar", tadkit.load_config("mine", {"devices": "cpu"}))
    out = Path(f"corrected/events{ending}")
    predict = ["predict", checkpoint, "features/new.npy", "--threshold", 0, "--out", out]
    assert cli(*predict)[0] == 0

    status, _, errors = cli(*init, "corrected")
    assert status == 1 and "holds only what `tadkit predict` wrote" in errors
    assert "nobody has corrected them" in cli(*init, out)[2]

    correct(out)
    status, _, errors = cli(*init, "corrected")
    assert status == 0 and "nobody has corrected them" not in errors
    assert as_lists(read_annotations("mine/annotations.json"))["new"] == [(1, 2, "kind 0")]
    cli(*predict)
    assert as_lists(read_annotations("corrected")) == {"new": [(1, 2, "kind 0")]}
