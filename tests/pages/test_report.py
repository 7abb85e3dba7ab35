"""The report's page, in a real browser."""

import csv
import json

import numpy as np
import pytest
from evaluation.builders import make_detections, make_truth
from pages.browsing import download, set_score, stops_at, write_video
from playwright.sync_api import expect

from tadkit.evaluation import write_results
from tadkit.evaluation.events import EventRules, list_events, rate_events
from tadkit.structures import Annotations, Detections, Segments, Video

BOLD, FORMULA, SCRIPT = '<b>"x"</b>', "=1+1", "</script><img src=x>$\\frac$"
TRUTH = [("kitchen", 10, 30, BOLD), ("kitchen", 50, 60, FORMULA), (SCRIPT, 0, 5, SCRIPT)]
FOUND = [("kitchen", 10, 28, BOLD, 0.9), ("kitchen", 70, 80, FORMULA, 0.6), ("kitchen", 50, 60, FORMULA, 0.2)]


@pytest.fixture
def report(page, cli, tmp_path):
    """Writes a report and opens it."""

    def open_report(*words):
        status, _, err = cli("report", *words, "--out", tmp_path / "report.html")
        assert status == 0, err
        page.goto((tmp_path / "report.html").as_uri())
        return page

    return open_report


@pytest.fixture
def runs(tmp_path):
    truth = make_truth(TRUTH, ["kitchen", SCRIPT, "empty"], duration=100)
    for name, rows in (("base", FOUND), ("<i>new", [(*row, 0.95) for row in TRUTH])):
        write_results(tmp_path / name, make_detections(rows), truth, [0.5, 0.95], protocol={"cap": 200})
    steps = [{"step": n, "epoch": 1, "final_loss": 1 / n, "$x_loss": 1} for n in range(1, 500)]
    (tmp_path / "base/history.json").write_text(json.dumps({"format_version": 1, "steps": steps, "validation": []}))
    return tmp_path / "base", tmp_path / "<i>new"


def cells(page, table, row):
    line = page.locator(f"#table-{table} tbody tr", has=page.get_by_role("rowheader", name=row, exact=True))
    return line.locator(".value, .change").all_inner_texts()


def test_runs_side_by_side(report, runs):
    page = report(*runs)
    assert page.locator("h1").inner_text() == "base vs <i>new"
    assert cells(page, "scores", "0.5") == ["50.00", "100.00", "+50.00"]
    assert cells(page, "boundaries", "End, seconds") == ["1.00", "0.00", "\u22121.00"]
    assert page.locator(".card .score").all_inner_texts() == ["33.33", "100.00+66.67"]
    assert page.locator("#training figcaption").all_inner_texts() == ["Total loss", "$x_loss"]
    assert page.get_by_role("alert").count() == 0


def test_labels_stay_text_in_the_page_and_its_downloads(report, runs):
    page = report(*runs, "--video", SCRIPT)
    assert sorted(page.locator("#table-classes tbody th").all_inner_texts()) == sorted([BOLD, FORMULA, SCRIPT])
    assert page.locator(".truth .segment").all_text_contents() == [BOLD, FORMULA, SCRIPT]
    assert page.locator("b", has_text='"x"').count() == page.locator("img[src=x]").count() == 0
    saved = {kind: download(page.locator("#table-classes").get_by_text(kind)) for kind in ("CSV", "LaTeX")}
    assert sorted(row[0] for row in csv.reader(saved["CSV"].splitlines())) == ["'=1+1", SCRIPT, BOLD, "Class"]
    assert r"\textless{}b\textgreater{}" in saved["LaTeX"] and r"\frac" not in saved["LaTeX"]
    assert len(list(runs[0].parent.glob("report_*.p*"))) == 2


def test_timelines_place_and_filter_segments(report, runs):
    page = report(*runs)
    base = page.locator(".video").first.locator(".run").first
    page.select_option("[name=view]", label="All detections")
    set_score(page, "0")
    assert (base.locator(".segment").count(), base.locator(".false").count()) == (3, 1)
    assert (
        base.locator(".false").get_attribute("title")
        == f"{FORMULA}: 70.00 to 80.00 s (10.00 s), score 0.600, Background"
    )
    lane, box = base.locator(".lanes").bounding_box(), base.locator(".false").bounding_box()
    assert [box["x"] - lane["x"], box["width"]] == pytest.approx([0.7 * lane["width"], 0.1 * lane["width"]], abs=1)

    set_score(page, "0.6")
    assert (base.locator(".segment").count(), base.locator("small").inner_text()) == (
        2,
        "1 of 2 found, 1 false positive",
    )
    page.select_option("[name=label]", label=FORMULA)
    assert page.locator(".segment").all_text_contents() == [FORMULA] * 3
    assert page.locator(".video h3").all_inner_texts() == ["kitchen"]
    page.select_option("[name=zoom]", "4")
    assert base.locator(".lanes").bounding_box()["width"] == pytest.approx(4 * lane["width"], abs=2)
    page.fill("[name=search]", "nothing")
    expect(page.locator("output")).to_have_text("No video matches")


