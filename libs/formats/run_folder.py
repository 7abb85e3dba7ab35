"""What a run's folder holds: the names of its files, and the record of its training in history.json."""

from pathlib import Path

from pydantic import BaseModel, field_validator

from ..config import validate
from ..files import read_versioned, write_json

# `train` writes these, beside the checkpoints.
CONFIG = "config.yaml"
CONFIG_TEXT = "config.txt"
HISTORY = "history.json"
TENSORBOARD_FOLDER = "logs"
# `eval` and `score --out` write these.
DETECTIONS = "detections.json"
ANNOTATIONS = "scored_annotations.json"
METRICS = "metrics.json"
# `eval` writes these in their place: with --saveonly, and on videos without labels.
RAW_DETECTIONS = "eval_results.pkl"
SUBMISSION = "submission.json"

HISTORY_VERSION = 1

Row = dict[str, int | float]


class History(BaseModel):
    """Each row has named values, among them `step`: the number of steps taken."""

    steps: list[Row]
    validation: list[Row] = []

    @field_validator("steps", "validation")
    @classmethod
    def _check_steps(cls, rows: list[Row]) -> list[Row]:
        if any("step" not in row for row in rows):
            raise ValueError("a row has no step, so this is not a run's history. Move it away to continue.")
        return rows

    def until(self, step: int) -> History:
        """Without the rows after `step`, which a resumed run takes again."""
        return History(
            steps=[row for row in self.steps if row["step"] <= step],
            validation=[row for row in self.validation if row["step"] <= step],
        )


def fold_annotations(folder: Path, number: int) -> Path:
    """A run of `train --folds` has this copy of the annotations for each fold, from 1."""
    return folder / f"fold_{number}.json"


def fold_count(folder: Path) -> int:
    """0 for an ordinary run."""
    count = 0
    while fold_annotations(folder, count + 1).is_file():
        count += 1
    return count


def read_history(folder: Path) -> History | None:
    """None if the folder has no history."""
    path = folder / HISTORY
    if not path.exists():
        return None
    return validate(History, read_versioned(path, HISTORY_VERSION), path)


def write_history(folder: Path, history: History) -> None:
    content = {"format_version": HISTORY_VERSION, "steps": history.steps, "validation": history.validation}
    write_json(folder / HISTORY, content, indent=None)
