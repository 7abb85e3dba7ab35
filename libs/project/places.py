"""Whether a video on the disk is the one that the annotations mean, or a namesake from another folder.

Annotations often carry the paths of another computer, and videos get moved. So a folder that differs is no fault in
itself. It is one where the difference looks like that between two sessions of a study.
"""

import os
import re
from collections.abc import Mapping, Sequence, Set
from pathlib import Path, PureWindowsPath

from ..errors import TadkitError
from ..names import fold

_UPLOAD = re.compile(r"(^|/)upload/\d+$")  # Label Studio's own folder says nothing about the video
_ABSOLUTE = re.compile(r"[/~]|[A-Za-z][\w+.-]*:")  # a root, a home folder, a drive, or a URL's scheme


def check_places(written: Mapping[str, str], files: Mapping[str, Path], roots: Sequence[Path]) -> None:
    """`written` are the folders in the annotations and `files` the videos found in `roots`, both by id."""
    tops = [Path(os.path.abspath(root)) for root in roots]
    tops = [top for top in tops if not top.is_file()]
    on_disk = {key: _folders_below(path, tops) for key, path in files.items()}
    annotated = {key: _names(folder) for key, folder in written.items() if not _UPLOAD.search(folder)}
    disk_names = {name for names in on_disk.values() for name in names}
    annotated_names = {names[-1] for names in annotated.values() if names}
    misplaced = [
        key
        for key, names in annotated.items()
        if key in on_disk
        and _conflict(names, on_disk[key], not _ABSOLUTE.match(written[key]), disk_names, annotated_names)
    ]
    if misplaced:
        key = misplaced[0]
        others = f" The same goes for {len(misplaced) - 1} more." if len(misplaced) > 1 else ""
        raise TadkitError(
            f"{files[key]}: the annotations are for the video '{key}' in {written[key]}, and this one is from another "
            f"folder.{others} Give the right video or, if this is it, correct the folder in the annotations."
        )


def _conflict(
    annotated: list[str], on_disk: list[str], is_relative: bool, disk_names: Set[str], annotated_names: Set[str]
) -> bool:
    """Judges the innermost folders that differ. `on_disk` starts with the folder that the user gave."""
    for depth, (meant, actual) in enumerate(zip(reversed(annotated), reversed(on_disk), strict=False), 1):
        if meant == actual:
            continue
        if re.sub(r"\d+", "0", meant) == re.sub(r"\d+", "0", actual):  # day1 and day2
            return True
        if meant in on_disk or actual in annotated:  # the video only moved down or up
            return False
        if meant in disk_names:  # that folder is there too, with other videos
            return True
        is_subfolder = depth < len(on_disk)
        return is_subfolder and (is_relative or actual in annotated_names)
    return False


def _folders_below(file: Path, tops: Sequence[Path]) -> list[str]:
    """The names from the given folder that holds the file down to the file's own."""
    folder = Path(os.path.abspath(file)).parent
    top = next((top for top in tops if folder.is_relative_to(top)), folder)
    return [fold(name) for name in (top.name, *folder.relative_to(top).parts)]


def _names(folder: str) -> list[str]:
    return [fold(name) for name in PureWindowsPath(folder).parts if name != ".."]  # it splits at both kinds of slash
