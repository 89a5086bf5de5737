"""`monitor()`: a report from two tables, with no Prefect, store or model."""

from collections.abc import Mapping, Sequence
from datetime import date
from threading import Event
from typing import Any

import pyarrow as pa

from .acknowledgement import Acknowledgement
from .arrays import is_number_type
from .budget import ComputeBudget
from .engine import Engine
from .errors import InputError, suggest
from .job import run_job
from .report import Report
from .sample import Sample, as_sample
from .selection import named
from .settings import Analysis, Columns, Job


def monitor(
    current: Any,
    benchmark: Any,
    *,
    cuts: Mapping[str, Sequence[float]] | None = None,
    feature_settings: Mapping[str, Mapping[str, Any]] | None = None,
    alerts: Mapping[str, Any] | None = None,
    as_of: date | str | None = None,
    budget: ComputeBudget | None = None,
    previous: Report | None = None,
    acknowledgements: Sequence[Acknowledgement] = (),
    cancel: Event | None = None,
    **settings: Any,
) -> Report:
    """Compare `current` with `benchmark`: Polars, pandas or Arrow tables, or Parquet paths.

    `settings` are the keys of a monitor file's `[columns]` and `[analysis]`; `feature_settings` and
    `alerts` are its `[features]` and `[alerts]`. With `None` as the benchmark, `current` is only described.
    """
    known = [*Columns.model_fields, *Analysis.model_fields]
    for key in settings:
        if key not in known:
            raise InputError(f"monitor() has no setting {key!r}.{suggest(key, known)}")
    features = {name: dict(each) for name, each in (feature_settings or {}).items()}
    for name, edges in (cuts or {}).items():
        features.setdefault(name, {})["cuts"] = list(edges)
    given = {key: value for key, value in settings.items() if value is not None}
    job = Job.parse(
        {
            "columns": {key: value for key, value in given.items() if key in Columns.model_fields},
            "analysis": {key: value for key, value in given.items() if key in Analysis.model_fields},
            "features": features,
            "alerts": alerts or {},
            "as_of": as_of,
        }
    )
    samples = as_sample(current), None if benchmark is None else as_sample(benchmark)
    named([*job.features, *job.alerts.features], (samples[1] or samples[0]).columns, "feature settings")
    return run_job(
        *_with_flags_alike(*samples),
        job,
        engine=Engine(cancel=cancel),
        budget=budget,
        previous=previous.tables["alerts"] if previous else None,
        acknowledgements=acknowledgements,
    )


def _with_flags_alike(current: Sample, benchmark: Sample | None) -> tuple[Sample, Sample | None]:
    """Booleans that meet 0 and 1 are read as those: as categories or segments, they would be new values."""
    if benchmark is None:
        return current, None
    flags = {
        name for each in (current, benchmark) for name, kinds in each.types.items() if pa.bool_() in kinds
    }
    mixed = [
        name
        for name in flags
        if any(map(is_number_type, (current.types_of(name) | benchmark.types_of(name)) - {pa.bool_()}))
    ]
    return current.with_digits(mixed), benchmark.with_digits(mixed)
