"""Running one function in a process for each device, and stopping cleanly on a signal."""

import logging
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

from ..config import Config
from ..errors import TadkitError, error_summary
from ..ops.distributed import gather, rank, world_size
from .runtime import available_devices, prepare_process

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


def stop_when_closed(pipe: Connection) -> None:
    """Raise SIGTERM in this process once the other end of the pipe is closed, or its process has died.

    A signal from outside would not do: on Windows it ends a process before that can save.
    """

    def watch() -> None:
        with suppress(EOFError, OSError):
            pipe.recv_bytes()
        signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def on_first_process[T](work: Callable[[], T]) -> T:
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


def on_all_devices[T](work: Callable[..., T], cfg: Config, *args: Any) -> T:
    """`work(cfg, *args)` in each of torchrun's processes, or in one for each device. Gives the first one's result."""
    if world_size() > 1:
        return work(cfg, *args)
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ:
        with _process_group(cfg):
            return work(cfg, *args)
    if (count := len(available_devices(cfg))) == 1:
        prepare_process(cfg)
        return work(cfg, *args)
    return _in_new_processes(count, work, cfg, args)


class _Team(NamedTuple):
    """What the processes of one job share."""

    size: int
    store: str  # the address at which they meet
    log_level: int
    outcomes: Any  # a queue for the first one's result, and for errors
    stop: Connection


def _in_new_processes[T](count: int, work: Callable[..., T], cfg: Config, args: Any) -> T:
    context = mp.get_context("spawn")
    outcomes, (stop, keep_going) = context.SimpleQueue(), context.Pipe(duplex=False)
    level = logging.getLogger("tadkit").getEffectiveLevel()
    with tempfile.TemporaryDirectory() as folder, caught_signals() as caught, stop, keep_going:
        team = _Team(count, Path(folder, "store").as_uri(), level, outcomes, stop)
        job = mp.start_processes(_worker, (team, work, cfg, args), count, join=False)
        results: list[Any] = []
        finished = False
        while not finished:
            if caught:
                keep_going.close()
            try:
                finished = job.join(0.1, grace_period=1)
            except mp.ProcessExitedException as error:
                finished = True
                has_said_why = error.exit_code == 1 and (results or not outcomes.empty())
                if not has_said_why:
                    how = error.signal_name or f"exit status {error.exit_code}"
                    results.append(TadkitError(f"process {error.error_index} of the job died ({how}). {_RESUME}"))
            while not outcomes.empty():
                results.append(outcomes.get())
    for result in results:
        if isinstance(result, TadkitError):
            raise result
    return results[0]


def _worker(index: int, team: _Team, work: Any, cfg: Config, args: Any) -> None:
    stop_when_closed(team.stop)
    log = logging.getLogger("tadkit")
    log.addHandler(logging.StreamHandler())
    log.setLevel(team.log_level)
    torch.set_num_threads(max(torch.get_num_threads() // team.size, 1))
    os.environ["LOCAL_RANK"] = str(index)
    try:
        with _process_group(cfg, init_method=team.store, rank=index, world_size=team.size):
            try:
                result = work(cfg, *args)
            except TadkitError as error:  # reported before the others notice that this process is gone
                team.outcomes.put(error)
                raise SystemExit(1) from None
            except OSError as error:
                team.outcomes.put(TadkitError(f"{error}. Check the path and the free space."))
                raise SystemExit(1) from None
    except TadkitError as error:
        team.outcomes.put(error)
        raise SystemExit(1) from None
    if index == 0:
        team.outcomes.put(result)


def backend_for(device: torch.device) -> str:
    """Windows has no NCCL. Gloo takes CUDA tensors too, by way of the CPU."""
    if device.type == "mps":
        raise TadkitError("mps is one device, which several processes cannot share. Start one process.")
    return "nccl" if device.type == "cuda" and dist.is_nccl_available() else "gloo"


@contextmanager
def _process_group(cfg: Config, **options: Any) -> Iterator[None]:
    dist.init_process_group(backend_for(available_devices(cfg)[0]), **options)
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
