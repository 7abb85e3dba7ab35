"""`tadkit init` on copies and namesakes of videos, and on a project that exists already."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from tadkit.config import load_config
from tadkit.datasets import read_annotations
from tadkit.errors import TadkitError
from tadkit.project.places import check_places

GRID = ("--fps", 30, "--stride", 4, "--window", 16)
QUICK = ("--set", "opt.epochs=1", "opt.warmup_epochs=0")


@pytest.fixture(autouse=True)
def _ten_clips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("feats").mkdir()
    Path("labels.csv").write_text("video,start,end,label,subject\n")
    for n in range(10):
        add(f"clip{n}", subject=f"s{n // 2}")


def add(name, labels=("jump", "run"), subject="", copy_of=None):
    rows = np.random.default_rng(list(name.encode())).standard_normal((109, 4), np.float32)
    np.save(f"feats/{name}.npy", np.load(f"feats/{copy_of}.npy") if copy_of else rows)
    with open("labels.csv", "a") as file:
        file.writelines(f"{name}.mp4,{4 + 7 * k},{6 + 7 * k},{label},{subject}\n" for k, label in enumerate(labels))


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))
    return Path(path).read_text()


def held_out(folder="mine"):
    return set(read_annotations(f"{folder}/annotations.json").select(["validation"]).videos)


@pytest.fixture
def init(cli):
    def run(*options, out="mine", features="feats", status=0):
        result = cli("init", "--annotations", "labels.csv", "--features", features, "--out", out, *GRID, *options)
        assert result[0] == status, result[2]
        return result[1] + result[2]

    return run


@pytest.mark.parametrize("options", [(), ("--split-by", "subject")])
def test_copies_stay_on_one_side(init, options):
    for n in range(0, 10, 2):
        add(f"clip{n} - Copy", subject=f"t{n}", copy_of=f"clip{n}")
    for seed in range(4):
        assert "clip0 = clip0 - Copy" in init("--seed", seed, "--val-share", 0.4, *options, out=f"p{seed}")
        held = held_out(f"p{seed}")
        assert all((f"clip{n}" in held) == (f"clip{n} - Copy" in held) for n in range(0, 10, 2))
        if options:
            assert all((f"clip{n}" in held) == (f"clip{n + 1}" in held) for n in range(0, 10, 2))


def test_copies_are_told_by_all_their_rows_or_by_their_video_files(init):
    add("near", copy_of="clip0")
    np.save("feats/near.npy", np.load("feats/near.npy") + np.eye(109, 4, dtype=np.float32))
    assert "Equal content" not in init()
    add("twin", copy_of="clip1")
    with h5py.File("all.h5", "w") as file:
        for path in Path("feats").iterdir():
            file[path.stem] = np.load(path)
    assert "clip1 = twin" in init(features="all.h5")
    videos = {key: {"duration": 15, "rows": 109, "sha256": "ab"} for key in ("clip0", "near")}
    extractor = {"model": "some/model", "fps": 30, "window": 16, "stride": 4}
    manifest = {"format_version": 1, "extractor": extractor, "width": 4, "videos": videos}
    Path("feats/features.json").write_text(json.dumps(manifest))
    assert "clip0 = near" in init()


def test_copies_across_the_files_own_subsets_are_named(init):
    add("twin", subject="validation", copy_of="clip0")
    for n in range(5):
        edit("labels.csv", f",s{n}\n", ",training\n")
    edit("labels.csv", "subject", "subset")
    assert "scores will be too high: clip0 = twin" in init() and held_out() == {"twin"}


def test_videos_keep_their_side_and_new_ones_are_held_out_only_for_a_class(init):
    init()
    first = held_out()
    for n in range(20):
        add(f"new{n}")
    init("--seed", 3)
    assert held_out() == first
    add("lone", ["sit"])
    add("rare1", ["swim"])
    add("rare2", ["swim"])
    add("twin", copy_of=min(first))
    init()
    assert held_out() - first in ({"twin", "rare1"}, {"twin", "rare2"}) and first < held_out()
    assert load_config("mine/config.yaml").dataset.classes == ["jump", "run", "sit", "swim"]


def test_an_edited_config_is_kept_or_refused_but_never_lost(init):
    init()
    first, config = held_out(), edit("mine/config.yaml", "weight_decay: 0.05", "weight_decay: 0.01  # mine")
    add("new")
    edit("labels.csv", "jump", "Jump")
    assert "Kept mine/config.yaml" in init()
    annotations = read_annotations("mine/annotations.json")
    assert "new" in annotations.videos and annotations.classes == ("jump", "run")
    shutil.copytree("feats", "others")
    assert "feat_folder: " in init(features="others", status=1)
    add("newer", ["sit"])
    assert "new classes: sit" in init(status=1)
    assert Path("mine/config.yaml").read_text() == config
    assert "newer" not in read_annotations("mine/annotations.json").videos
    Path("mine/config.yaml").rename("mine/old.yaml")
    assert "Wrote mine/config.yaml" in init() and held_out() == first


def test_edited_annotations_and_files_of_other_programs_stay(init):
    init()
    annotations = edit("mine/annotations.json", "4.0", "4.5")
    assert "changed since" in init(status=1) and Path("mine/annotations.json").read_text() == annotations
    for name, text in (("config.yaml", "port: 80\n"), ("annotations.json", '{"database": {}}')):
        Path(f"{name}.d").mkdir()
        Path(f"{name}.d/{name}").write_text(text)
        assert "no record" in init(out=f"{name}.d", status=1)
        assert [path.read_text() for path in Path(f"{name}.d").iterdir()] == [text]


def test_the_project_may_lie_in_the_folder_of_annotations(cli):
    for _ in range(2):
        assert cli("init", "--annotations", ".", "--features", "feats", "--out", ".", *GRID)[0] == 0
        edit("labels.csv", "clip0.mp4,4", "clip0.mp4,4.5")
    assert read_annotations("annotations.json").videos["clip0"].segments.bounds[0, 0] == 4.5


@pytest.mark.parametrize("removed", [(), ("config.yaml",), ("config.yaml", "annotations.json")])
def test_a_project_of_the_first_release_keeps_its_sides(init, shared, removed):
    shutil.copytree(shared / "released/0.1.0", "mine", copy_function=shutil.copyfile)
    for folder in (Path("mine"), Path("mine/features")):
        folder.chmod(0o755)
    first, stored = held_out(), Path("mine/annotations.json").read_bytes()
    annotations = read_annotations("mine/annotations.json")
    rows = [
        f"{key},{start},{end},{annotations.classes[label]}\n"
        for key, video in annotations.videos.items()
        for (start, end), label in zip(video.segments.bounds, video.segments.labels, strict=True)
    ]
    Path("labels.csv").write_text("video,start,end,label\n" + "".join(rows))
    init(features="mine/features", out="drawn")
    assert held_out("drawn") != first
    for name in removed:
        Path("mine", name).unlink()
    assert ("Kept mine/config.yaml" in init(features="mine/features")) == (not removed)
    assert held_out() == first
    if "annotations.json" not in removed:
        assert Path("mine/annotations.earlier.json").read_bytes() == stored


def test_fine_tuning_holds_out_nothing_that_the_checkpoint_saw(init, cli):
    init("--seed", 5)
    first = held_out()
    assert cli("train", "mine/config.yaml", "--output", "a", *QUICK)[0] == 0
    shutil.move("mine", "moved")
    add("new1", ["Jump"])
    add("new2")
    edit("labels.csv", "jump", "Jump")
    init("--from", "moved/runs/config_a", out="tuned")
    assert held_out("tuned") == first and load_config("tuned/config.yaml").dataset.classes == ["jump", "run"]

    shutil.copy("moved/runs/config_a/epoch_001.pth.tar", "alone.pth.tar")
    for seed in range(3):
        init("--from", "alone.pth.tar", "--seed", seed, out=f"p{seed}")
        assert len(held_out(f"p{seed}")) == 2 and held_out(f"p{seed}") <= first | {"new1", "new2"}
    lines = Path("labels.csv").read_text().splitlines(keepends=True)
    Path("labels.csv").write_text("".join(line for line in lines if not line.startswith((*first, "new"))))
    assert "trained on all of these videos" in init("--from", "alone.pth.tar", out="none", status=1)


@pytest.mark.parametrize(
    ("written", "file", "fits"),
    [
        ("day1", "clips/day2", False),
        ("day1", "day2", False),
        ("monday", "clips/tuesday", False),
        ("day1/top", "clips/day2/top", False),
        ("C:/Users/x/day1", "clips/day2", False),
        ("file:///Users/x/friday", "clips/tuesday", False),  # another video is in clips/friday
        ("file:///Users/x/monday", "clips/sunday", False),  # another video was annotated in sunday
        ("Day1", "clips/day1", True),
        ("../raw/day1", "clips/day1", True),
        ("day1", "clips", True),
        ("clips", "clips/day2", True),
        ("day1", "clips/day1/small", True),
        ("C:/Users/x/films", "clips", True),
        ("C:/Users/x/films", "clips/day2", True),
        ("/data1/clips", "clips", True),
        ("/data/upload/3", "clips/5", True),
        ("file:///C:/my films", "clips/day2", True),
    ],
)
def test_a_namesake_in_another_folder_is_told_from_a_video_that_has_moved(written, file, fits):
    folders, files = {"a": written, "c": "sunday"}, {"a": Path(file, "a.mp4"), "b": Path("clips/friday/b.mp4")}
    roots = [Path("clips"), Path("day2")]
    if fits:
        check_places(folders, files, roots)
    else:
        with pytest.raises(TadkitError, match="from another folder"):
            check_places(folders, files, roots)


def test_rows_for_a_namesake_are_refused_for_videos_and_for_features(init, cli):
    edit("labels.csv", "clip", "day1\\clip")
    init()
    shutil.copytree("feats", "day2")
    assert "'clip0' in day1" in init(features="day2", status=1)
    videos = {"clip0": {"duration": 15, "rows": 109, "source": str(Path("clips/day2/clip0.mp4").resolve())}}
    extractor = {"model": "some/model", "fps": 30, "window": 16, "stride": 4}
    manifest = {"format_version": 1, "extractor": extractor, "width": 4, "videos": videos}
    Path("feats/features.json").write_text(json.dumps(manifest))
    assert "'clip0' in day1" in init(status=1)
    Path("clips/day2").mkdir(parents=True)
    Path("clips/day2/clip0.mp4").touch()
    status, _, errors = cli("init", "--annotations", "labels.csv", "--videos", "clips", "--out", "other")
    assert status == 1 and "'clip0' in day1" in errors
