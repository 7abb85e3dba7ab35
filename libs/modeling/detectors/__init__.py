"""The detectors, by `model_name`."""

from collections.abc import Callable
from typing import Any

from ...config import Config
from .actionformer import ActionFormer
from .afsd.model import AFSD
from .base import Candidates, Detector, Evidence
from .fcos import FCOS
from .tridet.model import TriDet

__all__ = ["Candidates", "Detector", "Evidence", "build_detector"]

_DETECTORS: dict[str, Callable[[Config], Detector[Any]]] = {
    "LocPointTransformer": ActionFormer,
    "FCOS": FCOS,
    "AFSD": AFSD,
    "TriDet": TriDet,
}


def build_detector(cfg: Config) -> Detector[Any]:
    return _DETECTORS[cfg.model_name](cfg)
