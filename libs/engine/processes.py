"""Running one function in a process for each device, and stopping cleanly on a signal."""

import logging
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

from ..config import Config
from ..errors import TadkitError, error_summary
from ..ops.distributed import gather, rank, world_size
from .runtime import available_devices, prepare_process

T = TypeVar("T")
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_RESUME = "What was saved is intact: continue with --resume."


class Interrupted(TadkitError):
    """A signal stopped training, after its state was saved."""


@contextmanager
def caught_signals() -> Iterator[list[int]]:
    """While this is open, Ctrl-C and SIGTERM are only added to the list."""
    caught: list[int] = []
    numbers = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def on_first_process(work: Callable[[], T]) -> T:
    """Do something once, and give every process its result or its error."""
    outcome: Any = None
    if rank() == 0:
        try:
            outcome = work()
        except TadkitError as error:
            outcome = error
    outcome = gather(outcome)[0]
    if isinstance(outcome, TadkitError):
        raise outcome
    return outcome


def on_all_devices(work: Callable[..., T], cfg: Config, *args: Any) -> T:
    """`work(cfg, *args)` in each of torchrun's processes, or in one for each device. Gives the first one's result."""
    if world_size() > 1:
        return work(cfg, *args)
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ:
        with _process_group(cfg):
            return work(cfg, *args)
    if (count := len(available_devices(cfg))) == 1:
        prepare_process(cfg)
        return work(cfg, *args)
    outcomes = mp.get_context("spawn").SimpleQueue()
    level = logging.getLogger("tadkit").getEffectiveLevel()
    with tempfile.TemporaryDirectory() as folder, caught_signals() as caught:
        shared = (count, Path(folder, "store").as_uri(), level, outcomes, work, cfg, args)
        job = mp.start_processes(_worker, shared, count, join=False)
        results: list[Any] = []
        finished = False
        while not finished:
            for pid in job.pids() if caught else ():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGTERM)
            caught.clear()
            try:
                finished = job.join(0.1, grace_period=1)
            except mp.ProcessExitedException as error:
                finished = True
                how = error.signal_name or f"exit status {error.exit_code}"
                died = TadkitError(f"process {error.error_index} of the job died ({how}). {_RESUME}")
                results += [] if error.exit_code == 1 and (results or not outcomes.empty()) else [died]
            while not outcomes.empty():
                results.append(outcomes.get())
    for result in results:
        if isinstance(result, TadkitError):
            raise result
    return results[0]


def _worker(index: int, count: int, store: str, level: int, outcomes: Any, work: Any, cfg: Config, args: Any) -> None:
    log = logging.getLogger("tadkit")
    log.addHandler(logging.StreamHandler())
    log.setLevel(level)
    torch.set_num_threads(max(torch.get_num_threads() // count, 1))
    os.environ["LOCAL_RANK"] = str(index)
    try:
        with _process_group(cfg, init_method=store, rank=index, world_size=count):
            try:
                result = work(cfg, *args)
            except (TadkitError, OSError) as error:  # reported before the others notice that this process is gone
                outcomes.put(
                    error
                    if isinstance(error, TadkitError)
                    else TadkitError(f"{error}. Check the path and the free space.")
                )
                raise SystemExit(1) from None
    except TadkitError as error:
        outcomes.put(error)
        raise SystemExit(1) from None
    if index == 0:
        outcomes.put(result)


@contextmanager
def _process_group(cfg: Config, **options: Any) -> Iterator[None]:
    dist.init_process_group("nccl" if available_devices(cfg)[0].type == "cuda" else "gloo", **options)
    log = logging.getLogger("tadkit")
    level = log.level
    log.setLevel(logging.ERROR if rank() else level)
    finished = False
    try:
        prepare_process(cfg)
        yield
        finished = True
    except RuntimeError as error:
        if not isinstance(error, dist.DistError) and "gloo" not in str(error):
            raise
        raise TadkitError(
            f"contact with another process of the job was lost ({error_summary(error)}). {_RESUME}"
        ) from None
    finally:
        log.setLevel(level)
        if finished or dist.get_backend() != "nccl":
            dist.destroy_process_group()
        else:  # an orderly end would wait for the others, who are waiting for this one
            dist.distributed_c10d._abort_process_group()
