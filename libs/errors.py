"""The one exception that users are meant to see."""

import difflib
from collections.abc import Iterable, Sequence


class TadkitError(Exception):
    """Bad input or a failed run. The message names the file, the cause and the remedy; no traceback is shown."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to `word`, with a leading space; empty if none is near."""
    nearest = difflib.get_close_matches(word, list(choices), n=1, cutoff=0.5)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def first_few(names: Sequence[str], limit: int = 5) -> str:
    """The first few names, and how many more there are."""
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def error_summary(error: Exception) -> str:
    """The most telling line of a compiler's or a check's complaint."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return next((line for line in lines if "error:" in line or "not found" in line), lines[0]).strip()[:200]
