"""Augmentations and forms of BMA on trial, switched on by `train_cfg.trial`. Only those that win will stay."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import sinkhorn_transport
from ..ops.packing import Batch, Packing, pyramid
from .layers import upsample


@torch.no_grad()
def augment(batch: Batch, packing: Packing, trial: dict[str, Any]) -> Batch:
    level = pyramid(batch, packing)[0]
    x, clips = batch.features.float(), len(batch.starts)
    if speed := trial.get("speed"):
        rate = (1 + speed) ** (2 * torch.rand(clips) - 1)
        lengths = torch.minimum((batch.lengths / rate).long().clamp(min=1), batch.lengths)
        source = torch.minimum((level.position * rate[level.video]).round().long(), batch.lengths[level.video] - 1)
        x = x[batch.starts[level.video] + source]
        whole = batch.segments / rate[:, None, None]
        cut = torch.minimum(whole, lengths[:, None, None] + 0.5)
        labels = torch.where((cut.diff() >= 0.5 * whole.diff())[..., 0], batch.labels, -1)
        batch = batch._replace(lengths=lengths, segments=cut, labels=labels)
        level = pyramid(batch, packing)[0]
    keep = level.keep.float()
    mean = (x * keep).sum(0) / keep.sum()
    deviation = (((x - mean) * keep).square().sum(0) / keep.sum()).sqrt()
    if chance := trial.get("mixup"):
        mixed = torch.rand(clips) < chance
        other = (level.video + 1) % clips
        inside = mixed[level.video] & (level.position < batch.lengths[other])
        x = torch.where(inside[:, None], (x + x[(batch.starts[other] + level.position).clamp(max=len(x) - 1)]) / 2, x)
        labels = torch.cat([batch.labels, torch.where(mixed[:, None], batch.labels.roll(-1, 0), -1)], 1)
        batch = batch._replace(segments=torch.cat([batch.segments, batch.segments.roll(-1, 0)], 1), labels=labels)
    if fade := trial.get("fade"):  # towards the mean, by a slowly varying share
        x = torch.lerp(x, mean, fade * _slow(torch.rand(len(x) // 32 + 3, 1), 32, len(x)))
    if strength := trial.get("drift"):  # covariance noise at several time scales
        clip, periods = torch.randint(clips, (64,)), trial.get("periods", [4, 16, 64])
        rows = batch.features[batch.starts[clip] + (torch.rand(64) * batch.lengths[clip]).long()].float() - mean
        weights = sum(_slow(torch.randn(len(x) // period + 3, 64), period, len(x)) for period in periods)
        if trial.get("uneven"):
            weights = weights * 2 * torch.rand(clips, 1)[level.video]
        x = x + strength / 8 / len(periods) ** 0.5 * weights @ rows
    if share := trial.get("blend"):  # a share of another clip, without its labels
        other = (level.video + 1) % clips
        foreign = x[batch.starts[other] + level.position % batch.lengths[other]]
        x = torch.lerp(x, foreign, share * torch.rand(clips, 1)[level.video])
    if share := trial.get("blank"):  # stretches of 8 steps
        x = torch.where(
            (torch.rand(len(x) // 8 + 2) < share)[(torch.arange(len(x)) + int(torch.randint(8, ()))) // 8, None],
            mean,
            x,
        )
    period = trial.get("period", 16)
    count = len(x) // period + 3
    place = (torch.arange(len(x)) / period + torch.rand(()))[:, None]
    below = place[:, 0].long()
    noise = torch.zeros(count, x.shape[1])
    if strength := trial.get("noise"):
        noise += strength * deviation * torch.randn_like(noise)
    if strength := trial.get("row_noise"):  # with the features' own covariance
        clip = torch.randint(clips, (64,))
        rows = x[batch.starts[clip] + (torch.rand(64) * batch.lengths[clip]).long()] - mean
        noise += strength * torch.randn(count, 64) @ rows / 8
    x = x + torch.lerp(noise[below], noise[below + 1], place.frac())
    if share := trial.get("channel_dropout"):
        x = x * ((torch.rand(clips, x.shape[1]) >= share) / (1 - share))[level.video]
    return batch._replace(features=(x * keep).to(batch.features.dtype))


def _slow(knots: Tensor, period: int, length: int) -> Tensor:
    place = torch.arange(length) / period + torch.rand(())
    return torch.lerp(knots[place.long()], knots[place.long() + 1], place.frac()[:, None])


def extra_loss(objective: Any, outputs: Any, batch: Batch, terms: dict[str, Tensor]) -> Tensor:
    detector, trial, steps = objective.detector, objective.trial, outputs.levels[0]
    loss, present, form = torch.zeros(()), batch.labels >= 0, trial.get("form")
    if trial.get("foreground_head"):
        logits, mask = steps.unpack(detector.foreground(outputs.hidden[0][: len(steps.video)].float()))
        times = torch.arange(mask.shape[1])[:, None]
        inside = (times >= batch.segments[:, None, :, 0]) & (times <= batch.segments[:, None, :, 1]) & present[:, None]
        truth = (inside.float() @ F.one_hot(batch.labels.clamp(min=0), logits.shape[2]).float()).clamp(max=1)
        bce = F.binary_cross_entropy_with_logits(logits, truth, reduction="none")
        loss = 0.2 * trial["foreground_head"] * (bce.sum(2) * mask).sum() / mask.sum()
    else:
        parts = outputs.logits.split([len(level.video) for level in outputs.levels])
        repeated = [upsample(part, level.stride) for part, level in zip(parts, outputs.levels, strict=True)]
        logits, mask = steps.unpack(torch.stack(repeated).amax(0))
    if form is None:
        return loss
    foreground = logits.amax(2).sigmoid()
    if form == "plain":
        cost = objective.plain(foreground, mask, batch.segments, present)
    elif form == "window":  # for each boundary, its class's edges within 8 steps move to it
        tracks = (
            logits.sigmoid()
            .transpose(1, 2)
            .gather(1, batch.labels.clamp(min=0)[..., None].expand(-1, -1, mask.shape[1]))
        )
        rise = tracks.diff(dim=2, prepend=tracks[..., :1])
        distance = (torch.arange(mask.shape[1]) - 0.5 - batch.segments[..., None]).abs() / 8
        mass = (torch.stack([rise, -rise], 2).relu() + 1e-3) * (distance <= 1) * mask[:, None, None]
        cost = (
            (mass * distance).sum(3) / mass.sum(3).clamp(min=1e-6) * present[..., None]
        ).sum() / present.sum().clamp(min=1)
    elif form == "bins":  # each positive point has a distribution over its boundaries' places
        targets = detector.assigned
        spread = detector.bins(outputs.hidden[1]).unflatten(1, (2, 17)).softmax(2)
        reached = (torch.arange(17) + 1 - 2 * targets.offsets.clamp(max=8)[..., None]).clamp(0, 1)
        cost = ((spread.cumsum(2) - reached).abs().sum((1, 2)) / 2 * targets.positive).sum() / detector.normalizer
    else:
        rise = foreground.diff(dim=1, prepend=foreground[:, :1])
        response = ((torch.stack([rise, -rise], 1).relu() + 1e-6) * mask[:, None]).flatten(0, 1)
        target = objective.plain.align(foreground.detach(), mask, batch.segments, present).target.flatten(0, 1)
        valid, actions = mask.repeat_interleave(2, 0), present.sum(1).repeat_interleave(2)[:, None]
        if form == "debiased":
            mu = response / response.sum(1, keepdim=True)
            both = sinkhorn_transport(
                torch.cat([mu, mu]), torch.cat([target, mu]), epsilon=0.05, iterations=20,
                spacing=(1 / valid.sum(1)).repeat(2), mask=valid.repeat(2, 1), span=1.0,
            ).cost.view(2, -1)  # fmt: skip
            cost = ((both[0] - both[1] / 2) * (actions[:, 0] > 0)).sum() / len(mask)
        else:  # unbalanced: a unit of mass for each boundary, costs in steps, epsilon 1, a KL penalty of 4
            kernel, v = (-torch.arange(-24, 25).abs()).double().exp()[None, None], torch.ones_like(target).double()
            with torch.no_grad():
                for _ in range(20):
                    spread = F.conv1d(v[:, None], kernel, padding=24)[:, 0] + 1e-10
                    u = (response / spread) ** 0.8
                    v = (target * actions / (F.conv1d(u[:, None], kernel, padding=24)[:, 0] + 1e-10)) ** 0.8
                potential = (1 - u * spread / response.clamp(min=1e-6)).clamp(min=-10).float()
            cost = (response * potential).sum() / present.sum().clamp(min=1)
    weight = trial["weight"]
    if ramp := trial.get("ramp"):  # from 0 at step `ramp` to the full weight at twice that
        detector.steps += 1
        weight = weight * (detector.steps / ramp - 1).clamp(0, 1)
    if trial.get("balanced"):  # a share of the detection loss's gradient at the logits
        mine, main = (
            torch.autograd.grad(value, outputs.logits, retain_graph=True)[0].norm()
            for value in (cost, terms["final_loss"])
        )
        weight = weight * main / mine.clamp(min=1e-8)
    return loss + weight * cost
