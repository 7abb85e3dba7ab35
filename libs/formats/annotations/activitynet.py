"""The JSON layout of ActivityNet, ActionFormer, HACS and OpenTAD, which is also the one that tadkit writes."""

import math
from pathlib import Path
from typing import Any

from ...files import check_version, read_text, write_json
from ...structures import Annotations, Span
from .collector import Collector
from .sources import AnnotationFile
from .values import AMBIGUOUS, as_number, as_text, errors_at, is_ambiguous

FORMAT_VERSION = 2  # adds labelled spans, without which a file is written as version 1


def is_activitynet(file: AnnotationFile) -> bool:
    """Some projects leave out the key `database`, and list the videos at the top."""
    if not isinstance(file.json, dict) or not file.json:
        return False
    return "database" in file.json or all(
        isinstance(entry, dict) and ("annotations" in entry or "actions" in entry) for entry in file.json.values()
    )


def read_activitynet(collector: Collector, file: AnnotationFile) -> None:
    path, content = file.path, file.json
    check_version(path, content.get("format_version", 1), FORMAT_VERSION)
    # Models are trained and scored on this layout, so only THUMOS14's own spelling in another's file is no class.
    if "format_version" in content or f'"{AMBIGUOUS}"' not in file.text:
        collector.keeps_ambiguous = True
    with errors_at(path):
        entries = content.get("database", content).items()
    for key, entry in entries:
        with errors_at(path, f"video '{key}'"):
            _read_video(collector, key, entry)
    class_list = path.with_name("category_idx.txt")  # OpenTAD's order of classes
    if not collector.label_ids and class_list.is_file():
        names = map(str.strip, read_text(class_list).splitlines())
        collector.order += [name for name in names if name and not is_ambiguous(name)]


def _read_video(collector: Collector, video: str, entry: dict[str, Any]) -> None:
    duration = as_number(entry.get("duration") or entry.get("duration_second") or 0, "duration")
    fps, frames = (as_number(entry.get(name) or 0, name) for name in ("fps", "frame"))
    if duration and not fps:
        fps = frames / duration  # OpenTAD counts frames instead
    collector.video(video, as_text(entry.get("subset") or "", "subset"), duration, fps)
    if isinstance(entry.get("group"), str):
        collector.group(video, entry["group"])
    for span in entry.get("labelled_spans") or ():
        end = math.inf if span["end"] is None else as_number(span["end"], "end")
        collector.span(video, as_number(span["start"], "start"), end, as_text(span.get("subset") or "", "subset"))
    if "annotations" in entry:
        for item in entry["annotations"] or ():
            _read_segment(collector, video, item["label"], item.get("label_id"), item["segment"])
        return
    for triple in entry.get("actions") or ():
        if not isinstance(triple, list) or len(triple) != 3:
            raise ValueError(f"an action must be [class, start, end], but is {triple!r:.40}")
        label, *times = triple
        _read_segment(collector, video, label, label if isinstance(label, int) else None, times)


def _read_segment(collector: Collector, video: str, label: Any, label_id: Any, times: Any) -> None:
    name = as_text(label, "label")
    if not isinstance(times, list) or len(times) != 2:
        raise ValueError(f"segment must be [start, end], but is {times!r:.40}")
    if label_id is not None and (label_id := as_number(label_id, "label_id")) % 1:
        raise ValueError(f"label_id must be a whole number, but is {label_id}")
    start, end = as_number(times[0], "the start"), as_number(times[1], "the end")
    collector.segment(video, start, end, name, None if label_id is None else int(label_id))


def write_annotations(path: Path, annotations: Annotations, **notes: str) -> None:
    """Write a file that ActionFormer reads too. `notes` become further top-level keys."""
    write_json(path, annotations_content(annotations, **notes))


def annotations_content(annotations: Annotations, **notes: str) -> dict[str, Any]:
    """What `write_annotations` writes, before it becomes JSON."""
    database = {}
    for video in annotations.videos.values():
        facts = {
            "subset": video.subset,
            "duration": video.duration,
            "fps": video.fps,
            "group": video.group,
            "labelled_spans": list(map(_span_content, video.spans)),
        }
        items = [
            {"label": annotations.classes[label], "label_id": label, "segment": bounds}
            for bounds, label in zip(video.segments.bounds.tolist(), video.segments.labels.tolist(), strict=True)
        ]
        database[video.id] = {name: value for name, value in facts.items() if value} | {"annotations": items}
    has_spans = any(video.spans for video in annotations.videos.values())
    return {"format_version": FORMAT_VERSION if has_spans else 1, **notes, "database": database}


def _span_content(span: Span) -> dict[str, Any]:
    content: dict[str, Any] = {"start": float(span.start), "end": float(span.end) if math.isfinite(span.end) else None}
    if span.subset:
        content["subset"] = span.subset
    return content
