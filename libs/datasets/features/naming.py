"""Working out how the files in a folder are named after the annotated videos."""

import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...errors import TadkitError, first_few
from .arrays import FEATURE_SUFFIXES, open_collection, reading

_SAMPLES = 64  # of the ids

# What the video_features toolkit writes for a video: features, perhaps as two streams, and files that describe them.
STREAMS = ["_rgb", "_flow"]  # in the order in which they are joined
FPS_ENDING = "_fps.npy"
COMPANIONS = (FPS_ENDING, "_timestamps_ms.npy")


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
        with open_collection(folder) as file:
            names = list(file)
    composed = [unicodedata.normalize("NFC", name) for name in names]
    lowered = [name.lower() for name in composed]
    votes: Counter[tuple[str, str]] = Counter()
    for key in (unicodedata.normalize("NFC", name).lower() for name in ids[:: len(ids) // _SAMPLES + 1]):
        for name, lower in zip(composed, lowered, strict=True):
            if (start := lower.find(key)) >= 0:
                prefix, ending = name[:start], name[start + len(key) :]
                whole = not prefix[-1:].isalnum() and not ending[:1].isalnum()
                if whole and bool(ending) == is_folder and not ending.endswith(COMPANIONS):
                    votes[prefix, ending] += 1
    if not votes:
        raise TadkitError(
            f"{folder}: no features there are named after the videos ({first_few(ids, 3)}). It holds "
            f"{first_few(names, 3) or 'no feature files'}. Name each after its video, as in {ids[0]}.npy."
        )
    most = max(votes.values())
    best = [naming for naming, count in votes.items() if count == most]
    prefix, ending = min(best, key=lambda naming: len("".join(naming)))
    pair = [ending.replace(f"{other}.", f"{stream}.") for stream, other in (STREAMS, STREAMS[::-1])]
    extensions = pair if pair[0] != pair[1] and all((prefix, each) in votes for each in pair) else [ending]
    if rivals := [f"{start}<id>{end}" for start, end in best if start != prefix or end not in extensions]:
        raise TadkitError(f"{folder}: holds both {prefix}<id>{ending} and {rivals[0]}. Keep one kind in the folder.")
    stems = [name.removesuffix(extensions[0]) for name in names if name.endswith(extensions[0])]
    return Naming(prefix, extensions, [stem.removeprefix(prefix) for stem in stems if stem.startswith(prefix)])


def stated_fps(folder: Path, stem: str) -> float | None:
    """The frame rate that is stored beside the feature files whose names start with `stem`, if one is."""
    if not (file := folder / (stem + FPS_ENDING)).is_file():
        return None
    with reading(file):
        fps = float(np.load(file, mmap_mode="r").item())
    if not 0 < fps < np.inf:
        raise TadkitError(f"{file}: gives the frame rate {fps}. Store a positive number, or remove the file.")
    return fps
