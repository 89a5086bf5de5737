"""The data that a session may compute on: a frame in memory, or a stored report's snapshot."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from ..compute.errors import InputError, suggest
from ..compute.report import Report
from ..compute.settings import FeatureSettings, Job, Window, matches
from .messages import to_json

_LONGEST_DESCRIPTION = 1000


@dataclass(frozen=True)
class Dataset:
    job: Job  # the columns' roles, and the settings that a computation starts from
    group_columns: list[str]
    rows: int
    description: str = ""
    feature_metadata: dict[str, dict[str, Any]] = field(default_factory=dict)
    business_context: Any = None
    frame: Any = None  # never stored
    snapshot_id: str | None = None

    @property
    def features(self) -> list[str]:
        return self.job.columns.features or []

    @property
    def has_target(self) -> bool:
        """A frame may declare a target whose outcomes have not arrived."""
        target = self.job.columns.target
        return target is not None and (self.frame is None or target in self.frame.columns)


def frame_dataset(
    frame: Any,
    features: Sequence[str],
    target: str | None,
    group_columns: Sequence[str],
    time_col: str | None,
    description: str,
    missing_values: Any,
    feature_metadata: Mapping[str, Any],
    business_context: Any,
) -> Dataset:
    """A private copy of the declared columns of a Polars or pandas frame."""
    if not isinstance(frame, pl.DataFrame) and not hasattr(frame, "iloc"):
        raise InputError("The data must be a Polars or pandas DataFrame.")
    if isinstance(features, str) or isinstance(group_columns, str) or not len(features):
        raise InputError("features and group_columns must be lists of names, with at least one feature.")
    if not isinstance(description, str) or len(description) > _LONGEST_DESCRIPTION:
        raise InputError(f"The description must be text of at most {_LONGEST_DESCRIPTION:,} characters.")
    present = list(frame.columns)
    declared = [*features, *group_columns, *(name for name in (time_col, target) if name is not None)]
    for name in declared:
        if declared.count(name) > 1:
            raise InputError(f"Column {name!r} has two roles.")
        if present.count(name) > 1:
            raise InputError(f"The data has two columns called {name!r}.")
        if name not in present and name != target:  # current data may have no outcomes yet
            raise InputError(f"The data has no column {name!r}.{suggest(str(name), map(str, present))}")
    try:
        metadata, context = json.loads(
            to_json(
                [
                    {name: feature_metadata[name] for name in features if name in feature_metadata},
                    business_context,
                ]
            )
        )
    except (TypeError, ValueError):
        raise InputError("feature_metadata and business_context must hold JSON values only.") from None
    metadata = {
        name: known if isinstance(known, dict) else {"description": known} for name, known in metadata.items()
    }
    job = Job.parse(
        {
            "columns": {
                "features": list(features),
                "target": target,
                "time": time_col,
                "missing_values": [] if missing_values is None else missing_values,
            },
            "features": {
                name: {key: value for key, value in known.items() if key in FeatureSettings.model_fields}
                for name, known in metadata.items()
            },
        }
    )
    kept = frame[[name for name in declared if name in present]]
    kept = kept.clone() if isinstance(kept, pl.DataFrame) else kept.copy()
    return Dataset(job, list(group_columns), len(kept), description, metadata, context, kept)


def snapshot_datasets(report: Report) -> dict[str, Dataset]:
    """The current and benchmark samples that a stored report was computed from, by dataset id."""
    snapshots = report.metadata.get("snapshots")
    if not snapshots:
        return {}
    job = Job.parse(report.metadata["parameters"])
    summary = report.tables["summary"]
    features = [name for name in summary["feature"] if not _has_withheld_values(name, job)]
    job = job.model_copy(update={"columns": job.columns.model_copy(update={"features": features})})
    # The windows are the current sample's, and would leave no row of the benchmark.
    jobs = {"current": job, "benchmark": job.model_copy(update={"window": Window(), "outcome_window": None})}
    # A snapshot holds declared columns only. Its categories show in the report, so they may be groups.
    categorical = [
        name
        for name in summary.filter(kind="categorical")["feature"]
        if name not in job.columns.roles
        and not any(matches(name, hidden) for hidden in job.columns.sensitive)
    ]
    return {
        f"{report.id}_{sample}": Dataset(
            jobs[sample],
            [*job.columns.segments, *categorical],
            snapshots[sample]["rows"],
            f"The {sample} sample of report {report.id}",
            snapshot_id=snapshots[sample]["id"],
        )
        for sample in jobs
    }


def _has_withheld_values(name: str, job: Job) -> bool:
    """A report empties a sensitive feature's lists of values. Without them its figures would be wrong."""
    return any(
        matches(name, pattern) and not values
        for declared in (job.columns.missing_values, job.columns.special_values)
        if isinstance(declared, dict)
        for pattern, values in declared.items()
    )
