"""What a report must say about its runs. These need no browser."""

import json
import re

import pytest
from evaluation.builders import make_detections, make_truth

from tadkit.evaluation import write_results
from tadkit.report.settings import setting_texts

TRUTH = [("v", 0, 10, "a"), ("v", 20, 30, "b")]


def scored_run(folder, truth=TRUTH, label="a", **protocol):
    detections = make_detections([("v", 0, 10, label, 0.9)], classes=["a", "b", "c"])
    write_results(folder, detections, make_truth(truth), [0.5], protocol=protocol)
    return folder


@pytest.fixture
def report(cli, tmp_path):
    def run(*folders):
        status, _, errors = cli("report", *folders, "--out", tmp_path / "report.html")
        assert status == 0, errors
        return (tmp_path / "report.html").read_text(), errors

    return run


@pytest.mark.parametrize(
    ("scored", "latest", "epoch", "expected"),
    [
        ("epoch_005", "epoch_005", 5, None),
        ("epoch_005_step_000003", "epoch_005_step_000003", 6, None),
        ("epoch_005", "epoch_010", 5, 10),
        ("epoch_005", "epoch_005", 7, 7),
        ("epoch_005", "epoch_005_step_000003", 6, 6),
    ],
)
def test_scores_of_an_earlier_epoch(report, tmp_path, scored, latest, epoch, expected):
    run = scored_run(tmp_path / "run", checkpoint=f"{scored}.pth.tar")
    (run / f"{latest}.pth.tar").touch()
    (run / "history.json").write_text(json.dumps({"steps": [{"step": 50, "epoch": epoch}]}))
    for text in report(run):
        assert ("earlier epoch" in text) == (f"on to epoch {expected}." in text) == (expected is not None)


def test_other_labels_with_equal_counts(report, tmp_path):
    first = scored_run(tmp_path / "first")
    page, _ = report(first, scored_run(tmp_path / "reordered", TRUTH[::-1]))
    assert "not scored alike" not in page and "+0.00" in page
    page, _ = report(first, scored_run(tmp_path / "swapped", [("v", 0, 10, "b"), ("v", 20, 30, "a")]))
    assert "They differ in: annotations" in page and "\u221250.00" not in page


def test_no_detected_class_has_an_instance(report, tmp_path):
    assert "<b>0.00</b>" in report(scored_run(tmp_path / "run", label="c"))[0]


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["/data/i3d/x/features", "/data/mae/x/features"], ["…/i3d/x/features", "…/mae/x/features"]),
        (["/home/ann/features", "/Users/bob/a/b/c"], ["…/features", "…/b/c"]),
        (["/home/ann/x/y", "/mnt/home/bob/x/y"], ["…/x/y (place 1)", "…/x/y (place 2)"]),
        (["/a/b/c", "/a/b/c"], ["…/b/c", "…/b/c"]),
    ],
)
def test_paths_differ_on_the_page_without_home_folders(paths, expected):
    texts = setting_texts([{"dataset": {"feat_folder": path}} for path in paths])
    assert [column["dataset.feat_folder"] for column in texts] == expected


def test_two_projects_with_the_same_layout(report, shared, tmp_path):
    config = (shared / "released/0.1.0/runs/config_halfway/config.yaml").read_text()
    runs = [scored_run(tmp_path / name / "runs/first") for name in ("i3d", "mae")]
    for run in runs:
        (run / "config.yaml").write_text(config)
    page, _ = report(*runs)
    assert "…/i3d/features" in page and "…/mae/features" in page


def links(page):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page)[1])["links"]


@pytest.fixture
def run_with_features(tmp_path):
    run = scored_run(tmp_path / "run", [*TRUTH, ("w", 0, 10, "a")])
    (tmp_path / "features").mkdir()
    dataset = {"json_file": "labels.json", "feat_folder": str(tmp_path / "features")}
    (run / "config.yaml").write_text(json.dumps({"dataset": dataset}))
    return run


def test_videos_are_found_where_they_were_extracted_from_or_where_the_user_says(report, run_with_features, tmp_path):
    sources = {key: {"duration": 40, "rows": 9, "source": str(tmp_path / f"old/{key}.mp4")} for key in "vw"}
    extractor = {"model": "any", "fps": 8, "window": 4, "stride": 2}
    manifest = {"format_version": 1, "extractor": extractor, "width": 8, "videos": sources}
    (tmp_path / "features/features.json").write_text(json.dumps(manifest))
    for name in ("old/v.mp4", "new/day 2/W.mov", "other/x.mp4"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    page, errors = report(run_with_features)
    assert links(page) == ["old/v.mp4", None] and "1 of 2 videos: w. Give their folder with --videos" in errors
    page, errors = report(run_with_features, "--videos", tmp_path / "new")
    assert links(page) == ["old/v.mp4", "new/day%202/W.mov"] and "--videos" not in errors
    with pytest.raises(AssertionError, match="none of its videos"):
        report(run_with_features, "--videos", tmp_path / "other")


def test_videos_are_found_beside_tracks_and_a_damaged_manifest_stops_no_report(report, run_with_features, tmp_path):
    assert links(report(run_with_features)[0]) == [None, None]
    (tmp_path / "features/w.MP4").touch()
    (tmp_path / "features/features.json").write_text("{")
    page, errors = report(run_with_features)
    assert links(page) == [None, "features/w.MP4"] and "features.json" in errors
