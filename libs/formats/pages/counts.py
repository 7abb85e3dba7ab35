"""The table of counts and times that a page shows for each video."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...structures import Detections
from ..event_summary import SummaryRow, summarise
from ..text_tables import TextTable

_FEW_CLASSES, _FEW_CELLS = 20, 10_000  # beyond either, rows of zeros would swamp the table or slow the page
_HEADER = ("Count", "Total (s)", "Mean (s)", "First at (s)", "Share (%)")


def count_table(sources: Sequence[tuple[str, Detections]], durations: Mapping[str, float | None]) -> TextTable:
    """A row for each video of `durations`, each class and each named list of events. A single list needs no name."""
    classes = {name: n for n, name in enumerate(dict.fromkeys(name for _, own in sources for name in own.classes))}
    with_zeros = len(classes) <= _FEW_CLASSES and len(classes) * len(durations) <= _FEW_CELLS
    summaries = [_summary(events, durations) for _, events in sources]
    present: dict[str, set[str]] = {video: set() for video in durations}
    for video, label in (cell for summary in summaries for cell in summary):
        present[video].add(label)

    named, covered = len(sources) > 1, [set(events.video_ids) for _, events in sources]
    rows = []
    for video, duration in durations.items():
        for label in classes if with_zeros else sorted(present[video], key=classes.__getitem__):
            for (name, _), summary, videos in zip(sources, summaries, covered, strict=True):
                if video in videos:
                    names = [video, label, name] if named else [video, label]
                    rows.append([*names, *_cells(summary.get((video, label)), has_duration=bool(duration))])
    headings = ["Video", "Class", "Events of"] if named else ["Video", "Class"]
    note = "" if with_zeros else "A class that has no event in a video is left out."
    return TextTable("Counts and times", [*headings, *_HEADER], rows, note, len(headings))


def _summary(events: Detections, durations: Mapping[str, float | None]) -> dict[tuple[str, str], SummaryRow]:
    """By video and class, where there are events."""
    latest = float(np.max(events.bounds, initial=0))
    lengths = {video: durations[video] or latest for video in events.video_ids}
    return {(row.video, row.label): row for row in summarise(events, lengths, absent_classes=False)}


def _cells(row: SummaryRow | None, *, has_duration: bool) -> list[str]:
    if row is None:
        return ["0", "0.00", "", "", "0.0"]
    times = (f"{seconds:.2f}" for seconds in (row.total_seconds, row.mean_seconds, row.latency_seconds))
    return [str(row.count), *times, f"{100 * row.share:.1f}" if has_duration else ""]
