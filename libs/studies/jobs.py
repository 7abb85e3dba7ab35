"""The work that a study hands to a worker process. Torch is imported when a job starts."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..config import Config
from ..config.yaml_files import dump_yaml
from ..errors import TadkitError
from ..files import atomic_path, locked, write_text
from .identity import Fingerprints
from .measurements import Efficiency
from .plan import PlannedRun
from .workers import Busy


@dataclass(frozen=True)
class Training:
    """Train one set of weights, unless that is done, and score it with the settings of each of `runs`."""

    runs: Sequence[PlannedRun]
    log: Path

    def __str__(self) -> str:
        variants = dict.fromkeys(run.trial.variant for run in self.runs[1:])
        return str(self.runs[0].trial) + (f" (also for {', '.join(variants)})" if variants else "")

    def __call__(self, device: str) -> None:
        place = self.runs[0].training
        with locked(place.folder / ".study.lock", Busy()):
            place.record()
            for run in self.runs:
                if not run.scored:  # another study may have done it since this one began
                    cfg = run.cfg.model_copy(update={"devices": [device], "output_folder": str(place.folder.parent)})
                    _score(run, cfg, _train(run, cfg))


@dataclass(frozen=True)
class Measuring:
    run: PlannedRun
    log: Path

    def __str__(self) -> str:
        return f"efficiency of {self.run.trial}"

    def __call__(self, device: str) -> Efficiency:
        from .efficiency import measure

        return measure(self.run.cfg.model_copy(update={"devices": [device]}))


def _train(run: PlannedRun, cfg: Config) -> Path:
    from ..engine.checkpoints import checkpoint_name, list_checkpoints
    from ..engine.training.trainer import train

    folder = run.training.folder
    last = folder / checkpoint_name(cfg.opt.total_epochs)
    try:
        if not last.exists():
            _check_files(run)
            name, _, key = folder.name.partition("_")
            train(cfg, name, output=key, resume=folder)
    finally:
        for earlier in list_checkpoints(folder)[:-1]:
            earlier.unlink()
    return last


def _score(run: PlannedRun, cfg: Config, checkpoint: Path) -> None:
    """The folder of scores also gets what `eval` and `report` look for in a run's folder."""
    from ..engine.scoring import evaluate_run

    folder = run.scoring.folder
    _check_files(run)
    run.scoring.record()
    write_text(folder / "config.yaml", dump_yaml(cfg.model_dump(mode="json"), default_flow_style=None))
    with atomic_path(folder / "history.json") as partial:
        shutil.copyfile(checkpoint.with_name("history.json"), partial)
    with suppress(OSError):  # it is there already, or the file system has no links
        (folder / checkpoint.name).symlink_to(Path("..", checkpoint.name))
    if evaluate_run(cfg, checkpoint, out=folder) is None:
        raise TadkitError(f"{cfg.dataset.json_file}: val_split has no labels to score. Choose a labelled subset.")


def _check_files(run: PlannedRun) -> None:
    """A result must not be filed under the key of files that have changed since."""
    files, cfg = Fingerprints(), run.trial.cfg
    if files.scoring_code != run.scoring.settings["code"]:
        raise TadkitError("the source code has changed since the study began. Run the study again.")
    if (files.training(cfg), files.scoring(cfg)) != (run.training.settings["files"], run.scoring.settings["files"]):
        raise TadkitError(
            f"a plug-in or the data of {run.trial.dataset} has changed since the study began. Run the study again."
        )
