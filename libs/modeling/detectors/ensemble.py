"""Several detectors of one kind as one. They see the same points, so their answers are averaged point by point."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...ops.packing import Batch
from .base import Candidates, Detector, Evidence


class Ensemble(Detector[list[Any]]):
    """Each member has its own weights, and in training its own noise and dropout."""

    def __init__(self, members: Sequence[Detector[Any]]) -> None:
        super().__init__()
        self.member = nn.ModuleList(members)
        self.packing = members[0].packing

    @property
    def members(self) -> list[Detector[Any]]:
        return [each for each in self.member if isinstance(each, Detector)]

    def forward(self, batch: Batch) -> list[Any]:
        return [member(batch) for member in self.members]

    def loss(self, outputs: list[Any], batch: Batch) -> dict[str, Tensor]:
        return mean_terms([member.loss(own, batch) for member, own in zip(self.members, outputs, strict=True)])

    def decode(self, outputs: list[Any]) -> Candidates:
        """The mean scores, and the mean boundaries weighted by how sure each member is."""
        decoded = [_one_for_each_point(member, own) for member, own in zip(self.members, outputs, strict=True)]
        scores = torch.stack([each.scores for each in decoded])
        weights = scores.amax(dim=2, keepdim=True) + 1e-6
        bounds = (torch.stack([each.bounds for each in decoded]) * weights).sum(dim=0) / weights.sum(dim=0)
        return decoded[0]._replace(bounds=bounds, scores=scores.mean(dim=0))

    def coverage(self, outputs: list[Any]) -> Tensor:
        return torch.stack([member.coverage(own) for member, own in zip(self.members, outputs, strict=True)]).mean(
            dim=0
        )

    def evidence(self, outputs: list[Any], source: str | None) -> Evidence:
        """The first member's. In training, each member's extra losses see its own."""
        return self.members[0].evidence(outputs[0], source)

    def can_match(self, bounds: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.members[0].can_match(bounds, rows)


def mean_terms(terms: Sequence[dict[str, Tensor]]) -> dict[str, Tensor]:
    if len(terms) == 1:
        return terms[0]
    return {name: torch.stack([each[name] for each in terms]).mean() for name in terms[0]}


def _one_for_each_point(member: Detector[Any], outputs: Any) -> Candidates:
    """A point's first segment, with the scores of all."""
    candidates, count = member.decode(outputs), member.candidates_per_point
    if count == 1:
        return candidates
    first = Candidates._make(column.unflatten(0, (-1, count))[:, 0] for column in candidates)
    return first._replace(scores=candidates.scores.unflatten(0, (-1, count)).sum(dim=1))
