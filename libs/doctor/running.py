"""Checks run in a process of their own, because a bad kernel can kill one, hang it, or leave its GPU unusable."""

import logging
import multiprocessing
import os
import signal
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from multiprocessing.connection import Connection
from typing import Literal, NamedTuple

import torch

from ..engine.processes import stop_when_closed
from ..errors import error_summary

_LIMIT_SECONDS = 600  # for one check
_GRACE_SECONDS = 5  # for an orderly end, which also ends the helpers of torch.compile


class Check(NamedTuple):
    name: str
    run: Callable[[torch.device], str]  # says what it compared. It fails by raising anything
    needs: Sequence[Callable[[torch.device], str | None]] = ()  # each gives why the check does not apply, or None


class Result(NamedTuple):
    name: str
    status: Literal["pass", "FAIL", "skip"]
    detail: str
    seconds: float = 0.0


def run_check(check: Check, device: torch.device) -> Result:
    """In this process."""
    start = time.monotonic()
    try:
        for need in check.needs:
            if reason := need(device):
                return Result(check.name, "skip", reason)
        return Result(check.name, "pass", check.run(device), time.monotonic() - start)
    except Exception as error:
        detail = error_summary(error)
        if not isinstance(error, AssertionError):
            place = traceback.extract_tb(error.__traceback__)[-1]
            detail = f"{type(error).__name__} at {os.path.basename(place.filename)}:{place.lineno}: {detail}"
        return Result(check.name, "FAIL", detail, time.monotonic() - start)


def run_checks(checks: Sequence[Check], device: torch.device) -> Iterator[Result]:
    """After a failure, the remaining checks get a new process."""
    waiting = deque(checks)
    while waiting:
        with closing(_Examiner(device)) as examiner:
            while waiting:
                result = examiner.run(waiting.popleft())
                yield result
                if result.status == "FAIL":
                    break


class _Examiner:
    def __init__(self, device: torch.device) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, other_end = context.Pipe()
        stop, self.keep_going = context.Pipe(duplex=False)
        self.process = context.Process(target=_serve, args=(other_end, stop, device))
        self.process.start()
        other_end.close()
        stop.close()

    def run(self, check: Check) -> Result:
        start = time.monotonic()
        try:
            self.pipe.send(check)
            if self.pipe.poll(_LIMIT_SECONDS):
                return self.pipe.recv()
            cause = f"it did not end within {_LIMIT_SECONDS} s"
        except EOFError, OSError:
            self.process.join()
            code = self.process.exitcode or 0
            cause = f"its process died ({signal.strsignal(-code) if code < 0 else f'exit status {code}'})"
        return Result(check.name, "FAIL", cause, time.monotonic() - start)

    def close(self) -> None:
        self.pipe.close()
        self.process.join(_GRACE_SECONDS)
        self.process.kill()
        self.process.join()
        self.keep_going.close()


def _serve(pipe: Connection, stop: Connection, device: torch.device) -> None:
    stop_when_closed(stop)
    with open(os.devnull, "w") as nowhere:  # libraries' warnings are full of paths
        for descriptor in (1, 2):
            os.dup2(nowhere.fileno(), descriptor)
    logging.getLogger("tadkit").setLevel(logging.WARNING)
    while True:
        try:
            check = pipe.recv()
        except EOFError, OSError:
            return
        if device.type == "cuda":
            torch.cuda.set_device(device)
        pipe.send(run_check(check, device))
