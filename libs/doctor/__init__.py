"""`tadkit doctor`: what this machine is, and whether each fast path gives the right result on it."""

import time
from collections import Counter
from collections.abc import Callable, Sequence

import torch

from ..errors import TadkitError, suggest
from ..ops.devices import choose_device, why_gpu_is_idle
from ..ops.nms.build import forget_failures
from .checks import CHECKS
from .machine import anonymous, describe
from .running import Check, Result, run_checks


def examine(device_name: str | None, names: Sequence[str], show: Callable[[str], None]) -> bool:
    """Show each line of the report as soon as it is known. Gives whether nothing failed."""
    checks, start = _named(names), time.monotonic()
    statuses: Counter[str] = Counter()

    def report(result: Result) -> None:
        statuses[result.status] += 1
        show(f"{result.status}  {result.name:<20}{result.seconds:5.1f} s  {anonymous(result.detail)}")

    try:
        device = choose_device(device_name)
        problem = why_gpu_is_idle() if device_name is None else None
    except TadkitError as error:  # the description of the machine is then what a bug report needs most
        device, problem, checks = torch.device("cpu"), str(error), []
    for key, value in describe(device).items():
        show(f"{key:<14}{anonymous(value)}")
    show("")
    if problem:
        report(Result("device", "FAIL", problem))
    forget_failures()
    for result in run_checks(checks, device):
        report(result)
    counts = f"{statuses['pass']} passed, {statuses['FAIL']} failed, {statuses['skip']} not applicable"
    show(f"\n{counts}, in {time.monotonic() - start:.0f} s.")
    return not statuses["FAIL"]


def _named(names: Sequence[str]) -> list[Check]:
    by_name = {check.name: check for check in CHECKS}
    for name in names:
        if name not in by_name:
            raise TadkitError(f"{name}: no such check.{suggest(name, by_name)} There are: {', '.join(by_name)}.")
    return [by_name[name] for name in names or by_name]
