"""Single values of an annotation file, and how a bad one is explained."""

import glob
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ...errors import TadkitError
from ...names import fold

AMBIGUOUS = "Ambiguous"  # THUMOS14's mark for stretches that the labellers could not judge; it is not a class
_SPAN_LABEL = re.compile(r"labell?ed[ _-]?span", re.IGNORECASE)  # says which part of a video was labelled
_SUBSET_SUFFIX = re.compile(r"_(train|training|val|validation|test|testing)$", re.IGNORECASE)
_TOOLS = {".eaf": "ELAN", ".boris": "BORIS", ".gz": "BORIS"}  # editing their files by hand could damage them


def is_ambiguous(label: str) -> bool:
    return label.casefold() == "ambiguous"


def is_span(label: str) -> bool:
    return bool(_SPAN_LABEL.fullmatch(label))


def joined_label(parts: Iterable[str]) -> str:
    """One label of several values. A value that is no class stays what it is."""
    values = [part for part in parts if part]
    return next((value for value in values if is_span(value) or is_ambiguous(value)), " ".join(values))


def is_named(name: str, wanted: str) -> bool:
    """Whether `name` is `wanted`, in which a `*` stands for any text. Letter case and spacing do not count."""
    return fnmatchcase(fold(name), glob.escape(fold(wanted)).replace("[*]", "*"))


@contextmanager
def errors_at(path: Path, place: str = "") -> Iterator[None]:
    """Explains a bad value, a missing key or a value of the wrong kind at this place in the file."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = "a value is of the wrong kind for this layout"
        if isinstance(error, ValueError | KeyError):
            cause = f"{error!s:.60} is missing" if isinstance(error, KeyError) else f"{error!s:.300}"
        where = f"{path}, {place:.100}" if place else path
        tool = _TOOLS.get(path.suffix.lower())
        raise TadkitError(f"{where}: {cause}. {f'Correct it in {tool}' if tool else 'Mend it there'}.") from None


def split_name(path: Path) -> tuple[str, str]:
    """`Diving_val.txt` gives ("Diving", "val"). The subset is empty if the name ends in none."""
    match = _SUBSET_SUFFIX.search(path.stem)
    return (path.stem[: match.start()], match[1]) if match else (path.stem, "")


def as_number(value: Any, name: str) -> float:
    """A JSON number, or a number in quotes."""
    try:
        if not isinstance(value, bool) and math.isfinite(number := float(value)):
            return number
    except TypeError, ValueError, OverflowError:
        pass
    raise ValueError(f"{name} must be a number, but is {value!r:.40}")


def as_text(value: Any, name: str) -> str:
    """A JSON string, or a whole number that serves as a name."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ValueError(f"{name} must be text, but is {value!r:.40}")
    return str(value).strip()
