"""An alert across nights: new, worse, ongoing, acknowledged or cleared."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import Any

from ..acknowledgement import Acknowledgement
from .evidence import Candidate

Row = Mapping[str, Any]

# A problem has worsened once its effect is this many times what it was.
_GROWTH = 1.5
_ONSET_DOUBT = timedelta(2)


def is_worse(alert: Candidate, severity: str, value: float | None) -> bool:
    if alert.severity != severity:
        return alert.severity == "critical"
    if alert.value is None or value is None:
        return False
    now, before = (each - (alert.benchmark_value or 0) for each in (alert.value, value))
    counts_days = alert.rule in ("data_stopped", "days_absent")
    # On a plain count, each night of one outage would otherwise be news.
    return now * before < 0 or (
        abs(now) >= _GROWTH * abs(before) > 0 and not (counts_days and now - before < 7)
    )


def state_of(
    alert: Candidate, before: Row | None, accepted: Sequence[Acknowledgement], as_of: date | None
) -> str:
    covering = [
        each
        for each in accepted
        if (each.rule, each.feature) == (alert.rule, alert.feature) and (as_of is None or as_of <= each.until)
    ]
    if any(not is_worse(alert, each.severity, each.value) for each in covering):
        return "acknowledged"
    if before is None:
        return "new"
    if is_worse(alert, before["severity"], before["value"]) or (
        covering and before["state"] == "acknowledged"
    ):
        return "worse"
    # A fault that had ended, or lasted one day, and now has a later onset has struck again.
    was_over = before["period"] not in ("all", "latest")
    again = (
        was_over
        and alert.period != "all"
        and alert.since
        and before["since"]
        and alert.since > before["since"] + _ONSET_DOUBT
    )
    return "worse" if again else "ongoing"
