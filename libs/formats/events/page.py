"""A page that plays each event on its video."""

from collections.abc import Sequence
from pathlib import Path

from ...errors import TadkitError, first_few
from ...structures import Detections
from ..pages import render_template
from ..pages.counts import count_table
from ..pages.timelines import Track, View, timeline_data
from .media import Media

MAX_EVENTS = 2_000_000


def events_page(path: Path, detections: Detections, media: Sequence[Media]) -> str:
    if len(detections) > MAX_EVENTS:
        raise TadkitError(f"{path}: a page holds at most {MAX_EVENTS} events, not {len(detections)}. Use .csv.")
    by_video = dict(zip(detections.video_ids, media, strict=True))
    durations = {video: known.duration for video, known in by_video.items()}
    files = {video: known.file for video, known in by_video.items() if known.file}
    unfamiliar = [video for video, known in by_video.items() if known.is_unfamiliar]
    counts = count_table([("", detections)], durations)
    views = [View("", [Track("", "", detections)])]
    return render_template(
        Path(__file__).parent / "assets/events.html.j2",
        title=path.stem,
        events=len(detections),
        unfamiliar=first_few(unfamiliar, 20) if unfamiliar else None,
        counts=counts,
        timelines=timeline_data(path, durations, files, views, counts, unfamiliar=unfamiliar),
    )
