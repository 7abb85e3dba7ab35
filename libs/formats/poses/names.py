"""Which video a tracker's file belongs to, by the names that DeepLabCut and SLEAP give their files."""

import re
from collections.abc import Iterable
from pathlib import Path

from ...errors import TadkitError
from ...names import VIDEO_SUFFIXES

# DeepLabCut adds its scorer to the video's name, and then what it did to the tracks: m1DLC_resnet50_…_el_filtered.
_SCORER = re.compile(
    r"(?<=.)(_DLC_3D|(DLC|DeepCut)_(?=(?:(?!DLC_).)*shuffle\d)|DLC_(?i:resnet|mobnet|effnet|dlcrnet|hrnet)|_superanimal_)"
)
# SLEAP's export is named <project>.<number>_<video>.analysis, and its predictions <video>.mp4.<time>.predictions.
_EXPORT = re.compile(r".*?\.\d{3}_(.+)\.analysis")
_SLEAP_ENDING = re.compile(r"(\.(\d{6}_\d{6}|predictions|tracked|analysis|slp))+$")
_FORMATS = (".slp", ".h5", ".hdf5", ".hdf", ".csv", ".npy", ".npz")  # best first


def video_name(file: Path) -> str:
    stem = file.stem
    if scorer := _SCORER.search(stem):
        return stem[: scorer.start()]
    if export := _EXPORT.fullmatch(stem):
        return export[1]
    stem = _SLEAP_ENDING.sub("", stem) or stem
    return Path(stem).stem if Path(stem).suffix.lower() in VIDEO_SUFFIXES else stem


def by_video(files: Iterable[Path]) -> dict[str, list[Path]]:
    """Those of these files that may hold tracks, by their video's name."""
    groups: dict[str, list[Path]] = {}
    for file in files:
        # DeepLabCut's `analyzeskeleton` writes the lengths and directions of bones.
        bones = file.stem.endswith("_skeleton") and _SCORER.search(file.stem)
        if file.suffix.lower() in _FORMATS and not file.name.startswith(".") and not bones:
            groups.setdefault(video_name(file), []).append(file)
    return groups


def best_file(files: list[Path]) -> Path:
    """Of one video's files: filtered tracks before unfiltered ones, and the tracker's own format before its exports."""

    def rank(file: Path) -> tuple[bool, int]:
        return not file.stem.endswith("_filtered"), _FORMATS.index(file.suffix.lower())

    best, *others = sorted(files, key=rank)
    for other in others:
        if rank(other) == rank(best) or _scorer(other) != _scorer(best):
            raise TadkitError(f"{best}: {other.name} holds tracks of the same video. Keep one of them in the folder.")
    return best


def _scorer(file: Path) -> str:
    scorer = _SCORER.search(file.stem)
    return file.stem[scorer.start() :].removesuffix("_filtered") if scorer else ""
