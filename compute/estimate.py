"""A job's size, from metadata and the role and category columns alone."""

from collections.abc import Sequence

import numpy as np

from .arrays import is_number_type
from .baseline import category_tally
from .binning import Binning
from .budget import ComputeBudget
from .errors import BudgetExceeded
from .periods import period_numbers
from .sample import Sample, read
from .selection import named
from .settings import Job, values_for
from .slices import Slices
from .survey import Survey
from .tables import TABLES

# No more than one alert is raised for each of a feature's kinds of problem, or for each rule on the table.
_ALERTS_PER_FEATURE, _TABLE_ALERTS, _CAUSES_PER_ALERT = 5, 16, 4


def input_size(samples: Sequence[Sample], features: Sequence[str]) -> dict[str, int]:
    return {
        "features": len(features),
        "current_rows": samples[0].rows,
        "benchmark_rows": sum(sample.rows for sample in samples[1:]),
        "input_cells": sum(sample.rows for sample in samples) * len(features),
    }


def group_size(surveys: Sequence[Survey], job: Job) -> dict[str, int]:
    periods = sum(len(np.unique(period_numbers(survey.days, job.analysis.grain))) for survey in surveys)
    segments = sum(len(values) for survey in surveys for values in survey.segments.values())
    days = np.unique(np.concatenate([survey.days for survey in surveys]))
    return {"groups": periods + segments, "time_windows": len(days)}


def result_size(
    benchmark: Sample, features: Sequence[str], slices: Slices, job: Job, budget: ComputeBudget | None
) -> dict[str, int]:
    """An upper bound. Categories are only counted if assuming the most of them would break the budget."""
    size = _result_size(benchmark, features, slices, job, count_categories=False)
    if budget:
        try:
            budget.check(**size)
        except BudgetExceeded:
            size = _result_size(benchmark, features, slices, job, count_categories=True)
            budget.check(**size)
    return size


def _result_size(
    benchmark: Sample, features: Sequence[str], slices: Slices, job: Job, count_categories: bool
) -> dict[str, int]:
    categorical = set(named(job.columns.categorical, features))
    bins = {name: _bins(benchmark, name, name in categorical, job, count_categories) for name in features}
    alerts = _ALERTS_PER_FEATURE * len(features) + _TABLE_ALERTS + 3 * len(job.columns.segments)
    score = bins[job.columns.score][1] if job.columns.score in bins else 0
    rows = {
        "summary": len(features),
        "trend": len(features) * slices.reported,
        "bins": sum(held for _, held in bins.values()) * (slices.reported + len(slices.lanes.names)),
        "daily": len(features) * len(slices.days),
        "labels": slices.reported,
        "performance": slices.reported * bool(score),
        "calibration": slices.reported * score,
        "alerts": alerts,
        "causes": alerts * _CAUSES_PER_ALERT,
        "findings": alerts,
    }
    return {
        "bins": max(asked for asked, _ in bins.values()),
        "estimated_rows": sum(rows.values()),
        "estimated_cells": sum(count * len(TABLES[name].columns) for name, count in rows.items()),
    }


def _bins(benchmark: Sample, name: str, categorical: bool, job: Job, count: bool) -> tuple[int, int]:
    """The ordinary bins that a feature asks for, and the most bins of any kind that it can get."""
    settings, analysis = job.feature(name), job.analysis
    extra = 2 + len(values_for(job.columns.special_values, name))
    if settings.cuts is not None or settings.groups is not None:
        asked = len(settings.groups) if settings.groups else len(settings.cuts or []) + 1
        return asked, asked + extra
    # Each frequent value adds two edges, which uniform bins do not make up for elsewhere.
    ranges = analysis.n_bins * (3 if analysis.method == "uniform" else 2)
    types = benchmark.types_of(name)
    if not categorical and types and all(is_number_type(kind) for kind in types):
        return analysis.n_bins, ranges + extra
    categories = analysis.max_categories
    if count:
        tally = category_tally(read(benchmark.pieces, [name]), Binning(name, "categorical"), None)
        categories, ranges = min(categories, len(tally)), min(ranges, 2 * len(tally) + 1)
    return max(categories, min(analysis.n_bins, ranges)), max(categories, ranges) + extra
