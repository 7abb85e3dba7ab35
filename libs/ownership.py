"""The one rule for a command's outputs: tadkit replaces only a file that it wrote and that nobody has edited since.

A hidden record in the output's folder has a line for each name and content that tadkit has written there. It moves
with the folder. Lines are only appended, so parallel commands need no lock, and a line goes in before its file, so a
kill between the two does no harm. A line that is damaged, lost or of another version matches nothing: its file is
then kept. A symbolic link is followed, and stays a link.
"""

import hashlib
import json
import os
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import TadkitError, first_few
from .files import atomic_path, explained_write_errors, sha256

RECORD = ".tadkit-outputs"
FORMAT_VERSION = 1


def check_replaceable(*paths: Path) -> None:
    """Refuse if writing any of these would lose something. Call it with all of a command's outputs, before the work."""
    _check(dict.fromkeys(paths))


@contextmanager
def output_path(path: Path) -> Iterator[Path]:
    """A temporary path to write to. Once it is whole it replaces `path`, if the rule allows that, and is recorded."""
    target = _target(path)
    with atomic_path(target, suffix=path.suffix) as partial:
        yield partial
        digest = sha256(partial)
        _check({path: digest})
        _record(target, digest)


def write_output(path: Path, text: str) -> None:
    write_outputs({path: text})


def write_outputs(contents: Mapping[Path, str | bytes]) -> None:
    """Write all of these files or, if one may not be replaced, none. Text is written as UTF-8."""
    encoded = {path: content.encode() if isinstance(content, str) else content for path, content in contents.items()}
    _check({path: hashlib.sha256(content).hexdigest() for path, content in encoded.items()})
    for path, content in encoded.items():
        with output_path(path) as partial:
            partial.write_bytes(content)


def is_recorded(path: Path) -> bool:
    """Whether the record knows a file of this name, whatever it holds now."""
    target = _target(path)
    return _line_opening(target) in _read_record(target.parent)


def adopt(*paths: Path) -> None:
    """Record files that are known by their content to be tadkit's, such as those of a release that kept no record."""
    for path in paths:
        with explained_write_errors(path):
            _record(_target(path), sha256(path))


def _check(new_digests: Mapping[Path, str | None]) -> None:
    """Each path comes with the digest of what is to be written there, if that is known."""
    obstacles = {path: obstacle for path, digest in new_digests.items() if (obstacle := _obstacle(path, digest))}
    if obstacles:
        first, *others = obstacles
        also = f" Also in the way: {first_few([path.name for path in others])}." if others else ""
        raise TadkitError(f"{first}: {obstacles[first]}. Move it away, or choose another place for the output.{also}")


def _obstacle(path: Path, new_digest: str | None) -> str | None:
    """Why the file must stay, or None if nothing is lost by replacing it."""
    target = _target(path)
    if not os.path.lexists(target):
        return None
    if not target.is_file():
        return "it exists, and is not a plain file"
    try:
        if target.stat().st_size == 0:
            return None
        digest = sha256(target)
    except OSError as error:
        return f"it exists, and cannot be read ({error.strerror})"
    if digest == new_digest or _line(target, digest) in _read_record(target.parent):
        return None
    if is_recorded(target):
        return "it has changed since tadkit wrote it"
    return "it exists, and tadkit has no record of writing it"


def _target(path: Path) -> Path:
    return Path(os.path.realpath(path)) if os.path.islink(path) else path


def _line_opening(path: Path) -> bytes:
    # Some file systems ignore case, and some respell accents.
    name = unicodedata.normalize("NFC", path.name).casefold()
    return f'{{"format_version": {FORMAT_VERSION}, "name": {json.dumps(name)}, '.encode()


def _line(path: Path, digest: str) -> bytes:
    return _line_opening(path) + f'"sha256": "{digest}"}}'.encode()


def _record_files(folder: Path) -> tuple[Path, Path]:
    """The record, and this user's own for a shared folder in which the first belongs to somebody else."""
    user = os.getuid() if hasattr(os, "getuid") else 0
    return folder / RECORD, folder / f"{RECORD}-{user}"


def _read_record(folder: Path) -> bytes:
    lines = b""
    for record in _record_files(folder):
        with suppress(OSError):
            lines += record.read_bytes()
    return lines


def _record(path: Path, digest: str) -> None:
    common, personal = _record_files(path.parent)
    try:
        file = common.open("ab")
    except PermissionError, IsADirectoryError:
        file = personal.open("ab")
    with file:
        file.write(_line(path, digest) + b"\n")
        file.flush()
        os.fsync(file.fileno())
