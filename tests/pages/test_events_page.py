"""The page of predicted events, and with it the timelines and the player that the report shares."""

import csv

import numpy as np
import pytest
from evaluation.builders import make_detections
from pages.browsing import download, screen, set_score, stops_at, write_video
from playwright.sync_api import expect

from tadkit.engine.inference.events import Event
from tadkit.engine.inference.model import Predictions
from tadkit.errors import TadkitError
from tadkit.formats.events import Media, event_files

ODD = "cage #1? <img src=x> 50% & é:x"
ROWS = [("a", 6, 6.3, "eat", 0.9), ("a", 2, 2.3, "run", 0.6), ("a", 8, 8.4, "eat", 0.7), ("b", 4, 4.3, "eat", 0.8)]


@pytest.fixture
def show(page, tmp_path):
    """Saves events as the Python API does, and opens the page."""

    def open_page(rows=ROWS, files=None, duration=10, videos=(), name="events.html", unfamiliar=()):
        events = {video: [] for video in (*videos, *(row[0] for row in rows))}
        for video, start, end, label, score in rows:
            events[video].append(Event(label, start, end, score))
        media = {video: Media((files or {}).get(video), duration, None, video in unfamiliar) for video in events}
        classes = tuple(dict.fromkeys(row[3] for row in rows))
        (path,) = Predictions(classes, events, {}, [], media).save(tmp_path / name)
        page.goto(path.as_uri())
        return page

    return open_page


@pytest.fixture
def clips(tmp_path):
    return {video: write_video(tmp_path / f"clips/{video}.mp4") for video in "ab"}


def details(page):
    return page.locator("#details > *").all_inner_texts()


def test_a_click_plays_the_event_and_no_more_also_after_the_folder_has_moved(show, tmp_path):
    video = write_video(tmp_path / f"project/my clips #2/{ODD}.mp4")
    page = show([(ODD, 6, 6.4, "<b>eat</b>", 0.9)], {ODD: video}, name="project/pages/events.html")
    page.goto(((tmp_path / "project").rename(tmp_path / "moved") / "pages/events.html").as_uri())
    page.click(".segment")
    assert stops_at(page) == (pytest.approx(6.4), 6)
    assert screen(page).evaluate("video => video.played.start(0)") == pytest.approx(6)
    assert details(page) == ["<b>eat</b>: 6.000 to 6.400 s (0.400 s), score 0.900", ODD]
    assert page.inner_text(".video h3") == ODD and page.locator("img").count() == 0
    lanes, playhead = page.locator(".lanes").bounding_box(), page.locator(".playhead").bounding_box()
    assert playhead["x"] - lanes["x"] == pytest.approx(0.64 * lanes["width"], abs=3)
    assert screen(page).bounding_box()["x"] > lanes["x"] + lanes["width"]


def test_a_video_whose_timestamps_start_late(show, tmp_path):
    page = show([("a", 2, 2.3, "eat", 0.9)], {"a": write_video(tmp_path / "a.mp4", first_timestamp=3)})
    page.click(".segment")
    assert stops_at(page)[1] == 2 and page.locator("#problem").is_hidden()


def test_the_keyboard_reaches_and_plays_every_event(show, clips):
    page = show(files=clips)
    page.focus("[name=restore]")
    page.keyboard.press("Tab")
    assert details(page) == ["run: 2.000 to 2.300 s (0.300 s), score 0.600", "a"]
    assert screen(page).evaluate("video => video.paused")
    for key, end in [("Enter", 2.3), ("ArrowRight", 6.3), ("n", 8.4), ("n", 4.3), ("p", 8.4), ("ArrowDown", 4.3)]:
        page.keyboard.press(key)
        assert stops_at(page) == (pytest.approx(end), int(end)), key
        assert f"to {end:.3f} s" in page.locator(":focus").get_attribute("aria-label")
    page.keyboard.press("Space")
    page.wait_for_function("video => video.currentTime > 4.4", arg=screen(page))
    page.keyboard.press("Space")
    assert screen(page).evaluate("video => video.paused")
    page.type("[name=search]", "np")
    assert page.input_value("[name=search]") == "np" and details(page)[1] == "b"


def test_a_click_beside_the_events_plays_on_from_there(show, clips):
    page = show(files=clips)
    lanes = page.locator(".lanes").first
    lanes.click(position={"x": 0.4 * lanes.bounding_box()["width"], "y": 5})
    page.wait_for_function("video => !video.paused && video.currentTime > 4.1", arg=screen(page))
    page.click("#forward")
    assert stops_at(page) == (pytest.approx(6.3), 6)


def test_in_a_window_of_390_pixels_the_event_and_the_video_are_both_in_view(show, page, clips):
    page.set_viewport_size({"width": 390, "height": 700})
    show(files=clips)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator(".lanes").first.bounding_box()["width"] > 340
    for _ in ROWS:
        page.click("#forward")
        segment, video = page.locator("[aria-current]").bounding_box(), screen(page).bounding_box()
        assert 0 < segment["y"] < segment["y"] + segment["height"] < video["y"] < 700 - video["height"]
    assert stops_at(page) == (pytest.approx(4.3), 4)


