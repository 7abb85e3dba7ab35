"""A run's folder: its name, its config and its checkpoints."""

import itertools
import pprint
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from ...config import Config
from ...config.loading import config_for
from ...config.yaml_files import dump_yaml
from ...errors import TadkitError
from ...files import locked
from ...formats.run_folder import CONFIG, CONFIG_TEXT
from ...ownership import check_replaceable, write_output
from ..checkpoints import Checkpoint, list_checkpoints, save_checkpoint


def choose_folder(cfg: Config, name: str, output: str | None, resume: Path | None) -> Path:
    """The folder to train in, made if it is new. Nothing that an earlier run wrote can be overwritten there."""
    root = Path(cfg.output_folder)
    if resume is not None:
        earlier = resume if resume.is_dir() else resume.parent
        wanted = root / f"{name}_{output}" if output else earlier
        if is_run(earlier) and wanted.resolve() == earlier.resolve():
            if resume.is_file() and list_checkpoints(earlier)[-1:] not in ([], [resume]):
                raise TadkitError(
                    f"{earlier}: continuing from {resume.name} would overwrite later checkpoints. "
                    "Resume the folder itself, or add --output NAME to continue in a new one."
                )
            return earlier
    stem = f"{name}_{output or datetime.now().strftime('%Y-%m-%d_%H-%M-%S')}"
    for attempt in itertools.count(1):
        folder = root / (stem if attempt == 1 else f"{stem}_{attempt}")
        try:
            folder.mkdir(parents=True)
        except OSError as error:
            if not folder.is_dir():
                raise TadkitError(f"{folder}: cannot be made ({error.strerror}). Set another output_folder.") from None
            if not output:
                continue
            if not _is_unused(folder):
                raise TadkitError(
                    f"{folder}: this run exists. Continue it with --resume, or choose another --output."
                ) from None
        break
    return folder


def is_run(folder: Path) -> bool:
    return (folder / CONFIG_TEXT).is_file() or _is_unused(folder)


def _is_unused(folder: Path) -> bool:
    return all(path.name.startswith(".") for path in folder.iterdir())


class RunWriter:
    """Writes checkpoints in the background, one at a time."""

    def __init__(self, folder: Path, pool: ThreadPoolExecutor, keep: int | None) -> None:
        self.folder, self.pool, self.keep = folder, pool, keep
        self.pending: Future[None] | None = None

    def save(self, checkpoint: Checkpoint) -> None:
        self.wait()
        self.pending = self.pool.submit(self._save, checkpoint)

    def _save(self, checkpoint: Checkpoint) -> None:
        save_checkpoint(checkpoint)
        earlier = [path for path in list_checkpoints(self.folder) if path != checkpoint.path]
        whole_epochs = [path for path in earlier if "_step_" not in path.name]
        kept = whole_epochs if self.keep is None else whole_epochs[::-1][: self.keep - 1]
        for path in earlier:
            if path not in kept:
                with suppress(PermissionError):  # on Windows, another program has it open
                    path.unlink()

    def check(self) -> None:
        """Raise the error of a save that has failed."""
        if self.pending is not None and self.pending.done():
            self.wait()

    def wait(self) -> None:
        pending, self.pending = self.pending, None
        if pending is not None:
            pending.result()


@contextmanager
def open_run(folder: Path, cfg: Config) -> Iterator[RunWriter]:
    """Lock the folder and record the config in it."""
    busy = TadkitError(f"{folder}: another process is training here. Wait for it, or stop it.")
    with locked(folder / ".lock", busy):
        texts = {
            CONFIG_TEXT: pprint.pformat(cfg.model_dump(mode="json")) + "\n",
            CONFIG: dump_yaml(config_for(folder, cfg), default_flow_style=None),
        }
        for name, text in texts.items():
            try:
                check_replaceable(folder / name)
            except TadkitError:  # it was edited. The run is resumed with the same settings, so it still describes it
                continue
            write_output(folder / name, text)
        with ThreadPoolExecutor(1) as pool:
            writer = RunWriter(folder, pool, cfg.train_cfg.keep_checkpoints)
            yield writer
            writer.wait()
