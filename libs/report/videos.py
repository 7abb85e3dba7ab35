"""Finding the files of the videos that a report plays."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from ..config.dataset import as_list
from ..errors import TadkitError, first_few
from ..formats.manifest import read_manifest
from ..names import VIDEO_SUFFIXES, respellings
from ..video.sources import find_videos
from .runs import ReportedRun, scored

log = logging.getLogger(__name__)


def video_files(runs: list[ReportedRun], places: Sequence[str | Path]) -> dict[str, Path]:
    """By id, for the scored videos: from the files and folders in `places`, or else from what the runs store."""
    ids = list(dict.fromkeys(key for _, scores in scored(runs) for key in scores.truth.videos))
    known: dict[str, Path] = {}
    for run in reversed(runs):
        known |= _stored(run)
    files = {key: file for key, file in _of_videos(ids, known).items() if os.path.isfile(file)}
    if places:
        given = {file.stem: file for file in find_videos(places)}
        matched = _of_videos(ids, given)
        if ids and not matched:
            raise TadkitError(
                f"{places[0]}: none of its videos ({first_few(list(given), 3)}) is among those that were scored "
                f"({first_few(ids, 3)}). They are matched by name: check the folder."
            )
        files |= matched
    if (places or known) and (missing := [key for key in ids if key not in files]):
        log.warning(
            f"Found no file to play for {len(missing)} of {len(ids)} videos: {first_few(missing)}. "
            "Give their folder with --videos."
        )
    return files


def _stored(run: ReportedRun) -> dict[str, Path]:
    """The videos that the run's features were extracted from, and those that lie beside its features or tracks."""
    dataset = (run.settings or {}).get("dataset", {})
    files: dict[str, Path] = {}
    for folder in map(Path, as_list(dataset.get("feat_folder", []))):
        try:
            files |= {file.stem: file for file in sorted(folder.glob("*")) if file.suffix.lower() in VIDEO_SUFFIXES}
            if manifest := read_manifest(folder):
                files |= {key: Path(record.source) for key, record in manifest.videos.items() if record.source}
        except (TadkitError, OSError) as error:  # the scores are worth showing without the videos
            log.warning(f"Cannot tell where the videos of {run.name} are: {error}")
    return files


def _of_videos(ids: Sequence[str], files: dict[str, Path]) -> dict[str, Path]:
    spelling = respellings(ids, files)
    return {key: files[name] for key in ids if (name := spelling.get(key, key)) in files}
