"""What training minimises: a detector's own loss, and the terms that are added to it."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from ..config import Config
from ..errors import TadkitError
from ..ops.distributed import world_size
from ..ops.packing import Batch, pyramid
from .augmentation import with_noise, with_speed
from .detectors import Detector
from .detectors.ensemble import mean_terms
from .step_head import coverage_loss


class Objective(nn.Module):
    """An extra loss is called with the detector, its outputs and the batch.

    It gives its mean over the batch, or a dictionary that has this as `loss` beside other scalars to log. Those whose
    names end in `_loss` are added to the total too, without the weight.
    """

    augmentation: Tensor  # the share of the config's noise and change of speed that applies now

    def __init__(self, detector: Detector[Any], cfg: Config) -> None:
        super().__init__()
        self.detector, self.settings, self.trunc_thresh = detector, cfg.train_cfg, cfg.dataset.trunc_thresh
        self.has_step_head = cfg.model.step_head
        self.stacked = cfg.rows_per_step if cfg.dataset.thinning == "stack" else 1
        self.register_buffer("augmentation", torch.ones(()), persistent=False)
        # Each member of an ensemble has its own.
        self.extra_losses = nn.ModuleList(
            nn.ModuleDict({loss.key: loss.build(cfg) for loss in cfg.extra_losses}) for _ in detector.members
        )
        self.weights = {loss.key: cfg.settings_of(loss).weight for loss in cfg.extra_losses}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Named scalars, as this process's shares of the whole batch's. `final_loss` is the one to differentiate."""
        pairs = zip(self.detector.members, self.extra_losses, strict=True)
        return mean_terms([self._terms(member, extra_losses, batch) for member, extra_losses in pairs])

    def _augmented(self, batch: Batch) -> Batch:
        settings = self.settings
        finest = replace(self.detector.packing, strides=(1,))
        if settings.speed_change > 1:
            most = settings.speed_change**self.augmentation
            batch = with_speed(batch, pyramid(batch, finest)[0], most, self.trunc_thresh, self.stacked)
        if settings.feature_noise:
            batch = with_noise(batch, pyramid(batch, finest)[0], settings.feature_noise * self.augmentation)
        return batch

    def _terms(self, detector: Detector[Any], extra_losses: Any, batch: Batch) -> dict[str, Tensor]:
        if self.training:
            batch = self._augmented(batch)
        outputs = detector(batch)
        terms = dict(detector.loss(outputs, batch))
        if self.has_step_head:
            features, levels = detector.pyramid_features(outputs)
            terms["step_loss"] = coverage_loss(detector.step_head(features, levels), batch, levels[0])
            terms["final_loss"] = terms["final_loss"] + terms["step_loss"]
        if extra_losses:
            terms["detection_loss"] = terms["final_loss"]
        for name, extra_loss in extra_losses.items():
            values = _named_scalars(name, extra_loss(detector, outputs, batch))
            values["loss"] = self.weights[name] * values["loss"]
            for key, value in values.items():
                term = f"{name}_{key}"
                if term in terms:
                    raise TadkitError(f"the loss '{name}' would be logged as {term}, which is taken. Rename it.")
                terms[term] = value if world_size() == 1 else value / world_size()
                if term.endswith("_loss"):
                    terms["final_loss"] = terms["final_loss"] + terms[term]
        return terms


def _named_scalars(name: str, result: Any) -> dict[str, Tensor]:
    values = dict(result) if isinstance(result, dict) else {"loss": result}
    if "loss" not in values or not all(isinstance(value, Tensor) and value.ndim == 0 for value in values.values()):
        raise TadkitError(f"the loss '{name}' must give a scalar tensor, or a dictionary of them with the key 'loss'.")
    return {key: value.float() for key, value in values.items()}
