"""The commands of docs/your-videos.md, in order, with short runs. pympi stands in for the corrections in ELAN."""

import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pympi
import pytest

from tadkit.project import recipe

GUIDE = (Path(__file__).parents[1] / "docs/your-videos.md").read_text()
EVENTS = [(0.5, 1.5, "red"), (2.0, 3.0, "blue")]
LABELLED, NEW = ["cage1", "cage2", "cage3"], ["cage8", "cage9"]


def commands(first_heading, next_heading):
    text = GUIDE[GUIDE.index(first_heading) : GUIDE.index(next_heading)]
    return [shlex.split(line)[1:] for line in re.findall(r"^tadkit .*", text, re.MULTILINE)]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(recipe, "_MOST_EPOCHS", 12)
    rows = [f"{video}.mp4,{start},{end},{label}" for video in LABELLED for start, end, label in EVENTS]
    Path("labels.csv").write_text("\n".join(["video,start,end,label", *rows]))


def correct(folder):
    files = sorted(Path(folder).glob("*.eaf"))
    assert len(files) == len(NEW)
    for file in files:
        document = pympi.Eaf(str(file))
        for tier in list(document.get_tier_names()):
            document.remove_all_annotations_from_tier(tier)
        for start, end, label in EVENTS:
            document.add_annotation(label, round(1000 * start), round(1000 * end), label)
        document.to_file(str(file))


def follow(cli, lines, project, corrections, before_second_init=lambda: None):
    """Runs the lines, and checks that the corrected videos went to training and no other changed its side."""
    sides = []
    for words in lines:
        if words[0] == "init" and corrections in words:
            correct(corrections)
            before_second_init()
        status, _, errors = cli(*words)
        assert status == 0, f"{words}: {errors}"
        if words[0] == "init":
            database = json.loads(Path(project, "annotations.json").read_text())["database"]
            sides.append({video: entry["subset"] for video, entry in database.items()})
    assert sides[1] == sides[0] | dict.fromkeys(NEW, "training")
    assert [
        (*each["segment"], each["label"])
        for each in sorted(database["cage9"]["annotations"], key=lambda each: each["segment"])
    ] == EVENTS
    assert list(Path(project, "runs/config_second").glob("*.pth.tar"))


def test_the_loop_with_videos(cli):
    pytest.importorskip("timm")
    from huggingface_hub import hf_hub_download
    from rendering import render_video

    try:
        hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except Exception as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs resnet18: {error}")
    for seed, video in enumerate(LABELLED + NEW):
        render_video(Path("new" if video in NEW else "clips", f"{video}.mp4"), 3.5, EVENTS, seed=seed)
    follow(cli, commands("## 3.", "## From pose"), "mine", "corrected")


def test_the_loop_with_pose_tracks(cli):
    header = ["scorer" + ",DLC_resnet50" * 9, "bodyparts" + ",nose" * 3 + ",back" * 3 + ",tail" * 3]
    header.append("coords" + ",x,y,likelihood" * 3)
    for seed, video in enumerate(LABELLED + NEW):
        points = np.random.default_rng(seed).normal(
            [[100, 100, 0.95], [140, 100, 0.95], [180, 90, 0.95]], [2, 2, 0.01], (105, 3, 3)
        )
        rows = [",".join(map(str, [frame, *row.flatten()])) for frame, row in enumerate(points)]
        folder = Path("new_tracks" if video in NEW else "tracks")
        folder.mkdir(exist_ok=True)
        (folder / f"{video}DLC_resnet50_cageMay1shuffle1_5000.csv").write_text("\n".join(header + rows))

    def move_tracks():
        for file in Path("new_tracks").iterdir():
            file.rename(Path("tracks", file.name))

    follow(cli, commands("## From pose", "## If the result"), "poses", "checked", move_tracks)
