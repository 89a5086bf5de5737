"""Bins, counts, measures and alerts: from two samples to a `Report`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .acknowledgement import Acknowledgement
    from .api import monitor
    from .budget import ComputeBudget
    from .errors import BudgetExceeded, Cancelled, InputError
    from .report import Report

__all__ = [
    "Acknowledgement",
    "BudgetExceeded",
    "Cancelled",
    "ComputeBudget",
    "InputError",
    "Report",
    "monitor",
]

_HOMES = {
    "Acknowledgement": "acknowledgement",
    "BudgetExceeded": "errors",
    "Cancelled": "errors",
    "ComputeBudget": "budget",
    "InputError": "errors",
    "Report": "report",
    "monitor": "api",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that listing stored reports does not pay for NumPy and Dask.
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
