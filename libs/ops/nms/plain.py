"""NMS in plain PyTorch: the reference and fallback of the compiled versions, with the same arguments as theirs."""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

LENGTH_PADDING = 1e-6  # ActionFormer adds this to each length in the IoU that suppresses, but not in the one that votes


class Rule(NamedTuple):
    soft: bool
    iou_threshold: float
    min_score: float
    sigma: float
    max_count: int
    voting_threshold: float  # 0: no voting


class Picks(NamedTuple):
    """One row for each candidate. A video's picks fill its first rows, best first."""

    candidates: Tensor  # (N,) the candidate that was picked; -1 in unused rows
    scores: Tensor  # (N,) float64
    bounds: Tensor  # (N, 2) float64

    @classmethod
    def none(cls, bounds: Tensor, scores: Tensor) -> Picks:
        return cls(torch.full_like(scores, -1, dtype=torch.int64), torch.zeros_like(scores), torch.zeros_like(bounds))


def select(bounds: Tensor, scores: Tensor, groups: Tensor, offsets: Tensor, rule: Rule) -> Picks:
    """Video k has the rows from offsets[k] to offsets[k + 1], by falling score. Suppression stays within `groups`.

    Scores only ever fall, so taking the best of all groups each time gives the picks in their final order.
    """
    picks = Picks.none(bounds, scores)
    for first, last in pairwise(offsets.tolist()):
        own_bounds, own_scores, own_groups = bounds[first:last], scores[first:last], groups[first:last]
        current = own_scores.clone()
        if not rule.soft and rule.min_score > 0:
            current[current <= rule.min_score] = -math.inf
        for row in range(first, min(last, first + rule.max_count)):
            best = int(current.argmax())
            if current[best] == -math.inf:
                break
            picks.candidates[row], picks.scores[row] = first + best, current[best]
            picks.bounds[row] = _vote(own_bounds[best], own_bounds, own_scores, rule.voting_threshold)
            current[best] = -math.inf
            rivals = ((own_groups == own_groups[best]) & (current > -math.inf)).nonzero()[:, 0]
            iou = _iou(own_bounds[best], own_bounds[rivals], LENGTH_PADDING)
            if rule.soft:
                decayed = current[rivals] * torch.exp(-iou * iou / rule.sigma)
                current[rivals] = decayed.masked_fill(decayed < rule.min_score, -math.inf)
            else:
                current[rivals[iou >= rule.iou_threshold]] = -math.inf
    return picks


def _iou(one: Tensor, many: Tensor, padding: float) -> Tensor:
    overlap = torch.minimum(one[1], many[:, 1]) - torch.maximum(one[0], many[:, 0])
    union = (one[1] - one[0]) + (many[:, 1] - many[:, 0]) + 2 * padding - overlap
    return torch.where(overlap > 0, overlap / union, 0)


def _vote(pick: Tensor, bounds: Tensor, scores: Tensor, threshold: float) -> Tensor:
    if threshold <= 0:
        return pick
    iou = _iou(pick, bounds, 0.0)
    weights = torch.where(iou >= threshold, scores * iou, 0)
    return weights @ bounds / weights.sum() if weights.sum() > 0 else pick
