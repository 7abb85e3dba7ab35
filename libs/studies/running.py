"""Running what is missing from some studies."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..config.identity import Affects, settings
from ..datasets import VideoDataset
from ..engine.checks import check_dataset
from ..errors import TadkitError
from ..files import check_writable
from ..ownership import check_replaceable
from .identity import digest
from .jobs import Measuring, Training
from .plan import Plan, PlannedRun
from .tables import write_tables
from .workers import Job, Workers

_log = logging.getLogger(__name__)


def run_studies(plans: Sequence[Plan], devices: Sequence[str] = (), variants: Sequence[str] = ()) -> list[str]:
    """Train, score and measure, and keep the tables up to date. Gives a line for each job that failed.

    There is a worker for each of `devices`: by default every GPU, or else the CPU. `variants` limits the work to those
    and their baselines.
    """
    check_replaceable(*(path for plan in plans for path in plan.outputs()))
    chosen = {plan: _chosen(plan, variants) for plan in plans}
    training = _training_jobs(chosen)
    measuring = {plan: runs for plan, runs in chosen.items() if plan.measures}
    waiting = [run for job in training for run in job.runs] + [run for runs in measuring.values() for run in runs]
    for fold in {run.fold.path: run.fold for run in waiting if run.fold}.values():
        fold.write()
    _check_data(waiting)
    if devices or training or measuring:
        devices = _devices(devices)
    for plan in plans:
        check_writable(plan.out / "logs")
        write_tables(plan)

    failures: list[str] = []
    if training:
        if plans[0].runs_of_other_code:
            _log.info("Runs of other source code are kept, but not reused: %d.", plans[0].runs_of_other_code)
        _log.info(
            "Runs to train or score: %d, on %s. Logs: %s", len(training), " ".join(devices), training[0].log.parent
        )
        with Workers(devices) as workers:
            for _ in _reported(workers, training, failures):
                for plan in plans:
                    with suppress(TadkitError):  # a table that is edited meanwhile must not stop the training
                        write_tables(plan)
        for plan in plans:
            write_tables(plan)
    if measuring:
        _measure(measuring, devices[0], failures)
    return failures


def _measure(chosen: Mapping[Plan, Sequence[PlannedRun]], device: str, failures: list[str]) -> None:
    """Timings compare only if they are taken together and alone: so all anew, on one device, after the training."""
    distinct = {run.measurement: run for runs in chosen.values() for run in runs}
    for plan in chosen:
        plan.measurements = {}
    with Workers([device]) as workers:
        for job, values in _reported(workers, [Measuring(run, _log_file(run)) for run in distinct.values()], failures):
            for plan, runs in chosen.items():
                if values is not None and any(run.measurement == job.run.measurement for run in runs):
                    plan.measurements[job.run.measurement] = values
                    plan.save_measurements()
                    write_tables(plan)


def _chosen(plan: Plan, variants: Sequence[str]) -> list[PlannedRun]:
    names = plan.study.with_baselines(variants or list(plan.study.baselines))
    return [run for run in plan.runs if run.trial.variant in names]


def _training_jobs(chosen: Mapping[Plan, Sequence[PlannedRun]]) -> list[Training]:
    missing: dict[Path, dict[Path, PlannedRun]] = defaultdict(dict)
    for plan, runs in chosen.items():
        for run in runs:
            if plan.trains and not run.scored:
                missing[run.training.folder].setdefault(run.scoring.folder, run)
    shared_weights = [list(runs.values()) for runs in missing.values()]
    return [Training(runs, _log_file(runs[0])) for runs in shared_weights]


def _log_file(run: PlannedRun) -> Path:
    folder = run.training.folder
    return folder.parents[1] / "logs" / f"{folder.name}.log"


def _check_data(runs: Sequence[PlannedRun]) -> None:
    """Open every data set, so that a fault in the last one shows now and not after hours."""
    distinct = {digest(settings(run.cfg, Affects.DATA | Affects.ROWS)): run for run in runs}
    for run in distinct.values():
        cfg = run.cfg
        try:
            VideoDataset(cfg, cfg.train_split, training=True)
            check_dataset(VideoDataset(cfg, cfg.val_split, training=False))
        except TadkitError as error:
            raise TadkitError(f"{run.trial.variant} on {run.trial.dataset}: {error}") from None


def _devices(names: Sequence[str]) -> list[str]:
    if names and set(names) == {"cpu"}:
        return list(names)
    from ..ops.devices import choose_device, default_devices

    try:
        devices = [choose_device(name) for name in names] or default_devices()
    except TadkitError as error:
        raise TadkitError(f"--devices {error}") from None
    if len({device.type for device in devices}) > 1:
        raise TadkitError("--devices: runs on a CPU and on a GPU round differently, which spoils pairs. Give one kind.")
    return [str(device) for device in devices]


def _reported[J: Job](workers: Workers, jobs: Sequence[J], failures: list[str]) -> Iterator[tuple[J, Any]]:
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
