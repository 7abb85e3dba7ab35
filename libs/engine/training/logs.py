"""The listeners that every run has: a progress bar, TensorBoard's events and `history.json`."""

import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from tqdm import tqdm

from ...errors import TadkitError
from ...files import explained_write_errors
from ...formats.run_folder import TENSORBOARD_FOLDER, History, read_history, write_history
from .listeners import Listener, RunStart, StepReport, ValidationReport

_log = logging.getLogger(__name__)


class _Log(Listener):
    """Takes every n-th step, and the last."""

    def __init__(self, every: int) -> None:
        self.every = every

    def on_start(self, run: RunStart) -> None:
        self.run = run

    def takes(self, report: StepReport) -> bool:
        return report.step % self.every == 0 or report.step == self.run.steps


class ProgressBar(_Log):
    """Lines of text instead, where the output is no terminal."""

    def on_start(self, run: RunStart) -> None:
        super().on_start(run)
        self.bar = tqdm(total=run.steps, initial=run.step, unit="step", disable=None, dynamic_ncols=True)

    def on_step(self, report: StepReport) -> None:
        if self.takes(report):
            losses = {name: value for name, value in report.values.items() if name.endswith("_loss")}
            text = "  ".join(f"{name.removesuffix('_loss')} {value:.4f}" for name, value in losses.items())
            if self.bar.disable:
                _log.info("epoch %d  step %d/%d  %s", report.epoch, report.step, self.run.steps, text)
            self.bar.set_postfix_str(f"epoch {report.epoch}  {text}", refresh=False)
        self.bar.update()

    def on_validation(self, report: ValidationReport) -> None:
        with self.bar.external_write_mode():
            _log.info("epoch %d  validation average mAP %.2f", report.epoch, 100 * report.average_mAP)

    def on_end(self) -> None:
        self.bar.close()


class TensorBoardLog(_Log):
    def on_start(self, run: RunStart) -> None:
        super().on_start(run)
        self.path = run.folder / TENSORBOARD_FOLDER / f"events.out.tfevents.{time.time_ns()}"
        self._write(file_version="brain.Event:2")
        self._write(step=run.step + 1, session_log=SessionLog(status=SessionLog.START))  # drops what was not saved

    def on_step(self, report: StepReport) -> None:
        if self.takes(report):
            self._write_scalars(report.step, {f"train/{name}": value for name, value in report.values.items()})

    def on_validation(self, report: ValidationReport) -> None:
        self._write_scalars(report.step, {"validation/average_mAP": report.average_mAP})

    def _write_scalars(self, step: int, values: dict[str, float]) -> None:
        scalars = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._write(step=step, summary=Summary(value=scalars))

    def _write(self, **fields: Any) -> None:
        # Not SummaryWriter, whose thread would report a full disk with a traceback.
        with explained_write_errors(self.path):
            self.path.parent.mkdir(exist_ok=True)
            with self.path.open("ab") as file:
                RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())


class TrainingLog(_Log):
    """`history.json`. It is written before each checkpoint, so that no checkpoint is ahead of it."""

    def on_start(self, run: RunStart) -> None:
        super().on_start(run)
        self.history = (read_history(run.folder) or History(steps=[])).until(run.step)
        self.unsaved = False

    def on_step(self, report: StepReport) -> None:
        if self.takes(report):
            self.history.steps.append({"step": report.step, "epoch": report.epoch, **report.values})
            self.unsaved = True

    def on_validation(self, report: ValidationReport) -> None:
        self.history.validation.append({"step": report.step, "epoch": report.epoch, "average_mAP": report.average_mAP})

    def on_checkpoint(self, path: Path) -> None:
        self.unsaved = False
        write_history(self.run.folder, self.history)

    def on_end(self) -> None:
        if self.unsaved:  # the run failed, and its last losses may say why
            with suppress(TadkitError):
                write_history(self.run.folder, self.history)
