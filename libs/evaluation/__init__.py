"""Scoring detections against annotations, and the files and tables that hold the results. No torch."""

from .fusion import fuse, read_video_scores
from .metrics import Metrics, evaluate
from .reading import read_detections
from .results import analyse, read_results, write_results
from .schema import Results
from .spelling import respelt
from .writing import write_detections

__all__ = [
    "Metrics",
    "Results",
    "analyse",
    "evaluate",
    "fuse",
    "read_detections",
    "read_results",
    "read_video_scores",
    "respelt",
    "write_detections",
    "write_results",
]
