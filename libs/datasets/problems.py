"""Reporting many faults in one error."""

from collections.abc import Sequence

from ..errors import TadkitError


def refuse(problems: Sequence[str], limit: int | None = 20) -> None:
    """Raise one error that lists the problems, if there are any."""
    if len(problems) == 1:
        raise TadkitError(problems[0])
    if problems:
        lines = list(problems[:limit])
        if len(lines) < len(problems):
            lines.append(f"and {len(problems) - len(lines)} more; `tadkit check` lists them all.")
        raise TadkitError("\n  ".join([f"the data has {len(problems)} problems:", *lines]))
