"""The temporary files that a write goes through, and their removal when a process is stopped or killed.

A writer holds `.partial-tadkit-<random>.lock` while it fills `.partial-tadkit-<random>.part<suffix>`. The system frees
the lock of a process that dies, so a lock that can be taken marks a leftover, also on a disk that machines share.
"""

import functools
import os
import signal
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = ".partial-tadkit-"
_DIGITS = 16
_in_use: dict[Path, int] = {}  # a lock file -> the id of its process, which tells a forked child that it is not its own


@contextmanager
def partial_file(folder: Path, suffix: str) -> Iterator[Path]:
    """An unused name in `folder`. Whatever has this name at the end is removed."""
    _remove_leftovers_once(folder.absolute())
    lock_file = folder / f"{_PREFIX}{uuid.uuid4().hex[:_DIGITS]}.lock"
    partial = lock_file.with_suffix(f".part{suffix}")
    lock = FileLock(lock_file)
    with tidy_on_sigterm():
        _in_use[lock_file] = os.getpid()
        try:
            with suppress(NotImplementedError, OSError):  # a cluster's file system may have no locks
                lock.acquire()
            yield partial
        finally:
            with suppress(OSError):
                partial.unlink()
            lock.release()
            with suppress(OSError):
                lock_file.unlink()
            del _in_use[lock_file]


def remove_leftovers(folder: Path) -> None:
    """Remove the temporary files of processes that have died."""
    for lock_file in folder.glob(f"{_PREFIX}{'[0-9a-f]' * _DIGITS}.lock"):
        if lock_file.name in {own.name for own in list(_in_use)}:
            continue
        # The Timeout for a lock that is held is an OSError too.
        with suppress(NotImplementedError, OSError):
            with FileLock(lock_file, timeout=0):
                _remove_partial(lock_file)
            lock_file.unlink()


# Listing a folder of many features before each write would take quadratic time.
_remove_leftovers_once = functools.cache(remove_leftovers)


@contextmanager
def tidy_on_sigterm() -> Iterator[None]:
    """While this is open, SIGTERM removes the process's temporary files before it ends it. Another handler stays."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _tidy_and_end)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _tidy_and_end(number: int, _: object) -> None:
    for lock_file, process in list(_in_use.items()):
        if process == os.getpid():
            with suppress(OSError):
                _remove_partial(lock_file)
                lock_file.unlink()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    raise SystemExit(128 + number)  # a container's first process outlives the signal


def _remove_partial(lock_file: Path) -> None:
    for partial in lock_file.parent.glob(f"{lock_file.stem}.part*"):
        partial.unlink()
