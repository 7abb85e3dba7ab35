"""FCOS (Tian et al., ICCV 2019), in one dimension."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...config import Config
from ...ops.clip_statistics import ClipGroups
from ...ops.distributed import sum_over_processes
from ...ops.packing import Batch, Level, Packing, Points, join, pyramid, round_up
from ..group_norm import Block, Blocks, start_small
from ..heads import LevelScales, prior_bias
from ..layers import Conv1d, MaskedConv
from ..losses import focal_loss, overlap, smoothed, weighted_regression
from ..necks import top_down
from .base import Candidates
from .points import PointDetector


class Outputs(NamedTuple):
    logits: Tensor  # (P, K)
    offsets: Tensor  # (P, 2) in strides
    centerness: Tensor  # (P,) logits
    points: Points
    levels: list[Level]  # the backbone's; the points start at `fpn_start_level`
    features: list[Tensor]  # what the heads see of each of those


class FCOS(PointDetector[Outputs]):
    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg)
        model, train, classes = cfg.model, cfg.train_cfg, cfg.dataset.num_classes
        width, groups, kernel, seen = model.width, model.fcos.groups, model.head_kernel_size, model.regression_range
        self.packing = _packing(cfg)
        self.embedding = Blocks(cfg.input_width, width, [model.embd_kernel_size] * model.backbone_arch[0], groups)
        self.downsampling = nn.ModuleList(
            Block(width, width, model.scale_factor + 1, groups, stride=model.scale_factor) for _ in model.strides[1:]
        )
        self.laterals = nn.ModuleList(Conv1d(width, model.fpn_dim) for _ in seen)
        self.smoothing = nn.ModuleList(MaskedConv(model.fpn_dim, model.fpn_dim, 3) for _ in seen)
        self.cls_tower, self.reg_tower = (
            Blocks(model.fpn_dim, model.head_dim, [kernel] * model.fcos.tower_blocks, groups) for _ in range(2)
        )
        self.cls_head = Conv1d(model.head_dim, classes, kernel)
        self.reg_head = Conv1d(model.head_dim, 3, kernel)  # two distances and the centerness
        self.scale = LevelScales(len(seen))
        start_small(self.cls_tower, self.reg_tower, self.cls_head, self.reg_head)
        self.cls_head.bias = prior_bias(classes, train.cls_prior_prob, train.head_empty_cls)
        self.reg_head.bias = nn.Parameter(torch.tensor([1.0, 1.0, 0.0]))  # so that the distances' ReLU starts open

    def forward(self, batch: Batch) -> Outputs:
        levels = pyramid(batch, self.packing)
        features = [self.embedding(batch.features, ClipGroups.of(levels[:1]))]
        for block, level in zip(self.downsampling, levels[1:], strict=True):
            features.append(block(features[-1], ClipGroups.of([level])))
        seen = levels[self.first_level :]
        sums = top_down([conv(x) for conv, x in zip(self.laterals, features[self.first_level :], strict=True)], seen)
        features = [conv(x, level, level) for conv, x, level in zip(self.smoothing, sums, seen, strict=True)]
        x = torch.cat(features)
        points, clips = join(seen), ClipGroups.of(seen)
        logits = self.cls_head(self.cls_tower(x, clips).float())
        distances, centerness = self.reg_head(self.reg_tower(x, clips).float()).split([2, 1], dim=1)
        return Outputs(logits, F.relu(self.scale(distances, points.level)), centerness[:, 0], points, levels, features)

    def loss(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        settings, targets = self.settings, self.targets(outputs, batch)
        centerness = (targets.offsets.amin(dim=1) / targets.offsets.amax(dim=1)).sqrt() * targets.positive
        positives, mass = sum_over_processes(torch.stack([targets.positive.sum().float(), centerness.sum()])).unbind()
        positives = positives.clamp(min=1)
        focal = focal_loss(outputs.logits, smoothed(targets.classes, settings.label_smoothing))
        cls_loss = (focal.sum(dim=1) * outputs.points.valid).sum() / positives
        intersection, union = overlap(outputs.offsets, targets.offsets)
        reg_loss = ((1 - intersection / union) * centerness).sum() / mass.clamp(min=1e-6)
        errors = F.binary_cross_entropy_with_logits(outputs.centerness, centerness, reduction="none")
        centerness_loss = (errors * targets.positive).sum() / positives
        weighted = weighted_regression(reg_loss, cls_loss, settings.loss_weight)
        return {
            "cls_loss": cls_loss,
            "reg_loss": reg_loss,
            "centerness_loss": centerness_loss,
            "final_loss": cls_loss + weighted + centerness_loss,
        }

    def decode(self, outputs: Outputs) -> Candidates:
        scores = (outputs.logits.sigmoid() * outputs.centerness.sigmoid()[:, None]).sqrt()
        return Candidates.around(outputs.points, outputs.offsets, scores)


def _packing(cfg: Config) -> Packing:
    model, length, coarsest = cfg.model, cfg.dataset.max_seq_len, cfg.model.strides[-1]
    radius = max(model.embd_kernel_size // 2, model.head_kernel_size // 2, model.scale_factor // 2)
    # The context covers the convolutions. The norms see the whole clip, so no context can make chunks exact.
    context = round_up(radius * (model.backbone_arch[0] + (model.fcos.tower_blocks + 4) * coarsest), coarsest)
    chunk = round_up(max(16 * context, 8192, length), coarsest)
    return Packing(tuple(model.strides), radius, length, coarsest, chunk, context)
