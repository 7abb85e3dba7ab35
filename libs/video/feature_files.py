"""Writing a video's `.npy` file without losing one that is there: another video's, or one that a user made."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..files import atomic_path, explained_write_errors, sha256
from ..formats.manifest import VideoRecord
from .sources import BadVideo

log = logging.getLogger(__name__)

REPLACED = "replaced"  # the subfolder for the features that a video had before it changed
_COMPARED_ROWS = 1024


def is_as_recorded(path: Path, record: VideoRecord | None) -> bool:
    """Whether `path` is the file that `record` describes. Records of release 0.1.0 have no hash to tell by."""
    return record is not None and path.is_file() and record.features_sha256 in ("", sha256(path))


def save_features(path: Path, blocks: Iterator[np.ndarray], earlier: VideoRecord | None) -> int:
    """Write the rows and count them. `earlier` is what the manifest says about the file that is at `path` now."""
    with atomic_path(path) as partial:
        rows = _stream(partial, blocks)
        if is_as_recorded(path, earlier):
            _set_aside(path)
        elif path.exists() and not _same_rows(path, partial):  # a killed run leaves files that it had not yet listed
            raise BadVideo(
                f"{path}: tadkit did not write this file, or it was changed since, so it is not replaced. "
                "Move or delete it to extract the video again."
            )
    return rows


def _stream(path: Path, blocks: Iterator[np.ndarray]) -> int:
    """NumPy pads the header of a .npy file so that the row count can grow in place."""
    rows = 0
    with path.open("wb") as file:
        for block in blocks:
            rows += len(block)
            file.seek(0)
            header = {"descr": block.dtype.str, "fortran_order": False, "shape": (rows, block.shape[1])}
            np.lib.format.write_array_header_1_0(file, header)
            file.seek(0, 2)
            file.write(block.tobytes())
    return rows


def _set_aside(path: Path) -> None:
    """A camera's next card has the same paths as the last, so the earlier video may be another one, and gone."""
    kept = path.parent / REPLACED / f"{path.stem}-{sha256(path)[:12]}.npy"
    with explained_write_errors(kept):
        kept.parent.mkdir(exist_ok=True)
        path.rename(kept)
    log.warning(f"The video '{path.stem}' has changed. Its earlier features are kept as {kept}.")


def _same_rows(stored: Path, extracted: Path) -> bool:
    """Up to rounding, which varies with the number of threads."""
    try:
        old = np.lib.format.open_memmap(stored, mode="r")
    except OSError, ValueError:
        return False
    new = np.lib.format.open_memmap(extracted, mode="r")
    if (old.shape, old.dtype) != (new.shape, new.dtype):
        return False
    blocks = (slice(start, start + _COMPARED_ROWS) for start in range(0, len(new), _COMPARED_ROWS))
    return all(np.abs(old[block] - new[block]).max() <= 1e-5 * np.abs(new[block]).max() for block in blocks)
