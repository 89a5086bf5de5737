"""An alert across nights: new, worse, ongoing, acknowledged or cleared."""

from collections.abc import Sequence
from datetime import date, timedelta

from ..acknowledgement import Acknowledgement
from .evidence import LASTING, Candidate, Row

# A problem has worsened once its effect is this many times what it was.
_GROWTH = 1.5
_ONSET_DOUBT = timedelta(2)


def continue_from(alert: Candidate, before: Row) -> None:
    """An alert that goes on keeps its severity within the margin, and the onset that was first seen."""
    if before["severity"] == "critical" and alert.severity != "critical" and alert.nearly_critical:
        alert.severity = "critical"
    if not (alert.since and before["since"]) or alert.rule == "days_absent":
        return
    if _is_leaving(alert, before):
        alert.severity = max(alert.severity, before["severity"])  # "warning" sorts last
        if before["since"] < alert.since:
            alert.since = before["since"]
            alert.message += f" Earlier reports date it to {alert.since}."
    # The first night's onset rests on the fewest rows, so the second may still correct it.
    settled = before["state"] != "new"
    later = alert.since - before["since"]
    slid_out = alert.clipped and (later.days > 0 or (later.days < 0 and settled))
    if {alert.period, before["period"]} <= set(LASTING) and (slid_out or (settled and later > _ONSET_DOUBT)):
        alert.since = before["since"]
        alert.message += f" Earlier reports date it to {alert.since}."


def _is_leaving(alert: Candidate, before: Row) -> bool:
    """Whether it is a fault that was over, and whose days the window is sliding past."""
    return alert.clipped and not {alert.period, before["period"]} & set(LASTING)


def is_worse(alert: Candidate, severity: str, value: float | None) -> bool:
    if alert.severity != severity:
        return alert.severity == "critical"
    if alert.value is None or value is None:
        return False
    now, before = (each - (alert.benchmark_value or 0) for each in (alert.value, value))
    if alert.rule == "days_absent":
        return now > before
    if alert.rule == "data_stopped" and now - before < 7:
        return False  # each night of one outage would otherwise be news
    return now * before < 0 or abs(now) >= _GROWTH * abs(before) > 0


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
    if _is_leaving(alert, before):
        return "acknowledged" if covering else "ongoing"
    if is_worse(alert, before["severity"], before["value"]) or (
        covering and before["state"] == "acknowledged"
    ):
        return "worse"
    # A fault that had ended, or lasted one day, and now has a later onset has struck again.
    later = alert.since and before["since"] and alert.since > before["since"] + _ONSET_DOUBT
    again = later and before["period"] not in LASTING and not alert.clipped
    return "worse" if again else "ongoing"
