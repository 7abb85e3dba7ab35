"""What training minimises: a detector's own loss, and the terms that are added to it."""

from typing import Any

from torch import Tensor, nn

from ..config import Config
from ..errors import TadkitError
from ..ops.distributed import sum_over_processes, world_size
from ..ops.packing import Batch, pyramid
from .bma import BoundaryMeasureAlignment
from .detectors import Detector
from .feature_noise import with_noise


class Objective(nn.Module):
    """An extra loss is called with the detector, its outputs and the batch.

    It gives its mean over the batch, or a dictionary that has this as `loss` beside other scalars to log.
    """

    def __init__(self, detector: Detector[Any], cfg: Config) -> None:
        super().__init__()
        self.detector, self.feature_noise = detector, cfg.train_cfg.feature_noise
        self.extra_losses = nn.ModuleDict({loss.key: loss.build(cfg) for loss in cfg.extra_losses})
        self.weights = {loss.key: cfg.settings_of(loss).weight for loss in cfg.extra_losses}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Named scalars, as this process's shares of the whole batch's. `final_loss` is the one to differentiate."""
        if self.feature_noise:
            batch = with_noise(batch, pyramid(batch, self.detector.packing)[0], self.feature_noise)
        outputs = self.detector(batch)
        terms = dict(self.detector.loss(outputs, batch))
        if self.extra_losses:
            terms["detection_loss"] = terms["final_loss"]
        for name, extra_loss in self.extra_losses.items():
            values = _named_scalars(name, extra_loss(self.detector, outputs, batch))
            values["loss"] = self.weights[name] * values["loss"]
            for key, value in values.items():
                terms[f"{name}_{key}"] = value if world_size() == 1 else value / world_size()
            terms["final_loss"] = terms["final_loss"] + terms[f"{name}_loss"]
        return terms


def _named_scalars(name: str, result: Any) -> dict[str, Tensor]:
    values = dict(result) if isinstance(result, dict) else {"loss": result}
    if "loss" not in values or not all(isinstance(value, Tensor) and value.ndim == 0 for value in values.values()):
        raise TadkitError(f"the loss '{name}' must give a scalar tensor, or a dictionary of them with the key 'loss'.")
    return {key: value.float() for key, value in values.items()}


class BMATerm(nn.Module):
    """BMA as an extra loss: on the detector's own evidence, and averaged over the videos of all processes."""

    def __init__(self, cfg: Config) -> None:
        super().__init__()
        settings = cfg.train_cfg.bma
        self.source = settings.source
        self.bma = BoundaryMeasureAlignment(**settings.model_dump(exclude={"enabled", "source"}))

    def forward(self, detector: Detector[Any], outputs: Any, batch: Batch) -> dict[str, Tensor]:
        evidence = detector.evidence(outputs, self.source)
        alignment = self.bma.align(evidence.values, evidence.mask, batch.segments, batch.labels >= 0)
        videos_per_process = sum_over_processes(alignment.counted.sum()).clamp(min=1) / world_size()
        return {"loss": alignment.costs.sum() / videos_per_process, "marginal_error": alignment.marginal_error}
