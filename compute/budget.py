"""Limits on a job's size, checked before the scan."""

from dataclasses import dataclass, fields
from typing import Self

from .errors import BudgetExceeded

_REMEDIES = {
    "max_features": ("features", "list fewer features"),
    "max_current_rows": ("current rows", "shorten the window"),
    "max_benchmark_rows": ("benchmark rows", "shorten the benchmark"),
    "max_input_cells": ("input cells (rows × features)", "list fewer features or shorten the window"),
    "max_groups": ("groups (periods and segments)", "use fewer or coarser segments, or a longer grain"),
    "max_time_windows": ("distinct days", "shorten the window"),
    "max_bins": ("bins for one feature", "lower n_bins or max_categories, or give fewer cuts"),
    "max_estimated_rows": ("result rows", "use fewer features, segments or bins, or a longer grain"),
    "max_estimated_cells": ("result cells", "use fewer features, segments or bins, or a longer grain"),
}


@dataclass(frozen=True)
class ComputeBudget:
    """The defaults suit interactive use; `batch()` suits nightly runs."""

    max_features: int = 200
    max_current_rows: int = 2_000_000
    max_benchmark_rows: int = 2_000_000
    max_input_cells: int = 40_000_000
    max_groups: int = 120
    max_time_windows: int = 366
    max_bins: int = 50
    max_estimated_rows: int = 500_000
    max_estimated_cells: int = 10_000_000

    def __post_init__(self) -> None:
        for limit in fields(self):
            value = getattr(self, limit.name)
            if isinstance(value, bool) or not isinstance(value, int) or value < 1:
                raise ValueError(f"{limit.name} must be a positive integer, not {value!r}")

    @classmethod
    def batch(cls) -> Self:
        return cls(
            max_features=5_000,
            max_current_rows=5_000_000_000,
            max_benchmark_rows=5_000_000_000,
            max_input_cells=10**12,
            max_groups=2_000,
            max_time_windows=10_000,
            max_bins=200,
            max_estimated_rows=20_000_000,
            max_estimated_cells=400_000_000,
        )

    def check(self, **sizes: int) -> None:
        """Refuse the first size, such as `features=300`, that is over its limit."""
        for name, size in sizes.items():
            limit = f"max_{name}"
            if size > getattr(self, limit):
                what, remedy = _REMEDIES[limit]
                raise BudgetExceeded(
                    f"The job has {size:,} {what}, over the budget's {limit} of {getattr(self, limit):,}: "
                    f"{remedy}, or raise {limit}."
                )
