"""Replaying a step as a CUDA graph: one launch in place of a thousand. Where that fails, the steps run plainly."""

import gc
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from ...errors import error_summary
from ...ops.packing import Batch

_log = logging.getLogger(__name__)
_CHECKED_REPLAYS = 2  # of each graph. The second has another batch than the capture, so it shows what was baked in
_VALUE_TOLERANCE = 0.02  # a GPU adds in no fixed order, and bfloat16 has three digits
_UPDATE_TOLERANCE = 0.3  # AdamW makes a full step of a gradient that is only such noise

Step = Callable[[Batch], Tensor]
# Older versions of torch leave their allocators with a pointer to a graph whose capture has failed.
_failed_graphs: list[torch.cuda.CUDAGraph] = []


class GraphedStep:
    """Calls `step`, with one graph for each number of slots. A batch that differs in another shape runs plainly.

    The first batch of a size runs as it is, which lets libraries pick kernels and allocate. The second is captured.
    Every call is a real step, so there is no warm-up to undo. `state` is all that a step changes, its main product
    first, and `generator` is what it draws from.
    """

    def __init__(self, max_slots: int, state: Sequence[Tensor], generator: torch.Generator) -> None:
        self.max_slots, self.state, self.generator = max_slots, state, generator
        self.stream = torch.cuda.Stream()
        self.pool = torch.cuda.graph_pool_handle()  # shared: only a graph's result outlives its replay, and is copied
        self.inputs: Batch | None = None
        self.calls: Counter[int] = Counter()  # by the number of slots
        self.graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        self.failure: str | None = None  # why graphs were given up

    def __call__(self, step: Step, batch: Batch) -> Tensor:
        if self.failure:
            return step(batch)
        if not self._fits_inputs(batch):
            return self._plain(step, batch)
        slots = batch.features.shape[0]
        self.calls[slots] += 1
        if self.calls[slots] > 1 + _CHECKED_REPLAYS:
            return self._replay(batch)
        if self.calls[slots] == 1 and not self.graphs:
            return self._plain(step, batch)

        # From here on a step needs memory of its own beside that of the graphs, which a plain run would not.
        before = _SavedState(self.state, self.generator)
        try:
            return self._plain(step, batch) if self.calls[slots] == 1 else self._checked_replay(step, batch, before)
        except torch.OutOfMemoryError:
            reason = "they do not fit into the GPU's memory"
        except _GraphFailure as failure:
            reason = str(failure)
        self._give_up(reason)  # outside the handler, whose traceback keeps the step's tensors alive
        before.restore()
        return self._plain(step, batch)

    def _plain(self, step: Step, batch: Batch) -> Tensor:
        self.stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self.stream):
                result = step(batch)
        finally:
            torch.cuda.current_stream().wait_stream(self.stream)
        return result.clone()

    def _replay(self, batch: Batch) -> Tensor:
        self._fill_inputs(batch)
        graph, result = self.graphs[batch.features.shape[0]]
        graph.replay()
        return result.clone()

    def _checked_replay(self, step: Step, batch: Batch, before: _SavedState) -> Tensor:
        """Take the step both ways from the same state. The plain one counts."""
        if batch.features.shape[0] not in self.graphs:
            self._capture(step, self._fill_inputs(batch))
        try:
            replayed = self._replay(batch)
        except RuntimeError as error:
            raise _GraphFailure(f"replaying one failed ({error_summary(error)})") from None
        replayed_update = self.state[0] - before.tensors[0]
        before.restore()
        plain = self._plain(step, batch)
        update = self.state[0] - before.tensors[0]
        if plain.isfinite().all() and update.isfinite().all():  # otherwise the trainer stops, and names the videos
            same_values = torch.allclose(replayed, plain, rtol=_VALUE_TOLERANCE, atol=1e-4)
            same_update = (replayed_update - update).norm() <= _UPDATE_TOLERANCE * update.norm()
            if not (same_values and same_update):
                raise _GraphFailure("a replay differed from a plain step")
        return plain

    def _capture(self, step: Step, inputs: Batch) -> None:
        graph, step_error = torch.cuda.CUDAGraph(), None
        try:
            # A capture that fails leaves its stream current, which the outer context undoes. Other threads pin memory
            # meanwhile, which the default mode would count as an error.
            with (
                _no_collection(),
                torch.cuda.stream(self.stream),
                torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"),
            ):
                try:
                    result = step(inputs)
                except Exception as error:  # ending the capture then fails too, and only says "a previous error"
                    step_error = error_summary(error)
                    raise
        except Exception as error:  # an operator, the driver or the allocator may each refuse in its own way
            self._end_failed_capture(graph, inputs.features.device)
            raise _GraphFailure(f"capturing one failed ({step_error or error_summary(error)})") from None
        self.graphs[inputs.features.shape[0]] = graph, result

    def _end_failed_capture(self, graph: torch.cuda.CUDAGraph, device: torch.device) -> None:
        """When the driver rejects a capture, torch 2.11 raises before it has told the allocator or the generator."""
        _failed_graphs.append(graph)
        with suppress(Exception):
            graph.reset()  # later versions need no more than this
        # The allocator would never again free its cache when memory runs short. If it has been told, this raises.
        with suppress(Exception):
            torch._C._cuda_endAllocateToPool(device.index, self.pool)
            torch._C._cuda_releasePool(device.index, self.pool)
        # The generator would refuse to draw, until some capture ends well.
        with (
            suppress(Exception),
            torch.cuda.stream(self.stream),
            torch.cuda.graph(torch.cuda.CUDAGraph(), stream=self.stream, capture_error_mode="thread_local"),
        ):
            torch.zeros(1, device=device)

    def _give_up(self, reason: str) -> None:
        self.failure, self.inputs = reason, None
        self.stream.wait_stream(torch.cuda.current_stream())
        self.stream.synchronize()  # a replay may still be using the memory that is freed here
        self.graphs.clear()
        gc.collect()
        torch.cuda.empty_cache()
        _log.warning("Training goes on without CUDA graphs, because %s.", reason)

    def _fits_inputs(self, batch: Batch) -> bool:
        """Copying a batch of another shape into the graphs' inputs could broadcast it without an error."""
        if batch.features.shape[0] > self.max_slots:
            return False
        if self.inputs is None:
            return True
        return batch.span == self.inputs.span and batch.labels.shape == self.inputs.labels.shape

    def _fill_inputs(self, batch: Batch) -> Batch:
        if self.inputs is None:
            tensors = {name: tensor.clone() for name, tensor in batch.tensors().items()}
            tensors["features"] = batch.features.new_empty(self.max_slots, batch.features.shape[1])
            self.inputs = Batch(**tensors, span=batch.span)
        inputs = self.inputs._replace(features=self.inputs.features[: batch.features.shape[0]])
        for name, tensor in batch.tensors().items():
            getattr(inputs, name).copy_(tensor)
        return inputs


