"""Preparing the next items while the reader is at work on this one."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Protocol


class Closable(Protocol):
    def close(self) -> None: ...


def read_ahead[Item, Result](read: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Generator[Result]:
    """`map`, with up to `workers` results being prepared in threads."""
    if not workers:
        yield from map(read, items)
        return
    with ThreadPoolExecutor(workers) as pool:
        futures = (pool.submit(read, item) for item in items)
        yield from map(Future.result, _drawn_ahead(futures, workers, deque()))


def open_ahead[Item, Opened: Closable](open_item: Callable[[Item], Opened], items: Iterable[Item]) -> Generator[Opened]:
    """`map` for things that start to work when opened. Each is opened one turn early, and closed after its turn."""
    waiting: deque[Opened] = deque()
    try:
        for opened in _drawn_ahead(map(open_item, items), 1, waiting):
            with closing(opened):
                yield opened
    finally:
        for opened in waiting:
            opened.close()


def _drawn_ahead[Item](items: Iterable[Item], count: int, waiting: deque[Item]) -> Iterator[Item]:
    """Each item, once `count` more have been drawn. Those are in `waiting`, for a caller that stops early."""
    for item in items:
        waiting.append(item)
        if len(waiting) > count:
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()


class Prefetch[Item]:
    """Starts at once to run a generator, at most `depth` items ahead of the reader. Its errors reach the reader."""

    def __init__(self, items: Generator[Item], depth: int) -> None:
        self._queue: queue.Queue[Item | Exception | None] = queue.Queue(depth)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._fill, args=(items,), name="tadkit-decode", daemon=True)
        self._thread.start()

    def __iter__(self) -> Iterator[Item]:
        while (item := self._queue.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item

    def close(self) -> None:
        self._stop.set()
        with suppress(queue.Empty):  # makes room for the one item that the thread may still put
            self._queue.get_nowait()
        self._thread.join()

    def _fill(self, items: Generator[Item]) -> None:
        ending = None
        try:
            with closing(items):
                for item in items:
                    self._queue.put(item)
                    if self._stop.is_set():
                        return
        except Exception as error:
            ending = error
        self._queue.put(ending)
