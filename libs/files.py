"""Reading and writing files so that a failure is explained and loses nothing."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from .errors import TadkitError
from .partial_files import partial_file, remove_leftovers

MAX_TEXT_BYTES = 2**30


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark."""
    try:
        if path.stat().st_size > limit:
            raise TadkitError(f"{path}: the file is over the limit of {limit / 2**20:g} MiB. Is it the right file?")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise TadkitError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    except UnicodeDecodeError:
        raise TadkitError(f"{path}: this is not UTF-8 text. Save it again with the encoding UTF-8.") from None
    if not text or text.isspace():
        raise TadkitError(f"{path}: the file is empty. Save or download it again.")
    return text


def read_json(path: Path) -> Any:
    """A JSON file's content. A repeated key is an error, because one of its values would be lost."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            keys = sorted(key for key, _ in pairs)
            repeated = next(key for n, key in enumerate(keys) if key == keys[n + 1])
            raise TadkitError(f"{path}: the key '{repeated}' appears twice in one object. Merge the two entries.")
        return mapping

    try:
        return json.loads(read_text(path), object_pairs_hook=unique)
    except ValueError as error:
        raise TadkitError(f"{path}: this is not valid JSON ({error}). Mend it, or save it again.") from None
    except RecursionError:
        raise TadkitError(f"{path}: the JSON is nested too deeply. Is it the right file?") from None


@contextmanager
def explained_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise TadkitError(f"{path}: cannot be written ({cause}). Free some space or choose another place.") from None


@contextmanager
def atomic_path(path: Path, *, suffix: str | None = None) -> Iterator[Path]:
    """A temporary path to write to, with `suffix` or that of `path`. It replaces `path` once it is whole on the disk.

    This replaces anything. For a file that a user may have made or edited, use `ownership.output_path`.
    """
    with explained_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial_file(path.parent, suffix or path.suffix) as partial:
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)


def check_writable(folder: Path) -> None:
    """Make `folder` and try it, so that long work does not fail only at its end. Removes a killed write's leftovers."""
    with explained_write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        remove_leftovers(folder)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: Any, *, indent: int | None = 1) -> None:
    write_text(path, json_text(content, indent=indent))


def json_text(content: Any, *, indent: int | None = 1) -> str:
    return json.dumps(content, indent=indent, ensure_ascii=False, allow_nan=False) + "\n"


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """The file's top-level object. One without `format_version` is taken as the first version."""
    content = read_json(path)
    if not isinstance(content, dict):
        raise TadkitError(f"{path}: expected a JSON object, in braces. Is it the right file?")
    check_version(path, content.get("format_version", 1), newest)
    return content


def check_version(path: Path, version: Any, newest: int) -> None:
    """Refuse a file whose format is newer than the one that this tadkit writes."""
    if not isinstance(version, int) or version > newest:
        raise TadkitError(
            f"{path}: it has format version {version!s:.20}, and this tadkit reads {newest}. Upgrade tadkit."
        )


@contextmanager
def locked(lock_file: Path, busy: Exception) -> Iterator[None]:
    """Hold a lock, which the system frees if the process dies. Raises `busy` if another process has it."""
    check_writable(lock_file.parent)
    lock = FileLock(lock_file)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise busy from None
    except NotImplementedError:  # a cluster's file system may have no locks
        pass
    try:
        yield
    finally:
        lock.release()


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
