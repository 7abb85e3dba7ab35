"""The JSON layout of ActivityNet, ActionFormer, HACS and OpenTAD, which is also the one that tadkit writes."""

from pathlib import Path
from typing import Any

from ...files import check_version, read_text, write_json
from ...structures import Annotations
from .collector import Collector, as_number, as_text, errors_at
from .thumos import AMBIGUOUS

FORMAT_VERSION = 1


def read_activitynet(collector: Collector, path: Path, content: dict[str, Any]) -> None:
    check_version(path, content.get("format_version", 1), FORMAT_VERSION)
    with errors_at(path):
        entries = content["database"].items()
    for key, entry in entries:
        with errors_at(path, f"video '{key}'"):
            duration, fps, frames = (as_number(entry.get(name) or 0, name) for name in ("duration", "fps", "frame"))
            fps = fps or (duration and frames / duration)  # OpenTAD counts frames instead
            collector.video(key, as_text(entry.get("subset") or "", "subset"), duration, fps)
            for item in entry.get("annotations") or ():
                _read_segment(collector, key, item)
    if (
        not collector.label_ids and (names := path.with_name("category_idx.txt")).is_file()
    ):  # OpenTAD's order of classes
        collector.order += filter(None, map(str.strip, read_text(names).splitlines()))


def _read_segment(collector: Collector, video: str, item: dict[str, Any]) -> None:
    label, label_id, times = as_text(item["label"], "label"), item.get("label_id"), item["segment"]
    if not isinstance(times, list) or len(times) != 2:
        raise ValueError(f"segment must be [start, end], but is {times!r:.40}")
    if label_id is not None and (label_id := as_number(label_id, "label_id")) % 1:
        raise ValueError(f"label_id must be a whole number, but is {label_id}")
    if label == AMBIGUOUS and (label_id is None or label_id < 0):
        collector.left_out[f"segments marked {AMBIGUOUS}"] += 1
        return
    start, end = as_number(times[0], "the start"), as_number(times[1], "the end")
    collector.segment(video, start, end, label, None if label_id is None else int(label_id))


def write_annotations(path: Path, annotations: Annotations, **notes: str) -> None:
    """Write a file that ActionFormer reads too. `notes` become further top-level keys."""
    write_json(path, annotations_content(annotations, **notes))


def annotations_content(annotations: Annotations, **notes: str) -> dict[str, Any]:
    """What `write_annotations` writes, before it becomes JSON."""
    database = {}
    for video in annotations.videos.values():
        facts = {"subset": video.subset, "duration": video.duration, "fps": video.fps}
        items = [
            {"label": annotations.classes[label], "label_id": label, "segment": bounds}
            for bounds, label in zip(video.segments.bounds.tolist(), video.segments.labels.tolist(), strict=True)
        ]
        database[video.id] = {name: value for name, value in facts.items() if value} | {"annotations": items}
    return {"format_version": FORMAT_VERSION, **notes, "database": database}
