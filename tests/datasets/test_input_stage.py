"""Standardising, rates of change, merged rows, gaps and clocks."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tadkit
from tadkit.datasets import VideoFeatures, wrap_features
from tadkit.datasets.batching import example_batch
from tadkit.datasets.features import statistics
from tadkit.datasets.features.arrays import open_array
from tadkit.datasets.features.statistics import clock_channels, measure_scaling, sample_rows, scale_problem
from tadkit.engine.checkpoints import load_checkpoint
from tadkit.engine.training.trainer import Trainer
from tadkit.modeling.detectors import build_detector

SMALL = ["model.members=1", "model.embd_dim=16", "model.fpn_dim=16", "model.head_dim=16", "model.backbone_arch=[1,0,3]"]
SMALL += ["model.regression_range=[[0,4],[4,8],[8,16],[16,9999]]", "opt.learning_rate=0.01", "train_cfg.val_every=0"]


def raw_config(width, **dataset):
    settings = {"input_dim": width, "feat_stride": 1, "num_frames": 1, "default_fps": 10, **dataset}
    return tadkit.load_config("demo", {"dataset": settings})


def standardised(rows, **dataset):
    video = wrap_features(rows, raw_config(rows.shape[1], **dataset))
    return video.read(scaling=measure_scaling([video], sample_rows([video])))


def noise(rows, width, seed=0):
    return np.random.default_rng(seed).standard_normal((rows, width))


@given(st.integers(1, 40), st.integers(1, 5), st.sampled_from(["mean", "stack"]), st.integers(0, 2**16))
def test_any_stretch_of_steps_equals_pandas_on_the_whole_recording(count, rate, thinning, seed):
    rng, rows = np.random.default_rng(seed), noise(count, 4, seed)
    gaps = rng.random(rows.shape) < 0.4
    gaps[rng.integers(count)] = False
    rows[gaps] = np.nan
    cfg = raw_config(4, drop_channels=[1], add_rates=True, downsample_rate=rate, thinning=thinning)
    video = wrap_features(rows, cfg)
    video.block_rows = 3

    table = pd.DataFrame(rows).drop(columns=1).interpolate(limit_direction="both")
    derived = pd.concat([table, table.diff().fillna(0)], axis=1).to_numpy()
    groups = np.pad(derived, ((0, -count % rate), (0, 0)), "edge").reshape(-1, rate, 6)
    expected = groups.mean(axis=1) if thinning == "mean" else groups.reshape(len(groups), -1)
    start, stop = sorted(rng.integers(0, len(expected) + 1, 2))
    np.testing.assert_allclose(video.read(start, stop), expected[start:stop], atol=1e-5)
    np.testing.assert_allclose(video.read(), expected, atol=1e-5)
    assert video.filled_rows == gaps.any(axis=1).sum()
    # A step lies at the middle of its rows, and row i at (i + 0.5) / fps.
    assert video.grid.to_steps(np.array(rate / 2 / 10)) == pytest.approx(0)


def test_standardising_undoes_any_units_even_under_a_huge_offset():
    rows = noise(2000, 4)
    expected = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    np.testing.assert_allclose(standardised(rows * [20, 1e-6, 1e-3, 1e9] + [500, 0, 1.7e6, 0]), expected, atol=1e-4)


def test_outliers_constant_and_missing_channels_do_no_harm():
    rows = noise(5000, 5)
    rows[::500, 0], rows[:, 1], rows[:, 2], rows[:, 3] = 1e30, 7.0, np.nan, 0
    rows[100::1000, 3] = 0.002  # a channel that is at rest but for five kicks
    values = standardised(rows)
    assert np.delete(values[:, 0], np.s_[::500]).std() == pytest.approx(1, abs=0.01) and np.abs(values).max() < 20
    assert not values[:, 1:3].any() and set(values[:, 3].round(3)) == {0, 4}


def test_a_rare_event_that_the_sample_misses_still_counts(monkeypatch):
    monkeypatch.setattr(statistics, "SAMPLE_VALUES", 1)
    rows = np.zeros((100_000, 1))
    rows[7] = 50
    assert standardised(rows)[7, 0] == 4


def test_only_badly_scaled_features_have_a_problem():
    rng = np.random.default_rng(0)
    like_i3d = np.maximum(noise(500, 2048) + rng.normal(0, 1, 2048), 0) * rng.lognormal(-1.5, 0.6, 2048)
    assert scale_problem(like_i3d) is None and scale_problem(noise(500, 16)) is None
    with_clock = np.column_stack([like_i3d, 20.0 * np.arange(500)])
    for rows in (like_i3d * 20 + 500, like_i3d * 255, like_i3d * 1e-4, with_clock, noise(500, 4) * [1, 1, 1, 15]):
        assert scale_problem(rows)
    assert scale_problem(noise(500, 32) * np.repeat([1, 1e-4], [29, 3]))


@pytest.mark.parametrize("name", ["gtea_split1", "salads_split1"])
def test_a_real_networks_features_are_left_as_they_are(shared, name):
    cfg = tadkit.load_config(shared / f"data/{name}/actionformer.yaml", {"devices": "cpu"})
    assert Trainer(cfg).scaling is None


def test_clocks_are_told_from_signals():
    rng, ticks = np.random.default_rng(0), np.arange(600.0)
    clocks = [
        ticks,
        1.7e12 + 20 * ticks + rng.uniform(-8, 8, 600),
        ticks // 10,
        ticks % 256,
        ticks + 900 * (ticks > 99),
    ]
    clocks += [np.cumsum(rng.uniform(14, 26, 600)) + 3000 * (ticks > 300), ticks // 50]
    odometer = np.cumsum(ticks % 300 < 40)
    signals = [noise(600, 1)[:, 0], np.zeros(600), odometer, ticks + 30 * noise(600, 1)[:, 0], np.sin(ticks / 50)]
    video = wrap_features(np.column_stack(clocks + signals), raw_config(12))
    assert clock_channels([video]) == list(range(7))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x,y\n1,2\n,\n,\n4,8\n", [[1, 2], [2, 4], [3, 6], [4, 8]]),
        ("Phone 7\n\nx;y\n;\n1,5;2\n\nNA;4\n2,5;\n;\n", [[1.5, 2], [1.5, 2], [2, 4], [2.5, 4]]),
        (",0,1\n0,1,2\n1,,\n2,3,4\n", [[1, 2], [2, 3], [3, 4]]),
        ("1,2,\n,,\n3,nan,\n", [[1, 2], [2, 2], [3, 2]]),
        ("x\ty\n\t\n1\t2\n", [[1, 2], [1, 2]]),
        ('x\n1\n\n""\n4\n', [[1], [2], [3], [4]]),
        ('x,y\n"0,5","1,25"\n"1,5",2\n', [[0.5, 1.25], [1.5, 2]]),
        ("x,y\n#DIV/0!,#DIV/0!\n-nan,-nan\n1,2\n", [[1, 2], [1, 2], [1, 2]]),
        ("flag,x,y\n,g,g\n1,2,3\n", [[1, 2, 3]]),
        (",0\n0,0.5\n1,0.75\n", [[0.5], [0.75]]),
        ("0,1\n0.5,1.5\n", [[0.5, 1.5]]),
        ("1\n\n2\n\n3\n\n", [[1], [2], [3]]),
    ],
)
def test_empty_cells_keep_their_time(tmp_path, text, expected):
    (tmp_path / "a.csv").write_text(text)
    array = open_array(tmp_path / "a.csv")
    assert VideoFeatures([array], raw_config(len(expected[0]))).read().tolist() == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [("x\n0,5\n0,25\n", "decimal marks"), ("0,1\n1,1\n2,0\n", "a header or values"), ("999\t1\n1,001\t2\n", "or 1001")],
)
def test_a_csv_that_can_be_read_in_two_ways_is_refused(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(tadkit.TadkitError, match=cause):
        open_array(tmp_path / "a.csv")


def test_an_empty_row_in_a_networks_features_is_an_error(tmp_path):
    (tmp_path / "a.csv").write_text("1,2\n,\n3,4\n")
    with pytest.raises(tadkit.TadkitError, match=r"a.csv: row 1 holds .* an empty cell"):
        VideoFeatures([open_array(tmp_path / "a.csv")], raw_config(2, num_frames=16)).read()


def write_kicks(folder, lengths, *, scale=1.0, shift=0.0):
    """Sensor files with a clock and some gaps. Each event of 12 rows shows only in one row, in its middle."""
    (folder / "features").mkdir(parents=True)
    table = ["video,start,end,label,subset"]
    for n, (subset, length) in enumerate(lengths):
        rng, rows = np.random.default_rng(n), noise(length, 3, n) * 0.1
        for kick in np.arange(12, length - 12, 20) + rng.integers(0, 4, len(range(12, length - 12, 20))):
            rows[kick, 0] = 3
            table.append(f"v{n},{(kick - 5.5) / 10},{(kick + 6.5) / 10},kick,{subset}")
        rows[2:4] = np.nan
        np.save(folder / f"features/v{n}.npy", np.column_stack([100.0 * np.arange(length), rows * scale + shift]))
    (folder / "labels.csv").write_text("\n".join(table))


def initialised(cli, folder):
    sources = ["--annotations", folder / "labels.csv", "--features", folder / "features"]
    status, printed, log = cli("init", *sources, "--fps", 10, "--stride", 1, "--window", 1, "--out", folder / "mine")
    assert status == 0, log
    return printed + log


def test_the_main_job_on_a_sensor_with_a_clock_gaps_odd_units_and_a_long_recording(tmp_path, cli):
    write_kicks(tmp_path, [("training", 200)] * 8 + [("validation", 60_000)], scale=20, shift=500)
    said = initialised(cli, tmp_path)
    assert "only a clock or a row number: channel 0" in said and "Rows with gaps: 16" in said
    assert tadkit.load_config(tmp_path / "mine").dataset.downsample_rate == 4
    settings = ["--set", *SMALL, "opt.epochs=60", "opt.warmup_epochs=5", "train_cfg.feature_noise=0.3"]
    assert cli("train", tmp_path / "mine/config.yaml", "--output", "a", *settings)[0] == 0
    run = tmp_path / "mine/runs/config_a"
    assert cli("eval", run, run)[0] == 0
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["protocol"]["instances"] > 2900 and metrics["average_mAP"] > 0.97


def test_rescaled_channels_give_the_same_batches_with_a_hand_written_config(project):
    batches = []
    for scale, shift in ((20, 500), (1e-5, 0)):
        for n, name in enumerate("abv"):
            np.save(project.features / f"{name}.npy", noise(87, 8, n) * scale + shift)
        project.values |= {"loader": {"batch_size": 2}, "runtime": {"precision": "bfloat16"}, "devices": "cpu"}
        project.values["model"] = {"embd_dim": 8, "fpn_dim": 8, "head_dim": 8}
        batches.append(next(Trainer(project.load()).batches.between(0, 1)).features)
    torch.testing.assert_close(*batches)
    assert batches[0][:87].float().std() == pytest.approx(1, abs=0.1)


def test_fine_tuning_keeps_the_scaling_unless_the_units_have_changed(tmp_path, cli):
    short = ["--set", "opt.early_stop_epochs=1", "train_cfg.val_every=0", "--output", "a"]
    scalings = {}
    for name, count, units in (("first", 2, {}), ("alike", 3, {}), ("other", 2, {"scale": 20, "shift": 500})):
        write_kicks(tmp_path / name, [("training", 200)] * count + [("validation", 100)], **units)
        initialised(cli, tmp_path / name)
        parent = ["--set", f"train_cfg.init_from={tmp_path}/first/mine/runs/config_a"] if scalings else []
        assert cli("train", tmp_path / name / "mine/config.yaml", *short, *parent)[0] == 0
        scalings[name] = load_checkpoint(tmp_path / name / "mine/runs/config_a").scaling
    np.testing.assert_array_equal(scalings["alike"], scalings["first"])
    np.testing.assert_allclose(scalings["other"].factor * 20, scalings["first"].factor)


def test_inits_model_tells_a_strong_signal_from_a_weak_one(tmp_path, cli):
    write_kicks(tmp_path, [("training", 200)] * 2 + [("validation", 100)])
    initialised(cli, tmp_path)
    changes = []
    for overrides in ({}, {"model.embd_bias": False}):
        cfg = tadkit.load_config(tmp_path / "mine", overrides)
        detector = build_detector(cfg).eval()
        batch = example_batch(cfg, detector.packing)
        weak, strong = (detector.decode(detector(batch._replace(features=gain * batch.features))) for gain in (1, 5))
        changes.append((strong.bounds - weak.bounds).abs().max())
    assert changes[0] > 0.1 and changes[1] < 0.01
