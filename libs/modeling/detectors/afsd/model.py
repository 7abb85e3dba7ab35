"""AFSD (Lin et al., CVPR 2021), on extracted features. A clip is one of its windows."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ....config import Config
from ....ops.boundary_pooling import boundary_pool
from ....ops.clip_statistics import ClipGroups
from ....ops.distributed import sum_over_processes
from ....ops.packing import Batch, Level, Packing, Points, join, pyramid
from ...group_norm import Block, Blocks, start_small
from ...heads import LevelScales
from ...layers import Conv1d, upsample
from ...losses import weighted_regression
from ..base import Candidates, Detector, Evidence, trajectory
from .losses import StageOutputs, boundary_targets, confidence_errors, confidences, detection_terms, triplet_errors
from .splicing import splice

_MAX_EXPONENT = 15.0  # keeps the coarse distances, and what is divided by them, finite
_BOUNDARY_WEIGHT = 0.1  # of each boundary sequence against the frame sequence


class Outputs(NamedTuple):
    predictions: StageOutputs
    frames: Tensor  # (N * frames_per_step, C) the frame sequence
    boundaries: list[Tensor]  # (P, 2C) the boundary sequence of each branch
    points: Points
    levels: list[Level]
    features: list[Tensor]  # of each level


class Downsampling(Block):
    """A block of stride 2 that is padded on the right only: slot i reads 2i to 2i + 2."""

    def __init__(self, width: int, groups: int) -> None:
        super().__init__(width, width, 3, groups, stride=2)

    def forward(self, x: Tensor, clips: ClipGroups) -> Tensor:
        return F.relu(self.norm(self.conv(F.pad(x, (0, 0, 1, 1)))[1:], clips))


class Branch(nn.Module):
    """A tower, and the blocks that refine its features with those at a proposal's boundaries."""

    def __init__(self, width: int, depth: int, groups: int) -> None:
        super().__init__()
        self.tower = Blocks(width, width, [3] * depth, groups)
        self.widen = Block(width, 2 * width, 1, groups)
        self.frame, self.centre = Block(width, width, 1, groups), Block(width, width, 1, groups)
        self.reduce = Block(4 * width, width, 1, groups)

    def forward(self, tower: Tensor, pooled_frames: Tensor, pooled_boundaries: Tensor, clips: ClipGroups) -> Tensor:
        parts = [self.frame(pooled_frames, clips), pooled_boundaries, self.centre(tower, clips)]
        return self.reduce(torch.cat(parts, dim=1), clips).float()


