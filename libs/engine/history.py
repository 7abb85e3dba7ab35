"""What a run reports as it goes: a progress bar, TensorBoard events and `history.json`."""

import logging
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from ..errors import TadkitError
from ..files import read_json, write_json

FORMAT_VERSION = 1
_log = logging.getLogger(__name__)


class History:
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
        self.board = SummaryWriter(str(folder / "logs"), purge_step=done + 1 if done else None)
        self.bar = tqdm(total=steps, initial=done, unit="step", disable=None, dynamic_ncols=True)

    def record_step(self, step: int, epoch: int, values: dict[str, float]) -> None:
        self.rows["steps"].append({"step": step, "epoch": epoch, **values})
        losses = {name: value for name, value in values.items() if name.endswith("_loss")}
        parts = {name: value for name, value in losses.items() if name != "final_loss"}
        self.board.add_scalars("train/all_losses", parts, step)
        for name in values.keys() - parts.keys():
            self.board.add_scalar(f"train/{name}", values[name], step)
        text = "  ".join(f"{name.removesuffix('_loss')} {value:.4f}" for name, value in losses.items())
        if self.bar.disable:
            _log.info("epoch %d  step %d/%d  %s", epoch, step, self.steps, text)
        self.bar.set_postfix_str(f"epoch {epoch}  {text}", refresh=False)

    def record_validation(self, step: int, epoch: int, average_map: float) -> None:
        self.rows["validation"].append({"step": step, "epoch": epoch, "average_mAP": average_map})
        self.board.add_scalar("validation/average_mAP", average_map, step)
        with self.bar.external_write_mode():
            _log.info("epoch %d  validation average mAP %.2f", epoch, 100 * average_map)

    def save(self) -> None:
        write_json(self.path, {"format_version": FORMAT_VERSION, **self.rows}, indent=None)

    def close(self) -> None:
        self.bar.close()
        self.board.close()
