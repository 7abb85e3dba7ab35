"""Non-maximum suppression of a batch's candidates, in time that is linear in a video's length."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...config.schema import TestConfig
from ...ops import batched_nms

_TILE = 8  # the stretch that NMS takes at a time, in training windows


class ScoredSegments(NamedTuple):
    """Segments with one class each, in steps of their video."""

    bounds: Tensor  # (N, 2) float64, since float32 would round a long video's positions
    scores: Tensor
    labels: Tensor
    videos: Tensor
    levels: Tensor

    def where(self, index: Tensor) -> ScoredSegments:
        return ScoredSegments._make(column[index] for column in self)


def nms(segments: ScoredSegments, settings: TestConfig) -> ScoredSegments:
    bounds, scores, labels, videos = batched_nms(
        *segments[:4],
        method=settings.nms_method,
        iou_threshold=settings.iou_threshold,
        min_score=settings.min_score,
        sigma=settings.nms_sigma,
        max_count=settings.max_seg_num,
        per_class=settings.multiclass_nms,
        voting_threshold=settings.voting_thresh,
    )
    return ScoredSegments(bounds, scores, labels, videos, torch.zeros_like(videos))


def tiled_nms(segments: ScoredSegments, settings: TestConfig, margin: int) -> ScoredSegments:
    """NMS in time that is linear in each video's length. `max_seg_num` applies to each tile.

    A tile reports the segments whose middle it holds, and sees those up to `margin` steps outside it. That includes
    every rival of a segment, if none is longer than `margin`.
    """
    middles = segments.bounds.mean(dim=1)
    if not len(middles) or middles.max() <= tile_span(margin):
        return nms(segments, settings)
    reach = middles.new_zeros(int(segments.videos.max()) + 1).scatter_reduce(0, segments.videos, middles, "amax")
    last = (((reach - 2 * margin) / (_TILE * margin)).ceil().long() - 1).clamp(min=0)  # of each video's tiles
    most = int(last.max()) + 1

    def tile(videos: Tensor, steps: Tensor) -> Tensor:
        return videos * most + ((steps - margin) // (_TILE * margin)).long().clamp(min=0).minimum(last[videos])

    before, after = tile(segments.videos, middles - margin), tile(segments.videos, middles + margin)
    twice = (before != after).nonzero()[:, 0]
    copies = segments.where(torch.cat([torch.arange(len(middles), device=twice.device), twice]))
    picks = nms(copies._replace(videos=torch.cat([before, after[twice]])), settings)
    picks = picks.where(picks.videos == tile(picks.videos // most, picks.bounds.mean(dim=1)))
    picks = picks.where(picks.scores.argsort(descending=True, stable=True))
    return picks._replace(videos=picks.videos // most)


def tile_span(margin: int) -> int:
    """The steps that one tile sees."""
    return (_TILE + 2) * margin
