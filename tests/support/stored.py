"""Small reports for tests of the store and of notifications."""

from datetime import date

from driftline.compute.report import Report, table_from_rows


def day(number):
    return date(2026, 8, number)


def alert(feature, severity="warning", *, rule="drift", state="new", value=0.15, **more):
    row = {"rule": rule, "feature": feature, "severity": severity, "state": state, "value": value}
    return row | {"threshold": 0.1, "since": day(1), "message": f"{feature or rule} moved."} | more


def report_on(number, *alerts, monitor="loans", **metadata):
    """A report for a day of August 2026."""
    tables = {
        "summary": table_from_rows("summary", [{"feature": "income", "psi": number / 100}]),
        "alerts": table_from_rows("alerts", alerts),
    }
    return Report(tables, metadata, monitor=monitor, as_of=day(number))
