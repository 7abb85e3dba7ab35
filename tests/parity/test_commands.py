"""ActionFormer's files and flags, through the commands that users run."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from numpy.testing import assert_allclose

SKIP = ["--set", "dataset.missing_features=skip", "devices=cpu"]


@pytest.fixture
def folder(shared, tmp_path, monkeypatch):
    copy = shutil.copytree(shared / "parity/end_to_end", tmp_path / "data", copy_function=shutil.copyfile)
    copy.chmod(0o755)
    monkeypatch.chdir(copy)
    return copy


def test_eval_script_prints_and_writes_actionformers_results(folder):
    script = Path(__file__).parents[2] / "tools/eval.py"
    command = [sys.executable, script, "config.yaml", "epoch_002.pth.tar", "-p", "5", "--out", "out", *SKIP]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    expected, metrics = (json.loads(Path(path).read_text()) for path in ("metrics.json", "out/metrics.json"))
    assert printed.splitlines() == expected["printed"]
    for key in ("tiou", "mAP", "average_mAP"):
        assert metrics[key] == pytest.approx(expected[key], abs=1e-9)
    assert metrics["protocol"]["cap"] == 40
    assert len(metrics["protocol"]["skipped_videos"]) == 1

    theirs, ours = (json.loads(Path(path).read_text()) for path in ("detections.json", "out/detections.json"))
    theirs = theirs.get("results", theirs)
    assert ours["results"].keys() == theirs.keys()
    for video, rows in theirs.items():
        found = ours["results"][video]
        assert [row["label"] for row in found] == [f"class_{row['label']}" for row in rows]
        assert_allclose([row["segment"] for row in found], [row["segment"] for row in rows], atol=1e-3)
        assert_allclose([row["score"] for row in found], [row["score"] for row in rows], atol=1e-5)


def test_a_video_without_features_is_an_error_by_default(folder, cli):
    status, _, error = cli("eval", "config.yaml", ".", "--out", "out")
    annotated = json.loads(Path("annotations.json").read_text())["database"]
    (missing,) = (video for video in annotated if not Path(f"features/{video}.npy").exists())
    assert status == 1 and missing in error and "missing_features" in error


def test_saveonly_epoch_and_topk(folder, cli):
    assert cli("eval", "config.yaml", ".", "-epoch", 2, "-t", 3, "--saveonly", *SKIP)[:2] == (0, "")
    columns = pickle.loads(Path("eval_results.pkl").read_bytes())
    assert {key: str(getattr(value, "dtype", type(value).__name__)) for key, value in columns.items()} == {
        "video-id": "list", "t-start": "float32", "t-end": "float32", "score": "float32", "label": "int64",
    }  # fmt: skip
    assert len(columns["score"]) == 3 * len(set(columns["video-id"])) == 18
    assert "epoch 7 was not saved" in cli("eval", "config.yaml", ".", "-epoch", 7, *SKIP)[2]


def test_resuming_actionformers_checkpoint_keeps_its_layout(folder, cli):
    status, *_ = cli(
        "train", "config.yaml", "--resume", "epoch_002.pth.tar", "--output", "more", "-c", 2, "-p", 1, *SKIP
    )
    run = folder / "ckpt/config_more"
    assert status == 0
    assert sorted(path.name for path in run.glob("*.tar")) == ["epoch_004.pth.tar", "epoch_005.pth.tar"]
    assert (run / "config.txt").is_file() and list(run.glob("logs/events.*"))
    assert [row["step"] for row in json.loads((run / "history.json").read_text())["steps"]] == [5, 6, 7, 8, 9, 10]

    theirs, ours = (torch.load(path, weights_only=True) for path in ("epoch_002.pth.tar", run / "epoch_005.pth.tar"))
    assert ours.keys() >= {*theirs, "format_version", "config", "classes", "features"}
    assert (ours["epoch"], ours["scheduler"]["last_epoch"], ours["optimizer"]["state"][0]["step"]) == (5, 10, 10)
    for key in ("state_dict", "state_dict_ema"):
        assert {k: v.shape for k, v in ours[key].items()} == {k: v.shape for k, v in theirs[key].items()}
    for mine, other in zip(ours["optimizer"]["param_groups"], theirs["optimizer"]["param_groups"], strict=True):
        assert (mine["params"], mine["weight_decay"]) == (other["params"], other["weight_decay"])
    for index, state in theirs["optimizer"]["state"].items():
        assert {k: v.shape for k, v in ours["optimizer"]["state"][index].items()} == {
            k: v.shape for k, v in state.items()
        }
