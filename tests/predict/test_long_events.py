"""An event ten times longer than any in training is listed once and whole; repeats that touch stay separate."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from predict.builders import assert_same_events

import tadkit
from tadkit.cli import main
from tadkit.datasets import VideoDataset
from tadkit.engine.inference.long_events import length_limits
from tadkit.engine.training.inputs import longest_actions

FPS, WIDTH = 8, 12
LOOKS = np.random.default_rng(1).standard_normal((3, WIDTH)) * 1.2  # of two classes, and of an event's first moment
SMALL = ["model.embd_dim=32", "model.fpn_dim=32", "model.head_dim=32", "model.members=2", "opt.learning_rate=0.004"]
SMALL += ["opt.epochs=27", "opt.warmup_epochs=3", "train_cfg.val_every=100"]
CHAIN = [(50 + 25 * n, 75 + 25 * n, 0) for n in range(12)]


def recording(length, events, seed=0):
    rows = np.random.default_rng(seed).standard_normal((length, WIDTH)) * 0.5
    for start, end, label in events:
        rows[start:end] += LOOKS[label]
        rows[start : start + 2] += 1.5 * LOOKS[2]
    return rows.astype(np.float32)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """`init`'s project, smaller. No event is over 40 rows long, and some are repeated at once."""
    folder, rng, table = tmp_path_factory.mktemp("long"), np.random.default_rng(0), ["video,start,end,label"]
    (folder / "features").mkdir()
    for n in range(16):
        events, now, label = [], 10, 0
        while now < 370:
            events.append((now, now + rng.integers(10, 41), label))
            now = events[-1][1]
            if rng.random() > 0.35:
                now, label = now + rng.integers(8, 50), rng.integers(2)
        np.save(folder / f"features/v{n}.npy", recording(420, events, n))
        table += [f"v{n},{start / FPS},{end / FPS},c{label}" for start, end, label in events]
    (folder / "labels.csv").write_text("\n".join(table))
    sources = ["--annotations", f"{folder}/labels.csv", "--features", f"{folder}/features"]
    assert main(["init", *sources, "--fps", str(FPS), "--stride", "1", "--window", "1", "--out", f"{folder}/mine"]) == 0
    assert main(["train", f"{folder}/mine/config.yaml", "--output", "a", "--set", *SMALL]) == 0
    return folder / "mine/runs/config_a"


@pytest.mark.parametrize(
    ("length", "events"),
    [
        (600, [(20, 40, 1), (100, 500, 0), (514, 534, 0)]),
        (500, [(0, 500, 1)]),
        (40_000, [(100, 130, 0), (1000, 39_000, 1)]),  # over several chunks
        (400, CHAIN),
        (300, [(100, 136, 0), (146, 180, 0), (190, 226, 0)]),
    ],
    ids=["between short ones", "the whole video", "hours", "repeats that touch", "repeats that nearly do"],
)
def test_each_event_is_listed_once_and_whole(run, length, events):
    listed = tadkit.load(run).predict(recording(length, events), threshold=0.4)
    assert [event.label for event in listed] == [f"c{label}" for _, _, label in events]
    np.testing.assert_allclose([(each.start * FPS, each.end * FPS) for each in listed], np.array(events)[:, :2], atol=6)


def test_a_training_event_that_fits_no_crop_does_not_raise_the_limit(run):
    cfg = tadkit.load_config(run, {"dataset.max_seq_len": 6})
    assert length_limits(longest_actions(VideoDataset(cfg, cfg.train_split, training=True))).tolist() == [6, 6]


def test_a_project_keeps_only_its_last_checkpoint(run):
    assert [path.name for path in run.glob("*.pth.tar")] == ["epoch_030.pth.tar"]


def test_contrast_lowers_repeats_that_touch_more_than_a_lone_event(run):
    """Together they are too short to be taken for one long event."""
    rows = recording(400, [(20, 45, 0), (100, 116, 0), (116, 132, 0), (132, 148, 0)])
    plain, weighed = (
        tadkit.load(run, overrides={"test_cfg.contrast": contrast}).predict(rows, threshold=0.01) for contrast in (0, 1)
    )
    lone, middle = (_score_at(weighed, row / FPS) / _score_at(plain, row / FPS) for row in (32, 124))
    assert middle < 0.4 and 0.7 < lone <= 1


def _score_at(events, time):
    return max(event.score for event in events if event.start < time < event.end)


def test_an_exported_ensemble_finds_the_same_events(run, tmp_path):
    pytest.importorskip("onnxscript")
    assert main(["export", str(run), "--out", str(tmp_path / "model.onnx"), "--set", "test_cfg.contrast=0.5"]) == 0
    theirs = runpy.run_path(str(Path(__file__).parents[2] / "examples/onnx_predict.py"))["Detector"](
        tmp_path / "model.onnx"
    )
    model = tadkit.load(run, overrides={"runtime.precision": "float32", "test_cfg.contrast": 0.5})
    rows = recording(theirs.meta["chunks"]["rows"] + 2001, [*CHAIN, (900, theirs.meta["chunks"]["rows"] + 1000, 1)])
    expected = model.predict(rows, threshold=0.4)
    assert max(event.end - event.start for event in expected) > 1000
    assert_same_events([tadkit.Event(**each) for each in theirs.predict(rows, threshold=0.4)], expected, seconds=2e-3)
