"""What a report knows about one run."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..evaluation.schema import Results
from ..formats.run_folder import History
from ..structures import Annotations, Detections

# The first seven are told apart by colour-blind readers too (after Okabe and Ito).
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333"),
    *("#7b4fc9", "#8c6d31", "#b2182b", "#7f9c00", "#8a94a3"),
)
MAX_RUNS = len(COLOURS)
_CHECKPOINT = re.compile(r"epoch_(\d+)(?:_step_(\d+))?\.pth\.tar")


@dataclass(frozen=True)
class Scores:
    results: Results
    detections: Detections
    truth: Annotations  # as scored
    outdated: str | None = None  # a sentence, if the run has trained on since the checkpoint that was scored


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


def outdated_notice(folder: Path, results: Results, history: History | None) -> str | None:
    """Says so if the folder's checkpoints or its history go beyond the checkpoint that was scored."""
    scored_at = _progress(str(results.protocol.get("checkpoint")))
    if scored_at is None:
        return None
    reached = [progress for file in folder.glob("epoch_*") if (progress := _progress(file.name))]
    if history and history.steps and "epoch" in history.steps[-1]:
        reached.append((int(history.steps[-1]["epoch"]) - 1, 1))  # at least one step of that epoch was taken
    if max(reached, default=scored_at) <= scored_at:
        return None
    return (
        f"The scores are of an earlier epoch ({results.protocol['checkpoint']}): "
        f"the run has trained on to epoch {_epoch(max(reached))}."
    )


def _progress(checkpoint: str) -> tuple[int, int] | None:
    """The finished epochs and the further steps, from a checkpoint's name."""
    name = _CHECKPOINT.fullmatch(checkpoint)
    return None if name is None else (int(name[1]), int(name[2] or 0))


def _epoch(progress: tuple[int, int]) -> int:
    epochs, steps = progress
    return epochs + 1 if steps else epochs


def scored(runs: list[ReportedRun]) -> list[tuple[ReportedRun, Scores]]:
    return [(run, run.scores) for run in runs if run.scores]
