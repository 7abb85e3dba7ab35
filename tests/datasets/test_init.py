import json
import shutil

import h5py
import numpy as np
import pytest

from tadkit.config import load_config
from tadkit.datasets import VideoDataset, read_annotations
from tadkit.engine.checks import check_config
from tadkit.errors import TadkitError
from tadkit.names import VIDEO_SUFFIXES
from tadkit.project.recipe import Sizes, recipe

GRID = ("--fps", 30, "--stride", 4, "--window", 16)


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "feats").mkdir()


def make(count=10, seconds=15, action=1.0, names=("{}.npy",), labels=("jump", "run"), columns=lambda n: {}, width=4):
    rng, lines = np.random.default_rng(0), [",".join(["video,start,end,label", *columns(0)])]
    for n in range(count):
        for name in names:
            np.save(
                "feats/" + name.format(f"clip{n}"), rng.standard_normal((int(seconds * 7.5) - 3, width), np.float32)
            )
        for k, label in enumerate(labels):
            start = (seconds - action) * (k + 1) / (len(labels) + 0.3)
            lines.append(",".join([f"clip{n}.mp4,{start},{start + action},{label}", *columns(n).values()]))
    with open("labels.csv", "w", encoding="utf-8") as file:
        file.write("\n".join(lines) + "\n")


@pytest.fixture
def init(cli):
    def run(*options, out="mine", annotations="labels.csv", features="feats"):
        return cli("init", "--annotations", annotations, "--features", features, "--out", out, *options)

    return run


def held_out(folder="mine"):
    return set(read_annotations(f"{folder}/annotations.json").select(["validation"]).videos)


def test_a_table_and_features_train_without_a_written_config(init, cli, tmp_path):
    make()
    status, out, _ = init(*GRID)
    assert status == 0 and "tadkit train mine/config.yaml" in out
    cfg = load_config("mine/config.yaml")
    assert (cfg.dataset.classes, cfg.dataset.input_dim, len(held_out())) == (["jump", "run"], 4, 2)
    assert json.loads((tmp_path / "mine/annotations.json").read_text())["format_version"] == 1
    status, _, err = cli("train", "mine/config.yaml", "--set", "opt.epochs=1", "opt.warmup_epochs=0")
    assert status == 0, err
    (run,) = (tmp_path / "mine/runs").iterdir()

    make(labels=("sit", "stand", "walk"))
    assert init("--from", run, out="tuned")[0] == 0
    tuned = load_config("tuned/config.yaml")
    assert (tuned.model, tuned.dataset.feat_stride, tuned.dataset.num_classes) == (cfg.model, 4, 3)
    assert tuned.train_cfg.init_from == str(run / "epoch_001.pth.tar")
    status, _, err = cli("train", "tuned/config.yaml", "--set", "opt.epochs=1", "opt.warmup_epochs=0")
    assert status == 0, err

    assert "feat_stride: 4 -> 8" in init("--from", run, "--stride", 8, out="other")[2]
    make(width=5)
    assert "4 channels, but these have 5" in init("--from", run, out="other")[2]


@pytest.mark.parametrize(("seconds", "action"), [(15, 1), (1000, 300), (1000, 0.5)])
def test_length_levels_and_ranges_follow_the_data(init, seconds, action):
    make(4, seconds, action)
    assert init(*GRID)[0] == 0
    cfg = load_config("mine/config.yaml")
    report = check_config(cfg)
    assert (report.problems, report.flaws) == ([], [])
    steps = action * 7.5 / cfg.dataset.downsample_rate
    assert steps < cfg.dataset.max_seq_len <= 2 * max(report.datasets[0].lengths)
    assert steps / 16 <= cfg.model.strides[-1] <= max(steps, 8)


