"""How long the pages take to write and to open, for simulated results. Needs chromium on PATH.

python benchmarks/pages.py
"""

import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

from tadkit.evaluation import write_results
from tadkit.evaluation.events import EventRules, list_events, rate_events
from tadkit.formats.events import Media, event_files
from tadkit.ownership import write_outputs
from tadkit.report import write_report
from tadkit.structures import Annotations, Detections, Segments, Video

CHANGE = """([name, value]) => new Promise((done) => {
  const control = document.querySelector(`[name=${name}]`), start = performance.now();
  control.value = value;
  control.dispatchEvent(new Event("input", { bubbles: true }));
  requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
})"""


def simulated(videos: int, each: int, classes: int, duration: float, seed: int) -> Detections:
    rng, count = np.random.default_rng(seed), videos * each
    starts = rng.uniform(0, duration - 10, count)
    bounds = np.column_stack([starts, starts + rng.uniform(1, 10, count)])
    ids, names = tuple(f"video_{n}" for n in range(videos)), tuple(f"class_{n}" for n in range(classes))
    scores = rng.uniform(size=count) ** 20
    return Detections(ids, names, np.arange(count) // each, bounds, scores, rng.integers(classes, size=count))


def write_runs(folder: Path) -> list[Path]:
    """Two runs on 5,000 videos, with 100 detections in each."""
    first, videos = simulated(5000, 100, 200, 120, seed=0), {}
    for n, key in enumerate(first.video_ids):
        rows = 100 * n + np.argsort(first.scores[100 * n : 100 * (n + 1)])[-2:]
        videos[key] = Video(key, "test", Segments(first.bounds[rows], first.labels[rows]), 120)
    truth, rules = Annotations(videos, first.classes, folder), EventRules(threshold=0.6)
    for name, detections in (("first", first), ("second", simulated(5000, 100, 200, 120, seed=1))):
        rating = rate_events(list_events(detections, rules), truth, rules=rules)
        write_results(folder / name, detections, truth, [0.5], protocol={}, events=rating)
    return [folder / "first", folder / "second"]


def write_events(events: Detections, duration: float, path: Path) -> None:
    write_outputs(event_files(path, events, dict.fromkeys(events.video_ids, Media(duration=duration))))


def measure(page: Page, name: str, write: Callable[[Path], object], path: Path) -> None:
    start = time.process_time()
    write(path)
    writing = time.process_time() - start
    page.goto(path.as_uri())
    opening = page.evaluate("performance.getEntriesByType('navigation')[0].loadEventEnd")
    last_view = page.locator("[name=view] option").count() - 1
    changes = [("view", last_view), ("slider", 0), ("zoom", 16), ("order", "events")]
    slowest = max(page.evaluate(CHANGE, change) for change in changes)
    size = path.stat().st_size / 1e6
    print(
        f"{name}: {size:.1f} MB, written in {writing:.1f} s of CPU, open in {opening:.0f} ms, filters {slowest:.0f} ms"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = Path(name)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        writers = {
            "report, 2 runs, 5,000 videos": partial(write_report, write_runs(folder)),
            "events, 5,000 videos": partial(write_events, simulated(5000, 10, 10, 120, seed=0), 120),
            "events, one day": partial(write_events, simulated(1, 50_000, 10, 86_400, seed=0), 86_400),
        }
        for n, (title, write) in enumerate(writers.items()):
            measure(page, title, write, folder / f"{n}.html")


if __name__ == "__main__":
    main()
