"""Commands that read stored reports."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..compute.errors import InputError, suggest
from ..compute.legible import format_value
from ..compute.tables import TABLES
from .options import ReportReference
from .terminal import (
    SEVERITY_STYLES,
    JsonFlag,
    console,
    inert,
    print_json,
    print_table,
    say,
    sparkline,
)

if TYPE_CHECKING:
    from ..compute.report import Report

_OVERVIEW = ("findings", "alerts", "summary", "trend", "labels", "performance")
_FEATURES_SHOWN = 40
_PERIODS_SHOWN = 14


def reports(
    monitor: Annotated[str | None, typer.Option(metavar="NAME", help="Only this monitor's reports.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, max=10**9, help="Only the newest so many.")] = None,
    json: JsonFlag = False,
) -> None:
    """List stored reports, newest first."""
    from ..storage.store import Store

    with Store() as store:
        entries = [asdict(entry) for entry in store.reports(monitor, limit)]
    if json:
        print_json(entries)
    elif not entries:
        whose = f" for the monitor {monitor!r}" if monitor else ""
        say(f"No reports yet{whose}. Make one with `driftline run` or `driftline demo`.")
    else:
        shown = ("report_id", "monitor", "as_of", "status", "critical", "warning")
        print_table(
            [{key: row[key] for key in shown} | {"note": "superseded" * row["superseded"]} for row in entries]
        )


def show(
    report: ReportReference = "latest",
    table: Annotated[str | None, typer.Option(metavar="NAME", help=f"One of {', '.join(TABLES)}.")] = None,
    json: JsonFlag = False,
) -> None:
    """Print a report's findings, or one of its tables."""
    from ..storage.store import Store

    if table is not None and table not in TABLES:
        raise InputError(
            f"There is no table {table!r}.{suggest(table, TABLES)} There are: {', '.join(TABLES)}."
        )
    with Store() as store:
        loaded = store.load(report, [table] if table else _OVERVIEW)
    if table and json:
        print_json(_rows(loaded, table))
    elif table:
        rates = [name for name, column in TABLES[table].columns.items() if column.type == "rate"]
        print_table(_rows(loaded, table), rates=rates)
    elif json:
        heading = {"report_id": loaded.id, "monitor": loaded.monitor, "as_of": loaded.as_of}
        tables = {name: _rows(loaded, name) for name in ("findings", "alerts")}
        print_json(heading | {"status": loaded.status} | tables | {"metadata": loaded.metadata})
    else:
        print_report(loaded)


def export(
    report: ReportReference,
    out: Annotated[Path, typer.Argument(help="The file to write: .html, .xlsx or .md.")],
) -> None:
    """Write a report as a web page, an Excel workbook or Markdown."""
    from .. import reporting
    from ..storage.store import Store

    with Store() as store:
        loaded = store.load(report)
        history = reporting.load_history(store, loaded)
    say(f"Wrote {reporting.export(loaded, out, history=history)}")


def print_report(report: Report) -> None:
    """The verdict, the findings, and the features that moved most."""
    from ..compute.overview import narration_note

    say(f"{report.monitor or 'Report'} on {report.as_of}: {report.status}", SEVERITY_STYLES[report.status])
    for line in _facts(report):
        say(line, "dim")
    screen = console()
    for finding in _rows(report, "findings"):
        say()
        label = inert(f"{finding['severity'].upper()}  ", SEVERITY_STYLES.get(finding["severity"], ""))
        screen.print(label + inert(finding["title"], "bold"), soft_wrap=True)
        # A pipe gets each paragraph as one line, for grep.
        screen.print(inert(finding["text"]), width=100, soft_wrap=not screen.is_terminal)
    if note := narration_note(report):
        say(f"\n{note}", "dim")
    features = _features(report)
    say()
    print_table(features[:_FEATURES_SHOWN], rates=["missing", "was"])
    if len(features) > _FEATURES_SHOWN:
        say(f"…and {len(features) - _FEATURES_SHOWN} more: driftline show {report.id} --table summary", "dim")
    for column, reason in report.metadata.get("left_out", {}).items():
        say(f"Left out {column}: {reason}", "dim")


def _rows(report: Report, table: str) -> list[dict[str, Any]]:
    return report.table(table).to_dicts()


def _facts(report: Report) -> list[str]:
    from ..compute.overview import whole_window

    rows = report.metadata.get("rows", {})
    lines = [
        f"Report {report.id}: {format_value(rows.get('current'))} rows "
        f"against {format_value(rows.get('benchmark'))} in the benchmark"
    ]
    labels, score = whole_window(report, "labels"), whole_window(report, "performance")
    if labels.get("observed"):
        now, before = (format_value(labels[key], rate=True) for key in ("bad_rate", "benchmark_bad_rate"))
        lines.append(
            f"Outcomes: {format_value(labels['bad'])} bads in {labels['observed']:,} labelled rows, "
            f"{now} against {before}"
        )
    if score.get("auc") is not None:
        lines.append(
            f"The score's AUC: {format_value(score['auc'])} against {format_value(score['benchmark_auc'])}"
        )
    return lines


def _features(report: Report) -> list[dict[str, Any]]:
    """One row for each feature: those with alerts first, then by PSI."""
    from ..compute.overview import ranked_features

    trends: dict[str, list[float | None]] = {}
    if "trend" in report.tables:
        trend = report.tables["trend"].filter(segment="all").sort("period")
        trend = trend.filter(trend["row_count"] > 0)  # the outcomes' own, earlier periods have no PSI
        for feature, period, status, psi in trend.select("feature", "period", "status", "psi").rows():
            if period not in ("all", "latest"):
                trends.setdefault(feature, []).append(None if status == "too_few_rows" else psi)
    return [
        {"feature": row["feature"], "alert": row["level"] or "", "PSI": row["psi"]}
        | (
            {
                "latest": row["psi_latest"],
                "trend": sparkline(trends.get(row["feature"], [])[-_PERIODS_SHOWN:], least_top=0.25),
            }
            if trends
            else {}
        )
        | {"missing": row["missing_rate"], "was": row["benchmark_missing_rate"]}
        for row in ranked_features(report).iter_rows(named=True)
    ]
