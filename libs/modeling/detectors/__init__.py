"""The detectors, by `model_name`."""

from collections.abc import Callable
from typing import Any

from ...config import Config
from .actionformer import ActionFormer
from .base import Candidates, Detector, Evidence

__all__ = ["Candidates", "Detector", "Evidence", "build_detector"]

_DETECTORS: dict[str, Callable[[Config], Detector[Any]]] = {"LocPointTransformer": ActionFormer}


def build_detector(cfg: Config) -> Detector[Any]:
    return _DETECTORS[cfg.model_name](cfg)
