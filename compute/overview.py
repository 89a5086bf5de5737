"""A report at a glance: what every export opens with, and what a notebook shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import polars as pl

from .chart import bin_charts
from .legible import counted, format_value, visible
from .report import Report

ESTIMATE_CAVEAT = (
    "Estimates need no labels: they assume that each score still means what it meant in the benchmark, "
    "so they cannot see a changed relationship between score and outcome."
)
NOT_ASSESSED = {
    "unripe": "no row is old enough to have an outcome",
    "no_labels": "no row has a label",
    "no_rows": "there are no rows",
    "one_class": "the outcomes are all good or all bad",
    "too_few_rows": "too few rows have a label",
    "no_scores": "no labelled row has a score",
}
# How much attention an alert asks for. An acknowledged one has left the status, whatever its severity.
LEVELS = ("critical", "warning", "acknowledged")
LEVEL = pl.when(pl.col("state") == "acknowledged").then("state").otherwise("severity")

_FEATURES_SHOWN = 10


@dataclass(frozen=True)
class Figure:
    name: str
    value: str
    note: str


def title(report: Report) -> str:
    return (report.monitor or "Drift report") + (f" on {report.as_of}" if report.as_of else "")


def is_profile(report: Report) -> bool:
    """Whether the data was only described, so that having no alerts says nothing of its health."""
    return bool(report.metadata.get("rows", {}).get("benchmark") == 0)


def verdict(report: Report) -> tuple[str, str]:
    """Whether anything is wrong, and a sentence on since when."""
    if is_profile(report):
        return "Not compared", "There is no benchmark, so this report only describes the data."
    alerts = report.table("alerts")
    live = alerts.filter(pl.col("state") != "acknowledged")
    critical, warnings = (live.filter(severity=level).height for level in LEVELS[:2])
    counts = [counted(critical, "critical alert")] * bool(critical) + [counted(warnings, "warning")] * bool(
        warnings
    )
    said = []
    if len(days := live["since"].drop_nulls().unique().sort()):
        said.append(
            f"Since {days[0]}" + (f"; the most recent began on {days[-1]}." if len(days) > 1 else ".")
        )
    states = alerts["state"].to_list()
    changes = {state: states.count(state) for state in ("new", "worse", "ongoing", "acknowledged")}
    changes["cleared"] = len(report.metadata.get("cleared", ()))
    if tally := ", ".join(f"{number:,} {state}" for state, number in changes.items() if number):
        said.append(f"{tally}.")
    if alerts.is_empty():
        said.insert(0, "No change is both large enough to matter and more than chance explains.")
    return " and ".join(counts) or ("No open alerts" if states else "No alerts"), " ".join(said)


def figures(report: Report) -> list[Figure]:
    """The few numbers that a reader wants before any table."""
    rows, summary = report.metadata.get("rows", {}), report.table("summary")
    flagged = summary.join(report.table("alerts"), on="feature", how="semi").height
    found = [
        Figure("Rows", format_value(rows.get("current")), _against(rows.get("benchmark") or None)),
        Figure("Features with alerts", f"{flagged:,}", f"of {summary.height:,} monitored"),
    ]
    labels, score = _whole(report, "labels"), _whole(report, "performance")
    if labels.get("approval_rate") is not None:
        found.append(_measure("Approval rate", labels, "approval_rate"))
    if labels.get("bad_rate") is not None or report.metadata.get("parameters", {}).get("columns", {}).get(
        "target"
    ):
        found.append(_measure("Bad rate", labels, "bad_rate"))
    if score:
        found.append(_measure("Score's AUC", score, "auc"))
    if score.get("auc") is None and score.get("estimated_auc") is not None:
        estimate = format_value(score["estimated_auc"], digits=3)
        found.append(Figure("Estimated AUC", estimate, "cannot see a changed relationship"))
    return found


def _whole(report: Report, table: str) -> dict[str, Any]:
    return next(report.table(table).filter(period="all", segment="all").iter_rows(named=True), {})


def _measure(name: str, row: dict[str, Any], column: str) -> Figure:
    if row.get(column) is None:
        return Figure(name, "not assessed", NOT_ASSESSED.get(row.get("status", ""), ""))
    rate = column.endswith("rate")
    return Figure(
        name, format_value(row[column], rate=rate, digits=3), _against(row[f"benchmark_{column}"], rate)
    )


def _against(value: float | None, rate: bool = False) -> str:
    return "no benchmark" if value is None else f"benchmark {format_value(value, rate=rate, digits=3)}"


def ranked_features(report: Report) -> pl.DataFrame:
    """The summary with each feature's worst alert `level`: those with alerts first, then by PSI."""
    worst = report.table("alerts").group_by("feature").agg(level=LEVEL.cast(pl.Enum(LEVELS)).min())
    summary = report.table("summary").join(worst, on="feature", how="left")
    return summary.sort("level", "psi", "feature", descending=[False, True, False], nulls_last=True)


def feature_rows(report: Report, most: int) -> list[Sequence[str]]:
    """A heading and the first features, as text."""
    rows: list[Sequence[str]] = [
        ("Feature", "Alert", "Status", "PSI", "Latest PSI", "Missing", "Benchmark missing")
    ]
    for row in ranked_features(report).head(most).iter_rows(named=True):
        psi = (format_value(row[name], digits=3) for name in ("psi", "psi_latest"))
        missing = (format_value(row[name], rate=True) for name in ("missing_rate", "benchmark_missing_rate"))
        rows.append((row["feature"], row["level"] or "", row["status"], *psi, *missing))
    return rows


def notebook_html(report: Report) -> str:
    def tag(name: str, text: str) -> str:
        return f"<{name}>{escape(visible(text))}</{name}>"

    headline, detail = verdict(report)
    facts = " · ".join(f"{each.name}: {each.value} ({each.note})" for each in figures(report))
    findings = "".join(
        f"<li>{tag('b', f'{severity.capitalize()}: {heading}')}<br>{tag('span', text)}</li>"
        for severity, heading, text in report.table("findings").select("severity", "title", "text").rows()
    )
    rows = feature_rows(report, _FEATURES_SHOWN)
    table = "".join(
        f"<tr>{''.join(tag('td' if at else 'th', cell) for cell in row)}</tr>" for at, row in enumerate(rows)
    )
    first = report.table("bins").filter(pl.col("feature").is_in([row[0] for row in rows[1:2]]))
    charts = "".join(tag("h4", feature) + svg for feature, svg in bin_charts(first).items())
    # The classes keep a notebook from typesetting whatever stands between two dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">{tag("h3", f"{title(report)}: {headline}")}'
        f"{tag('p', detail)}{tag('p', facts)}<ul>{findings}</ul><table>{table}</table>{charts}</div>"
    )
