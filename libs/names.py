"""When two names mean the same video or class."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".asf", ".avi", ".dv", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf"}
    | {".ogv", ".ts", ".vob", ".webm", ".wmv"}
)
_NAMED_SUFFIXES = VIDEO_SUFFIXES | {".gif"}  # a GIF may be labelled, but one found in a folder is mostly a preview
_AUDIO_SUFFIX = re.compile(r"\.(wav|mp3|flac|ogg|m4a|aac|aiff?)$", re.IGNORECASE)


def split_video_name(name: str) -> tuple[str, str]:
    """The folder and the id: `day1/a.mp4` gives ("day1", "a"). A name without a video's extension is an id already."""
    stem, dot, extension = name.rstrip(".").replace("\uff0e", ".").rpartition(".")  # the full-width stop is one too
    if dot + without_slips(extension) not in _NAMED_SUFFIXES:
        return "", name
    folder, _, video = stem.replace("\\", "/").rpartition("/")
    return folder, video


def split_media_name(path: str) -> tuple[str, str]:
    """As `split_video_name`, for what is known to be the path of a file that can be played."""
    folder, _, name = path.replace("\\", "/").rpartition("/")
    video = split_video_name(name)[1]
    return folder, _AUDIO_SUFFIX.sub("", name) if video == name else video


def tidy(name: str) -> str:
    """With single spaces, and one encoding of accents."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def fold(name: str) -> str:
    """Equal for names that differ only in letter case, spacing or the encoding of accents."""
    return tidy(name).casefold()


def without_slips(name: str) -> str:
    """As `fold`, and also equal despite full-width letters, invisible characters or a full stop at the end."""
    visible = "".join(char for char in fold(unicodedata.normalize("NFKC", name)) if char.isprintable())
    return visible.rstrip(". ")


def lookalikes(names: Iterable[str]) -> list[tuple[str, str]]:
    """Pairs of different names that a slip in typing may have made of one. Ids may well differ only in letter case."""
    firsts: dict[str, str] = {}
    pairs = [(firsts.setdefault(without_slips(name), name), name) for name in names]
    return [(first, name) for first, name in pairs if fold(first) != fold(name)]


def respellings(
    typed: Iterable[str], actual: Iterable[str], key: Callable[[str], str] = without_slips
) -> dict[str, str]:
    """For each typed name that is no actual one, but has the `key` of exactly one: that one."""
    exact, by_key = set(actual), {}
    for name in exact:
        by_key[key(name)] = "" if key(name) in by_key else name
    return {name: match for name in typed if name not in exact and (match := by_key.get(key(name)))}


def usual_spellings(names: Iterable[str], preferred: Iterable[str] = ()) -> dict[str, str]:
    """For each name, the one that stands for all that `fold` alike: a preferred one, or else the most frequent.

    Preferred names stand for themselves, even if two of them fold alike.
    """
    spellings = {name: name for name in preferred}
    usual = {fold(name): name for name in reversed(spellings)}
    for name, _ in Counter(names).most_common():
        spellings.setdefault(name, usual.setdefault(fold(name), name))
    return spellings
