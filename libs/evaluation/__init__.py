"""Scoring detections against annotations, and the files and tables that hold the results. No torch."""

from ..formats.detections import read_detections, write_detections
from .fusion import ScoreFile, fuse, read_score_file
from .matching import respelt
from .metrics import Metrics, evaluate
from .results import analyse, read_results, write_results
from .schema import Results
from .scoring import score_files

__all__ = [
    "Metrics",
    "Results",
    "ScoreFile",
    "analyse",
    "evaluate",
    "fuse",
    "read_detections",
    "read_results",
    "read_score_file",
    "respelt",
    "score_files",
    "write_detections",
    "write_results",
]
