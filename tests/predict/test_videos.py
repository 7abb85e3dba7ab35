"""From MP4 files and a CSV to events, through the commands that users run, with a real pretrained model."""

import json
import os

import numpy as np
import pytest

import tadkit
from tadkit.cli import main

pytest.importorskip("timm")
render_video = pytest.importorskip("rendering").render_video

MODEL = "timm/resnet18.a1_in1k"
FPS = 4  # one picture a row keeps the model's work small
STEP = 1 / FPS
SAMPLING = ["--model", "resnet18", "--fps", str(FPS), "--window", "1", "--stride", "1"]
SHORT = ["opt.epochs=54", "opt.warmup_epochs=6"]  # a tenth of the schedule that `init` writes


def random_events(rng, duration):
    edges = np.cumsum(rng.uniform([0.8, 1], [1.8, 2.5], (8, 2))).reshape(-1, 2).round(2)
    return [(start, end, str(rng.choice(["red", "blue"]))) for start, end in edges.tolist() if end < duration - 0.5]


def render_set(folder, seeds, duration=12):
    rows = ["video,start,end,label"]
    for seed in seeds:
        events = random_events(np.random.default_rng(seed), duration)
        render_video(folder / f"clip {seed}.mp4", duration, events, fps=20, seed=seed)
        rows += [f"clip {seed}.mp4,{start},{end},{label}" for start, end, label in events]
    folder.with_suffix(".csv").write_text("\n".join(rows))
    return folder


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(MODEL, "model.safetensors")
    except Exception as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {MODEL}: {error}")
    folder = tmp_path_factory.mktemp("videos")
    clips, mine = render_set(folder / "clips", range(14)), folder / "mine"
    assert not main(["init", "--annotations", f"{clips}.csv", "--videos", str(clips), "--out", str(mine), *SAMPLING])
    assert not main(["train", str(mine / "config.yaml"), "--set", *SHORT])
    (run,) = {path.parent for path in mine.rglob("*.pth.tar")}
    (mine / "annotations.json").unlink()  # predicting must not need them
    return run


def test_unseen_videos_score_above_80_map(run, cli, tmp_path):
    new = render_set(tmp_path / "new", range(100, 104))
    (new / "broken.mp4").write_bytes((new / "clip 100.mp4").read_bytes()[:999])
    status, _, errors = cli("predict", run, new, "--out", tmp_path / "new.json")
    assert status == 1 and "broken.mp4: " in errors and "in 4 videos" in errors
    assert cli("score", tmp_path / "new.json", f"{new}.csv", "--out", tmp_path / "scores")[0] == 0
    assert json.loads((tmp_path / "scores/metrics.json").read_text())["average_mAP"] > 0.8


@pytest.mark.parametrize("fps, name", [(12, "a.mp4"), (25, "b.mkv"), (30000 / 1001, "c.mov"), (60, "d.mp4")])
def test_an_event_is_found_at_its_time_at_any_frame_rate(run, tmp_path, fps, name):
    video = render_video(tmp_path / name, 8, [(3.3, 5.2, "blue")], fps=fps, seed=200)
    (event,) = tadkit.load(run).predict(video)
    assert event.label == "blue"
    assert (event.start, event.end) == pytest.approx((3.3, 5.2), abs=STEP)


def test_a_video_and_its_extracted_features_give_the_same(run, cli, tmp_path):
    video = render_video(tmp_path / "a.mp4", 4.1, [(2, 4.1, "red")], seed=300)
    assert cli("extract", video, "--out", tmp_path / "features", *SAMPLING)[0] == 0
    model = tadkit.load(run)
    assert model.predict(video, threshold=0.05) == model.predict(tmp_path / "features", threshold=0.05) != []
