"""Boundary Measure Alignment: a training loss that moves a model's boundary responses to the annotated boundaries."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ..config import validate
from ..config.bma import BMAConfig
from ..errors import TadkitError
from ..ops import sinkhorn_plan, sinkhorn_transport, wasserstein_cost

Evidence = Tensor | tuple[Tensor, Tensor]

DETECTOR_KEYS = {"enabled", "source", "head_weight"}  # of `train_cfg.bma`: they say how a detector gives its evidence
FLOOR = 1e-6  # added to every response, so that a flat trajectory still gives a measure
GAUSSIAN_REACH = 12  # in deviations; further out, the normalised values are near the end of float32's range
SIDES = {"both": slice(0, 2), "start": slice(0, 1), "end": slice(1, 2)}


class Alignment(NamedTuple):
    """S is 2 for both sides, the start first, and otherwise 1. Only `costs` has a gradient."""

    costs: Tensor  # (B, S), without the weight; 0 for a video that is not counted
    counted: Tensor  # (B,) bool: the video has a step and an action
    marginal_error: Tensor  # the solver's mean L1 error over the counted videos, from 0 to 2; 0 for other losses
    predicted: Tensor  # (B, S, T) measures
    target: Tensor  # (B, S, T) measures; 0 for a video that is not counted


class BoundaryMeasureAlignment(nn.Module):
    """The BMA loss, for any model. It has no parameters, static shapes and no host synchronisation.

    The keyword arguments are the keys of `train_cfg.bma` but for `DETECTOR_KEYS`: weight, sigma, epsilon,
    iterations, power, unit, sides, loss and noise. docs/bma.md explains them. The methods take:

    - `evidence`: a (B, T) trajectory of foreground probabilities, or a (start, end) pair of (B, T) responses in [0, 1];
    - `mask`: (B, T) bool, true on each video's steps, which come before its padding;
    - `segments`: (B, G, 2) starts and ends in steps, or a list of B tensors of shape (N, 2);
    - `present`: (B, G) bool, false on the rows of `segments` that are padding.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        if misplaced := settings.keys() & DETECTOR_KEYS:
            raise TadkitError(
                f"BMA: '{min(misplaced)}' is a setting of tadkit's detectors, not the loss. Leave it out."
            )
        self.config = validate(BMAConfig, settings, "BMA")

    def extra_repr(self) -> str:
        return ", ".join(f"{key}={value!r}" for key, value in self.config if key not in DETECTOR_KEYS)

    def forward(
        self, evidence: Evidence, mask: Tensor, segments: Tensor | Sequence[Tensor], present: Tensor | None = None
    ) -> Tensor:
        """The weight times the sum of the sides' costs, averaged over the videos that have an action."""
        alignment = self.align(evidence, mask, segments, present)
        return self.config.weight * alignment.costs.sum() / alignment.counted.sum().clamp(min=1)

    def align(
        self, evidence: Evidence, mask: Tensor, segments: Tensor | Sequence[Tensor], present: Tensor | None = None
    ) -> Alignment:
        """Each video's costs, and the measures that they compare."""
        config = self.config
        if not isinstance(segments, Tensor):
            segments, present = _pad(segments, mask.device)
        elif present is None:
            present = segments.new_ones(segments.shape[:2], dtype=torch.bool)
        _check_shapes(evidence, mask, segments, present)

        valid, lengths = mask[:, None], mask.sum(-1)
        counted = present.any(-1) & (lengths > 0)
        responses = _responses(evidence, valid, config.noise if self.training else 0.0)[:, SIDES[config.sides]]
        predicted = _normalise(torch.where(valid, responses + FLOOR, 0))
        boundaries = segments.detach().mT[:, SIDES[config.sides]]
        target = _normalise(_gaussians(boundaries, present, lengths, config.sigma, like=predicted) * valid)

        costs, errors = self._compare(responses, predicted, target, valid, lengths.clamp(min=1)[:, None])
        error = errors.mean(-1).sum() / counted.sum().clamp(min=1)
        return Alignment(torch.where(counted[:, None], costs, 0), counted, error, predicted.detach(), target)

    def plan(self, predicted: Tensor, target: Tensor, *, max_cells: int = 256) -> tuple[Tensor, int]:
        """The Sinkhorn plan, whatever the `loss`, for two measures of an `Alignment` cut to the video's L steps.

        Gives the mass that goes from each cell of `predicted` (rows) to each of `target`, and the steps in a cell.
        """
        cell = math.ceil(len(predicted) / max_cells)
        spacing = 1 / len(predicted) if self.config.unit == "video" else 1.0
        return sinkhorn_plan(predicted, target, spacing=spacing, cell=cell, **self._solver_settings()), cell

    def _solver_settings(self) -> dict[str, Any]:
        config = self.config
        span = 1.0 if config.unit == "video" else math.inf
        return {"epsilon": config.epsilon, "iterations": config.iterations, "power": config.power, "span": span}

    def _compare(
        self, responses: Tensor, mu: Tensor, nu: Tensor, valid: Tensor, lengths: Tensor
    ) -> tuple[Tensor, Tensor]:
        """(B, S) costs and marginal errors, from (B, S, T) responses and measures, (B, 1, T) and (B, 1)."""
        config, shape = self.config, mu.shape[:2]
        spacing = 1 / lengths.double() if config.unit == "video" else torch.ones_like(lengths)
        if config.loss == "sinkhorn":
            costs, errors = sinkhorn_transport(
                mu.flatten(0, 1),
                nu.flatten(0, 1),
                spacing=spacing.expand(shape).flatten(),
                mask=valid.expand_as(mu).flatten(0, 1),
                **self._solver_settings(),
            )
            return costs.view(shape), errors.view(shape)
        if config.loss == "exact":
            costs = wasserstein_cost(mu.flatten(0, 1), nu.flatten(0, 1), power=config.power).view(shape)
            costs = costs * spacing.to(costs.dtype) ** config.power
        elif config.loss == "kl":
            costs = (torch.xlogy(nu, nu) - nu * torch.where(valid, mu, 1).log()).sum(-1)
        elif config.loss == "l2":
            costs = (mu - nu).square().sum(-1)
        else:  # written out, because F.binary_cross_entropy refuses to run under autocast
            truth = nu / nu.amax(-1, keepdim=True).clamp(min=torch.finfo(nu.dtype).tiny)
            hit, miss = responses.clamp(FLOOR, 1).log(), (1 - responses).clamp(min=FLOOR).log()
            costs = -((truth * hit + (1 - truth) * miss) * valid).sum(-1) / lengths
        return costs, torch.zeros_like(costs)


