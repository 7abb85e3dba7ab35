"""ActionFormer (Zhang, Wu and Li, ECCV 2022)."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ...config import Config
from ...ops.packing import Batch, Level, Packing, Points, round_up
from ..heads import ClassHead, OffsetHead
from ..losses import diou_loss
from ..necks import IdentityNeck, PyramidNeck
from .base import Candidates
from .points import NormalisedDetector


class Outputs(NamedTuple):
    logits: Tensor  # (P, K)
    offsets: Tensor  # (P, 2) in strides
    points: Points
    levels: list[Level]  # the backbone's; the points start at `fpn_start_level`
    features: list[Tensor]  # what the heads see of each of those


class ActionFormer(NormalisedDetector[Outputs]):
    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg)
        model, train = cfg.model, cfg.train_cfg
        self.packing = _packing(cfg)
        self.backbone = cfg.backbone.build(cfg)
        self.neck = PyramidNeck(model) if model.fpn_type == "fpn" else IdentityNeck(model)
        self.cls_head = ClassHead(model, cfg.dataset.num_classes, train.cls_prior_prob, train.head_empty_cls)
        self.reg_head = OffsetHead(model, train.offset_prior)

    def forward(self, batch: Batch) -> Outputs:
        features, points, levels = self.encode(batch)
        x = torch.cat(features)
        return Outputs(self.cls_head(x, points), self.reg_head(x, points), points, levels, features)

    def loss(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        targets = self.targets(outputs, batch)
        return self.terms(outputs, targets, diou_loss(outputs.offsets, targets.offsets) * targets.positive)

    def decode(self, outputs: Outputs) -> Candidates:
        return Candidates.around(outputs.points, outputs.offsets, outputs.logits.sigmoid())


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
    elif cfg.backbone.is_plugin:  # its reach is unknown, so a point gets as much context as in a training crop
        context = round_up(length // 2 + 1, coarsest)
        chunk = round_up(max(16 * context, 8192), coarsest)
    else:
        embedding, stem, _ = model.backbone_arch
        blocks = [(1, radii[0])] * stem + list(zip(strides, radii, strict=False))[1:]
        reach = embedding * kernel_radius + sum(stride * (radius + 2) for stride, radius in blocks)
        context = round_up(reach + (model.head_num_layers * kernel_radius + 3) * coarsest, coarsest)
        chunk = round_up(max(16 * context, 8192), coarsest)
    return Packing(tuple(strides), kernel_radius, length, divisor, chunk, context, halo=True)
