"""Bins, counts, measures and alerts: from two samples to a `Report`."""

from typing import TYPE_CHECKING

from .lazy import exports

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

__getattr__ = exports(
    __name__,
    acknowledgement="Acknowledgement",
    api="monitor",
    budget="ComputeBudget",
    errors="BudgetExceeded Cancelled InputError",
    report="Report",
)
