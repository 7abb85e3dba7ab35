"""The JSON layout of ActivityNet, ActionFormer, HACS and OpenTAD, which is also the one that tadkit writes."""

from pathlib import Path
from typing import Any

from ...errors import TadkitError
from ...files import write_json
from ...structures import Annotations
from .collector import Collector, as_number, as_text

FORMAT_VERSION = 1


def read_activitynet(path: Path, content: Any) -> Annotations:
    found = Collector(path)
    for key, entry in content["database"].items():
        try:
            duration, fps = (as_number(entry.get(name) or 0, name) for name in ("duration", "fps"))
            found.video(key, as_text(entry.get("subset") or "", "subset"), duration, fps)
            for item in entry.get("annotations") or ():
                start, end = (as_number(time, "a time") for time in item["segment"])
                found.segment(key, start, end, as_text(item["label"], "label"), item.get("label_id"))
        except ValueError as error:
            raise TadkitError(f"{path}, video '{key}': {error}. Mend that entry.") from None
    return found.finish()


def write_annotations(path: Path, annotations: Annotations, **notes: str) -> None:
    """Write a file that ActionFormer reads too. `notes` become further top-level keys."""
    database = {}
    for video in annotations.videos.values():
        facts = {"subset": video.subset, "duration": video.duration, "fps": video.fps}
        items = [
            {"label": annotations.classes[label], "label_id": label, "segment": bounds}
            for bounds, label in zip(video.segments.bounds.tolist(), video.segments.labels.tolist(), strict=True)
        ]
        database[video.id] = {name: value for name, value in facts.items() if value} | {"annotations": items}
    write_json(path, {"format_version": FORMAT_VERSION, **notes, "database": database})
