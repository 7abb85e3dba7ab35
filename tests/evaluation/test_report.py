"""The report's page, in a real browser."""

import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from evaluation.builders import make_detections, make_truth

from tadkit.evaluation import write_results
from tadkit.structures import Annotations, Detections, Segments, Video

BOLD, FORMULA, SCRIPT = '<b>"x"</b>', "=1+1", "</script><img src=x>$\\frac$"
TRUTH = [("kitchen", 10, 30, BOLD), ("kitchen", 50, 60, FORMULA), (SCRIPT, 0, 5, SCRIPT)]
FOUND = [("kitchen", 10, 28, BOLD, 0.9), ("kitchen", 70, 80, FORMULA, 0.6), ("kitchen", 50, 60, FORMULA, 0.2)]


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def report(browser, cli, tmp_path):
    """Writes a report and opens it. Afterwards: nothing was logged, and nothing but the page was loaded."""
    page, problems, path = browser.new_page(offline=True), [], tmp_path / "report.html"
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))

    def open_report(*words):
        status, _, err = cli("report", *words, "--out", path)
        assert status == 0, err
        page.goto(path.as_uri())
        return page

    yield open_report
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    page.close()
    assert problems == []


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
    assert page.locator(".truth .segment").all_text_contents() == [FORMULA, BOLD, SCRIPT]
    assert page.locator("b", has_text='"x"').count() == page.locator("img[src=x]").count() == 0
    saved = {}
    for kind in ("CSV", "LaTeX"):
        with page.expect_download() as download:
            page.locator("#table-classes").get_by_text(kind).click()
        saved[kind] = Path(download.value.path()).read_text()
    assert sorted(row[0] for row in csv.reader(saved["CSV"].splitlines())) == ["'=1+1", SCRIPT, BOLD, "Class"]
    assert r"\textless{}b\textgreater{}" in saved["LaTeX"] and r"\frac" not in saved["LaTeX"]
    assert len(list(runs[0].parent.glob("report_*.p*"))) == 2


def test_timelines_place_and_filter_segments(report, runs):
    page = report(*runs)
    base = page.locator(".video").first.locator(".run").first
    page.fill("[name=score]", "0")
    assert (base.locator(".segment").count(), base.locator(".false").count()) == (3, 1)
    assert base.locator(".false").get_attribute("title") == f"{FORMULA}\n70.00 to 80.00 s\nScore 0.600: Background"
    lane, box = base.locator(".lanes").bounding_box(), base.locator(".false").bounding_box()
    assert [box["x"] - lane["x"], box["width"]] == pytest.approx([0.7 * lane["width"], 0.1 * lane["width"]], abs=1)

    page.fill("[name=score]", "0.6")
    assert (base.locator(".segment").count(), base.locator("small").inner_text()) == (2, "1/2")
    page.select_option("[name=label]", label=FORMULA)
    assert page.locator(".segment").all_text_contents() == [FORMULA] * 3
    assert page.locator(".video h3").all_inner_texts() == ["kitchen"]
    page.select_option("[name=zoom]", "4")
    assert base.locator(".lanes").bounding_box()["width"] == pytest.approx(4 * lane["width"], abs=2)
    page.fill("[name=search]", "nothing")
    assert page.locator("output").inner_text() == "No video matches"


def test_runs_that_were_scored_differently_are_flagged(report, runs, tmp_path):
    truth = make_truth([("kitchen", 0, 9, "other"), ("garden", 1, 2, "other")])
    write_results(tmp_path / "other/base", make_detections([]), truth, [0.5], protocol={"cap": 2000})
    page = report(runs[0], tmp_path / "other/base")
    assert page.locator(".card h3").all_inner_texts() == [f"{tmp_path.name}/base", "other/base"]
    assert "tIoU thresholds, videos, instances, classes, cap." in page.get_by_role("alert").inner_text()
    assert cells(page, "scores", "0.5") == ["50.00", "0.00", ""]
    assert [video.locator(".truth").count() for video in page.locator(".video").all()] == [2, 1, 1, 1]


def test_a_run_that_is_not_scored_shows_its_training(report, runs):
    (runs[0] / "metrics.json").unlink()
    page = report(runs[0])
    assert (page.locator("#training img").count(), page.locator("#timelines").count()) == (2, 0)
    assert report(*runs).locator(".card .score").all_inner_texts() == ["100.00"]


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
    page.select_option("[name=order]", "mistakes")
    assert page.locator(".video h3").first.inner_text() == "video_4321"
    page.fill("[name=search]", "4999")
    page.fill("[name=score]", "0")
    assert page.locator(".run .segment").count() == 12 and "best 12 detections" in page.inner_text("#timelines")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["."], "Give the runs in it: <i>new, base"),
        (["absent"], "no such folder"),
        (["base", "--video", "kitchn"], "Did you mean 'kitchen'"),
        (["base", "--out", "base/metrics.json"], "ends with .html"),
        (["base", "--names", "a", "b"], "one name for each run"),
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
