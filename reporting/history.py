"""The nights before a report."""

from typing import TYPE_CHECKING

import polars as pl

from ..compute.report import Report

if TYPE_CHECKING:
    from ..storage.store import Store

NIGHTS = 90

_NIGHT = {"report_id": pl.String, "as_of": pl.Date, "series": pl.String, "status": pl.String}


def load_history(store: "Store", report: Report) -> pl.DataFrame:
    """The monitor's earlier reports, oldest first: a row for each alert or quiet night."""
    entries = [
        entry
        for entry in (store.reports(report.monitor) if report.monitor else [])
        if entry.as_of and report.as_of and entry.as_of < report.as_of
        if entry.kind == report.kind and not entry.superseded
    ][: NIGHTS - 1]
    nights = pl.DataFrame({name: [getattr(entry, name) for entry in entries] for name in _NIGHT}, _NIGHT)
    columns = ["rule", "feature", "severity", "state"]
    alerts = store.history("alerts", report_ids=nights["report_id"].to_list(), columns=columns)
    return nights.join(alerts.select("report_id", *columns), on="report_id", how="left").sort("as_of")