class _GraphFailure(Exception):
    """The message is why graphs are given up."""


class _SavedState:
    def __init__(self, state: Sequence[Tensor], generator: torch.Generator) -> None:
        self.state, self.generator = state, generator
        self.tensors, self.random_state = [tensor.clone() for tensor in state], generator.get_state()

    def restore(self) -> None:
        self.generator.set_state(self.random_state)
        for tensor, saved in zip(self.state, self.tensors, strict=True):
            tensor.copy_(saved)


class CaptureObstacles(TorchDispatchMode):
    """Lists the operators that run under it and wait for the device, or whose results' shapes depend on values."""

    def __init__(self) -> None:
        super().__init__()
        self.operators: list[str] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), func.overloadpacket.__name__
        if name in ("index", "index_put", "index_put_", "_index_put_impl_"):
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        elif name in ("_to_copy", "copy_"):
            source = args[1] if name == "copy_" else args[0]
            waits = isinstance(source, Tensor) and source.device != result.device
        elif name == "lift_fresh":  # torch.tensor(...), which copies from the host
            waits = result.ndim > 0 or not result.is_cpu
        else:
            waits = torch.Tag.data_dependent_output in func.tags or torch.Tag.dynamic_output_shape in func.tags
        if waits:
            self.operators.append("item" if name == "_local_scalar_dense" else name)
        return result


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
