"""Tools that find, load, explain and compare reports."""

from typing import Any, Literal

import polars as pl

from ...compute.report import Report
from ...compute.settings import Job
from ...compute.tables import TABLES
from ..datasets import snapshot_datasets
from ..dispatcher import Context
from ..registry import ROLES, ToolError, tool
from .digest import headline
from .pages import OfReport, Paged, check_name, find_report, fit, page, page_of

_STORED_PER_PAGE = 30
_LIMITS = [
    "A column of type rate is a fraction of one. Null means not computable, and status says why.",
    "Never add or average PSIs or rates across rows: period and segment 'all' hold the totals.",
    "Risk measures use rows with a known label only. Causes are associations, not proof.",
]


class Listing(Paged):
    monitor: str | None = None


class Loading(OfReport):
    snapshots: bool = True


class Description(OfReport):
    table: str | None = None


class Search(Paged, OfReport):
    query: str = ""


class Pair(Paged, OfReport):
    earlier_id: str
    measure: Literal["psi", "psi_latest", "missing_rate", "mean", "iv", "ks", "auc"] = "psi"


@tool(Listing, roles=ROLES)
def list_reports(arguments: Listing, context: Context) -> dict[str, Any]:
    """List the session's reports, then the stored ones, newest first."""
    session = context.session
    listed = [
        headline(report) | {"loaded": True}
        for report in session.reports.values()
        if arguments.monitor in (None, report.monitor)
    ]
    listed += [
        {key: getattr(entry, key) for key in ("report_id", "monitor", "as_of", "status")} | {"loaded": False}
        for entry in (session.store.reports(arguments.monitor) if session.has_store else ())
        if entry.report_id not in session.reports and not entry.superseded
    ]
    start = arguments.offset
    return page(context, {}, "reports", listed[start : start + _STORED_PER_PAGE], start, len(listed))


@tool(Loading, roles=ROLES)
def load_report(arguments: Loading, context: Context) -> dict[str, Any]:
    """Load a stored report by id, monitor name or "latest", and its snapshots as datasets."""
    session = context.session
    if not session.has_store:
        raise ToolError("There are no stored reports.")
    report = session.store.load(arguments.report_id)
    context.raise_if_cancelled()
    session.add_stored(report, snapshots=arguments.snapshots)
    return headline(report) | {
        "datasets": [name for name in snapshot_datasets(report) if name in session.datasets]
    }


@tool(Description, roles=ROLES)
def describe_report(arguments: Description, context: Context) -> dict[str, Any]:
    """A report's tables, parameters and limits; or, given a table, its columns' units and meanings."""
    report = find_report(arguments.report_id, context)
    if arguments.table is not None:
        check_name("table", arguments.table, report.tables.keys() & TABLES.keys())
        columns = TABLES[arguments.table].columns
        meanings = {name: f"{column.type}: {column.meaning}" for name, column in columns.items()}
        return {"report_id": report.id, "one_row_per": TABLES[arguments.table].row, "columns": meanings}
    metadata, job = report.metadata, Job.parse(report.metadata.get("parameters", {}))
    shown = (
        "window",
        "outcome_window",
        "benchmark_window",
        "rows",
        "score_kind",
        "model_version",
        "business_context",
    )
    roles = {
        "time",
        "target",
        "score",
        "weight",
        "amount",
        "decision",
        "segments",
        "maturity_days",
        "horizon_days",
    }
    return headline(report) | {
        "tables": {
            name: {"rows": table.height, "columns": table.columns} for name, table in report.tables.items()
        },
        "parameters": job.analysis.model_dump()
        | job.columns.model_dump(include=roles, exclude_defaults=True)
        | {"thresholds": job.alerts.model_dump(exclude={"features"})},
        **{key: metadata[key] for key in shown if metadata.get(key)},
        "limits": _LIMITS + fit(metadata.get("notes", []), context.max_chars // 8),
        "left_out": dict(fit(list(metadata.get("left_out", {}).items()), context.max_chars // 8)),
    }


@tool(Search, roles=ROLES)
def search_report_features(arguments: Search, context: Context) -> dict[str, Any]:
    """Find features by words in their name, description or source."""
    report = find_report(arguments.report_id, context)
    searched = ("feature", "description", "source")
    text = pl.concat_str(searched, separator=" ", ignore_nulls=True).str.to_lowercase()
    found = _summary(report).filter(
        True, *(text.str.contains(word, literal=True) for word in arguments.query.lower().split())
    )
    features = found.select(*searched, "kind", "status", "psi").to_dicts()
    return page_of(context, {"report_id": report.id}, "features", features, arguments.offset)


@tool(Pair, roles=ROLES)
def compare_reports(arguments: Pair, context: Context) -> dict[str, Any]:
    """What changed since an earlier report: alerts, and a measure by feature, largest change first."""
    later, earlier = (find_report(name, context) for name in (arguments.report_id, arguments.earlier_id))
    if later is earlier:
        raise ToolError("Both ids name the same report. To read one report, use get_report_context.")
    measure = pl.col(arguments.measure)
    features = (
        _summary(earlier)
        .select("feature", before=measure)
        .join(_summary(later).select("feature", after=measure), "feature", "full", coalesce=True)
        .with_columns(change=pl.col("after") - pl.col("before"))
        .sort(pl.col("change").abs(), "feature", descending=[True, False], nulls_last=True)
    )
    before, after = _severities(earlier), _severities(later)
    alerts = [
        {"rule": key[0], "feature": key[1], "before": before.get(key), "after": after.get(key)}
        for key in after | before
        if before.get(key) != after.get(key)
    ]
    baselines = {report.metadata.get("baseline", {}).get("id") for report in (earlier, later)}
    head = {
        "report_id": later.id,
        "earlier_id": earlier.id,
        "measure": arguments.measure,
        # PSIs against different benchmarks or bins do not measure the same thing.
        "same_baseline": len(baselines) == 1 and None not in baselines,
        "alerts_changed": len(alerts),
        "alerts": fit(alerts, context.max_chars // 3),
    }
    return page_of(context, head, "features", features.to_dicts(), arguments.offset)


def _summary(report: Report) -> pl.DataFrame:
    check_name("table", "summary", report.tables)
    return report.tables["summary"]


def _severities(report: Report) -> dict[tuple[str, str | None], str]:
    alerts = report.table("alerts").iter_rows(named=True)
    return {(alert["rule"], alert["feature"]): alert["severity"] for alert in alerts}
