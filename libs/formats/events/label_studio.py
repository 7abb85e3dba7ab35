"""Tasks for Label Studio's import, with the events as predictions, and the labelling config that they fit."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ...errors import TadkitError
from ...files import json_text
from ...structures import Detections
from .media import Media, events_by_video, xml_text

_VIDEO, _LABELS = "video", "videoLabels"  # the tags' names in Label Studio's own template
_UNKNOWN_FPS = 100  # Label Studio takes the rate only as its unit of time


def tasks(path: Path, detections: Detections, media: Sequence[Media]) -> str:
    """Times become whole frames, from 1 and with the end included.

    Videos are addressed as local files, from the folder above the one that holds them all: Label Studio wants its
    storages inside its document root.
    """
    files = [known.location(video, path) for video, known in zip(detections.video_ids, media, strict=True)]
    try:
        root = Path(os.path.commonpath([file.parent for file in files] or [path.absolute().parent])).parent
    except ValueError:
        raise TadkitError(f"{path}: Label Studio serves one folder, but the videos are on several drives.") from None
    content = []
    for file, known, events in zip(files, media, events_by_video(detections), strict=True):
        fps, results = known.fps or _UNKNOWN_FPS, []
        for n, event in enumerate(events, 1):
            first = round(event.start * fps / 1000) + 1
            last = max(round(event.end * fps / 1000), first)
            results.append(
                {
                    "id": f"event{n}",
                    "type": "timelinelabels",
                    "from_name": _LABELS,
                    "to_name": _VIDEO,
                    "score": round(event.score, 4),
                    "value": {"ranges": [{"start": first, "end": last}], "timelinelabels": [xml_text(event.label)]},
                }
            )
        address = "/data/local-files/?d=" + quote(file.relative_to(root).as_posix())
        predictions = [{"model_version": "tadkit", "result": results}]
        content.append({"data": {_VIDEO: address, "fps": fps}, "predictions": predictions})
    return json_text(content)


def labelling_config(classes: Sequence[str]) -> str:
    view = Element("View")
    labels = SubElement(view, "TimelineLabels", name=_LABELS, toName=_VIDEO)
    for name in classes:
        SubElement(labels, "Label", value=xml_text(name))
    SubElement(view, "Video", name=_VIDEO, value=f"${_VIDEO}", frameRate="$fps", timelineHeight="120")
    indent(view)
    return tostring(view, encoding="unicode") + "\n"