def test_runs_that_were_scored_differently_are_flagged(report, runs, tmp_path):
    truth = make_truth([("kitchen", 0, 9, "other"), ("garden", 1, 2, "other")])
    write_results(tmp_path / "other/base", make_detections([]), truth, [0.5], protocol={"cap": 2000})
    page = report(runs[0], tmp_path / "other/base")
    assert page.locator(".card h3").all_inner_texts() == [f"{tmp_path.name}/base", "other/base"]
    assert "tIoU thresholds, videos, instances, classes, cap." in page.get_by_role("alert").inner_text()
    assert cells(page, "scores", "0.5") == ["50.00", "0.00"]
    assert [video.locator(".truth").count() for video in page.locator(".video").all()] == [2, 1, 1, 1]


def test_a_run_that_is_not_scored_shows_its_training(report, runs):
    (runs[0] / "metrics.json").unlink()
    page = report(runs[0])
    assert (page.locator("#training img").count(), page.locator("#timelines").count()) == (2, 0)
    assert report(*runs).locator(".card .score").all_inner_texts() == ["100.00"]


def test_tables_copy_and_download_with_instances_and_changes(report, runs):
    page = report(*runs)
    rows = list(csv.reader(download(page.locator("#table-classes").get_by_text("CSV")).splitlines()))
    assert rows[0] == ["Class", "Instances", "base", "<i>new", "Change: <i>new"]
    assert [BOLD, "1", "50.00", "100.00", "+50.00"] in rows
    assert r"& 1 & 50.00 & 100.00 & +50.00 \\" in download(page.locator("#table-classes").get_by_text("LaTeX"))
    copied = page.locator("#table-classes table").evaluate(
        "table => { getSelection().selectAllChildren(table); return getSelection().toString(); }"
    )
    lines = [line.split("\t") for line in copied.strip().splitlines()]
    assert lines[0] == ["Class", "Instances", "base", "<i>new", "Change"] and len(lines) == 4
    assert [BOLD, "1", "50.00", "100.00", "+50.00"] in lines
    assert "is worth 33.3 points" in page.inner_text("#table-classes")
    assert page.locator("#words dt").all_inner_texts() == ["Instance", "tIoU", "mAP"]


def test_the_rated_events_are_those_that_are_drawn_and_counted(report, tmp_path):
    truth = make_truth([("v", 0, 10, "eat"), ("v", 20, 30, "eat"), ("v", 40, 50, "run")], duration=100)
    rows = [("v", 0, 8, "eat", 0.9), ("v", 1, 9, "eat", 0.8), ("v", 20, 30, "eat", 0.4), ("v", 40, 50, "run", 0.4)]
    rules = EventRules(threshold=0.5, class_thresholds={"run": 0.3})
    rating = rate_events(list_events(make_detections(rows), rules), truth, rules=rules)
    write_results(tmp_path / "run", make_detections(rows), truth, [0.5], protocol={}, events=rating)
    page = report(tmp_path / "run")
    # Kappa of eat: they agree for 88 s of 100, where chance gives 0.2 * 0.08 + 0.8 * 0.92.
    eat = page.locator("#events tbody tr").first.inner_text().split("\t")
    assert eat == ["eat", "2", "1", "100", "50", "67", "50", "60", "0.52"]
    assert "Too few events to judge" in page.inner_text("#events")
    assert page.locator(".run small").inner_text() == "2 of 3 found, 0 false positives"
    page.click(".counts summary")
    assert [row.split("\t") for row in page.locator(".counts tbody tr").all_inner_texts()[:2]] == [
        ["eat", "Ground truth", "2", "20.00", "10.00", "0.00", "20.0"],
        ["eat", "run", "1", "8.00", "8.00", "0.00", "8.0"],
    ]


