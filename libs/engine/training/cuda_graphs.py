"""Replaying a step as a CUDA graph: one launch in place of a few thousand."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from ...ops.packing import Batch


class GraphedStep:
    """Calls `step`, with one graph for each number of slots. All other shapes of the batches must be the same.

    The first batch of a size runs as it is, which lets libraries pick kernels and allocate. The second is captured.
    Every call is a real step, so there is no warm-up to undo.
    """

    def __init__(self, max_slots: int) -> None:
        self.max_slots = max_slots
        self.stream = torch.cuda.Stream()
        self.pool = torch.cuda.graph_pool_handle()  # shared: only a graph's result outlives its replay, and is copied
        self.inputs: Batch | None = None
        self.seen: set[int] = set()
        self.graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    def __call__(self, step: Callable[[Batch], Tensor], batch: Batch) -> Tensor:
        slots = batch.features.shape[0]
        if slots not in self.seen:
            self.seen.add(slots)
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                result = step(batch)
            torch.cuda.current_stream().wait_stream(self.stream)
            return result.clone()
        inputs = self._fill_inputs(batch)
        if slots not in self.graphs:
            graph = torch.cuda.CUDAGraph()
            # Other threads pin memory meanwhile, which the default mode would count as an error.
            with _no_collection(), torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
                self.graphs[slots] = graph, step(inputs)
        graph, result = self.graphs[slots]
        graph.replay()
        return result.clone()

    def _fill_inputs(self, batch: Batch) -> Batch:
        if self.inputs is None:
            features = batch.features.new_empty(self.max_slots, batch.features.shape[1])
            self.inputs = Batch._make([features, *(tensor.clone() for tensor in batch[1:-1]), batch.span])
        inputs = self.inputs._replace(features=self.inputs.features[: batch.features.shape[0]])
        for target, source in zip(inputs[:-1], batch[:-1], strict=True):
            target.copy_(source)
        return inputs


@contextmanager
def _no_collection() -> Iterator[None]:
    """Freeing an old graph or kernel during a capture would invalidate it."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