@pytest.mark.parametrize(
    ("short", "long", "rate", "crop"),
    [(5, 120, 1, 512), (8, 200, 2, 256), (100, 200, 2, 256), (100, 4096, 8, 768), (16, 4096, 4, 1536)],
)
def test_rows_are_thinned_out_only_while_short_actions_keep_four_steps(short, long, rate, crop):
    dataset = recipe(Sizes(np.full(30, 20_000), np.repeat([short, long], 50), np.zeros(100), 512, raw=False))["dataset"]
    assert (dataset["downsample_rate"], dataset["max_seq_len"]) == (rate, crop)


def test_a_rare_class_of_short_actions_keeps_every_row():
    rows, actions = np.full(30, 2000), np.repeat([3, 40], [2, 98])
    assert recipe(Sizes(rows, actions, np.zeros(100), 512, raw=False))["dataset"]["downsample_rate"] == 2
    assert recipe(Sizes(rows, actions, np.repeat([1, 0], [2, 98]), 512, raw=False))["dataset"]["downsample_rate"] == 1


def test_the_model_and_the_run_are_sized_by_what_there_is_to_learn():
    def sized(videos, rows, events, channels):
        settings = recipe(Sizes(np.full(videos, rows), np.full(events, 6), np.arange(events) % 7, channels, raw=False))
        return settings["model"]["embd_dim"], settings["opt"]["epochs"] + settings["opt"]["warmup_epochs"]

    assert sized(32, 12_000, 717, 18) == (128, 20)  # many rows of a few channels
    assert sized(200, 1300, 3000, 2048) == (256, 14)
    assert sized(2, 240, 14, 2560) == (128, 300)  # two minutes of video


def test_rows_that_are_spread_over_the_video_are_not_thinned_out(init):
    make(4, 60, 50, columns=lambda n: {"video duration": "60"})
    status, _, err = init("--stride", 0)
    assert status == 0, err
    data = load_config("mine/config.yaml").dataset
    assert data.downsample_rate == 1 and data.max_seq_len >= 50 * 7.5


def test_fine_tuning_keeps_the_thinning_unless_the_new_actions_are_too_short(init, cli, tmp_path):
    make(action=3)
    assert init(*GRID)[0] == 0
    assert cli("train", "mine/config.yaml", "--set", "opt.epochs=1", "opt.warmup_epochs=0")[0] == 0
    (run,) = (tmp_path / "mine/runs").iterdir()
    assert init("--from", run, out="same")[0] == 0
    make(action=0.2)
    assert "downsample_rate is 1, where the checkpoint has 2" in init("--from", run, out="short")[2]
    assert [load_config(f"{out}/config.yaml").dataset.downsample_rate for out in ("same", "short")] == [2, 1]
    assert cli("train", "short/config.yaml", "--set", "opt.epochs=1", "opt.warmup_epochs=0")[0] == 0
    _, out, err = cli("check", "short/config.yaml", "--set", "dataset.downsample_rate=8")
    assert "lower dataset.downsample_rate" in out + err


def test_the_grid_is_never_guessed(init, tmp_path):
    make()
    status, _, err = init("--stride", 4)
    assert status == 1 and "Add --fps, --window" in err
    status, _, err = init("--fps", 30, "--stride", 1, "--window", 1)
    assert status == 1 and "lie outside their video" in err
    assert not (tmp_path / "mine").exists()
    assert "Are the stride and fps right?" in init("--fps", 30, "--stride", 16, "--window", 16)[1]


def test_extracted_features_bring_their_settings(init, cli, tmp_path):
    make()
    extractor = {"model": "some/model", "fps": 30, "window": 16, "stride": 4}
    videos = {f"clip{n}": {"duration": 15, "rows": 109} for n in range(10)}
    manifest = {"format_version": 1, "extractor": extractor, "width": 4, "videos": videos}
    (tmp_path / "feats/features.json").write_text(json.dumps(manifest))
    assert "default_fps: 30.0 -> 25.0" in init("--fps", 25)[2]
    assert init()[0] == 0
    assert load_config("mine/config.yaml").dataset.extractor.model_dump() == extractor
    assert read_annotations("mine/annotations.json").videos["clip0"].duration == 15
    assert "were made with --model some/model" in cli("check", "mine/config.yaml", "--set", "dataset.num_frames=8")[2]


