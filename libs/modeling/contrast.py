"""Scoring a segment by how well it stands out in the step head's coverage.

A point's class score says that an action is near, but not whether the point's segment is all of it. A piece of a longer
action has coverage on either side, and a segment that spans two actions has a hole.
"""

from itertools import pairwise

import torch
from torch import Tensor

from ..ops.packing import Batch
from .detectors.base import Candidates

_MARGIN, _LEAST_MARGIN = 0.25, 1.5  # the stretch beside a segment: a share of its length, and steps
_SHORTEST = 0.5  # steps; a shorter segment counts as this long


def with_contrast(candidates: Candidates, coverage: Tensor, batch: Batch, strength: float) -> Candidates:
    """Lowers each score unless its class's (N, K) `coverage` is 1 inside the segment and 0 beside it."""
    start, end = candidates.bounds.unbind(dim=1)
    length = (end - start).clamp(min=_SHORTEST)
    margin = (_MARGIN * length).clamp(min=_LEAST_MARGIN)
    edges = torch.stack([start - margin, start, start + length, start + length + margin], dim=1)
    before, inside, after = _covered_between(edges, candidates.clip, coverage, batch)

    inside = (inside / length[:, None]).clamp(1e-3, 1.0)  # the ONNX exporter can fail on an integer here
    contrast = inside.sqrt() * (1 - 0.5 * before / margin[:, None]) * (1 - 0.5 * after / margin[:, None])
    return candidates._replace(scores=candidates.scores * contrast**strength)


def _covered_between(edges: Tensor, clip: Tensor, coverage: Tensor, batch: Batch) -> list[Tensor]:
    """The (P, K) steps that are covered between each two of the (P, E) `edges`. Nothing outside a clip is."""
    # The running sum passes over all clips. In float32, its last digits would depend on the others in the batch.
    covered_before = coverage.double().cumsum(dim=0) - coverage
    starts, lengths = (column.to(clip.device).index_select(0, clip) for column in (batch.starts, batch.lengths))
    totals = []
    for edge in edges.unbind(dim=1):
        steps = (edge + 0.5).clamp(min=0).minimum(lengths.float())
        whole = steps.long().clamp(min=0).minimum(lengths - 1)
        slot = starts + whole
        totals.append(covered_before.index_select(0, slot) + (steps - whole)[:, None] * coverage.index_select(0, slot))
    return [(later - earlier).float() for earlier, later in pairwise(totals)]
