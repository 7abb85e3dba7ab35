"""Working out how the files in a folder are named after the annotated videos."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import TadkitError, some
from .arrays import FEATURE_SUFFIXES, open_hdf5

_SAMPLES = 64  # of the ids
_NOT_FEATURES = ("_fps.", "_timestamps_ms.")  # which video_features writes beside them


@dataclass(frozen=True)
class Naming:
    prefix: str
    extensions: list[str]  # several are joined along channels; [""] in an HDF5 file
    ids: list[str]  # of all the files that are named in this way


def discover_naming(folder: Path, ids: Sequence[str]) -> Naming:
    """The prefix and the ending that most of these videos' feature files have, as in `v_<id>_rgb.npy`."""
    if is_folder := folder.is_dir():
        names = [name for name in sorted(os.listdir(folder)) if name.lower().endswith(FEATURE_SUFFIXES)]
        names = [name for name in names if not name.startswith(".")]
    else:
        with open_hdf5(folder) as file:
            names = list(file)
    composed = [unicodedata.normalize("NFC", name) for name in names]
    lowered = [name.lower() for name in composed]
    votes: Counter[tuple[str, str]] = Counter()
    for key in map(_fold, ids[:: len(ids) // _SAMPLES + 1]):
        for name, lower in zip(composed, lowered, strict=True):
            if (start := lower.find(key)) >= 0:
                prefix, ending = name[:start], name[start + len(key) :]
                whole = not prefix[-1:].isalnum() and not ending[:1].isalnum()
                if whole and bool(ending) == is_folder and not ending.startswith(_NOT_FEATURES):
                    votes[prefix, ending] += 1
    if not votes:
        raise TadkitError(
            f"{folder}: no features there are named after the videos ({some(ids, 3)}). It holds "
            f"{some(names, 3) or 'no feature files'}. Name each after its video, as in {ids[0]}.npy."
        )
    most = max(votes.values())
    best = [naming for naming, count in votes.items() if count == most]
    prefix, ending = min(best, key=lambda naming: len("".join(naming)))
    pair = [ending.replace("_flow.", "_rgb."), ending.replace("_rgb.", "_flow.")]
    extensions = pair if pair[0] != pair[1] and all((prefix, each) in votes for each in pair) else [ending]
    if rivals := [f"{start}<id>{end}" for start, end in best if start != prefix or end not in extensions]:
        raise TadkitError(f"{folder}: holds both {prefix}<id>{ending} and {rivals[0]}. Keep one kind in the folder.")
    stems = [name.removesuffix(extensions[0]) for name in names if name.endswith(extensions[0])]
    return Naming(prefix, extensions, [stem.removeprefix(prefix) for stem in stems if stem.startswith(prefix)])


def respellings(typed: Iterable[str], actual: Iterable[str]) -> dict[str, str]:
    """For typed ids that match a file only if letter case and the encoding of accents are ignored: the file's id."""
    exact, folded = set(actual), {}
    for name in exact:
        folded[_fold(name)] = "" if _fold(name) in folded else name
    return {name: match for name in typed if name not in exact and (match := folded.get(_fold(name)))}


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()