class AFSD(Detector[Outputs]):
    bounds: Tensor  # (levels, 2) frames
    multipliers: Tensor  # (levels,) frames
    count: Tensor  # training steps so far, which the contrastive loss draws its edits from

    def __init__(self, cfg: Config) -> None:
        super().__init__()
        model, settings, window = cfg.model, cfg.model.afsd, cfg.dataset.max_seq_len
        width, groups, classes = model.width, settings.groups, cfg.dataset.num_classes + 1
        self.settings, self.per_step, self.reg_weight = settings, settings.frames_per_step, cfg.train_cfg.loss_weight
        self.packing = Packing(
            tuple(model.strides), 1, window, model.strides[-1], window, window // 4, keep_context=True
        )
        self.embedding = Block(cfg.input_width, width, 1, groups)
        self.downsampling = nn.ModuleList(Downsampling(width, groups) for _ in model.strides[1:])
        self.frame_blocks = Blocks(width, width, [3, 3, 1], groups)
        self.reg, self.cls = (Branch(width, settings.tower_blocks, groups) for _ in range(2))
        self.reg_head, self.cls_head, self.quality_head = (Conv1d(width, size, 3) for size in (2, classes, 1))
        self.refined_reg_head, self.refined_cls_head = Conv1d(width, 2), Conv1d(width, classes)
        self.scale = LevelScales(len(model.strides))
        start_small(self.reg, self.cls, *(child for child in self.children() if isinstance(child, Conv1d)))
        multipliers = settings.multipliers or [stride * self.per_step / 2 for stride in model.strides]
        bounds = torch.tensor(model.regression_range, dtype=torch.float32) * self.per_step
        self.register_buffer("bounds", bounds, persistent=False)
        self.register_buffer("multipliers", torch.tensor(multipliers, dtype=torch.float32), persistent=False)
        self.register_buffer("count", torch.tensor(0), persistent=False)

    def forward(self, batch: Batch) -> Outputs:
        levels = pyramid(batch, self.packing)
        embedded, frames = self._embed(batch.features, ClipGroups.of(levels[:1]))
        features = [embedded]
        for block, level in zip(self.downsampling, levels[1:], strict=True):
            features.append(block(features[-1], ClipGroups.of([level])))
        points, clips = join(levels), ClipGroups.of(levels)
        towers, boundaries = self._towers(torch.cat(features), clips)

        exponents = self.scale(self.reg_head(towers[0].float()), points.level).clamp(-_MAX_EXPONENT, _MAX_EXPONENT)
        distances = exponents.exp() * self.multipliers[points.level, None]
        centres = (points.position + points.stride / 2) * self.per_step
        reach = torch.cat([-distances[:, :1], distances[:, 1:]], dim=1).detach()
        pooled_frames = self._pool_steps(frames, centres[:, None] + reach, batch, points.clip, self.per_step)
        pooled = self._pool_levels(boundaries, reach, batch, points)
        reg, cls = (
            branch(tower, pooled_frames, part, clips)
            for branch, tower, part in zip((self.reg, self.cls), towers, pooled, strict=True)
        )
        predictions = StageOutputs(
            centres=centres,
            logits=self.cls_head(towers[1].float()),
            distances=distances,
            refined_logits=self.refined_cls_head(cls),
            corrections=self.refined_reg_head(reg),
            quality=self.quality_head(reg)[:, 0],
        )
        return Outputs(predictions, frames, boundaries, points, levels, features)

    def _embed(self, features: Tensor, clips: ClipGroups) -> tuple[Tensor, Tensor]:
        """Level 0 and the frame sequence."""
        x = self.embedding(features, clips)
        frame_clips = ClipGroups(upsample(clips.group, self.per_step), clips.share / self.per_step)
        return x, self.frame_blocks(upsample(x, self.per_step), frame_clips)

    def _towers(self, x: Tensor, clips: ClipGroups) -> tuple[list[Tensor], list[Tensor]]:
        """The towers' outputs and the boundary sequences, each for localisation and then for classification."""
        towers = [self.reg.tower(x, clips), self.cls.tower(x, clips)]
        return towers, [self.reg.widen(towers[0], clips), self.cls.widen(towers[1], clips)]

    def _pool_steps(self, x: Tensor, proposals: Tensor, batch: Batch, clip: Tensor, rows: int) -> Tensor:
        """Pool a sequence that has `rows` rows for each step. The (Q, 2) proposals count rows, both ends included."""
        widths = proposals[:, 1] - proposals[:, 0] + 1
        starts, lengths = batch.starts[clip] * rows, batch.lengths[clip] * rows
        return boundary_pool(x, proposals, widths, starts, lengths, self.packing.chunk * rows)

    def _pool_levels(self, sequences: list[Tensor], reach: Tensor, batch: Batch, points: Points) -> list[Tensor]:
        """Pool (P, 2C) sequences, each point on its own level. `reach` is (P, 2) signed frames from the point."""
        slots = points.position // points.stride
        proposals = slots[:, None] + reach / (points.stride[:, None] * self.per_step)
        widths = proposals[:, 1] - proposals[:, 0]
        starts = torch.arange(slots.shape[0], device=slots.device) - slots
        lengths = (batch.lengths[points.clip] + points.stride - 1) // points.stride
        return [boundary_pool(x, proposals, widths, starts, lengths, self.packing.chunk) for x in sequences]

    def loss(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        sums = detection_terms(outputs.predictions, outputs.points, batch, self.bounds, self.settings)
        sums["boundary_loss"] = self._boundary_loss(outputs, batch)
        if self.settings.contrastive_weight > 0:
            sums["contrastive_loss"] = self._contrastive_loss(batch, outputs.levels[0])
        windows = sum_over_processes(torch.ones_like(batch.lengths).sum())
        terms = {name: value / windows for name, value in sums.items()}
        cls_loss, reg_loss = (terms[name] + terms[f"refined_{name}"] for name in ("cls_loss", "reg_loss"))
        final = cls_loss + weighted_regression(reg_loss, cls_loss, self.reg_weight)
        final = final + terms["quality_loss"] + terms["boundary_loss"]
        return terms | {"final_loss": final + self.settings.contrastive_weight * terms.get("contrastive_loss", 0)}

    def _boundary_loss(self, outputs: Outputs, batch: Batch) -> Tensor:
        steps = outputs.levels[0]
        targets = boundary_targets(batch, steps, self.per_step)
        errors = confidence_errors(outputs.frames, targets.flatten(0, 1)).view(-1, self.per_step).mean(dim=1)
        for x in outputs.boundaries:
            errors = errors + _BOUNDARY_WEIGHT * confidence_errors(x[: targets.shape[0]], targets[:, 0])
        return (errors * steps.valid / batch.lengths[steps.clip]).sum()

    def _contrastive_loss(self, batch: Batch, steps: Level) -> Tensor:
        self.count.add_(1)
        edit, clips = splice(batch, steps, self.count), ClipGroups.of([steps])
        # The three sequences depend on level 0 alone, so the second pass leaves out all else.
        x, frames = self._embed(batch.features.index_select(0, edit.source), clips)
        pieces, clip = edit.pieces.flatten(0, 1).float(), upsample(torch.arange(len(batch.starts), device=x.device), 3)

        def errors(sequence: Tensor, rows: int) -> Tensor:
            proposals = torch.stack([pieces[:, 0] * rows, pieces[:, 1] * rows - 1], dim=1)
            return triplet_errors(self._pool_steps(sequence, proposals, batch, clip, rows))

        reg, cls = (errors(sequence, 1) for sequence in self._towers(x, clips)[1])
        return ((errors(frames, self.per_step) + _BOUNDARY_WEIGHT * (reg + cls)) * edit.possible).sum()

    def decode(self, outputs: Outputs) -> Candidates:
        predicted, points = outputs.predictions, outputs.points
        left, right = predicted.refined_distances.unbind(dim=1)
        edges = torch.stack([predicted.centres - left, predicted.centres + right], dim=1) / self.per_step
        bounds = edges.clamp(min=0).minimum(outputs.levels[0].lengths[points.clip, None].float()) - 0.5
        scores = _probabilities(predicted)[:, 1:] * (predicted.quality.sigmoid() * points.valid)[:, None]
        return Candidates(bounds, scores, points.clip, points.position, points.level)

    def evidence(self, outputs: Outputs, source: str | None) -> Evidence:
        steps = outputs.levels[0]
        if source in ("pyramid", "finest"):
            return trajectory(1 - _probabilities(outputs.predictions)[:, 0], outputs.levels, steps, source)
        responses, mask = steps.unpack(confidences(outputs.frames).view(-1, self.per_step, 2).mean(dim=1))
        return Evidence((responses[..., 0], responses[..., 1]), mask)


def _probabilities(predicted: StageOutputs) -> Tensor:
    """(P, K + 1), the mean of the two stages."""
    return (predicted.logits.softmax(dim=1) + predicted.refined_logits.softmax(dim=1)) / 2
