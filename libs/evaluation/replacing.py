"""Which existing files new results may replace: earlier results of the same kind, and nothing else."""

import re
from pathlib import Path

from ..errors import TadkitError
from ..files import read_text
from ..formats.detections import CSV_HEADER, JSON_OPENING, read_detections
from .results import METRICS, read_results

_CUE = re.compile(r"\d+\n[\d:,.]+ --> [\d:,.]+\n.* \(\S+\.\d\d\)")


def check_replaceable(path: Path) -> None:
    """Refuse a file that holds anything but detections as tadkit writes them. Annotations have the same extensions."""
    if path.is_file() and path.stat().st_size and not _holds_detections(path):
        raise TadkitError(f"{path}: it exists, and is not a file of tadkit's detections. Choose another name.")


def check_no_evaluation(folder: Path) -> None:
    """Refuse a folder whose metrics.json is from `eval`, or from another program."""
    if not (folder / METRICS).exists():
        return
    try:
        checkpoint = read_results(folder).protocol.get("checkpoint")
    except TadkitError:
        raise TadkitError(f"{folder / METRICS}: it exists, and holds something else. Choose another --out.") from None
    if checkpoint:
        raise TadkitError(f"{folder}: it holds the results of `tadkit eval` for {checkpoint}. Choose another --out.")


def _holds_detections(path: Path) -> bool:
    try:
        text = read_text(path)
        if path.suffix.lower() in (".srt", ".vtt"):
            return all(map(_CUE.fullmatch, filter(None, text.removeprefix("WEBVTT").split("\n\n"))))
        # The opening alone would pass a table to which someone has added labels, without scores.
        return text.startswith((CSV_HEADER, JSON_OPENING)) and read_detections(path) is not None
    except TadkitError:
        return False
