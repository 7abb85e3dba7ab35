"""Decoding in a thread, so that it overlaps with the model."""

import queue
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Prefetch(Generic[Item]):
    """Starts at once to run a generator, at most `depth` items ahead of the reader. Its errors reach the reader."""

    def __init__(self, items: Generator[Item, None, None], depth: int) -> None:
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

    def _fill(self, items: Generator[Item, None, None]) -> None:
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
