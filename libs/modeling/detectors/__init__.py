"""What a detector is, and tadkit's own four. `config/built_in.py` registers those."""

from typing import Any

import torch
from torch.nn.parameter import is_lazy

from ...config import Config
from ...errors import TadkitError
from ..step_head import StepHead
from .base import Candidates, Detector, Evidence
from .ensemble import Ensemble

__all__ = ["Candidates", "Detector", "Evidence", "build_detector", "build_unseeded"]


def build_detector(cfg: Config) -> Detector[Any]:
    members = [_build_member(cfg) for _ in range(cfg.model.members)]
    return members[0] if len(members) == 1 else Ensemble(members)


def _build_member(cfg: Config) -> Detector[Any]:
    detector = cfg.detector.build(cfg)
    if not isinstance(detector, Detector) or not hasattr(detector, "packing"):
        raise TadkitError(f"the detector '{cfg.model_name}' must subclass tadkit.Detector, and set `self.packing`.")
    for name, parameter in detector.named_parameters():
        if is_lazy(parameter) or parameter.is_complex():
            raise TadkitError(f"the parameter {name} is lazy or complex. Give its layer its sizes, and real weights.")
    if cfg.model.step_head:
        detector.step_head = StepHead(cfg)
    return detector


def build_unseeded(cfg: Config) -> Detector[Any]:
    """A detector whose initial weights do not matter. The process's random state is left as it was."""
    with torch.random.fork_rng(devices=[]):
        return build_detector(cfg)
