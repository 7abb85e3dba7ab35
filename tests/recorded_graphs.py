"""CUDA graphs for a CPU: a capture notes each operator with its arguments, and a replay runs the notes.

As on a GPU, a replay runs no Python, reads and writes the memory that the capture saw, and a capture changes nothing
and refuses operators that wait for the device. Real streams, allocators and kernels are beyond it.
"""

from contextlib import contextmanager, nullcontext
from unittest.mock import Mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

WAITING = ("_local_scalar_dense", "nonzero", "masked_select", "lift_fresh", "equal", "is_nonzero", "_unique2")


def _tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


class RecordedGraph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.notes = []
        self.overwritten = {}  # by address: a storage, and its content before the capture wrote to it
        self.replays = 0

    @classmethod
    def ignore_compile_internals(cls):
        return True  # or torch.compile would step aside under this mode

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name, arguments = operator.overloadpacket.__name__, (args, kwargs or {})
        by_mask = name.strip("_") in ("index", "index_put", "index_put_impl") and any(
            index.dtype == torch.bool for index in _tensors_in(args[1])
        )
        # With dynamic shapes, torch.compile passes Python's floats as such tensors. They stay on the host.
        host_scalar = name in WAITING and args[0].ndim == 0 and args[0].dtype == torch.float64
        if (name in WAITING and not host_scalar) or by_mask:
            raise RuntimeError(f"{name} is not permitted while capturing")
        if operator._schema.is_mutable:
            for storage in (tensor.untyped_storage() for tensor in _tensors_in(arguments)):
                if storage.data_ptr() not in self.overwritten:
                    self.overwritten[storage.data_ptr()] = storage, storage.clone()
        inputs = tree_map_only(torch.Tensor, torch.Tensor.detach, arguments)
        result = operator(*args, **arguments[1])
        if not operator.is_view and name != "_unsafe_view":
            self.notes.append((operator, inputs, [tensor.detach() for tensor in _tensors_in(result)]))
        return result

    def replay(self):
        self.replays += 1
        with torch.no_grad():
            for operator, (args, kwargs), places in self.notes:
                for place, value in zip(places, _tensors_in(operator(*args, **kwargs)), strict=True):
                    place.data.copy_(value)

    def reset(self):
        self.notes.clear()


@contextmanager
def _capturing(graph, *_, **__):
    random_state = torch.get_rng_state()
    try:
        with graph:
            yield
    finally:
        torch.set_rng_state(random_state)
        for storage, content in graph.overwritten.values():
            storage.copy_(content)


def use_recorded_graphs(monkeypatch):
    monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
    monkeypatch.setattr(torch.cuda, "graph", _capturing)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    for name in ("Stream", "current_stream", "graph_pool_handle"):
        monkeypatch.setattr(torch.cuda, name, Mock())
    for name in ("_cuda_endAllocateToPool", "_cuda_releasePool"):
        monkeypatch.setattr(torch._C, name, Mock(), raising=False)
