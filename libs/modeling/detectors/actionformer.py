"""ActionFormer (Zhang, Wu and Li, ECCV 2022)."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ...config import Config
from ...ops.packing import Batch, Level, Packing, Points, join, pyramid, round_up
from ..backbones import ConvBackbone, TransformerBackbone
from ..heads import ClassHead, OffsetHead
from ..layers import Conv1d
from ..losses import diou_loss, overlap
from ..necks import IdentityNeck, PyramidNeck
from .base import Candidates
from .points import PointDetector


class Outputs(NamedTuple):
    logits: Tensor  # (P, K)
    offsets: Tensor  # (P, 2) in strides
    points: Points
    levels: list[Level]  # the backbone's; the points start at `fpn_start_level`
    hidden: tuple[Tensor, Tensor]


class ActionFormer(PointDetector[Outputs]):
    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg)
        model, train = cfg.model, cfg.train_cfg
        self.packing = _packing(cfg)
        self.backbone = ConvBackbone(cfg) if model.backbone_type == "conv" else TransformerBackbone(cfg)
        self.neck = PyramidNeck(model) if model.fpn_type == "fpn" else IdentityNeck(model)
        self.cls_head = ClassHead(model, cfg.dataset.num_classes, train.cls_prior_prob, train.head_empty_cls)
        self.reg_head = OffsetHead(model, train.offset_prior)
        self.test_trial = cfg.test_cfg.trial
        if train.trial.get("foreground_head"):
            self.foreground = Conv1d(model.fpn_dim, cfg.dataset.num_classes, 3)
        if train.trial.get("form") == "bins":
            self.bins = Conv1d(model.head_dim, 34, 3)
        self.register_buffer("steps", torch.zeros(()), persistent=False)

    def forward(self, batch: Batch) -> Outputs:
        levels = pyramid(batch, self.packing)
        seen = levels[self.first_level :]
        x = torch.cat(self.neck(self.backbone(batch, levels)[self.first_level :], seen))
        points = join(seen)
        hidden = self.reg_head.hidden(x, points)
        offsets = self.reg_head.scale(self.reg_head.offset_head(hidden, None, points), points.level).relu()
        return Outputs(self.cls_head(x, points), offsets, points, levels, (x, hidden))

    def loss(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        self.assigned = targets = self.targets(outputs, batch)
        terms = self.terms(outputs, targets, diou_loss(outputs.offsets, targets.offsets) * targets.positive)
        if self.settings.trial.get("iou_scores"):
            intersection, union = overlap(outputs.offsets.detach(), targets.offsets)
            quality = targets.classes * (intersection / union)[:, None]
            bce = torch.nn.functional.binary_cross_entropy_with_logits(outputs.logits, quality, reduction="none")
            each = (0.75 - 0.5 * targets.classes) * (outputs.logits.sigmoid() - quality).square() * bce
            cls_loss = (each.sum(dim=1) * outputs.points.valid).sum() / self.normalizer
            terms |= {"cls_loss": cls_loss, "final_loss": terms["final_loss"] - terms["cls_loss"] + cls_loss}
        return terms

    def decode(self, outputs: Outputs) -> Candidates:
        found = Candidates.around(outputs.points, outputs.offsets, outputs.logits.sigmoid())
        if share := self.test_trial.get("rescore"):  # by the foreground head's mean over the segment
            steps = outputs.levels[0]
            sums = self.foreground(outputs.hidden[0][: len(steps.video)].float()).sigmoid().double().cumsum(0)
            sums = torch.cat([torch.zeros_like(sums[:1]), sums])
            limit, first = steps.lengths[found.video], steps.starts[found.video]

            def mean(start: Tensor, end: Tensor) -> Tensor:
                a, b = (torch.minimum(edge.ceil().long().clamp(min=0), limit) + first for edge in (start, end))
                return ((sums[b] - sums[a]) / (b - a).clamp(min=1)[:, None]).float()

            start, end = found.bounds.unbind(1)
            quality = mean(start, end)
            if reach := self.test_trial.get("outside"):
                margin = reach * (end - start) + 1
                quality = quality * (1 - (mean(start - margin, start) + mean(end, end + margin)) / 2)
            found = found._replace(scores=found.scores ** (1 - share) * quality.clamp(min=0) ** share)
        return found


def _packing(cfg: Config) -> Packing:
    model, length = cfg.model, cfg.dataset.max_seq_len
    strides, coarsest = model.strides, model.strides[-1]
    radii = [window // 2 if window > 1 else 0 for window in model.windows]
    seen = list(zip(strides, radii, strict=False))[model.fpn_start_level :]
    divisor = math.lcm(max(stride * max(2 * radius, 1) for stride, radius in seen), coarsest)
    kernel_radius = max(model.embd_kernel_size // 2, model.head_kernel_size // 2, model.scale_factor // 2)
    if model.backbone_type == "convTransformer" and not all(radii):
        # Global attention sees every step, so chunks cannot be exact. They begin where ActionFormer refuses a video.
        chunk = round_up(max(int(length * model.max_buffer_len_factor), length, 4 * coarsest), coarsest)
        context = max(length // 4 // coarsest, 1) * coarsest
    else:
        embedding, stem, _ = model.backbone_arch
        blocks = [(1, radii[0])] * stem + list(zip(strides, radii, strict=False))[1:]
        reach = embedding * kernel_radius + sum(stride * (radius + 2) for stride, radius in blocks)
        context = round_up(reach + (model.head_num_layers * kernel_radius + 3) * coarsest, coarsest)
        chunk = round_up(max(16 * context, 8192), coarsest)
    return Packing(tuple(strides), kernel_radius, length, divisor, chunk, context, halo=True)
