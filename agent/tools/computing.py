"""Tools that describe the session's datasets and compute reports from them."""

import re
from typing import TYPE_CHECKING, Any

from pydantic import Field

from ...compute.errors import BudgetExceeded, InputError
from ...compute.settings import Grain, Job
from ..datasets import Dataset
from ..dispatcher import Context
from ..registry import ANALYSTS, Arguments, ToolError, tool
from .digest import digest
from .pages import Paged, check_name, fit, page_of

if TYPE_CHECKING:
    from ...compute.sample import Sample

_ROLES = (*ANALYSTS, "scheduled")
_DIGEST_CHARS = 4000
_LITERAL = re.compile(r"""(?<!\w)(['"])(?:\\.|[^\\])*?\1""")
_WITHOUT_OUTCOMES = dict.fromkeys(("target", "bad_value", "bad_date", "horizon_days", "maturity_days"))


class OfDataset(Paged):
    dataset_id: str


class Computation(Arguments):
    dataset_id: str
    benchmark_id: str | None = None
    features: list[str] | None = Field(None, min_length=1)
    group_col: str | None = None
    n_bins: int | None = Field(None, ge=2)
    grain: Grain | None = None


class Comparison(Computation):
    benchmark_id: str


@tool(Paged, roles=_ROLES)
def list_datasets(arguments: Paged, context: Context) -> dict[str, Any]:
    """List the datasets that can be computed on."""
    datasets = [
        {
            "dataset_id": name,
            "rows": data.rows,
            "features": len(data.features),
            "description": data.description,
        }
        for name, data in context.session.datasets.items()
    ]
    return page_of(context, {}, "datasets", datasets, arguments.offset)


@tool(OfDataset, roles=_ROLES)
def describe_dataset(arguments: OfDataset, context: Context) -> dict[str, Any]:
    """A dataset's features, target and the columns it may be grouped by."""
    dataset = _find(arguments.dataset_id, context)
    columns = dataset.job.columns
    head = {
        "dataset_id": arguments.dataset_id,
        "description": dataset.description,
        "rows": dataset.rows,
        "target": columns.target,
        "time_col": columns.time,
        "group_columns": dataset.group_columns,
        "missing_values": columns.missing_values,
        "business_context": dataset.business_context,
    }
    features = [
        dataset.job.feature(name).model_dump(include={"description", "source"}, exclude_none=True)
        | dataset.feature_metadata.get(name, {})
        | {"name": name}
        for name in dataset.features
    ]
    return page_of(context, head, "features", features, arguments.offset)


@tool(Computation, roles=_ROLES)
def profile_data(arguments: Computation, context: Context) -> dict[str, Any]:
    """Compute missing rate, mean, std, min and max (table trend), and PSI given a benchmark."""
    return _compute("profile", arguments, context)


@tool(Computation, roles=_ROLES)
def evaluate_risk(arguments: Computation, context: Context) -> dict[str, Any]:
    """Compute IV, KS, AUC and bad rates by bin. Needs a target."""
    return _compute("risk", arguments, context)


@tool(Comparison, roles=_ROLES)
def monitor_data(arguments: Comparison, context: Context) -> dict[str, Any]:
    """Compute drift, alerts and their causes against a benchmark."""
    return _compute("monitor", arguments, context)


def _find(dataset_id: str, context: Context) -> Dataset:
    check_name("dataset", dataset_id, context.session.datasets)
    return context.session.datasets[dataset_id]


def _compute(kind: str, arguments: Computation, context: Context) -> dict[str, Any]:
    from ...compute.engine import Engine
    from ...compute.job import run_job

    current = _find(arguments.dataset_id, context)
    benchmark = None if arguments.benchmark_id is None else _find(arguments.benchmark_id, context)
    job = _job(kind, arguments, current, benchmark)
    try:
        report = run_job(
            _sample(current),
            _sample(benchmark) if benchmark else None,
            job,
            engine=Engine(cancel=context.cancel),
            budget=context.agent.compute_budget,
        )
    except BudgetExceeded:
        raise
    except InputError as error:
        raise ToolError(_without_values(str(error), job), "COMPUTATION_FAILED") from None
    report.kind, report.dataset_id, report.benchmark_id = kind, arguments.dataset_id, arguments.benchmark_id
    if current.business_context is not None:
        report.metadata["business_context"] = current.business_context
    context.raise_if_cancelled()
    context.session.add_report(report)
    summary = digest(report, min(context.max_chars, _DIGEST_CHARS))
    return summary if fit([summary], context.max_chars) else {"report_id": report.id}


def _job(kind: str, arguments: Computation, current: Dataset, benchmark: Dataset | None) -> Job:
    """The dataset's own settings, narrowed to what the call asks for and both datasets declare."""
    settings = current.job.model_dump(exclude_unset=True)
    columns, group = settings["columns"], arguments.group_col
    features = list(dict.fromkeys(arguments.features or [name for name in current.features if name != group]))
    for dataset in filter(None, (current, benchmark)):
        declared = set(dataset.features)
        for name in set(features) - declared:
            check_name("feature for these datasets", name, dataset.features)
    if group is not None:
        check_name("group_col", group, current.group_columns)
    columns |= {"features": features, "segments": [] if group is None else [group]}
    if benchmark:
        theirs = benchmark.job.columns
        for name, known in benchmark.job.model_dump(exclude_unset=True).get("features", {}).items():
            own = settings.setdefault("features", {})
            own[name] = known | own.get(name, {})
        columns["target"] = columns.get("target") or theirs.target
        if theirs.target not in (None, columns["target"]):
            raise ToolError("The two datasets declare different targets.")
        if current.job.columns.missing_values != theirs.missing_values:
            if current.job.columns.missing_values and theirs.missing_values:
                raise ToolError("The two datasets declare different missing_values.")
            columns["missing_values"] = columns.get("missing_values") or theirs.missing_values
    if not any(dataset.has_target for dataset in filter(None, (current, benchmark))):
        columns["target"] = None
    if kind == "profile":
        columns |= _WITHOUT_OUTCOMES
    elif kind == "risk" and not (columns.get("target") or columns.get("bad_date")):
        raise ToolError("The dataset has no target: use profile_data.")
    if arguments.grain and not columns.get("time"):
        raise ToolError("grain needs a dataset with a time column.")
    chosen = arguments.model_dump(include={"n_bins", "grain"}, exclude_none=True)
    return Job.parse(settings | {"analysis": settings.get("analysis", {}) | chosen})


def _without_values(message: str, job: Job) -> str:
    """A message for a person may quote a label from the data. The model is shown column names only."""
    names = {repr(name) for name in [*job.columns.roles, *(job.columns.features or ())]}
    return _LITERAL.sub(lambda quoted: quoted[0] if quoted[0] in names else "…", message)


def _sample(dataset: Dataset) -> "Sample":
    from ...compute.sample import as_sample
    from ...storage.snapshots import Snapshots

    if dataset.snapshot_id is None:
        return as_sample(dataset.frame)
    return Snapshots().open(dataset.snapshot_id).sample()
