"""The VGG Image Annotator (VIA), version 3: its project files and both of its CSV exports."""

import json
import re
from typing import Any, NamedTuple

from ..collector import Collector
from ..sources import AnnotationFile
from ..values import as_number, as_text, errors_at, is_named, is_span, joined_label

_TEXT = "1"  # the type of attribute that has no options
_UNNAMED = "_DEFAULT"  # the timeline that VIA starts with
_HEADER_LINE = re.compile(r"^\W{0,9}CSV_HEADER ?=", re.MULTILINE)
_ATTRIBUTES_LINE = re.compile(r"^# ATTRIBUTES? = (?=\{)", re.MULTILINE)
_COMMON = {"file_list": (), "metadata": ()}
_SEGMENTS = {**_COMMON, "temporal_segment_start": (), "temporal_segment_end": ()}
_REGIONS = {**_COMMON, "temporal_coordinates": (), "spatial_coordinates": ()}


class _Region(NamedTuple):
    place: str
    file: str
    times: list[float]
    is_shape: bool  # it is drawn in the picture
    values: list[tuple[str, str]]  # an attribute's name, and one of its labels


def is_project(file: AnnotationFile) -> bool:
    return file.has_keys("metadata", "view")


def read_project(collector: Collector, file: AnnotationFile) -> None:
    project = file.json
    with errors_at(file.path):
        files = {key: project["file"][str(view["fid_list"][0])]["fname"] for key, view in project["view"].items()}
        entries = project["metadata"].items()
    regions = []
    for key, entry in entries:
        place = f"metadata '{key}'"
        with errors_at(file.path, place):
            name, times = as_text(files[str(entry["vid"])], "fname"), [as_number(time, "z") for time in entry["z"]]
            regions.append(
                _Region(place, name, times, bool(entry.get("xy")), _values(project["attribute"], entry["av"]))
            )
    collector.left_out["videos that are not labelled yet"] += len(files) - len(
        {str(entry["vid"]) for _, entry in entries}
    )
    _add(collector, file, regions)


def is_export(file: AnnotationFile) -> bool:
    return bool(_HEADER_LINE.search(file.table_text, 0, 2**20))


def read_export(collector: Collector, file: AnnotationFile) -> None:
    header = _HEADER_LINE.search(file.text)
    notes = file.text[: header.start() if header else 0]
    body = AnnotationFile(file.path, "\n" * notes.count("\n") + file.text[len(notes) :])  # the notes are no valid CSV
    table = body.table(_REGIONS if body.header(_REGIONS) else _SEGMENTS)
    attributes = None
    if "temporal_coordinates" in table:
        with errors_at(file.path):
            if not (line := _ATTRIBUTES_LINE.search(notes)):
                raise ValueError("the line that VIA starts with `# ATTRIBUTE` is missing or was changed")
            attributes = _parse(notes[line.end() :])
    else:
        table.keep([row for row, end in enumerate(table.texts("temporal_segment_end")) if end != "undefined"])
        starts, ends = (table.times(f"temporal_segment_{side}").tolist() for side in ("start", "end"))
        collector.left_out["still frames and regions without a label"] += body.text.count(",undefined,")
    regions = []
    for row in range(len(table)):
        with errors_at(file.path, table.place(row)):
            name, values = (
                as_text(_parse(table.texts("file_list")[row])[0], "a file"),
                _parse(table.texts("metadata")[row]),
            )
            if attributes is None:
                times, is_shape = [starts[row], ends[row]], False
                named = _values({key: key for key in values}, values)
            else:
                times = [as_number(time, "a time") for time in _parse(table.texts("temporal_coordinates")[row])]
                is_shape, named = bool(_parse(table.texts("spatial_coordinates")[row])), _values(attributes, values)
            regions.append(_Region(table.place(row), name, times, is_shape, named))
    if attributes is None and any(label.isdecimal() for region in regions for _, label in region.values):
        collector.notices.setdefault("this export has the ids of options. For their names, give VIA's project file.")
    _add(collector, file, regions)


def _parse(text: str) -> Any:
    """The JSON value at the start of `text`."""
    try:
        return json.JSONDecoder().raw_decode(text)[0]
    except ValueError, RecursionError:
        raise ValueError(f"{text!r:.40} is not as VIA writes it") from None


def _values(attributes: dict[str, Any], values: dict[str, Any] | None) -> list[tuple[str, str]]:
    """A value is the id of an option, several such ids, or else the name that was typed for a timeline."""
    named = []
    for key, value in (values or {}).items():
        attribute = {"aname": attributes[key]} if isinstance(attributes[key], str) else attributes[key]
        options = {} if str(attribute.get("type")) == _TEXT else attribute.get("options") or {}
        text = as_text(value, "a value")
        ids = [text] if text in options else text.split(",")
        labels = [as_text(options[n], "an option") for n in ids] if all(n in options for n in ids) else [text]
        named += [(as_text(attribute["aname"], "aname"), label) for label in labels if label]
    return named


def _add(collector: Collector, file: AnnotationFile, regions: list[_Region]) -> None:
    wanted = collector.options.label_parts
    names = list(dict.fromkeys(name for region in regions for name, _ in region.values))
    for part in wanted:
        if names and not any(is_named(name, part) for name in names):
            raise file.lacks(part, "attribute", names)
    for region in regions:
        with errors_at(file.path, region.place):
            video = collector.media_id(region.file)
            collector.video(video)
            labels = _labels(region, wanted)
            is_moment = len(region.times) == 1 and not region.is_shape
            if not labels or not (is_moment or len(region.times) == 2):
                collector.left_out["still frames and regions without a label"] += 1
                continue
            for label in labels:
                if is_moment:
                    collector.point(video, region.times[0], label)
                else:
                    collector.segment(video, region.times[0], region.times[1], label)


def _labels(region: _Region, wanted: list[str]) -> list[str]:
    """Each value is a label, or those of the `wanted` attributes are. Several wanted attributes give one label."""
    values = [(name, label) for name, label in region.values if label != _UNNAMED]
    if not values and len(region.times) == 2:  # its timeline was never named, but its attribute was
        values = [(name, name) for name, _ in region.values]
    if not wanted or any(is_span(label) for _, label in values):
        return [label for _, label in values]
    labels = [label for part in wanted for name, label in values if is_named(name, part)]
    return [joined_label(labels)] if len(wanted) > 1 and labels else labels
