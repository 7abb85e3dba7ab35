"""A user's plug-in, for the tests: a detector of its own, an untidy backbone, and losses that bend the rules."""

import torch
import torch.nn.functional as F
from torch import nn

import tadkit
from tadkit.ops.packing import Packing, join, pyramid


class FlatSettings(tadkit.Section):
    hidden: int = 16
    masked: bool = True


@tadkit.register_detector("Flat", FlatSettings)
class Flat(tadkit.Detector):
    """One level, with one convolution."""

    def __init__(self, cfg):
        super().__init__()
        self.settings = cfg.model.flat
        self.packing = Packing(
            strides=(1,), radius=2 * self.settings.masked, min_length=1, divisor=1, chunk=4096, context=2
        )
        self.conv = nn.Conv1d(cfg.input_width, self.settings.hidden, 5, padding=2)
        self.head = nn.Linear(self.settings.hidden, 2 + cfg.dataset.num_classes)

    def forward(self, batch):
        values = self.head(F.relu(self.conv(batch.features.T).T)).float()
        return join(pyramid(batch, self.packing)), F.softplus(values[:, :2]), values[:, 2:]

    def loss(self, outputs, batch):
        points, _, logits = outputs
        start, end = batch.segments[points.clip].unbind(dim=2)
        inside = (start <= points.position[:, None]) & (points.position[:, None] <= end)
        labels = batch.labels[points.clip, :, None] == torch.arange(logits.shape[1], device=logits.device)
        targets = (inside[..., None] & labels).any(dim=1).float()
        errors = F.binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(dim=1)
        return {"final_loss": (errors * points.valid).sum() / points.valid.sum()}

    def decode(self, outputs):
        points, distances, logits = outputs
        return tadkit.Candidates.around(points, distances, logits.sigmoid())


class UntidyBlock(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.frozen = nn.Conv1d(width, width, 1).requires_grad_(False)
        self.unused = nn.Linear(3, 3)
        self.conv, self.norm = nn.Conv1d(width, width, 3, padding=1), nn.BatchNorm1d(width)
        self.tied = self.conv
        self.order = nn.Parameter(torch.arange(width).flip(0), requires_grad=False)
        self.register_buffer("floor", torch.full((1,), -torch.inf))

    def forward(self, x, mask):
        return x + F.relu(self.norm(self.tied(self.frozen(x) * mask)))[:, self.order].maximum(self.floor)


@tadkit.register_backbone("untidy")
def untidy(cfg):
    return tadkit.BlockBackbone(cfg, lambda: UntidyBlock(cfg.model.width))


@tadkit.register_loss("probe")
class Probe(nn.Module):
    """It has parameters of its own, and takes float32 whatever their precision is."""

    def __init__(self, cfg):
        super().__init__()
        self.layer = nn.Linear(cfg.dataset.num_classes, 1)

    def forward(self, detector, outputs, batch):
        values = self.layer(outputs.logits)
        return {"loss": values.square().mean(), "mean": values.mean()}


@tadkit.register_loss("selecting")
class Selecting(nn.Module):
    def __init__(self, cfg):
        super().__init__()

    def forward(self, detector, outputs, batch):
        return outputs.logits[outputs.points.valid].sigmoid().mean()


@tadkit.register_loss("ramp")
class Ramp(nn.Module):
    """It counts its steps in Python, which a CUDA graph would not replay."""

    def __init__(self, cfg):
        super().__init__()
        self.steps = 0

    def forward(self, detector, outputs, batch):
        self.steps += 1
        return outputs.logits.square().mean() * min(self.steps / 100, 1)


tadkit.register_loss("final")(Ramp)
