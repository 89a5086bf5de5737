"""Who accepted which alert, why and until when. Rows are only added, so they are also the audit trail."""

from dataclasses import asdict, fields
from datetime import date

import sqlalchemy as sa

from ..compute.acknowledgement import Acknowledgement
from ..compute.errors import InputError, suggest
from .schema import REPORT_TABLES, acknowledgements, now, reports


def record(
    connection: sa.Connection,
    report_id: str,
    name: str | None,
    rule: str | None,
    who: str,
    reason: str,
    until: date,
) -> list[Acknowledgement]:
    """Accept a report's alerts on one feature, or its whole-table alert of one rule, as they stand."""
    monitor, as_of = connection.execute(
        sa.select(*reports.c["monitor", "as_of"]).filter_by(report_id=report_id)
    ).one()
    if not who.strip() or not reason.strip():
        raise InputError("An acknowledgement needs a name and a reason.")
    if as_of is not None and until < as_of:
        raise InputError(
            f"The acknowledgement would end on {until}, before the newest report's date, {as_of}."
        )
    table = REPORT_TABLES["alerts"]
    query = sa.select(*table.c["rule", "feature", "severity", "value"]).filter_by(report_id=report_id)
    alerts = connection.execute(query.order_by(table.c.row_number)).all()
    of_rule = [alert for alert in alerts if rule in (None, alert.rule)]
    chosen = [alert for alert in of_rule if alert.feature == name] or [
        alert for alert in of_rule if alert.feature is None and alert.rule == name
    ]
    if not chosen:
        others = list(dict.fromkeys(alert.feature or alert.rule for alert in of_rule))
        hint = suggest(name or "", others) or (
            f" Open: {', '.join(map(repr, others[:10]))}." if others else ""
        )
        raise InputError(
            f"The newest report of {monitor!r} has no {rule or 'open'} alert for {name!r}.{hint}"
        )
    accepted = [Acknowledgement(**alert._asdict(), who=who, reason=reason, until=until) for alert in chosen]
    context = {"monitor": monitor, "as_of": as_of, "created_at": now()}
    connection.execute(acknowledgements.insert(), [asdict(one) | context for one in accepted])
    return accepted


def in_force(connection: sa.Connection, monitor: str, as_of: date) -> list[Acknowledgement]:
    """The last word on each alert, unless it has expired. None reaches back before the report it accepted."""
    columns = acknowledgements.c
    query = (
        sa.select(*(columns[field.name] for field in fields(Acknowledgement)))
        .where(columns.monitor == monitor, columns.as_of.is_(None) | (columns.as_of <= as_of))
        .order_by(columns.number)
    )
    last = {(row.rule, row.feature): Acknowledgement(*row) for row in connection.execute(query)}
    return [one for one in last.values() if as_of <= one.until]
