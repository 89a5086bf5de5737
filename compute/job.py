"""One job from start to finish: size it, fit, scan, and put the report together."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from importlib.metadata import PackageNotFoundError, version
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from .acknowledgement import Acknowledgement
from .alerts import conclude
from .arrays import Ints
from .baseline import Baseline, fit
from .budget import ComputeBudget
from .cache import Cache
from .dates import NO_DAY, to_date
from .engine import Engine
from .errors import InputError, suggest
from .estimate import group_size, input_size, result_size
from .findings import write_findings
from .graph import Context, Measured, batches, plan
from .outcomes import Outcome
from .periods import Span
from .report import Report, table_from_rows
from .sample import Sample
from .selection import candidate_features, named
from .settings import Columns, Job, Window
from .slices import Lanes, Slices
from .survey import Survey, survey, with_date_format
from .tables import TABLES
from .values import match_columns

_KEEPS_VALUES = ("missing_values", "special_values")


def run_job(
    current: Sample,
    benchmark: Sample | None,
    job: Job,
    *,
    engine: Engine | None = None,
    budget: ComputeBudget | None = None,
    cache_url: str | None = None,
    previous: pl.DataFrame | None = None,
    acknowledgements: Sequence[Acknowledgement] = (),
) -> Report:
    """Compare two samples or, with no benchmark, describe one. `previous` is the last report's alerts."""
    engine = engine or Engine()
    samples = [current] if benchmark is None else [current, benchmark]
    reference = samples[-1]
    if not reference.rows:
        raise InputError("The benchmark has no rows." if benchmark else "The data has no rows.")
    job = _with_roles_found(job, current, reference)
    features, doubtful = candidate_features(reference.columns, job.columns)
    _check_features(features, {})
    estimate = _within(budget, input_size(samples, features))

    job = job.model_copy(update={"columns": with_date_format(job.columns, samples)})
    cacheable = all(piece.digest for sample in samples for piece in sample.pieces)
    cache = Cache(cache_url) if cache_url and cacheable else None
    surveys = survey(samples, job.columns, engine, cache)
    estimate |= _within(budget, group_size(surveys, job))
    slices = Slices.of(surveys[0].days, Lanes.of(surveys, job), job)
    estimate |= result_size(reference, features, slices, job, budget)

    baseline = fit(reference, features, doubtful, job, surveys[-1], engine, cache)
    _check_features([binning.feature for binning in baseline.binnings], baseline.left_out)
    earlier = [] if previous is None else previous.to_dicts()
    context = Context(
        job, slices, current.undated_rows, frozenset((a["rule"], a["feature"]) for a in earlier)
    )
    layouts = batches(baseline.binnings, job, max(_cells(each) for each in surveys))
    steps, entries = plan(samples, layouts, context, cache, engine.threads)
    measured: list[Measured] = engine.run("scan", steps)
    _check_declared_values(job.columns, measured[0].facts["outcomes"])

    tables = {
        name: pl.concat(
            [each.tables[name] for each in measured if name in each.tables] or [table_from_rows(name)]
        )
        for name in TABLES
    }
    verdict = conclude([each.evidence for each in measured], tables, job, earlier, acknowledgements)
    metadata = _metadata(job, samples, surveys, slices, baseline) | verdict.metadata
    entries += [entry for each in surveys for entry in each.entries]
    metadata |= {"estimate": estimate, "cache_entries": [baseline.entry, *entries] if cache else []}
    metadata |= next(
        (each.facts["score"] for each in measured if "score" in each.facts), {"score_kind": None}
    )
    report = Report(tables | verdict.tables, metadata, as_of=job.as_of)
    return replace(report, tables=report.tables | {"findings": write_findings(report)})


def _within(budget: ComputeBudget | None, sizes: dict[str, int]) -> dict[str, int]:
    if budget:
        budget.check(**sizes)
    return sizes


