"""A report's most important rows, within a budget of characters."""

from collections import Counter
from typing import Any

import polars as pl
from pydantic import Field

from ...compute.report import Report
from ..dispatcher import Context, plain
from ..messages import to_json
from ..registry import ROLES, tool
from .pages import OfReport, find_report, fit

# In order of need: each table's columns, and the share of the room still free that it may take.
_SECTIONS = {
    "alerts": ("rule feature severity state since segment value message", 0.65),
    "causes": ("feature detail", 0.6),
    "performance": ("period auc benchmark_auc ks bad_rate expected_bad_rate", 0.4),
    "labels": ("period status observed bad_rate benchmark_bad_rate approval_rate", 0.4),
    "summary": ("feature status psi psi_latest missing_rate benchmark_missing_rate mean iv ks auc", 1.0),
}
_MOST_ROWS = 100


class Digest(OfReport):
    max_chars: int = Field(6000, ge=500)


@tool(Digest, roles=ROLES)
def get_report_context(arguments: Digest, context: Context) -> dict[str, Any]:
    """A report's digest: alerts, causes, performance and the features that moved most."""
    report, chars = find_report(arguments.report_id, context), min(arguments.max_chars, context.max_chars)
    return digest(report, chars, refs=context.agent.role == "scheduled")


def headline(report: Report) -> dict[str, Any]:
    names = {
        "report_id": report.id,
        "kind": report.kind,
        "monitor": report.monitor,
        "as_of": report.as_of,
        # A monitor's report has its snapshots' hashes here, which no tool takes.
        "dataset_id": None if "snapshots" in report.metadata else report.dataset_id,
        "benchmark_id": None if "snapshots" in report.metadata else report.benchmark_id,
        # A profile raises no alerts, which must not be read as "ok".
        "status": report.status if report.kind == "monitor" or report.benchmark_id else None,
    }
    return {key: value for key, value in names.items() if value is not None}


def digest(report: Report, chars: int, *, refs: bool = False) -> dict[str, Any]:
    """`rows_left_out` counts the rows that did not fit. With `refs`, each row says how to cite it."""
    sections = {name: _ranked(report, name) for name in _SECTIONS if name in report.tables}
    left_out = {name: rows.height for name, rows in sections.items() if rows.height}
    result = headline(report) | {"rows_left_out": left_out}
    if "alerts" in report.tables:
        result["alert_counts"] = Counter(report.tables["alerts"]["severity"])
    if report.metadata.get("notes"):
        result["notes"] = fit(report.metadata["notes"], chars // 10)
    for name, rows in sections.items():
        columns, share = _SECTIONS[name]
        room = chars - len(to_json(plain(result | {name: []})))
        candidates = [
            ({"ref": f"{name}[{row['index']}]"} if refs else {})
            | {column: _short(row[column]) for column in columns.split() if row.get(column) is not None}
            for row in rows.head(_MOST_ROWS).iter_rows(named=True)
        ]
        if shown := fit(candidates, int(room * share)):
            result[name] = shown
            left_out[name] -= len(shown)
    return result | {"rows_left_out": {name: rows for name, rows in left_out.items() if rows}}


def _ranked(report: Report, name: str) -> pl.DataFrame:
    rows = report.tables[name].with_row_index()
    if name == "summary":
        worst = pl.max_horizontal("psi", "psi_latest")
        return rows.sort(worst, "iv", descending=True, nulls_last=True, maintain_order=True)
    if name == "causes":
        # Alerts that share a cause repeat it, and which bins moved says less than why.
        distinct = rows.unique("detail", keep="first", maintain_order=True)
        return distinct.sort(pl.col("cause").is_in(["bins", "same_day"]), maintain_order=True)
    if name in ("performance", "labels"):
        return rows.filter(pl.col("period").is_in(["all", "latest"]), segment="all")
    return rows


def _short(value: Any) -> Any:
    """Five significant digits, and every digit before the point: the rest only costs tokens."""
    if isinstance(value, float):
        return float(f"{value:.5g}") if abs(value) < 1000 else round(value, 2)
    return value