def test_a_report_plays_by_keyboard_in_a_narrow_window(report, page, tmp_path):
    classes = [f"grooming of the whole body from nose to tail, {side}" for side in ("left", "right")]
    truth = make_truth([("a #1", 1, 1.3, classes[0]), ("a #1", 5, 5.3, classes[1])], duration=10)
    names = [f"a_long_name_of_a_run_with_rate_{rate}_and_then_a_long_common_ending" for rate in (1, 2)]
    for name in names:
        write_results(tmp_path / name, make_detections([("a #1", 5, 5.4, classes[1], 0.9)]), truth, [0.5], protocol={})
    write_video(tmp_path / "my clips/a #1.mp4")
    page.set_viewport_size({"width": 390, "height": 800})
    report(*(tmp_path / name for name in names), "--videos", tmp_path / "my clips")

    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator(".lanes").first.bounding_box()["width"] > 340
    assert page.locator(".run .chip").all_inner_texts() == names
    assert page.locator(".truth .segment").all_text_contents() == ["gro…left", "gro…right"]
    for whole in page.locator(".chip, #table-classes tbody th").all():
        assert whole.evaluate("box => box.scrollWidth <= box.clientWidth || !box.clientWidth")
    page.keyboard.press("n")
    assert stops_at(page) == (pytest.approx(5.4), 5)
    page.keyboard.press("ArrowUp")
    assert stops_at(page) == (pytest.approx(5.3), 5) and "Ground truth" in page.inner_text("#details")


def test_the_score_filter_starts_at_the_best_f1_however_near_to_one(report, tmp_path):
    rows = [("v", 0, 5, "a", 0.99997), ("v", 6, 9, "a", 0.99994), ("v", 10, 19, "a", 0.1)]
    write_results(tmp_path / "run", make_detections(rows), make_truth([("v", 0, 5, "a")]), [0.5], protocol={})
    page = report(tmp_path / "run")
    page.select_option("[name=view]", label="All detections")
    assert page.locator(".run small").inner_text() == "1 of 1 found, 0 false positives"


def test_five_thousand_videos(report, tmp_path, monkeypatch):
    monkeypatch.setattr("tadkit.report.timelines.BUDGET", 60_000)
    ids, rows = tuple(f"video_{n:04}" for n in range(5000)), np.arange(5000 * 15)
    classes, segment = tuple(f"class_{n}" for n in range(200)), np.array([[0.0, 5]])
    videos = {key: Video(key, "test", Segments(segment, np.array([n % 200])), 160) for n, key in enumerate(ids)}
    scores = np.where(rows // 15 == 4321, 0.99, 0.9 / (1 + rows % 15))
    found = Detections(ids, classes, rows // 15, segment + 10 * (rows % 15)[:, None], scores, rows // 15 % 200)
    write_results(tmp_path / "run", found, Annotations(videos, classes, tmp_path), [0.5], protocol={})
    page = report(tmp_path / "run")
    assert page.locator("output").inner_text() == "1 to 8 of 5,000" and page.locator("#videos *").count() < 1000
    page.click("[name=next]")
    assert page.locator(".video h3").first.inner_text() == "video_0008"
    page.select_option("[name=view]", label="All detections")
    page.select_option("[name=order]", "mistakes")
    assert page.locator(".video h3").first.inner_text() == "video_4321"
    page.fill("[name=search]", "4999")
    expect(page.locator("output")).to_have_text("1 to 1 of 1")
    set_score(page, "0")
    assert page.locator(".run .segment").count() == 12 and "best 12 detections" in page.inner_text("#timelines")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["."], "Give the runs in it: <i>new, base"),
        (["absent"], "no such folder"),
        (["base", "--video", "kitchn"], "Did you mean 'kitchen'"),
        (["base", "--out", "base/metrics.json"], "ends with .html"),
        (["base", "--names", "a", "b"], "one name for each run"),
        (["base", "--videos", "absent"], "no such file or folder"),
        (["base"] * 13, "1 to 12 runs"),
    ],
)
def test_bad_arguments(cli, runs, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    status, _, err = cli("report", *words)
    assert status == 1 and message in err and not list(tmp_path.glob("*.html"))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("metrics.json", {"format_version": 2}, "Upgrade tadkit"),
        ("history.json", {"format_version": 2}, "Upgrade tadkit"),
        ("metrics.json", {"mAP": [0.5]}, "one value for each tIoU"),
        ("metrics.json", {"profile": {}}, "profile"),
        ("history.json", {"steps": 3}, "steps"),
    ],
)
def test_damaged_runs(cli, runs, tmp_path, name, change, message):
    path = runs[0] / name
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    status, _, err = cli("report", runs[0], "--out", tmp_path / "report.html")
    assert status == 1 and name in err and message in err
