"""Non-maximum suppression of segments, for many videos and classes in one call."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from ...errors import TadkitError
from .compiled import select
from .plain import Rule


@torch.no_grad()
def batched_nms(
    bounds: Tensor,
    scores: Tensor,
    labels: Tensor,
    videos: Tensor,
    *,
    method: Literal["soft", "hard", "none"],
    iou_threshold: float,
    min_score: float,
    sigma: float,
    max_count: int,
    per_class: bool,
    voting_threshold: float,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The (bounds, scores, labels, videos) that remain, by video and then by falling score, under ActionFormer's rules.

    `bounds` is (N, 2) in any unit and the others are (N,), in any order. A video's candidates compete in one group, or
    in one for each label if `per_class`. Of two equal scores, the one that was higher at first wins, then the earlier.

    - `soft` takes the best candidate, multiplies its group's scores by exp(-IoU^2 / sigma), drops those that are now
      under `min_score`, and repeats. The best of each group is thus kept whatever its score.
    - `hard` keeps the scores over `min_score`, if that is positive; each pick drops those at IoU >= `iou_threshold`.
    - `none` only sorts: no other setting applies, not even `max_count`, the most that a video keeps.

    Without `per_class`, a positive `voting_threshold` moves each pick to the mean of all its video's candidates at
    that IoU or more, weighted by IoU times the original score. The arithmetic is float64; the results have the types of
    the inputs.
    """
    if method not in ("soft", "hard", "none"):
        raise TadkitError(f"The NMS method must be soft, hard or none, not '{method}'.")
    if scores.ndim != 1 or bounds.shape != (len(scores), 2) or not scores.shape == labels.shape == videos.shape:
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (bounds, scores, labels, videos))
        raise TadkitError(f"NMS needs bounds of shape (N, 2) and scores, labels and videos of (N,), not {shapes}.")
    if method == "soft" and not sigma > 0:
        raise TadkitError(f"Soft NMS needs a positive sigma, not {sigma}.")
    if not (bounds.isfinite().all() & scores.isfinite().all()):
        raise TadkitError("NMS was given bounds or scores that are NaN or infinite. Check the model and the features.")

    order = scores.argsort(descending=True, stable=True)
    order = order[videos[order].argsort(stable=True)]
    bounds, scores, labels, videos = bounds[order], scores[order], labels[order], videos[order]
    if method == "none" or len(scores) == 0:
        return bounds, scores, labels, videos

    rule = Rule(
        soft=method == "soft",
        iou_threshold=float(iou_threshold),
        min_score=torch.tensor(min_score, dtype=scores.dtype).item(),  # so that a score of 0.1 equals a limit of 0.1
        sigma=float(sigma),
        max_count=min(int(max_count), len(scores)),
        voting_threshold=0.0 if per_class else float(voting_threshold),
    )
    offsets = F.pad(videos.unique_consecutive(return_counts=True)[1].cumsum(0), (1, 0))
    groups = labels.long() if per_class else torch.zeros_like(order)
    picks = select(bounds, scores, groups, offsets, rule)
    rows = (picks.candidates >= 0).nonzero()[:, 0]
    index = picks.candidates[rows].to(labels.device)
    return picks.bounds[rows].to(bounds), picks.scores[rows].to(scores), labels[index], videos[index]
