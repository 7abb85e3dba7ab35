"""What a report knows about one run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ..config import validate
from ..evaluation.schema import Results
from ..files import read_versioned
from ..structures import Annotations, Detections

# The first seven are told apart by colour-blind readers too (after Okabe and Ito).
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333"),
    *("#7b4fc9", "#8c6d31", "#b2182b", "#7f9c00", "#8a94a3"),
)
MAX_RUNS = len(COLOURS)
HISTORY_VERSION = 1


class History(BaseModel):
    """history.json. Each row has a `step` and named values."""

    steps: list[dict[str, float]]
    validation: list[dict[str, float]] = []


@dataclass(frozen=True)
class Scores:
    results: Results
    detections: Detections
    truth: Annotations  # as scored


@dataclass(frozen=True)
class ReportedRun:
    name: str
    number: int  # its place in the report
    scores: Scores | None  # None: not evaluated yet
    history: History | None
    settings: dict[str, Any] | None  # the config

    @property
    def colour(self) -> str:
        return COLOURS[self.number]


def read_history(path: Path) -> History:
    return validate(History, read_versioned(path, HISTORY_VERSION), path)


def scored(runs: list[ReportedRun]) -> list[tuple[ReportedRun, Scores]]:
    return [(run, run.scores) for run in runs if run.scores]
