"""TriDet (Shi et al., CVPR 2023)."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ....config import Config
from ....config.model import ModelConfig
from ....ops.packing import Batch, Level, Packing, Points, round_up
from ...heads import ClassHead, LevelScales, Tower
from ...layers import MaskedConv, upsample
from ...losses import diou_loss, overlap
from ...necks import IdentityNeck, PyramidNeck
from ..base import Candidates
from ..points import NormalisedDetector
from .sgp import SGPBackbone

# The Trident head has a segment for every class. Only this many of a point's classes get theirs worked out, so that
# the cost does not grow with points x classes x bins.
_OWN_SEGMENTS = 4


class Outputs(NamedTuple):
    logits: Tensor  # (P, K)
    boundaries: Tensor  # (2, P, K) how much each point looks like a start, and like an end, of each class
    bins: Tensor  # (P, 2, bins + 1) how likely the start, and the end, is 0, 1, ... strides away
    points: Points
    levels: list[Level]  # the backbone's; the points start at `fpn_start_level`
    features: list[Tensor]  # what the heads see of each of those


class BinHead(Tower):
    """The centre-offset head."""

    def __init__(self, model: ModelConfig) -> None:
        super().__init__(model)
        self.scale = LevelScales(len(model.regression_range))
        self.offset_head = MaskedConv(self.width, 2 * (model.tridet.bins + 1), model.head_kernel_size)

    def forward(self, x: Tensor, points: Points) -> Tensor:
        logits = self.scale(self.offset_head(self.hidden(x, points), None, points), points.level)
        return F.relu(logits).unflatten(1, (2, -1))


class TriDet(NormalisedDetector[Outputs]):
    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg)
        model, train, classes = cfg.model, cfg.train_cfg, cfg.dataset.num_classes
        self.packing = _packing(cfg)
        self.iou_power, self.own_segments = model.tridet.iou_power, min(classes, _OWN_SEGMENTS)
        self.candidates_per_point = self.own_segments
        self.backbone = cfg.backbone.build(cfg) if cfg.backbone.is_plugin else SGPBackbone(cfg)
        self.neck = PyramidNeck(model) if model.fpn_type == "fpn" else IdentityNeck(model)
        self.cls_head = ClassHead(model, classes, train.cls_prior_prob, train.head_empty_cls)
        kernel = model.tridet.boundary_kernel_size or model.head_kernel_size
        boundary_model = model.model_copy(update={"head_kernel_size": kernel})
        self.start_head, self.end_head = (
            ClassHead(boundary_model, classes, train.cls_prior_prob, train.head_empty_cls) for _ in range(2)
        )
        self.reg_head = BinHead(model)

    def forward(self, batch: Batch) -> Outputs:
        features, points, levels = self.encode(batch)
        x = torch.cat(features)
        boundaries = torch.stack([head(x.detach(), points) for head in (self.start_head, self.end_head)])
        return Outputs(self.cls_head(x, points), boundaries, self.reg_head(x, points), points, levels, features)

    def loss(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        targets = self.targets(outputs, batch)
        positive, labels = targets.classes.topk(self.own_segments, dim=1)
        offsets, wanted = trident_offsets(outputs, labels), targets.offsets[:, None]
        # As in TriDet's release, the gradient also flows into these weights.
        tiou = torch.div(*overlap(offsets, wanted)).clamp(min=1e-6)
        weights = torch.ones_like(outputs.logits).scatter(1, labels, torch.where(positive > 0, tiou**self.iou_power, 1))
        return self.terms(outputs, targets, diou_loss(offsets, wanted) * positive, weights)

    def decode(self, outputs: Outputs) -> Candidates:
        """A candidate for each of a point's best classes. Its other classes share the segment of the very best."""
        labels = outputs.logits.topk(self.own_segments, dim=1).indices
        ranks = torch.arange(self.own_segments, device=labels.device)
        owner = torch.zeros_like(outputs.logits, dtype=torch.long).scatter(1, labels, ranks.expand_as(labels))
        scores = outputs.logits.sigmoid()[:, None] * (owner[:, None] == ranks[:, None])
        points = Points._make(upsample(column, self.own_segments) for column in outputs.points)
        return Candidates.around(points, trident_offsets(outputs, labels).flatten(0, 1), scores.flatten(0, 1))


def trident_offsets(outputs: Outputs, labels: Tensor) -> Tensor:
    """(P, M, 2) expected distances to the start and the end, in strides, for (P, M) classes.

    A bin's logit is the point's own for that distance plus the boundary logit of the point that far away, which counts
    as 0 outside the clip.
    """
    points, (_, count, classes) = outputs.points, outputs.boundaries.shape
    distances, sides = (torch.arange(size, device=labels.device) for size in (outputs.bins.shape[2], 2))
    away = (2 * sides[:, None] - 1) * distances  # (2, bins + 1)
    position = points.position[:, None, None] + away * points.stride[:, None, None]
    inside = (position >= 0) & (position < outputs.levels[0].lengths[points.clip, None, None])
    rows = (torch.arange(count, device=labels.device)[:, None, None] + away) * inside + sides[:, None] * count
    index = (rows * classes)[:, None] + labels[..., None, None]
    neighbours = outputs.boundaries.flatten().gather(0, index.flatten()).view(index.shape)
    logits = torch.addcmul(outputs.bins[:, None], neighbours, inside[:, None].float())
    return (logits.softmax(dim=3) * distances).sum(dim=3)


def _packing(cfg: Config) -> Packing:
    model, settings, length = cfg.model, cfg.model.tridet, cfg.dataset.max_seq_len
    radius = max(model.embd_kernel_size // 2, model.head_kernel_size // 2, model.scale_factor // 2)
    radius = max(radius, (settings.boundary_kernel_size or 1) // 2)
    # The context covers the convolutions and the bins. Each layer also sees the whole clip, so chunks are not exact.
    slots = settings.wide_window(settings.window) + model.head_num_layers * radius + settings.bins + 2
    coarsest = model.strides[-1]
    chunk = round_up(max(16 * slots * coarsest, 8192, length), coarsest)
    return Packing(tuple(model.strides), radius, length, coarsest, chunk, slots * coarsest)