def _with_roles_found(job: Job, current: Sample, benchmark: Sample) -> Job:
    columns = job.columns
    for name in columns.roles:
        # A development sample may come without dates or labels; a name that neither sample has is a typo.
        if not benchmark.has(name) and not (name in (columns.time, columns.target) and current.has(name)):
            raise InputError(f"The benchmark has no column {name!r}.{suggest(name, benchmark.columns)}")
    if columns.time and current.rows and not current.has(columns.time):
        raise InputError(f"The current data has no time column {columns.time!r}.")
    if columns.bad_date and columns.time and not benchmark.has(columns.time):
        raise InputError(f"The benchmark has no column {columns.time!r}, which horizon_days is counted from.")
    if columns.score:  # the score is a feature too, and those are named as the benchmark spells them
        spelled = match_columns([columns.score], benchmark.columns)[columns.score]
        columns = columns.model_copy(update={"score": spelled})
    as_of = job.as_of or (datetime.now(ZoneInfo(columns.timezone)).date() if columns.ripening_days else None)
    return job.model_copy(update={"columns": columns, "as_of": as_of})


def _check_features(features: list[str], left_out: dict[str, str]) -> None:
    if not features:
        why = "; ".join(f"{name} ({reason})" for name, reason in left_out.items())
        raise InputError(f"No column is left to monitor{why and ': ' + why}. List the features.")


def _check_declared_values(columns: Columns, outcomes: list[int]) -> None:
    """A misspelt value would make every row good, or every row declined, and the report would look calm."""
    if columns.decision and Outcome.DECLINED in outcomes and min(outcomes) > Outcome.UNKNOWN:
        raise InputError(f"No row of {columns.decision!r} holds the approved_value {columns.approved_value}.")
    worded = any(isinstance(value, str) for value in columns.bad_value or [])
    if worded and not columns.bad_date and Outcome.GOOD in outcomes and Outcome.BAD not in outcomes:
        raise InputError(f"No row of {columns.target!r} holds the bad_value {columns.bad_value}.")


def _cells(survey: Survey) -> int:
    """About how many cells a sample has."""
    segments = [len(values) for values in survey.segments.values()] or [1]
    return sum(min(len(survey.rows_by_day) * each * 3, survey.rows_by_day.total()) for each in segments)


def _metadata(
    job: Job, samples: list[Sample], surveys: list[Survey], slices: Slices, baseline: Baseline
) -> dict[str, Any]:
    window, by_day = Span.of(job.window), surveys[0].rows_by_day
    judged = bool(job.outcome_window or job.columns.ripening_days)
    return {
        "parameters": _parameters(job, [binning.feature for binning in baseline.binnings]),
        "version": package_version(),
        "baseline": {"id": baseline.id, "bins": sum(binning.size for binning in baseline.binnings)},
        "window": _window(slices.days, job.window),
        "outcome_window": _window(slices.risk_days, Window()) if judged and len(slices.risk_days) else None,
        "benchmark_window": _window(surveys[1].days, Window()) if len(samples) > 1 else None,
        "rows": {
            "current": sum(rows for day, rows in by_day.items() if window.first <= day <= window.last),
            "benchmark": sum(sample.rows for sample in samples[1:]),
            "undated": samples[0].undated_rows + by_day[NO_DAY] if job.columns.time else 0,
        },
        "left_out": baseline.left_out,
    }


def package_version() -> str:
    try:
        return version("driftline")
    except PackageNotFoundError:  # run from a checkout that is not installed
        return "unknown"


def _window(days: Ints, declared: Window) -> dict[str, str | None]:
    start = declared.start or (to_date(days[0]) if len(days) else None)
    end = declared.end or (to_date(days[-1]) if len(days) else None)
    return {"start": start.isoformat() if start else None, "end": end.isoformat() if end else None}


def _parameters(job: Job, features: list[str]) -> dict[str, Any]:
    """The settings, less the values and edges of sensitive features."""
    parameters = job.model_dump(mode="json")
    sensitive = named(job.columns.sensitive, features)
    for pattern, settings in parameters["features"].items():
        if named([pattern], sensitive):
            settings |= {"cuts": None, "groups": None, "points": None}
    for key in _KEEPS_VALUES:
        if isinstance(declared := parameters["columns"][key], dict):
            declared |= {pattern: [] for pattern in declared if named([pattern], sensitive)}
    return parameters
