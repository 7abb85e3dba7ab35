"""ELAN's `.eaf`, version 3.0, with a tier for each class."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ...structures import Detections
from .media import Event, Media, events_by_video, xml_text

_SCHEMA = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}
_DATE = "2000-01-01T00:00:00Z"  # one is required; a fixed one lets the same events give the same file
_TYPE = "event"
_MIME_TYPES = {".mp4": "video/mp4", ".mov": "video/quicktime", ".mpg": "video/mpeg", ".mpeg": "video/mpeg"}


def elan_document(path: Path, detections: Detections, media: Sequence[Media]) -> bytes:
    """Of one video."""
    (events,) = events_by_video(detections)
    root = Element("ANNOTATION_DOCUMENT", _SCHEMA, AUTHOR="tadkit", DATE=_DATE, FORMAT="3.0", VERSION="3.0")
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    SubElement(header, "MEDIA_DESCRIPTOR", _link(media[0].location(detections.video_ids[0], path), path))
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(events))

    order = SubElement(root, "TIME_ORDER")
    slots = {}
    edges = sorted((time, n, side) for n, event in enumerate(events) for side, time in enumerate(event[:2]))
    for number, (time, n, side) in enumerate(edges, 1):
        slots[n, side] = f"ts{number}"
        SubElement(order, "TIME_SLOT", TIME_SLOT_ID=f"ts{number}", TIME_VALUE=str(time))

    names = _tier_names(detections.classes, events)
    tiers = {key: SubElement(root, "TIER", LINGUISTIC_TYPE_REF=_TYPE, TIER_ID=name) for key, name in names.items()}
    for n, event in enumerate(events):
        wrapper = SubElement(tiers[event.label, event.track], "ANNOTATION")
        references = {"ANNOTATION_ID": f"a{n + 1}", "TIME_SLOT_REF1": slots[n, 0], "TIME_SLOT_REF2": slots[n, 1]}
        annotation = SubElement(wrapper, "ALIGNABLE_ANNOTATION", references)
        SubElement(annotation, "ANNOTATION_VALUE").text = xml_text(event.label)
    SubElement(root, "LINGUISTIC_TYPE", GRAPHIC_REFERENCES="false", LINGUISTIC_TYPE_ID=_TYPE, TIME_ALIGNABLE="true")
    indent(root)
    return tostring(root, encoding="UTF-8", xml_declaration=True) + b"\n"


def _link(video: Path, output: Path) -> dict[str, str]:
    """ELAN tries the relative address when the absolute one fails, so the two files can be moved together."""
    link = {"MEDIA_URL": video.as_uri(), "MIME_TYPE": _MIME_TYPES.get(video.suffix.lower(), "video/*")}
    with suppress(ValueError):  # on another drive
        relative = Path(os.path.relpath(video, os.path.abspath(output.parent))).as_posix()
        relative = re.sub(r"[%#?\[\]]", lambda match: quote(match[0]), relative)  # they mean something in an address
        link["RELATIVE_MEDIA_URL"] = xml_text(relative if relative.startswith("../") else f"./{relative}")
    return link


def _tier_names(classes: Sequence[str], events: Sequence[Event]) -> dict[tuple[str, int], str]:
    """By class and track: annotations of one tier may not overlap. A class without events has a tier to add them to."""
    place = {name: n for n, name in enumerate(classes)}
    tracks = {(name, 0) for name in classes} | {(event.label, event.track) for event in events}
    names, taken = {}, set()
    for label, track in sorted(tracks, key=lambda each: (place[each[0]], each[1])):
        name = xml_text(f"{label} ({track + 1})" if track else label)
        while name in taken:
            name += "'"
        names[label, track] = name
        taken.add(name)
    return names
