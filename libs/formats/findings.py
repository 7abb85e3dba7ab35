"""Reporting many faults at once."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..errors import TadkitError, first_few


@dataclass
class Findings:
    """`problems` stop a run. `flaws` are of the kinds that real data has: they are counted, and the run goes on."""

    problems: list[str] = field(default_factory=list)
    flaws: list[str] = field(default_factory=list)

    def count(self, what: str, places: Sequence[str], effect: str = "") -> None:
        """Note a flaw, if it occurs. `places` has one name per occurrence."""
        if places:
            self.flaws.append(f"{what}: {len(places)} ({first_few(list(dict.fromkeys(places)), 3)}). {effect}".rstrip())


def refuse(problems: Sequence[str], limit: int | None = 20) -> None:
    """Raise one error that lists the problems, if there are any."""
    if len(problems) == 1:
        raise TadkitError(problems[0])
    if problems:
        lines = list(problems[:limit])
        if len(lines) < len(problems):
            lines.append(f"and {len(problems) - len(lines)} more; `tadkit check` lists them all.")
        raise TadkitError("\n  ".join([f"the data has {len(problems)} problems:", *lines]))
