"""ActionFormer (Zhang, Wu and Li, ECCV 2022)."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ...config import Config
from ...ops.distributed import total
from ...ops.packing import Batch, Level, Packing, Points, join, pyramid, round_up
from ..backbones import ConvBackbone, TransformerBackbone
from ..heads import ClassHead, OffsetHead
from ..losses import diou_loss, focal_loss
from ..necks import IdentityNeck, PyramidNeck
from ..targets import assign
from .base import Candidates, Detector, Evidence, trajectory


class Outputs(NamedTuple):
    logits: Tensor  # (P, K)
    offsets: Tensor  # (P, 2) in strides
    points: Points
    levels: list[Level]  # the backbone's; the points start at `fpn_start_level`


class ActionFormer(Detector[Outputs]):
    ranges: Tensor
    normalizer: Tensor  # a running mean of the number of positive points in a batch

    def __init__(self, cfg: Config) -> None:
        super().__init__()
        model, train = cfg.model, cfg.train_cfg
        self.settings, self.first_level, self.packing = train, model.fpn_start_level, _packing(cfg)
        self.backbone = ConvBackbone(cfg) if model.backbone_type == "conv" else TransformerBackbone(cfg)
        self.neck = PyramidNeck(model) if model.fpn_type == "fpn" else IdentityNeck(model)
        self.cls_head = ClassHead(model, cfg.dataset.num_classes, train.cls_prior_prob, train.head_empty_cls)
        self.reg_head = OffsetHead(model)
        self.register_buffer("ranges", torch.tensor(model.regression_range, dtype=torch.float32), persistent=False)
        self.register_buffer("normalizer", torch.tensor(float(train.init_loss_norm)), persistent=False)

    def forward(self, batch: Batch) -> Outputs:
        levels = pyramid(batch, self.packing)
        seen = levels[self.first_level :]
        x = torch.cat(self.neck(self.backbone(batch, levels)[self.first_level :], seen))
        points = join(seen)
        return Outputs(self.cls_head(x, points), self.reg_head(x, points), points, levels)

    def loss(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        settings, classes = self.settings, outputs.logits.shape[1]
        radius = settings.center_sample_radius if settings.center_sample == "radius" else None
        targets = assign(outputs.points, batch, self.ranges, radius, classes)
        normalizer = torch.lerp(self.normalizer, total(targets.positive.sum()).clamp(min=1).float(), 0.1)
        self.normalizer.copy_(normalizer)
        smoothed = targets.classes * (1 - settings.label_smoothing) + settings.label_smoothing / (classes + 1)
        cls_loss = (focal_loss(outputs.logits, smoothed).sum(dim=1) * outputs.points.valid).sum() / normalizer
        reg_loss = (diou_loss(outputs.offsets, targets.offsets) * targets.positive).sum() / normalizer
        weight = settings.loss_weight if settings.loss_weight > 0 else total(cls_loss) / total(reg_loss).clamp(min=0.01)
        return {"cls_loss": cls_loss, "reg_loss": reg_loss, "final_loss": cls_loss + weight * reg_loss}

    def decode(self, outputs: Outputs) -> Candidates:
        return Candidates.around(outputs.points, outputs.offsets, outputs.logits.sigmoid())

    def evidence(self, outputs: Outputs, source: str | None) -> Evidence:
        foreground = outputs.logits.amax(dim=1).sigmoid()
        return trajectory(foreground, outputs.levels[self.first_level :], outputs.levels[0], source)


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
