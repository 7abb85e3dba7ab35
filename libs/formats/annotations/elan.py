"""ELAN's `.eaf` files: one video each, with times in milliseconds."""

from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

from ...errors import TadkitError
from .collector import Collector, as_number, errors_at


def read_elan(collector: Collector, path: Path, text: str) -> None:
    """Every time-aligned annotation of every tier. Its label is its value, or its tier's name if it has no value."""
    if "<!DOCTYPE" in text:  # entities can expand without bound, and ELAN writes none
        raise TadkitError(f"{path}: has a DOCTYPE, which ELAN's files do not. Save it again from ELAN.")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise TadkitError(f"{path}: this is not valid XML ({error}). Save it again from ELAN.") from None
    if root.tag != "ANNOTATION_DOCUMENT":
        raise TadkitError(f"{path}: this is not an ELAN document. Is it the right file?")
    with errors_at(path):
        links = (link.attrib for link in root.iterfind("HEADER/MEDIA_DESCRIPTOR"))
        media = next((link for link in links if not link.get("MIME_TYPE", "").startswith("audio")), {})
        video = collector.video_id(unquote(media.get("MEDIA_URL", ""))) or path.stem
        origin = as_number(media.get("TIME_ORIGIN", 0), "TIME_ORIGIN")  # where ELAN's clock starts in the video
        slots = {slot.attrib["TIME_SLOT_ID"]: slot.get("TIME_VALUE") for slot in root.iterfind("TIME_ORDER/TIME_SLOT")}
        collector.video(video)
    for tier in root.iterfind("TIER"):
        for item in tier.iterfind("ANNOTATION/ALIGNABLE_ANNOTATION"):
            with errors_at(path, f"annotation {item.get('ANNOTATION_ID')}"):
                times = [slots[item.attrib[f"TIME_SLOT_REF{n}"]] for n in (1, 2)]
                if None in times:
                    collector.left_out["annotations without a time"] += 1
                    continue
                start, end = ((as_number(time, "TIME_VALUE") + origin) / 1000 for time in times)
                collector.segment(
                    video, start, end, item.findtext("ANNOTATION_VALUE", "").strip() or tier.attrib["TIER_ID"]
                )
