"""AFSD's targets and loss terms. Geometry is in frames: `frames_per_step` to a step, from the clip's left edge."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ....config.detectors import AFSDConfig
from ....ops.clip_statistics import sum_by
from ....ops.packing import Batch, Level, Points
from ...losses import overlap


class StageOutputs(NamedTuple):
    """Of both stages, at P points."""

    centres: Tensor  # (P,)
    logits: Tensor  # (P, K + 1), the background first
    distances: Tensor  # (P, 2) to the start and the end
    refined_logits: Tensor  # (P, K + 1)
    corrections: Tensor  # (P, 2) in halves of the coarse segment's length
    quality: Tensor  # (P,) logits

    @property
    def refined_distances(self) -> Tensor:
        return torch.addcmul(self.distances, self.corrections, self.distances.mean(dim=1, keepdim=True))


def to_frames(steps: Tensor, frames_per_step: int) -> Tensor:
    return (steps + 0.5) * frames_per_step


def detection_terms(
    predicted: StageOutputs, points: Points, batch: Batch, bounds: Tensor, settings: AFSDConfig
) -> dict[str, Tensor]:
    """Each term is normalised within a window, and summed over the windows. `bounds` is (levels, 2)."""
    labels, targets = _assign(predicted.centres, points, batch, bounds, settings.frames_per_step)
    positive, clips = labels > 0, batch.starts.shape[0]
    tiou = torch.div(*overlap(predicted.distances, targets))
    reached = tiou.detach() * positive
    needed = torch.full_like(reached, settings.refine_tiou)
    if settings.refine_best:
        needed = needed.minimum(reached.new_zeros(clips).scatter_reduce(0, points.clip, reached, "amax")[points.clip])
    refined = positive & (reached >= needed)
    counts = sum_by(torch.stack([positive, refined], dim=1).float(), points.clip, clips)
    coarse_share, refined_share = (points.valid[:, None] / counts.clamp(min=1)[points.clip]).unbind(dim=1)

    coarse = predicted.distances.detach()
    wanted = (targets - coarse) / coarse.mean(dim=1, keepdim=True)
    compare = F.l1_loss if settings.refine_loss == "l1" else F.smooth_l1_loss
    errors = compare(predicted.corrections, wanted, reduction="none").sum(dim=1)
    # As in AFSD's releases, the gradient also flows into this target.
    quality = torch.div(*overlap(predicted.refined_distances, targets)).clamp(min=0)
    quality_errors = F.softplus(predicted.quality) - predicted.quality * quality
    return {
        "cls_loss": (softmax_focal_loss(predicted.logits, labels) * coarse_share).sum(),
        "reg_loss": ((1 - tiou) * positive * coarse_share).sum(),
        "refined_cls_loss": (softmax_focal_loss(predicted.refined_logits, labels * refined) * refined_share).sum(),
        "refined_reg_loss": (errors * refined * refined_share).sum(),
        "quality_loss": (quality_errors * positive * coarse_share).sum(),
    }


@torch.no_grad()
def _assign(centres: Tensor, points: Points, batch: Batch, bounds: Tensor, per_step: int) -> tuple[Tensor, Tensor]:
    """(P,) labels with 0 for the background, and (P, 2) distances, of the shortest action that contains each point."""
    start, end = to_frames(batch.segments, per_step).index_select(0, points.clip).unbind(dim=2)
    labels = batch.labels.index_select(0, points.clip)
    left, right = centres[:, None] - start, end - centres[:, None]
    reach, (low, high) = torch.maximum(left, right), bounds[points.level].split(1, dim=1)
    matched = (
        (torch.minimum(left, right) >= 0) & (reach > low) & (reach <= high) & (labels >= 0) & points.valid[:, None]
    )
    shortest, choice = torch.where(matched, end - start, torch.inf).min(dim=1, keepdim=True)
    positive = shortest < torch.inf
    distances = torch.where(positive, torch.cat([left.gather(1, choice), right.gather(1, choice)], dim=1), 1)
    return ((labels.gather(1, choice) + 1) * positive)[:, 0], distances


def softmax_focal_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """(P,) with gamma 2, and alpha 0.25 for the background (label 0) and 0.75 for actions."""
    log = logits.log_softmax(dim=1).gather(1, labels[:, None])[:, 0]
    return torch.where(labels > 0, -0.75, -0.25) * log.expm1().square() * log


def confidences(x: Tensor) -> Tensor:
    """(n, 2) start and end confidences of a sequence of (n, C) that is not negative."""
    return x.float().tanh().unflatten(1, (2, -1)).mean(dim=2)


@torch.no_grad()
def boundary_targets(batch: Batch, steps: Level, per_step: int) -> Tensor:
    """(N, per_step, 2) bool: whether each frame of each slot is near a start, and near an end."""
    segments = to_frames(batch.segments, per_step)
    reach = (segments.diff(dim=2) / 10).clamp(min=2) / 2
    final = batch.lengths[:, None, None] * per_step - 1
    first, last = ((segments + side).round().clamp(min=0).minimum(final) for side in (-reach, reach))
    last = last.masked_fill(batch.labels[..., None] < 0, -1)
    frames = (steps.position[:, None] * per_step + torch.arange(per_step, device=final.device))[..., None, None].float()
    first, last = (ends.mT.index_select(0, steps.clip)[:, None] for ends in (first, last))  # (N, 1, 2, G)
    return ((frames >= first) & (frames <= last)).any(dim=3)


def confidence_errors(x: Tensor, targets: Tensor) -> Tensor:
    """(n,) the start's plus the end's binary cross-entropy, from a sequence of (n, C) and (n, 2) bool."""
    # Not F.binary_cross_entropy, which aborts on a NaN that the trainer should get to report.
    confidence = confidences(x)
    return -torch.where(targets, confidence, 1 - confidence).clamp(min=1e-6).log().sum(dim=1)


def triplet_errors(pooled: Tensor) -> Tensor:
    """(B,) from the pooled (3B, C) pieces of a `Splice`: the two sides of a cut should be alike, unlike background."""
    starts, ends = pooled.float().unflatten(0, (-1, 3)).chunk(2, dim=2)
    return F.triplet_margin_loss(ends[:, 0], starts[:, 1], starts[:, 2], margin=1.0, reduction="none")
