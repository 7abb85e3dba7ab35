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


class GraphedStep:
    """Calls `step`, with one graph for each number of slots. All other shapes of the batches must be the same.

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
        slots = batch.features.shape[0]
        self.calls[slots] += 1
        if self.calls[slots] == 1:
            return self._plain(step, batch)
        inputs = self._fill_inputs(batch)
        if slots not in self.graphs and not self._capture(step, inputs):
            return step(batch)
        if self.calls[slots] <= 1 + _CHECKED_REPLAYS:
            return self._checked_replay(step, batch)
        graph, result = self.graphs[slots]
        graph.replay()
        return result.clone()

    def _plain(self, step: Step, batch: Batch) -> Tensor:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            result = step(batch)
        torch.cuda.current_stream().wait_stream(self.stream)
        return result.clone()

    def _capture(self, step: Step, inputs: Batch) -> bool:
        graph, random_state = torch.cuda.CUDAGraph(), self.generator.get_state()
        try:
            # A capture that fails leaves its stream current, which the outer context undoes. Other threads pin memory
            # meanwhile, which the default mode would count as an error.
            with (
                _no_collection(),
                torch.cuda.stream(self.stream),
                torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"),
            ):
                result = step(inputs)
        except Exception as error:  # an operator, the driver or the allocator may each refuse in its own way
            # The generator still takes itself to be capturing, until a capture ends well.
            with suppress(Exception), torch.cuda.stream(self.stream), torch.cuda.graph(torch.cuda.CUDAGraph()):
                torch.zeros_like(inputs.starts)
            self.generator.set_state(random_state)
            self._give_up(f"capturing one failed ({error_summary(error)})")
            return False
        self.graphs[inputs.features.shape[0]] = graph, result
        return True

    def _checked_replay(self, step: Step, batch: Batch) -> Tensor:
        """Take the step both ways from the same state. If they disagree, the plain one counts."""
        graph, result = self.graphs[batch.features.shape[0]]
        before, random_state = [tensor.clone() for tensor in self.state], self.generator.get_state()

        def rewind() -> None:
            self.generator.set_state(random_state)
            for tensor, earlier in zip(self.state, before, strict=True):
                tensor.copy_(earlier)

        graph.replay()
        replayed, replayed_update = result.clone(), self.state[0] - before[0]
        rewind()
        plain = self._plain(step, batch)
        update = self.state[0] - before[0]
        same_values = torch.allclose(replayed, plain, rtol=_VALUE_TOLERANCE, atol=1e-4, equal_nan=True)
        if not same_values or (replayed_update - update).norm() > _UPDATE_TOLERANCE * update.norm():
            self._give_up("a replay differed from a plain step")
        return plain

    def _give_up(self, reason: str) -> None:
        self.failure, self.inputs = reason, None
        self.graphs.clear()
        _log.warning("Training goes on without CUDA graphs, because %s.", reason)

    def _fill_inputs(self, batch: Batch) -> Batch:
        if self.inputs is None:
            tensors = {name: tensor.clone() for name, tensor in batch.tensors().items()}
            tensors["features"] = batch.features.new_empty(self.max_slots, batch.features.shape[1])
            self.inputs = Batch(**tensors, span=batch.span)
        inputs = self.inputs._replace(features=self.inputs.features[: batch.features.shape[0]])
        for name, tensor in batch.tensors().items():
            getattr(inputs, name).copy_(tensor)
        return inputs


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
            waits = args[1 if name == "copy_" else 0].device != result.device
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
