"""The edits of AFSD's boundary contrastive loss: an action is cut in two, and background is moved into the cut."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ....ops.packing import Batch, Level

_PRIME = 2**31 - 1


class Splice(NamedTuple):
    source: Tensor  # (N,) the slot that each slot of the edited batch is copied from
    pieces: Tensor  # (B, 3, 2) edited steps [start, stop): the action's first part, its second part, the background
    possible: Tensor  # (B,) bool; the other clips are left as they are


@torch.no_grad()
def splice(batch: Batch, steps: Level, count: Tensor) -> Splice:
    """With h the length of a clip's shortest action: cut one that is longer than 2h, at least h from either end, and
    move h steps of background into the cut. `steps` is the level of stride 1, and `count` numbers the training step.
    """
    # The steps [first, stop) whose centres lie in each action, (B, G).
    first = batch.segments[..., 0].ceil().long().clamp(min=0)
    stop = (batch.segments[..., 1].floor().long() + 1).minimum(batch.lengths[:, None])
    present = (batch.labels >= 0) & (stop > first)
    size = torch.where(present, stop - first, batch.lengths[:, None]).amin(dim=1, keepdim=True)  # h, (B, 1)
    draws = _draws(batch, count)

    action, long_enough = _choose(present & (stop - first > 2 * size), draws[0])
    start, end = first.gather(1, action), stop.gather(1, action)
    cut = start + size + draws[1] % (end - start - 2 * size + 1).clamp(min=1)

    grid = torch.arange(steps.span, device=first.device)
    taken = ((grid[:, None] >= first[:, None]) & (grid[:, None] < stop[:, None]) & present[:, None]).any(dim=2)
    before = F.pad(taken.cumsum(dim=1), (1, 0))  # steps of action before each step
    free = before.gather(1, (grid + size).clamp(max=steps.span)) == before[:, :-1]
    background, has_room = _choose(free & (grid + size <= batch.lengths[:, None]), draws[2])

    # The edit rotates the stretch from the cut to the far end of the background.
    possible, later = long_enough & has_room, background >= cut
    low, high = torch.minimum(cut, background), torch.where(later, background + size, cut)
    plan = torch.cat([low, high * possible, torch.where(later, -size, size)], dim=1)
    low, high, shift = plan.index_select(0, steps.clip).unbind(dim=1)
    position = steps.position
    moved = (position - low + shift) % (high - low).clamp(min=1) + low - position
    source = torch.arange(position.shape[0], device=first.device) + moved * ((position >= low) & (position < high))
    pieces = torch.cat([start, cut, cut + size, end + size, cut, cut + size], dim=1) - size * ~later
    return Splice(source, pieces.unflatten(1, (3, 2)), possible[:, 0])


def _draws(batch: Batch, count: Tensor) -> list[Tensor]:
    """Three (B, 1) integers, hashed from the step and the clip's own segments.

    A generator's draws would depend on the clip's place in its batch, and so on the number of processes.
    """
    bounds = ((batch.segments * 16).round().long().sum(dim=2) * (batch.labels >= 0)).sum(dim=1)
    state, draws = (bounds * 8191 + batch.lengths + count * 1_000_003)[:, None] % _PRIME, []
    for _ in range(5):
        state = (state * state + state * 48_271 + 12_345) % _PRIME
        draws.append(state)
    return draws[2:]


def _choose(allowed: Tensor, draw: Tensor) -> tuple[Tensor, Tensor]:
    """One of the true columns in each row of (B, M), and whether there is any; both (B, 1)."""
    rank = allowed.cumsum(dim=1)
    count = rank[:, -1:]
    return (rank <= draw % count.clamp(min=1)).sum(dim=1, keepdim=True) * (count > 0), count > 0
