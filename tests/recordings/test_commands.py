"""Pose tracks and sensor tables through init, train, predict and export."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pose_samples import KEYPOINTS, SCORER, WRITERS, dlc_table, to_hdf, walk
from predict.builders import random_checkpoint

import tadkit
from tadkit.datasets import VideoDataset, read_channels
from tadkit.errors import TadkitError

SMALL = {
    "devices": "cpu",
    "dataset.max_seq_len": 64,
    "model.backbone_type": "conv",
    "model.backbone_arch": [1, 1, 1],
    "model.regression_range": [[0, 8], [8, 10000]],
    **{f"model.{key}": 16 for key in ("embd_dim", "fpn_dim", "head_dim")},
}


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("files").mkdir()


@pytest.fixture
def init(cli):
    def run(*options, events=((1, 2), (3, 4)), out="mine"):
        rows = [f"m{n}.mp4,{start},{end},sniff" for n in range(1, 5) for start, end in events]
        Path("labels.csv").write_text("\n".join(["video,start,end,label", *rows]))
        return cli("init", "--annotations", "labels.csv", "--features", "files", "--out", out, *options)

    return run


def write_tracks(name=f"m1{SCORER}_el.csv"):
    for n in range(1, 5):
        WRITERS[name](Path("files", name.replace("m1", f"m{n}")), walk(150, seed=n))


def write_sensors(name="time", clock=lambda seconds: seconds):
    for n in range(1, 5):
        table = pd.DataFrame(np.random.default_rng(n).normal(size=(250, 2)), columns=["ax", "ay"])
        table.assign(**{name: clock(np.arange(250) / 50), "device": "phone"}).to_csv(f"files/m{n}.csv")


def untrained(folder="mine"):
    return random_checkpoint(Path("model.pth.tar"), tadkit.load_config(folder, SMALL), threshold=0.0)


@pytest.mark.parametrize("name", WRITERS)
def test_init_takes_each_format_as_it_is(init, name):
    write_tracks(name)
    status, _, errors = init("--fps", 30)
    assert status == 0, errors
    cfg = tadkit.load_config("mine")
    assert cfg.dataset.is_raw and not (cfg.dataset.add_rates or cfg.dataset.drop_channels)
    dataset = VideoDataset(cfg, cfg.train_split, training=True)
    for key, video in zip(dataset.ids, dataset.videos, strict=True):
        np.testing.assert_allclose(video.read_stored(7, 150), read_channels(walk(150, seed=int(key[1])), cfg)[7:], 1e-5)
        assert video.grid.duration == 5


def test_tracks_from_init_to_predict(init, cli):
    write_tracks()
    write_tracks(f"m1{SCORER}_el.h5")
    for name in ("m1.mp4", "m1.csv", f"m1{SCORER}_meta.pickle"):
        Path("files", name).write_text("other,things\n")
    assert "Add --fps" in init()[2]
    assert init("--fps", 30)[0] == 0
    run = tadkit.train(tadkit.load_config("mine", SMALL | {"opt.epochs": 1, "opt.warmup_epochs": 1}))
    model, points = tadkit.load(run), walk(150, seed=1)
    expected = model.predict(f"files/m1{SCORER}_el.h5", threshold=0)
    assert expected and model.config.dataset.pose.keypoints == KEYPOINTS

    to_hdf(dlc_table(points[:, :, ::-1], keypoints=KEYPOINTS[::-1]), "turned.h5")
    WRITERS["m1.mp4.predictions.slp"]("new.slp", points)
    for source in ("turned.h5", "new.slp", points):
        assert model.predict(source, threshold=0) == expected
    assert max(event.end for event in model.predict(walk(300, seed=1, fps=60), fps=60, threshold=0)) <= 5

    assert cli("predict", run, "files", "--threshold", 0, "--out", "events.csv")[0] == 0
    assert set(pd.read_csv("events.csv")["video"]) == {"m1", "m2", "m3", "m4"}
    dlc_table(points, keypoints=["nose", "back", "paw"]).to_csv("other.csv")
    status, _, errors = cli("predict", run, "other.csv")
    assert status == 1 and "lacks the keypoints tail" in errors
    with pytest.raises(TadkitError, match=r"dataset\.pose\.smoothing"):
        tadkit.load(run, overrides={"dataset.pose.smoothing": 1})
    assert init("--from", run, out="tuned")[0] == 0
    assert tadkit.load_config("tuned").dataset.pose == model.config.dataset.pose


def test_init_names_the_odd_skeleton_and_counts_gaps(init):
    write_tracks()
    assert "Leave out --stride" in init("--fps", 30, "--stride", 4)[2]
    dlc_table(walk(150), keypoints=["nose", "back", "paw"]).to_csv(odd := f"files/m1{SCORER}_el.csv")
    status, _, errors = init("--fps", 30)
    assert status == 1 and f"m1{SCORER}_el.csv: its skeleton is not that of training" in errors
    points = walk(150)
    points[5:9, 0, 0] = np.nan
    dlc_table(points).to_csv(odd)
    assert "Missing points, which are filled by straight lines: 4 (4 in m1)" in init("--fps", 30)[1]


def test_a_wide_skeleton_that_walks_steadily_is_raw_and_has_no_clock(init):
    for n in range(1, 5):
        points = walk(1, 1, 30, seed=n)[:, 0, :, :2] + np.arange(150)[:, None, None]
        np.save(f"files/hand_m{n}_pose.npy", points)
    assert init("--fps", 30)[0] == 0
    data = tadkit.load_config("mine").dataset
    assert data.width > 128 and data.is_raw and data.pose.place and not data.drop_channels
    assert list(tadkit.load(untrained()).predict_all("files").events) == ["m1", "m2", "m3", "m4"]


def test_an_exported_model_takes_the_derived_channels(init, cli):
    pytest.importorskip("onnxscript")
    write_tracks()
    init("--fps", 30)
    status, _, errors = cli("export", checkpoint := untrained(), "--out", "model.onnx")
    assert status == 0 and "takes the 54 channels" in errors
    detector = runpy.run_path(str(Path(__file__).parents[2] / "examples/onnx_predict.py"))["Detector"]("model.onnx")
    model, file = tadkit.load(checkpoint, overrides={"runtime.precision": "float32"}), f"files/m1{SCORER}_el.csv"
    threshold = 0.8 * max(event.score for event in model.predict(file))
    events = detector.predict(read_channels(file, model.config), threshold=threshold)
    expected = [event.start for event in model.predict(file, threshold=threshold)]
    assert expected and [event["start"] for event in events] == pytest.approx(expected, abs=1e-3)
    with pytest.raises(ValueError, match="read_channels"):
        detector.predict(walk())


@pytest.mark.parametrize(
    ("name", "clock", "events", "unit", "zero"),
    [
        ("time", lambda seconds: seconds, [(1, 2)], "s", "first_row"),
        ("time", lambda seconds: (seconds * 1000).round(), [(1, 2)], "ms", "first_row"),
        ("timestamp", lambda seconds: 1.7e15 + (seconds * 1e6).round(), [(1, 2)], "us", "first_row"),
        (
            "Time",
            lambda seconds: pd.Timestamp("2024-05-31") + pd.to_timedelta(seconds, "s"),
            [(1, 2)],
            "s",
            "first_row",
        ),
        ("time", lambda seconds: 45000 + seconds / 86400, [(1, 2)], "d", "first_row"),
        ("time", lambda seconds: seconds + 20, [(1, 2)], "s", "first_row"),
        ("time", lambda seconds: seconds + 20, [(21, 22)], "s", "clock"),
    ],
)
def test_init_reads_the_clock(init, name, clock, events, unit, zero):
    write_sensors(name, clock)
    status, output, errors = init(events=events)
    assert status == 0 and "column 'device' is left out" in output, errors
    cfg = tadkit.load_config("mine")
    sensor = cfg.dataset.sensor
    assert (sensor.time_unit, sensor.time_zero, sensor.columns, cfg.dataset.default_fps) == (
        unit,
        zero,
        ["ax", "ay"],
        50,
    )
    expected = pd.read_csv("files/m1.csv")[["ax", "ay"]]
    np.testing.assert_allclose(read_channels("files/m1.csv", cfg)[-250:], expected, atol=1e-3)


def test_an_unclear_start_is_asked_for(init):
    write_sensors(clock=lambda seconds: seconds + 0.5)
    assert "Add --time-zero" in init()[2]
    assert init("--time-zero", "clock")[0] == 0
    assert len(read_channels("files/m1.csv", tadkit.load_config("mine"))) == 275


def test_a_table_with_a_stated_rate_is_taken_row_by_row(init):
    for n in range(1, 5):
        pd.DataFrame({"time": np.arange(50) / 50, "x": np.sin(np.arange(50) * n)}).to_csv(
            f"files/m{n}.csv", index=False
        )
    assert init("--fps", 10, "--stride", 1, "--window", 1)[0] == 0
    data = tadkit.load_config("mine").dataset
    assert (data.sensor, data.width, data.drop_channels, data.default_fps) == (None, 2, [0], 10)


def test_predict_finds_columns_by_name(init):
    write_sensors()
    init()
    model, table = tadkit.load(untrained()), pd.read_csv("files/m1.csv", index_col=0, dtype=str)
    table[["ay", "time", "ax"]].assign(battery=1).to_csv("turned.csv", index=False)
    assert model.predict("turned.csv") == model.predict("files/m1.csv") != []
    table.rename(columns={"ay": "gy"}).to_csv("other.csv")
    with pytest.raises(TadkitError, match="lacks the column 'ay'"):
        model.predict("other.csv")
    shutil.copy("labels.csv", "files")
    assert list(model.predict_all("files").events) == ["m1", "m2", "m3", "m4"]


def test_a_sensor_table_is_resampled_to_a_stated_rate(init):
    write_sensors()
    assert init("--fps", 25)[0] == 0
    cfg = tadkit.load_config("mine")
    assert cfg.dataset.default_fps == 25 and len(read_channels("files/m1.csv", cfg)) in (125, 126)


def test_an_index_of_dates_is_a_clock(init):
    write_sensors()
    for file in Path("files").iterdir():
        table = pd.read_csv(file)[["ax", "ay"]]
        table.set_index(pd.date_range("2024-05-31", periods=len(table), freq="20ms")).to_csv(file)
    assert init()[0] == 0
    channels = read_channels("files/m1.csv", tadkit.load_config("mine"))
    np.testing.assert_allclose(channels, pd.read_csv("files/m1.csv", index_col=0), atol=1e-3)


def test_tables_that_are_not_recognised_get_the_cause(init):
    write_sensors("Zeit")
    assert "name it with --time-column" in init()[2]
    for file in list(Path("files").iterdir()):
        file.rename(file.with_stem(file.stem + SCORER))
    assert "named like DeepLabCut's files, but has another header" in init("--fps", 30)[2]