def _pad(segments: Sequence[Tensor], device: torch.device) -> tuple[Tensor, Tensor]:
    if not segments or any(rows.numel() and rows.shape[1:] != (2,) for rows in segments):
        raise TadkitError("BMA: segments must be (B, G, 2), or a list with one (N, 2) tensor for each video.")
    videos = [rows.reshape(-1, 2).to(device, torch.float64) for rows in segments]
    present = [rows.new_ones(len(rows), dtype=torch.bool) for rows in videos]
    return pad_sequence(videos, batch_first=True), pad_sequence(present, batch_first=True)


def _check_shapes(evidence: Evidence, mask: Tensor, segments: Tensor, present: Tensor) -> None:
    if mask.ndim != 2 or mask.shape[1] == 0 or mask.dtype != torch.bool:
        raise TadkitError(f"BMA: mask must be bool and (B, T) with T > 0, not {mask.dtype} and {tuple(mask.shape)}.")
    shapes = [tuple(part.shape) for part in ([evidence] if isinstance(evidence, Tensor) else evidence)]
    if shapes != [tuple(mask.shape)] * (1 if isinstance(evidence, Tensor) else 2):
        raise TadkitError(
            f"BMA: evidence must be one tensor or a pair, each of the mask's shape {tuple(mask.shape)}, not {shapes}. "
            "For class probabilities, take the maximum over the classes."
        )
    if segments.ndim != 3 or segments.shape[0] != mask.shape[0] or segments.shape[2] != 2:
        raise TadkitError(f"BMA: segments must be ({mask.shape[0]}, G, 2), not {tuple(segments.shape)}.")
    if present.shape != segments.shape[:2] or present.dtype != torch.bool:
        raise TadkitError(f"BMA: present must be bool and {tuple(segments.shape[:2])}, one entry for each segment.")


def _responses(evidence: Evidence, valid: Tensor, noise: float) -> Tensor:
    """(B, 2, T) start and end responses in float32 or better. Whatever the padding holds has no effect on the rest."""
    signal = evidence[:, None] if isinstance(evidence, Tensor) else torch.stack(list(evidence), 1)
    signal = torch.where(valid, signal.to(torch.promote_types(signal.dtype, torch.float32)), 0)
    if noise > 0:
        signal = signal + noise * torch.randn_like(signal)
    if isinstance(evidence, Tensor):
        rise = signal.diff(dim=-1, prepend=signal[..., :1])
        signal = torch.cat([rise, -rise], 1)
    return signal.relu()


def _gaussians(boundaries: Tensor, present: Tensor, lengths: Tensor, sigma: float, *, like: Tensor) -> Tensor:
    """(B, S, T) sums of Gaussians at (B, S, G) boundaries: counts on the grid, blurred, so that G costs no memory."""
    last = (lengths - 1).clamp(min=0)[:, None, None]
    steps = boundaries.nan_to_num().clamp(min=0).double().minimum(last).round().long()
    counts = torch.zeros_like(like).scatter_add(-1, steps, present[:, None].expand_as(steps).to(like.dtype))
    reach = min(math.ceil(GAUSSIAN_REACH * sigma), like.shape[-1] - 1)
    bell = torch.exp(-0.5 * (torch.arange(-reach, reach + 1, dtype=like.dtype, device=like.device) / sigma) ** 2)
    # Not conv1d, which autocast and cuDNN may run with less precision.
    return (F.pad(counts, (reach, reach)).unfold(-1, 2 * reach + 1, 1) * bell).sum(-1)


def _normalise(mass: Tensor) -> Tensor:
    total = mass.sum(-1, keepdim=True)
    return mass / torch.where(total == 0, 1, total)
