"""The few collective operations that training needs. With one process they do nothing."""

from collections.abc import Iterable

import torch.distributed as dist
from torch import Tensor


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if world_size() > 1 else 0


def sum_over_processes(x: Tensor) -> Tensor:
    """The sum of `x` over all processes, without gradient. Losses divide by this, to be the whole batch's."""
    x = x.detach()
    if world_size() > 1:
        x = x.clone()
        dist.all_reduce(x)
    return x


def gather[T](value: T) -> list[T]:
    """Every process's value, by rank."""
    values = [value] * world_size()
    if len(values) > 1:
        dist.all_gather_object(values, value)
    return values


def copy_from_first_process(tensors: Iterable[Tensor]) -> None:
    if world_size() > 1:
        for tensor in tensors:
            dist.broadcast(tensor, 0)