def test_the_folder_can_move(init, cli, tmp_path):
    make()
    (tmp_path / "mine").mkdir()
    shutil.move("feats", "mine/feats")
    assert init(*GRID, features="mine/feats")[0] == 0
    shutil.move("mine", "moved")
    assert cli("check", "moved/config.yaml")[0] == 0
    assert "Wrote moved/config.yaml" in init(*GRID, features="moved/feats", out="moved")[1]


def test_the_split_is_seeded_and_keeps_groups_and_rare_classes(init):
    make(12, columns=lambda n: {"Subject": f"s{n % 4}"})
    with open("labels.csv", "a") as file:
        file.write("clip0,1,2,rare,s0\n")
    for seed in range(4):
        assert init(*GRID, "--split-by", "subject", "--seed", seed, out=f"s{seed}")[0] == 0
        (subject,) = {int(name[4:]) % 4 for name in held_out(f"s{seed}")}
        assert subject != 0 and len(held_out(f"s{seed}")) == 3
    for out, seed in (("a", 1), ("b", 1), ("c", 2)):
        init(*GRID, "--seed", seed, out=out)
    assert held_out("a") == held_out("b") != held_out("c")
    assert "no column 'cage'" in init(*GRID, "--split-by", "cage")[2]


@pytest.mark.parametrize(
    ("subsets", "expected"),
    [
        (["Train", "VAL", "test"], (["train"], ["val"], True)),
        (["train", "test"], (["train"], ["test"], False)),  # nothing is chosen on a test set
        (["validation", "test"], (["validation"], ["test"], False)),
        (["train"], (["training"], ["validation"], True)),
        (["train", ""], "have no subset"),
        (["train", "holdout"], "has the subset 'holdout'"),
    ],
)
def test_subsets_in_the_file(init, subsets, expected):
    make(6, columns=lambda n: {"subset": subsets[n % len(subsets)]})
    _, _, err = init(*GRID)
    if isinstance(expected, str):
        assert expected in err
    else:
        cfg = load_config("mine/config.yaml")
        assert (cfg.train_split, cfg.val_split, cfg.train_cfg.val_every > 0) == expected


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["v_{}.npy"], ("v_", ".npy", 4)),
        (["{}_flow.npy", "{}_rgb.npy", "{}_timestamps_ms.npy"], (None, ["_rgb.npy", "_flow.npy"], 8)),
        (["{}_spatial_feature.npy"], (None, "_spatial_feature.npy", 4)),
    ],
)
def test_the_naming_of_feature_files_is_found(init, names, expected):
    make(12, names=names)
    assert init(*GRID)[0] == 0
    data = load_config("mine/config.yaml").dataset
    assert (data.file_prefix, data.file_ext, data.input_dim) == expected


def test_two_kinds_of_features_are_not_chosen_between(init):
    make(names=["{}_clip.npy", "{}_i3d.npy"])
    assert "holds both <id>_i3d.npy and <id>_clip.npy" in init(*GRID)[2]


def test_one_hdf5_file(init):
    make()
    with h5py.File("all.hdf5", "w") as file:
        for n in range(10):
            file[f"v_clip{n}"] = np.load(f"feats/clip{n}.npy")
    assert init(*GRID, features="all.hdf5")[0] == 0
    assert len(VideoDataset(load_config("mine/config.yaml"), ["training"], training=True)) == 8


def test_typed_names_find_their_files_and_labels_stay_text(init):
    labels = ("1e3", "no", "a: b #c", "café", "null", "x\x85y", "[", "007")
    make(labels=labels)
    with open("labels.csv", "a") as file:
        file.write("CLIP3.MP4,1,2,no\nlost,1,2,no\n")
    err = init(*GRID)[2]
    assert "lost.npy: not found" in err and "--skip-missing" in err and "--set" not in err
    assert init(*GRID, "--skip-missing")[0] == 0
    assert load_config("mine/config.yaml").dataset.classes == sorted(" ".join(label.split()) for label in labels)
    assert len(read_annotations("mine/annotations.json").videos["clip3"].segments) == len(labels) + 1


