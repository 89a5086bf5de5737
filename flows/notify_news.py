"""What a channel has yet to hear, and the message that tells it.

A channel's memory, `told`, is JSON: the `alerts` that it knows to be open, each with the date that it was
last `announced`; the `as_of` and `series` of the last report; and the date of a run that `failed` since.
A report's own states are not enough: they compare it with the night before, which may have been a backfill,
a crash or a superseded run that nobody heard of.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import TYPE_CHECKING
from uuid import uuid4

from ..storage.outbox import Json

if TYPE_CHECKING:
    from ..compute.report import Report

_RANK = {"warning": 0, "critical": 1}
_FIELDS = ("rule", "feature", "severity", "segment", "since", "value", "threshold", "message")
_MOST_LINES = 30
_LONGEST_LINE = 500


def report_news(
    report: Report, worsenings: Sequence[tuple[date, str, str | None]], min_severity: str, told: Json
) -> tuple[Json | None, Json]:
    """The message that brings a channel up to date, if it needs one, and its memory afterwards.

    `worsenings` has the date, rule and feature of each alert that an earlier report marked as worse.
    """
    if _is_history(report.as_of, told.get("as_of")):
        return None, told
    series, today = report.metadata.get("series", ""), report.as_of and report.as_of.isoformat()
    known = {(alert["rule"], alert["feature"]): alert for alert in told.get("alerts", [])}
    ended: list[Json] = []
    if series != told.get("series", series):
        ended, known = _ended(known.values(), "rebaselined"), {}
    unheard = {(rule, feature) for day, rule, feature in worsenings if str(day) > (told.get("as_of") or "")}
    changes, still_open = [], []
    for row in report.tables["alerts"].iter_rows(named=True):
        alert = {name: row[name] for name in _FIELDS} | {"acknowledged": row["state"] == "acknowledged"}
        alert["since"] = row["since"] and row["since"].isoformat()
        before = known.pop((row["rule"], row["feature"]), None)
        wanted = not alert["acknowledged"] and _RANK[alert["severity"]] >= _RANK[min_severity]
        # Each rerun of a date says "worse" again, as it compares with the same night before.
        is_rerun = before is not None and before.get("announced") == today
        worsened = (row["state"] == "worse" and not is_rerun) or (row["rule"], row["feature"]) in unheard
        if wanted and (change := _change(alert, before, worsened)):
            changes.append(alert | {"change": change})
            still_open.append(alert | {"announced": today})
        elif before is not None:
            still_open.append(before | alert)
    changes += _ended(known.values(), "cleared") + ended
    after = {"alerts": still_open, "series": series, "as_of": today}
    return _report_message(report, changes) if changes else None, after


def _ended(alerts: Iterable[Json], change: str) -> list[Json]:
    return [{name: each[name] for name in (*_FIELDS, "acknowledged")} | {"change": change} for each in alerts]


def _is_history(as_of: date | None, last_told: str | None) -> bool:
    """Whether a report is older than the channel's news. A run dated in the future silences no real one."""
    if as_of is None or last_told is None:
        return False
    last, tomorrow = date.fromisoformat(last_told), date.today() + timedelta(days=1)
    return as_of < last and not as_of <= tomorrow < last


def _change(alert: Json, before: Json | None, worsened: bool) -> str | None:
    if before is None:
        return "new"
    if worsened or _RANK[alert["severity"]] > _RANK[before["severity"]]:
        return "worse"
    return "reopened" if before["acknowledged"] else None


def _report_message(report: Report, changes: list[Json]) -> Json:
    counts = ", ".join(f"{count} {change}" for change, count in Counter(c["change"] for c in changes).items())
    lines = [_describe(change) for change in changes[:_MOST_LINES]]
    if len(changes) > _MOST_LINES:
        lines.append(f"… and {len(changes) - _MOST_LINES} more.")
    lines += ["", f"The whole report: driftline show {report.id}"]
    message = _message(report.monitor, report.as_of, report.status, f"{report.status} ({counts})", lines)
    return message | {"report_id": report.id, "changes": changes}


def _describe(alert: Json) -> str:
    about = f"{alert['feature']}, {alert['rule']}" if alert["feature"] else alert["rule"]
    if alert["change"] == "cleared":
        return f"Cleared: {about}."
    if alert["change"] == "rebaselined":
        return f"Ended by a new benchmark or model version: {about}."
    since = f", since {alert['since']}" if alert["since"] else ""
    return f"{alert['change'].capitalize()}, {alert['severity']} ({about}{since}): {alert['message']}"


def failure_news(monitor: str, as_of: date, reason: str, told: Json) -> tuple[Json | None, Json]:
    """One message for a date, however often its run is tried."""
    if told.get("failed") == as_of.isoformat():
        return None, told
    lines = [f"Cause: {reason}", "", "Drift is not being checked until a run succeeds."]
    return _message(monitor, as_of, "failed", "the run failed", lines), told | {"failed": as_of.isoformat()}


def _message(monitor: str | None, as_of: date | None, status: str, headline: str, lines: list[str]) -> Json:
    return {
        "id": str(uuid4()),
        "monitor": monitor,
        "as_of": as_of and as_of.isoformat(),
        "status": status,
        "report_id": None,
        "subject": _one_line(f"Driftline: {monitor}, {as_of}: {headline}"),
        "body": "\n".join(map(_one_line, lines)),
        "changes": [],
    }


def _one_line(text: str) -> str:
    """Data's text cannot start a line or a header of its own, or carry control codes."""
    shown = "".join(character if character.isprintable() else " " for character in text[:_LONGEST_LINE])
    return shown + "…" * (len(text) > _LONGEST_LINE)
