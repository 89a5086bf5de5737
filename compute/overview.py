"""A report at a glance: what every export opens with, and what a notebook shows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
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

_STATES = ("new", "worse", "ongoing", "acknowledged", "cleared")
_FEATURES_SHOWN = 10


@dataclass(frozen=True)
class Verdict:
    tone: str  # the report's status, or info where that would reassure without cause
    headline: str
    detail: str


@dataclass(frozen=True)
class Figure:
    name: str
    value: str
    note: str


def title(report: Report) -> str:
    return (report.monitor or "Drift report") + (f" on {report.as_of}" if report.as_of else "")


def verdict(report: Report) -> Verdict:
    """Whether anything is wrong, and since when. Data that could not be judged is never called healthy."""
    alerts = report.table("alerts")
    states = Counter(alerts["state"]) + Counter(cleared=len(report.metadata.get("cleared", ())))
    tally = ", ".join(f"{states[state]:,} {state}" for state in _STATES if states[state])
    live = alerts.filter(pl.col("state") != "acknowledged")
    if live.height:
        nouns = {"critical": "critical alert", "warning": "warning"}
        counts = Counter(live["severity"])
        headline = " and ".join(
            counted(counts[level], noun) for level, noun in nouns.items() if counts[level]
        )
        return Verdict(report.status, headline, f"{tally}.{_began(live)}")
    if doubt := not_judged(report):
        return Verdict("info", *doubt)
    if alerts.height:  # accepted, but not mended
        return Verdict("info", "No open alerts", f"{tally}.")
    calm = "No change is both large enough to matter and more than chance explains."
    return Verdict("ok", "No alerts", f"{tally}." if tally else calm)


def _began(alerts: pl.DataFrame) -> str:
    days = alerts["since"].drop_nulls().unique().sort()
    if days.is_empty():
        return ""
    # A change that fills the window has no known start.
    unseen = alerts["message"].str.contains(f"since {days[0]} or earlier", literal=True).any()
    first = f"{days[0]}{' or earlier' * unseen}"
    return f" Began on {first}." if len(days) == 1 else f" Began between {first} and {days[-1]}."


def not_judged(report: Report) -> tuple[str, str] | None:
    """Why having no open alert means little."""
    from .measures import FEWEST_TO_JUDGE  # late, since `driftline show` has no other need of NumPy

    rows = report.metadata.get("rows", {})
    if rows.get("benchmark") == 0:
        return "Not compared", "There is no benchmark, so this report only describes the data."
    if rows.get("current") == 0:
        return "No data arrived", "The window has no rows, so nothing was judged."
    if rows.get("benchmark", FEWEST_TO_JUDGE) < FEWEST_TO_JUDGE:
        return "The benchmark is too small", "So small a benchmark could hide any drift."
    if set(report.table("summary")["status"]) == {"too_few_rows"}:
        return "Too few rows to judge", "So few rows could hide any drift."
    return None


def age_caveat(report: Report) -> str | None:
    """The run's warning that the bad rate is lower only because the loans are younger, if it gave one."""
    return next((note for note in report.metadata.get("notes", ()) if "loans are younger" in note), None)


def narration_note(report: Report) -> str | None:
    reason = report.metadata.get("narration", {}).get("reason")
    return (
        f"The model's findings were not used, so these are the rule-based ones. {reason}" if reason else None
    )


def figures(report: Report) -> list[Figure]:
    """The few numbers that a reader wants before any table."""
    rows, summary = report.metadata.get("rows", {}), report.table("summary")
    flagged = summary.join(report.table("alerts"), on="feature", how="semi").height
    found = [
        Figure("Rows", format_value(rows.get("current")), _against(rows.get("benchmark") or None)),
        Figure("Features with alerts", f"{flagged:,}", f"of {summary.height:,} monitored"),
    ]
    labels, score = whole_window(report, "labels"), whole_window(report, "performance")
    if labels.get("approval_rate") is not None:
        found.append(_measure("Approval rate", labels, "approval_rate"))
    target = report.metadata.get("parameters", {}).get("columns", {}).get("target")
    if target or labels.get("bad_rate") is not None:
        bad_rate = _measure("Bad rate", labels, "bad_rate")
        found.append(
            replace(bad_rate, note="younger loans: not comparable") if age_caveat(report) else bad_rate
        )
    if score:
        found.append(_measure("Score's AUC", score, "auc"))
    if score.get("auc") is None and score.get("estimated_auc") is not None:
        estimate = format_value(score["estimated_auc"], digits=3)
        found.append(Figure("Estimated AUC", estimate, "cannot see a changed relationship"))
    return found


def whole_window(report: Report, table: str) -> dict[str, Any]:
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
    rows: list[Sequence[str]] = [("Feature", "Alert", "PSI", "Latest PSI", "Missing", "Benchmark missing")]
    for row in ranked_features(report).head(most).iter_rows(named=True):
        psi = (format_value(row[name], digits=3) for name in ("psi", "psi_latest"))
        missing = (format_value(row[name], rate=True) for name in ("missing_rate", "benchmark_missing_rate"))
        # A status of "ok" means only that the PSI could be computed, so it must not stand beside an alert.
        marks = (mark.replace("_", " ") for mark in (row["level"], row["status"]) if mark not in (None, "ok"))
        rows.append((row["feature"], ", ".join(marks), *psi, *missing))
    return rows


def notebook_html(report: Report) -> str:
    def tag(name: str, text: str) -> str:
        return f"<{name}>{escape(visible(text))}</{name}>"

    said = verdict(report)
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
        f'<div class="tex2jax_ignore mathjax_ignore">{tag("h3", f"{title(report)}: {said.headline}")}'
        f"{tag('p', said.detail)}{tag('p', facts)}<ul>{findings}</ul><table>{table}</table>{charts}</div>"
    )
