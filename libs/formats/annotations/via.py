"""Project files of the VGG Image Annotator (VIA), version 3."""

from pathlib import Path
from typing import Any

from .collector import Collector, as_number, as_text, errors_at

_TEXT, _CHECKBOX = 1, 2  # types of attribute; all but text store the ids of options


def read_via(collector: Collector, path: Path, project: dict[str, Any]) -> None:
    """Every temporal segment, labelled with each of its attribute values, or with that of `label_column` alone."""
    with errors_at(path):
        files = {key: project["file"][str(view["fid_list"][0])]["fname"] for key, view in project["view"].items()}
        regions = project["metadata"].items()
    labelled = set()
    for key, region in regions:
        with errors_at(path, f"metadata '{key}'"):
            video = collector.video_id(as_text(files[str(region["vid"])], "fname"))
            collector.video(video)
            labelled.add(str(region["vid"]))
            labels = _labels(project, region, collector.options.label_column)
            if len(region["z"]) != 2 or not labels:
                collector.left_out["still frames and regions without a label"] += 1
                continue
            start, end = (as_number(time, "z") for time in region["z"])
            for label in labels:
                collector.segment(video, start, end, label)
    collector.left_out["videos that are not labelled yet"] += len(files) - len(labelled)


def _labels(project: dict[str, Any], region: dict[str, Any], only: str | None) -> list[str]:
    labels = []
    for key, value in (region["av"] or {}).items():
        attribute, value = project["attribute"][key], as_text(value, "a value")
        if value in ("", "_DEFAULT") or (only and attribute["aname"].casefold() != only.casefold()):
            continue
        kind = as_number(attribute["type"], "type")
        chosen = value.split(",") if kind == _CHECKBOX else [value]
        labels += chosen if kind == _TEXT else [as_text(attribute["options"][n], "an option") for n in chosen]
    return labels
