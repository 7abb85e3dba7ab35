"""ELAN's `.eaf` files: one video each, with times in milliseconds."""

from collections import Counter
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ....errors import TadkitError, first_few
from ....intervals import intersection, union
from ..coders import Coder
from ..collector import Collector
from ..sources import AnnotationFile
from ..values import as_number, errors_at, is_named, is_span, joined_label

_Times = tuple[float, float] | None  # milliseconds
_MAX_DEPTH = 100  # of tiers that depend on each other


def is_elan(file: AnnotationFile) -> bool:
    return file.suffix == ".eaf" or (file.is_xml and "<ANNOTATION_DOCUMENT" in file.text)


def read_elan(collector: Collector, file: AnnotationFile) -> None:
    """An annotation's label is its value, or its tier's name if it has no value."""
    root = _parse(file.path, file.text)
    with errors_at(file.path):
        links = (link.attrib for link in root.iterfind("HEADER/MEDIA_DESCRIPTOR"))
        media = next((link for link in links if not link.get("MIME_TYPE", "").startswith("audio")), {})
        video = (
            collector.media_id(unquote(media.get("MEDIA_URL") or media.get("RELATIVE_MEDIA_URL", ""))) or file.path.stem
        )
        origin = as_number(media.get("TIME_ORIGIN", 0), "TIME_ORIGIN")  # where ELAN's clock starts in the video
        tiers = {tier.attrib["TIER_ID"]: tier for tier in root.iterfind("TIER")}
        times = _times(root)
        collector.video(video)
    chosen, with_tier_names = _chosen_tiers(collector, file, tiers)
    by_label: dict[str, dict[str, list[tuple[float, float]]]] = {}
    for name in chosen:
        collector.coder = _coder(collector, name, tiers[name])
        for item in tiers[name].iterfind("ANNOTATION/*"):
            with errors_at(file.path, f"annotation {item.get('ANNOTATION_ID')}"):
                if (bounds := times[item]) is None:
                    collector.left_out["annotations without a time of their own"] += 1
                    continue
                value = " ".join(item.findtext("ANNOTATION_VALUE", "").split())
                label = joined_label([name, value]) if with_tier_names or is_span(name) else value or name
                collector.video(video)
                collector.segment(video, (bounds[0] + origin) / 1000, (bounds[1] + origin) / 1000, label)
                by_label.setdefault(label, {}).setdefault(name, []).append(bounds)
    if not collector.options.coders:
        _warn_of_doubles(collector, by_label)


def _parse(path: Path, text: str) -> Element:
    if "<!DOCTYPE" in text:  # entities can expand without bound, and ELAN writes none
        raise TadkitError(f"{path}: has a DOCTYPE, which ELAN's files do not. Save it again from ELAN.")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise TadkitError(f"{path}: this is not valid XML ({error}). Save it again from ELAN.") from None
    if root.tag != "ANNOTATION_DOCUMENT":
        raise TadkitError(f"{path}: this is not an ELAN document. Is it the right file?")
    return root


def _times(root: Element) -> dict[Element, _Times]:
    """Of every annotation. One that refers to another has its times, unless it is one of several parts of it."""
    slots = {slot.attrib["TIME_SLOT_ID"]: slot.get("TIME_VALUE") for slot in root.iterfind("TIME_ORDER/TIME_SLOT")}
    by_id, parts = {}, set()
    for tier in root.iterfind("TIER"):
        items = tier.findall("ANNOTATION/*")
        children = Counter(item.get("ANNOTATION_REF") for item in items)
        for item in items:
            by_id[item.get("ANNOTATION_ID")] = item
            if item.tag == "REF_ANNOTATION" and children[item.get("ANNOTATION_REF")] > 1:
                parts.add(item)

    def times_of(item: Element) -> _Times:
        for _ in range(_MAX_DEPTH):
            if item in parts:
                return None
            if item.tag != "REF_ANNOTATION":
                start, end = (slots[item.attrib[f"TIME_SLOT_REF{n}"]] for n in (1, 2))
                return None if start is None or end is None else (as_number(start, "a time"), as_number(end, "a time"))
            if (parent := by_id.get(item.get("ANNOTATION_REF"))) is None:
                return None
            item = parent
        raise ValueError("annotations refer to each other in a circle")

    return {item: times_of(item) for item in root.iterfind("TIER/ANNOTATION/*")}


def _chosen_tiers(collector: Collector, file: AnnotationFile, tiers: dict[str, Element]) -> tuple[list[str], bool]:
    """The tiers to read, and whether a label starts with its tier's name: for `head+arms`, but not for `head,arms`."""
    option, with_tier_names = collector.options.label_column, False
    if not option:
        chosen = [name for name, tier in tiers.items() if tier.find("ANNOTATION/REF_ANNOTATION") is None]
    elif option in tiers:
        chosen = [option]
    else:
        with_tier_names = "+" in option
        wanted = [name.strip() for name in option.replace("+", ",").split(",") if name.strip()]
        for pattern in wanted:
            if not any(is_named(name, pattern) for name in tiers):
                raise file.lacks(pattern, "tier", list(tiers))
        chosen = [name for name in tiers if any(is_named(name, pattern) for pattern in wanted)]
    chosen += [name for name in tiers if is_span(name) and name not in chosen]
    for name in tiers.keys() - set(chosen):
        why = "which was not chosen" if option else "which depends on another (--label-column reads it)"
        collector.left_out[f"annotations of the tier '{name:.60}', {why}"] += len(tiers[name].findall("ANNOTATION"))
    return chosen, with_tier_names


def _coder(collector: Collector, name: str, tier: Element) -> Coder:
    """The tier's annotator. Often each coder has a tier instead, so one can be chosen by its name too."""
    if is_span(name):
        return Coder()
    annotator = tier.get("ANNOTATOR", "").strip()
    if any(is_named(name, wanted) for wanted in collector.options.coders):
        return Coder(name, "tier", shares_work=True)
    if collector.options.coders and not annotator:
        return Coder(name, "tier", shares_work=True, may_be_anybody=True)
    return Coder(annotator, "annotator", shares_work=True)


def _warn_of_doubles(collector: Collector, by_label: dict[str, dict[str, list[tuple[float, float]]]]) -> None:
    """Tiers that say the same at the same time are two hands, two speakers or two coders. Only the user knows."""
    doubled = set()
    for by_tier in by_label.values():
        earlier = union([])
        earlier_tiers: set[str] = set()
        for name, bounds in by_tier.items():
            if len(intersection(union(bounds), earlier)):
                doubled |= {name, *earlier_tiers}
            earlier = union([*earlier.tolist(), *bounds])
            earlier_tiers.add(name)
    if doubled:
        collector.notices.setdefault(
            f"the tiers {first_few(sorted(doubled)):.200} have the same label at the same time, and all are used. "
            "If they are different coders', choose one with --coder TIER."
        )