def test_skipped_videos_are_not_held_out(init, tmp_path):
    make()
    for n in range(2, 10):
        (tmp_path / f"feats/clip{n}.npy").unlink()
    assert init(*GRID, "--skip-missing")[0] == 0
    assert held_out() in ({"clip0"}, {"clip1"})


def test_missing_videos_are_named_before_any_extraction(cli, tmp_path):
    make(3)
    (tmp_path / "clips").mkdir()
    (tmp_path / "clips/Clip0.mp4").touch()
    status, _, err = cli("init", "--annotations", "labels.csv", "--videos", "clips", "--out", "mine")
    assert status == 1 and "lacks 2 of the annotated videos: clip1, clip2" in err


@pytest.mark.parametrize(
    ("width", "cut", "cause"),
    [
        (32, 1, "transpose the files"),  # the lengths differ
        (32, 0, "transpose them"),  # the segments lie beyond 32 rows
        (60, 0, "wholly or partly"),  # half of them do, and the others overhang
        (512, 0, "Transpose the files"),  # they fill only the start of 512 rows
    ],
)
def test_a_folder_of_transposed_files_is_refused(init, tmp_path, width, cut, cause):
    make(action=5, width=width)
    assert init(*GRID, out="right")[0] == 0
    for n in range(10):
        np.save(f"feats/clip{n}.npy", np.load(f"feats/clip{n}.npy")[cut * n :].T)
    status, _, err = init(*GRID)
    assert status == 1 and cause in err and "(channels, rows)" in err and not (tmp_path / "mine").exists()


def test_frame_rates_beside_the_features_are_read(init):
    make(names=["v_{}_rgb.npy", "v_{}_flow.npy"])
    for n in range(10):
        np.save(f"feats/v_clip{n}_fps.npy", 25.0)
    status, _, err = init(*GRID)
    assert status == 1 and "says 25 frames a second, not 30" in err
    for out, options in (("given", ["--fps", 25]), ("read", [])):
        assert init(*GRID[2:], *options, out=out)[0] == 0
        assert load_config(f"{out}/config.yaml").dataset.default_fps == 25
    np.save("feats/v_clip3_fps.npy", 24.0)
    assert "'clip3' says 24" in init(*GRID[2:], "--fps", 25)[2]
    assert init(*GRID[2:])[0] == 0
    dataset = VideoDataset(load_config("mine/config.yaml"), ["training", "validation"], training=False)
    assert [grid.fps for grid in dataset.grids] == [25, 25, 25, 24, 25, 25, 25, 25, 25, 25]


def test_one_feature_file_is_not_a_folder(init):
    make()
    assert "clip0.npy: this is a single file. Give the folder" in init(*GRID, features="feats/clip0.npy")[2]


def test_every_kind_of_video_loses_its_extension_in_a_table(tmp_path):
    rows = [f"day/{n}{suffix.upper()},1,2,x\n" for n, suffix in enumerate([*VIDEO_SUFFIXES, ".gif"])]
    (tmp_path / "a.csv").write_text("".join(["video,start,end,label\n", *rows, "a.v2,1,2,x\nmp4,1,2,x\n"]))
    assert list(read_annotations("a.csv").videos) == [*map(str, range(len(rows))), "a.v2", "mp4"]


def test_the_extractor_gets_the_device_and_the_precision(cli, init, monkeypatch, tmp_path):
    def extract_videos(videos, folder, settings, **options):
        raise TadkitError(f"extracting with {options}")

    monkeypatch.setattr("tadkit.project.features.extract_videos", extract_videos)
    make(count=3)
    for n in range(3):
        (tmp_path / f"clip{n}.mp4").write_bytes(b"video")
    words = ("--annotations", "labels.csv", "--videos", ".", "--out", "mine", "--device", "cpu", "--float32")
    assert "{'device': 'cpu', 'float32': True}" in cli("init", *words)[2]
    assert "--device is for extracting" in init(*GRID, "--device", "cpu")[2]
