"""What hears of a run as it trains: the progress bar, the logs, and a user's own code."""

from dataclasses import dataclass
from pathlib import Path

from ...config import Config


@dataclass(frozen=True)
class RunStart:
    folder: Path
    config: Config
    step: int  # steps taken before; 0 unless the run is resumed
    steps: int  # of the whole run


@dataclass(frozen=True)
class StepReport:
    step: int  # steps taken, this one included
    epoch: int  # from 1
    values: dict[str, float]  # each loss term, `final_loss`, `grad_norm` and `learning_rate`


@dataclass(frozen=True)
class ValidationReport:
    step: int
    epoch: int
    average_mAP: float  # from 0 to 1


class Listener:
    """Override what you need. With several processes, only the first has listeners."""

    def on_start(self, run: RunStart) -> None:
        """Before the first step."""

    def on_step(self, report: StepReport) -> None:
        """For every step. On a GPU they are reported 50 at a time, since reading a loss waits for the device."""

    def on_validation(self, report: ValidationReport) -> None:
        """Every `train_cfg.val_every` epochs, and at the end."""

    def on_checkpoint(self, path: Path) -> None:
        """As a checkpoint starts to be written, in the background."""

    def should_stop(self) -> bool:
        """Asked after each round of reports. True saves a checkpoint and ends the run, which can be resumed."""
        return False

    def on_end(self) -> None:
        """However the run ends, once its checkpoints are written."""
