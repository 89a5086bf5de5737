"""The failures that are the caller's to mend, as opposed to faults in the program."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input or settings. The message names the cause and never quotes a cell of a feature."""


class BudgetExceeded(InputError):
    """The job is larger than its `ComputeBudget` allows."""


class Cancelled(Exception):
    """The caller stopped a scan."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing if none is near."""
    nearest = get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
