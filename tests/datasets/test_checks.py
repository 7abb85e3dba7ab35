import numpy as np
import pytest
import torch

from tadkit.config import Config
from tadkit.datasets import VideoDataset, read_annotations
from tadkit.datasets.synthetic import simulate_features
from tadkit.engine import checks
from tadkit.engine.checks.segments import matchable
from tadkit.errors import TadkitError
from tadkit.modeling.targets import matches


def check_training(project, **settings):
    cfg = project.load(**settings)
    checks.check_dataset(VideoDataset(cfg, cfg.train_split, training=True))


def test_clean_data_gets_a_summary(project, cli):
    status, out, err = cli("check", project.write())
    assert (status, err) == (0, "")
    rows = [line.split() for line in out.splitlines()]
    assert ["videos", "2", "1"] in rows and ["jump", "2", "1"] in rows
    assert "Flaws" not in out and "No problems" in out


def test_a_wrong_stride_is_refused_with_the_right_one(project, caplog):
    project.add("long", duration=169.79, rows=1269)
    check_training(project)
    assert not caplog.text
    project.add("long", duration=169.79, rows=1200)
    check_training(project)
    assert "shorter or longer than their duration: 1 (long)" in caplog.text
    project.add("long", duration=169.79, rows=318)
    with pytest.raises(TadkitError, match=r"long.npy: its 318 rows .* A stride of 16 would fit"):
        check_training(project)


def test_rows_that_span_a_fifth_of_the_video(project):
    project.add("short", duration=25, rows=34)
    with pytest.raises(TadkitError, match=r"span 4.933 s .* lasts 25 s"):
        check_training(project)
    check_training(project, feat_stride=0)


def test_every_problem_is_listed_at_once(project, cli):
    good = np.load(project.features / "a.npy")
    spoilt = {"nan": good * np.where(np.arange(87) == 40, np.nan, 1)[:, None], "flat": good * 0 + 1, "turned": good.T}
    for name, array in (spoilt | {"none": np.zeros(0)}).items():
        project.add(name)
        np.save(project.features / f"{name}.npy", array)
    project.add("lost", "validation", rows=0)
    status, _, err = cli("check", project.write())
    assert status == 1 and "5 problems" in err
    causes = {
        "nan": "row 40 holds NaN",
        "flat": "rows are equal",
        "turned": "Transpose",
        "none": "empty",
        "lost": "found",
    }
    for name, cause in causes.items():
        assert any(f"{name}.npy" in line and cause in line for line in err.splitlines())


def test_the_quick_check_reads_both_ends_of_large_data(project, monkeypatch):
    monkeypatch.setattr(checks, "QUICK_VALUES", 100)
    array = np.load(project.features / "a.npy")
    array[:50] = 0  # a black opening is not a constant video
    np.save(project.features / "a.npy", array)
    check_training(project)
    array[-1] = np.nan
    np.save(project.features / "a.npy", array)
    np.save(project.features / "b.npy", np.ones((87, 8)))
    with pytest.raises(TadkitError, match=r"(?s)a.npy: row 86 holds NaN.*b.npy: all its rows are equal"):
        check_training(project)


def test_no_segments_at_all(project):
    project.add("a", segments=[])
    check_training(project)
    project.add("b", segments=[])
    with pytest.raises(TadkitError, match="no video of 'training' has a segment"):
        check_training(project)


def test_a_missing_validation_subset_fails_at_the_start(project):
    project.add("v", "testing")
    with pytest.raises(TadkitError, match=r"subset 'validation'.*testing, training"):
        check_training(project)


@pytest.mark.parametrize(("segment", "message"), [((3, 1), "swapped"), ((30, 90), "Times must be in seconds")])
def test_odd_segments_are_a_flaw_if_few_and_a_problem_if_most(project, caplog, segment, message):
    project.add("odd", segments=[(*segment, "run")])
    check_training(project)
    assert ": 1 (odd). They are not trained on." in caplog.text
    project.add("odd", segments=[(*segment, "run")] * 5)
    with pytest.raises(TadkitError, match=f"5 of the 9 segments.*{message}"):
        check_training(project)


def test_other_flaws_are_counted(project, caplog):
    project.add("brief", segments=[(2.01, 2.05, "run"), (4, 5, "run"), (4, 5, "run")])
    project.add("epic", segments=[(10, 310, "run")], duration=400, rows=2997)
    project.add("w", "validation", segments=[(1, 2, "sit")])
    project.values["val_split"] = ["validation", "training"]
    check_training(project, num_classes=3)
    for flaw in (
        "no point of the model can match: 1 (brief)",
        "too long for a training crop: 1 (epic)",
        "repeat an earlier one: 1 (brief)",
        "without a training segment: 1 (sit)",
        "also in val_split: 4",
    ):
        assert flaw in caplog.text


@pytest.mark.parametrize("sampling", ["radius", "none"])
def test_matchable_agrees_with_trying_every_point(sampling):
    ranges = [(0, 2), (7, 9), (20, 24)]
    cfg = Config(
        dataset={"json_file": "", "feat_folder": ""},
        model={"backbone_arch": (1, 1, 2), "regression_range": ranges},
        train_cfg={"center_sample": sampling},
    )
    rng = np.random.default_rng(0)
    bounds = np.cumsum(np.stack([rng.uniform(-2, 50, 3000), rng.uniform(0, 8, 3000) ** 2], axis=1), axis=1)
    expected = torch.zeros(3000, dtype=torch.bool)
    for stride, limits in zip((1, 2, 4), ranges, strict=True):
        points, radius = torch.arange(0, 50, stride), 1.5 if sampling == "radius" else None
        expected |= matches(points, stride, torch.tensor(limits), torch.tensor(bounds)[:, None], radius).any(dim=1)
    assert 0.1 < expected.float().mean() < 0.9
    np.testing.assert_array_equal(matchable(cfg, bounds, np.full(3000, 50)), expected)


def test_the_flaws_of_thumos14_are_counted_not_refused(shared, project, cli):
    path = shared / "data/annotations/thumos14.json"
    simulate_features(read_annotations(path), project.features, width=1, stride=4, window=16)
    project.values |= {"train_split": ["validation"], "val_split": ["test"]}
    status, out, err = cli("check", project.write(json_file=str(path), input_dim=1, num_classes=20, max_seq_len=2304))
    assert (status, err) == (0, "")
    late = [line.split(": ")[2].split()[0] for line in out.splitlines() if "their video:" in line]
    assert sum(map(int, late)) == 30 and "video_test_0000270" in out


def test_overhanging_segments_are_a_problem_if_most_overhang_by_much(project):
    project.add("odd", segments=[(n, 12.4, "run") for n in range(5)])
    check_training(project)
    project.add("odd", segments=[(n, 20, "run") for n in range(3)] + [(30, 40, "run")] * 2)
    with pytest.raises(TadkitError, match=r"5 of the 9 segments.*wholly or partly"):
        check_training(project)
