"""What a run reports as it goes: a progress bar, TensorBoard events and `history.json`."""

import logging
import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from tqdm import tqdm

from ...errors import TadkitError
from ...files import explained_write_errors, read_json, write_json

FORMAT_VERSION = 1
_log = logging.getLogger(__name__)


class TrainingLog:
    """Steps count from 1 here: a row's step is the number of steps taken."""

    def __init__(self, folder: Path, done: int, steps: int) -> None:
        self.path, self.steps = folder / "history.json", steps
        self.rows: dict[str, list[dict[str, Any]]] = {"steps": [], "validation": []}
        if self.path.exists():
            stored = read_json(self.path)
            try:
                if stored["format_version"] > FORMAT_VERSION:
                    raise TadkitError(f"{self.path}: a later tadkit wrote it. Upgrade tadkit.")
                self.rows = {kind: [row for row in stored[kind] if row["step"] <= done] for kind in self.rows}
            except (KeyError, TypeError):
                raise TadkitError(f"{self.path}: this is not a run's history. Move it away to continue.") from None
        self.events = folder / "logs" / f"events.out.tfevents.{time.time_ns()}"
        self._write_event(file_version="brain.Event:2")
        self._write_event(step=done + 1, session_log=SessionLog(status=SessionLog.START))  # drops what was not saved
        self.bar = tqdm(total=steps, initial=done, unit="step", disable=None, dynamic_ncols=True)

    def record_step(self, step: int, epoch: int, values: dict[str, float]) -> None:
        self.rows["steps"].append({"step": step, "epoch": epoch, **values})
        losses = {name: value for name, value in values.items() if name.endswith("_loss")}
        self._write_scalars(step, {f"train/{name}": value for name, value in values.items()})
        text = "  ".join(f"{name.removesuffix('_loss')} {value:.4f}" for name, value in losses.items())
        if self.bar.disable:
            _log.info("epoch %d  step %d/%d  %s", epoch, step, self.steps, text)
        self.bar.set_postfix_str(f"epoch {epoch}  {text}", refresh=False)

    def record_validation(self, step: int, epoch: int, average_map: float) -> None:
        self.rows["validation"].append({"step": step, "epoch": epoch, "average_mAP": average_map})
        self._write_scalars(step, {"validation/average_mAP": average_map})
        with self.bar.external_write_mode():
            _log.info("epoch %d  validation average mAP %.2f", epoch, 100 * average_map)

    def save(self) -> None:
        write_json(self.path, {"format_version": FORMAT_VERSION, **self.rows}, indent=None)

    def close(self) -> None:
        self.bar.close()

    def _write_scalars(self, step: int, values: dict[str, float]) -> None:
        scalars = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._write_event(step=step, summary=Summary(value=scalars))

    def _write_event(self, **fields: Any) -> None:
        # Not SummaryWriter, whose thread would report a full disk with a traceback.
        with explained_write_errors(self.events):
            self.events.parent.mkdir(exist_ok=True)
            with self.events.open("ab") as file:
                RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())