def test_videos_that_cannot_be_played_get_a_message(show, tmp_path, clips):
    files = {
        "missing": tmp_path / "clips/not here #1.mp4",
        "container": write_video(tmp_path / "old.avi", "mpeg4"),
        "picture": write_video(tmp_path / "sound.mp4", "mpeg4", sound=True),
        "short": write_video(tmp_path / "short.mp4", seconds=3),
    }
    page = show([(video, 2, 2.3, "eat", 0.9) for video in (*files, "unknown")], files)
    messages = ["clips/not here #1.mp4. If it is not there", "cannot play its format", "cannot play the video's format"]
    for message in (*messages, "lasts 3.0 s, but the timeline 10.0 s", "No video was found"):
        page.keyboard.press("n")
        expect(page.locator("#problem")).to_contain_text(message)
    page.set_input_files("#problem input", clips["a"])
    page.wait_for_function("video => video.src.startsWith('blob:') && video.currentTime > 2.2", arg=screen(page))
    assert stops_at(page) == (pytest.approx(2.3), 2) and page.locator("#problem").is_hidden()


def test_counts_and_times(show):
    page = show(videos=["a", "b", "=empty"])
    assert [row.split("\t") for row in page.locator(".counts").first.locator("tr").all_inner_texts()] == [
        ["Class", "Count", "Total (s)", "Mean (s)", "First at (s)", "Share (%)"],
        ["eat", "2", "0.70", "0.35", "6.00", "7.0"],
        ["run", "1", "0.30", "0.30", "2.00", "3.0"],
    ]
    rows = list(csv.reader(download(page.get_by_text("as CSV")).splitlines()))
    assert len(rows) == 7 and rows[-1] == ["'=empty", "run", "0", "0.00", "", "", "0.0"]


def test_zoom_and_score_keep_the_place_and_reset_leaves_it(show):
    page = show(
        [(f"v{n:02}", start, start + 1, "eat", start / 100) for n in range(20) for start in (10, 80)], None, 100
    )

    def middle():
        box = page.locator(".rows").first
        return box.evaluate("box => 100 * (box.scrollLeft + box.clientWidth / 2) / box.scrollWidth")

    page.click("[name=next]")
    page.locator(".segment").nth(1).click()
    page.select_option("[name=zoom]", "8")
    assert middle() == pytest.approx(80.5, abs=0.1)
    page.locator(".rows").first.evaluate(
        "box => new Promise(done => { box.onscroll = done; box.scrollLeft = 2 * box.clientWidth; })"
    )
    page.select_option("[name=zoom]", "16")
    kept = page.locator("[aria-current]").element_handle()
    set_score(page, "0.5")
    assert middle() == pytest.approx(31.25, abs=0.1) and page.inner_text("output") == "9 to 16 of 20"
    assert kept.evaluate("segment => segment.isConnected") and page.locator("small").first.inner_text() == "1 event"
    page.press("[name=score]", "ArrowUp")
    assert page.input_value("[name=score]") == "0.51"
    page.click("[name=restore]")
    assert page.inner_text("output") == "1 to 8 of 20" and page.locator(".segment").count() == 16


def test_typing_redraws_once(show, page):
    page.clock.install(time=0)
    show()
    page.clock.pause_at(1000)
    page.fill("[name=score]", "")
    page.type("[name=score]", "0.85")
    assert page.locator(".segment").count() == 4
    page.clock.run_for(300)
    assert page.locator(".segment").count() == 1


def test_what_is_not_drawn_is_counted_and_can_be_reached(show):
    deep = [("deep", 1, 1999, f"class {n}", 0.9 - n / 100) for n in range(9)]
    page = show([*deep, *(("long", n, n + 0.5, "eat", 1 - n / 1e4) for n in range(1500))], duration=2000)
    first, second = page.locator(".video").all()
    assert first.locator(".segment").count() == 6
    first.get_by_text("Show 3 more in lower lanes").click()
    assert len({segment.bounding_box()["y"] for segment in first.locator(".segment").all()}) == 9
    assert second.locator(".segment").count() == 1000 and "500 here are not drawn" in second.inner_text()
    second.locator(".segment").last.press("ArrowRight")
    assert "1000.00 to 1000.50 s" in page.locator(":focus").get_attribute("title")
    page.select_option("[name=zoom]", "4")
    assert "not drawn" not in second.inner_text() and second.locator("[title*='1200.00 to']").count() == 1


def test_scores_near_one(show):
    page = show([("a", n, n + 0.5, "eat", 0.99991 + n / 1e5) for n in range(8)])
    assert page.locator(".segment").count() == 8 and "0.999910" in page.locator(".segment").first.get_attribute("title")
    page.press("[name=slider]", "End")
    assert page.locator(".segment").count() == 1


def test_a_video_unlike_the_training_data_has_a_warning(show):
    assert show().locator(".warning:visible").count() == 0
    page = show(unfamiliar=["b"])
    assert "trained on: b." in page.get_by_role("alert").inner_text()
    assert page.locator(".video:has(.warning) h3").all_inner_texts() == ["b"]


def test_no_events(show):
    page = show([], videos=["a"])
    page.keyboard.press("n")
    assert page.inner_text(".lead") == "tadkit found 0 events in 1 video." and page.inner_text("small") == "0 events"


def test_too_many_events_are_refused(tmp_path):
    many = make_detections(ROWS)[np.zeros(2_000_001, int)]
    with pytest.raises(TadkitError, match="at most 2000000 events"):
        event_files(tmp_path / "events.html", many, {})
