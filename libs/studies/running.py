"""Running what is missing from some studies."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..datasets import VideoDataset
from ..engine.checks import check_dataset
from ..errors import TadkitError
from ..files import check_writable
from .jobs import Measuring, Training
from .plan import Plan, PlannedRun
from .tables import write_tables
from .workers import J, Workers

_log = logging.getLogger(__name__)


def run_studies(plans: Sequence[Plan], devices: Sequence[str] = (), variants: Sequence[str] = ()) -> list[str]:
    """Train, score and measure, and keep the tables up to date. Gives a line for each job that failed.

    There is a worker for each of `devices`: by default every GPU, or else the CPU. `variants` limits the work to those
    and their baselines.
    """
    chosen = {plan: _chosen(plan, variants) for plan in plans}
    training = _training_jobs(chosen)
    measuring = {plan: runs for plan, runs in chosen.items() if plan.measures}
    _check_data([run for runs in [*(job.runs for job in training), *measuring.values()] for run in runs])
    if devices or training or measuring:
        devices = _devices(devices)
    for plan in plans:
        check_writable(plan.out / "logs")
        write_tables(plan)

    failures: list[str] = []
    if training:
        _log.info(
            "Runs to train or score: %d, on %s. Logs: %s", len(training), " ".join(devices), training[0].log.parent
        )
        with Workers(devices) as workers:
            for _ in _reported(workers, training, failures):
                for plan in plans:
                    write_tables(plan)
    if measuring:
        # Timings compare only if they are taken together and alone: so all anew, on one device, after the training.
        jobs = {run.training.folder.name: run for runs in measuring.values() for run in runs}
        for plan in measuring:
            plan.measurements = {}
        with Workers(devices[:1]) as workers:
            for job, values in _reported(workers, [Measuring(run, _log_file(run)) for run in jobs.values()], failures):
                folder = job.run.training.folder
                for plan, runs in measuring.items():
                    if values is not None and any(run.training.folder == folder for run in runs):
                        plan.measurements[folder.name] = values
                        plan.save_measurements()
                        write_tables(plan)
    return failures


def _chosen(plan: Plan, variants: Sequence[str]) -> list[PlannedRun]:
    names = plan.study.with_baselines(variants or list(plan.study.baselines))
    return [run for run in plan.runs if run.trial.variant in names]


def _training_jobs(chosen: Mapping[Plan, Sequence[PlannedRun]]) -> list[Training]:
    missing: dict[Path, dict[Path, PlannedRun]] = defaultdict(dict)
    for plan, runs in chosen.items():
        for run in runs if plan.trains else ():
            if not run.scored:
                missing[run.training.folder].setdefault(run.scoring.folder, run)
    return [Training(runs, _log_file(runs[0])) for each in missing.values() for runs in [list(each.values())]]


def _log_file(run: PlannedRun) -> Path:
    folder = run.training.folder
    return folder.parents[1] / "logs" / f"{folder.name}.log"


def _check_data(runs: Sequence[PlannedRun]) -> None:
    """Open every data set, so that a fault in the last one shows now and not after hours."""
    keys = {"dataset", "dataset_name", "train_split", "val_split"}
    for trial in {run.trial.cfg.model_dump_json(include=keys): run.trial for run in runs}.values():
        try:
            VideoDataset(trial.cfg, trial.cfg.train_split, training=True)
            check_dataset(VideoDataset(trial.cfg, trial.cfg.val_split, training=False))
        except TadkitError as error:
            raise TadkitError(f"{trial.variant} on {trial.dataset}: {error}") from None


def _devices(names: Sequence[str]) -> list[str]:
    if names and set(names) == {"cpu"}:
        return list(names)
    for name in names:
        if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
            raise TadkitError(f"--devices {name}: unknown device. Give cpu or cuda:N, with spaces between them.")
    import torch

    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    names = ["cuda:0" if name == "cuda" else name for name in names]
    for name in names:
        if name not in ("cpu", *gpus):
            raise TadkitError(
                f"--devices {name}: this machine has no such GPU. Choose from {', '.join(['cpu', *gpus])}."
            )
    if "cpu" in names:
        raise TadkitError("--devices: runs on a CPU and on a GPU round differently, which spoils pairs. Give one kind.")
    return names or gpus or ["cpu"]


def _reported(workers: Workers, jobs: Sequence[J], failures: list[str]) -> Iterator[tuple[J, Any]]:
    """Each job with its result, after telling how it went."""
    warned: set[str] = set()
    for number, (job, outcome) in enumerate(workers.run(jobs), 1):
        for warning in outcome.warnings:
            if warning not in warned:
                warned.add(warning)
                _log.warning("%s: %s", job, warning)
        if outcome.error is None:
            _log.info("[%d/%d] %s: done in %.0f s", number, len(jobs), job, outcome.seconds)
        else:
            failures.append(f"{job}: {outcome.error} (log: {job.log})")
            _log.error("[%d/%d] FAILED: %s", number, len(jobs), failures[-1])
        yield job, outcome.result
