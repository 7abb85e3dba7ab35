"""One long-lived process for each device. A job that fails, or whose process dies, does not stop the others."""

import gc
import logging
import multiprocessing
import signal
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stderr, suppress
from logging.handlers import BufferingHandler
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

from tqdm import tqdm

from ..errors import TadkitError

_log = logging.getLogger(__name__)
_RETRY_SECONDS = 1.0


class Job(Protocol):
    @property
    def log(self) -> Path: ...

    def __call__(self, device: str) -> Any: ...


class Busy(Exception):
    """Another process is doing this job. It is tried again later."""


class Outcome(NamedTuple):
    result: Any = None
    error: str | None = None
    warnings: Sequence[str] = ()
    seconds: float = 0.0
    busy: bool = False
    crashed: bool = False  # the process is not to be trusted with another job, as after a CUDA error


class _Worker:
    def __init__(self, device: str, count: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, other_end = context.Pipe()
        stop, self.keep_going = context.Pipe(duplex=False)
        self.process = context.Process(target=_serve, args=(other_end, stop, device, count))
        self.process.start()
        other_end.close()
        stop.close()

    def send(self, job: Job) -> None:
        with suppress(OSError):  # `receive` then reports the death
            self.pipe.send(job)

    def receive(self) -> Outcome:
        try:
            return self.pipe.recv()
        except EOFError, OSError:
            self.process.join()
            code = self.process.exitcode or 0
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            advice = " If memory ran out, use fewer --devices or a smaller batch." if code == -9 else ""
            return Outcome(error=f"its process died ({cause}).{advice}", crashed=True)

    def stop(self) -> None:
        """A training run saves its state first."""
        self.pipe.close()
        self.keep_going.close()


class Workers:
    """Processes start when they get their first job."""

    def __init__(self, devices: Sequence[str]) -> None:
        self.devices = devices
        self._alive: dict[int, _Worker] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop(list(self._alive))

    def run[J: Job](self, jobs: Iterable[J]) -> Iterator[tuple[J, Outcome]]:
        """Each job with its outcome, as they finish."""
        waiting = deque((job, 0.0) for job in jobs)  # with the earliest time to try it
        running: dict[int, tuple[J, float]] = {}
        while waiting or running:
            for slot, device in enumerate(self.devices):
                if slot not in running and waiting and waiting[0][1] <= time.monotonic():
                    if slot in self._alive and not self._alive[slot].process.is_alive():
                        self._stop([slot])
                    if slot not in self._alive:
                        self._alive[slot] = _Worker(device, len(self.devices))
                    running[slot] = waiting.popleft()
                    self._alive[slot].send(running[slot][0])
            ready = wait([self._alive[slot].pipe for slot in running], _RETRY_SECONDS)
            for slot in [slot for slot in running if self._alive[slot].pipe in ready]:
                (job, retried), outcome = running.pop(slot), self._alive[slot].receive()
                if outcome.crashed:
                    self._stop([slot])
                if not outcome.busy:
                    yield job, outcome
                    continue
                if not retried:
                    _log.info("Another study is running %s. Its result will be used.", job)
                waiting.append((job, time.monotonic() + _RETRY_SECONDS))

    def _stop(self, slots: Sequence[int]) -> None:
        workers = [self._alive.pop(slot) for slot in slots]
        for worker in workers:
            worker.stop()
        for worker in workers:
            worker.process.join()


def _serve(pipe: Connection, stop: Connection, device: str, count: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the study hears Ctrl-C too, and stops its workers itself
    import torch

    from ..engine.processes import stop_when_closed

    stop_when_closed(stop)
    tqdm.set_lock(threading.RLock())  # its default is a semaphore, which a stopped process would leave behind
    torch.set_num_threads(max(torch.get_num_threads() // count, 1))
    logging.getLogger("tadkit").setLevel(logging.INFO)
    with suppress(EOFError, OSError):  # the study has closed its end
        while True:
            pipe.send(_attempt(pipe.recv(), device))
            if "torch._dynamo" in sys.modules:  # or earlier runs would use up the limit on recompiling
                torch.compiler.reset()
            if torch.cuda.is_initialized():  # the next run decides what to cache from the free memory
                gc.collect()
                torch.cuda.empty_cache()


def _attempt(job: Job, device: str) -> Outcome:
    """Everything that the job prints goes to its log."""
    logger, start, warnings = logging.getLogger("tadkit"), time.monotonic(), BufferingHandler(1000)
    warnings.setLevel(logging.WARNING)
    with job.log.open("a", encoding="utf-8", buffering=1) as file, redirect_stderr(file):
        logger.handlers = [logging.StreamHandler(file), warnings]
        try:
            outcome = Outcome(job(device))
        except Busy:
            outcome = Outcome(busy=True)
        except (TadkitError, OSError) as error:
            print(f"error: {error}", file=file)
            outcome = Outcome(error=str(error))
        except Exception as error:
            traceback.print_exc()
            outcome = Outcome(error=f"{type(error).__name__}: {error}".partition("\n")[0], crashed=True)
        logger.handlers = []
    messages = [record.getMessage() for record in warnings.buffer]
    return outcome._replace(warnings=messages, seconds=time.monotonic() - start)
