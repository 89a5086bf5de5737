"""Saved reports, and what people and runs record about them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import date, datetime, timedelta
from secrets import token_hex
from typing import TYPE_CHECKING, Any, Self

import sqlalchemy as sa

from ..compute.acknowledgement import Acknowledgement
from ..compute.errors import InputError, suggest
from . import acknowledgements
from .database import Database
from .schema import NEWEST_FIRST, now, reports, stages

# Polars is imported inside the methods that need it, so that listing reports stays quick.
if TYPE_CHECKING:
    import polars as pl

    from ..compute.report import Report
    from .retention import Pruned

_LAST_SAVED_FIRST = (reports.c.save_order.desc(), reports.c.created_at.desc())


@dataclass(frozen=True)
class ReportEntry:
    """A report without its tables. `critical` and `warning` count alerts that are not acknowledged."""

    report_id: str
    monitor: str | None
    as_of: date | None
    status: str
    created_at: datetime
    series: str
    superseded: bool
    kind: str
    critical: int
    warning: int
    acknowledged: int


class Store:
    """The SQL store at a URL: by default `DRIFTLINE_DB_URL`, or SQLite in the home."""

    def __init__(self, url: str | None = None) -> None:
        self.database = Database(url)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    def save(self, report: Report, *, run_key: str | None = None, series: str = "") -> str:
        """Store a report whole, as the current one for its monitor and date, and set its `id`.

        If a report with this `run_key` is stored already, that one becomes current and its id is returned.
        """
        from .rows import write_rows

        with self.database.writing(f"reports of {report.monitor}") as connection:
            same_run = sa.select(reports.c.report_id).where(reports.c.run_key == run_key)
            report_id: str | None = connection.scalar(same_run) if run_key else None
            if report_id is None:
                report_id = token_hex(6)
                keys = {"report_id": report_id, "run_key": run_key or None, "series": series}
                connection.execute(reports.insert(), _heading(report) | keys)
                for name, frame in report.tables.items():
                    write_rows(connection, name, report_id, frame)
            _make_current(connection, report_id, report)
        report.id = report_id
        return report_id

    def find(self, run_key: str) -> str | None:
        """The current report with this key. A superseded one is not found: `save` brings it back."""
        return self._first(reports.c.run_key == run_key, ~reports.c.superseded)

    def previous(self, monitor: str, as_of: date, series: str | None = None) -> str | None:
        """The monitor's newest report for an earlier date, in one series or in any."""
        in_series = sa.true() if series is None else reports.c.series == series
        return self._first(
            reports.c.monitor == monitor, reports.c.as_of < as_of, ~reports.c.superseded, in_series
        )

    def _first(self, *conditions: sa.ColumnElement[bool]) -> str | None:
        with self.database.reading() as connection:
            return _newest(connection, *conditions)

    def resolve(self, ref: str) -> str:
        """The id meant by an id, a monitor's name (its newest report), `latest` or an id's unique prefix."""
        with self.database.reading() as connection:
            return _resolve(connection, ref)

    def load(self, ref: str, tables: Sequence[str] | None = None) -> Report:
        """A report as it was saved: all its tables, or those of `tables` that it has."""
        from ..compute.report import Report
        from .rows import read_rows, report_table

        with self.database.reading() as connection:
            report_id = _resolve(connection, ref)
            row = connection.execute(reports.select().where(reports.c.report_id == report_id)).one()
            frames = {}
            for table in map(report_table, row.table_names if tables is None else tables):
                if table.name in row.table_names:
                    query = sa.select(*list(table.c)[2:]).where(table.c.report_id == report_id)
                    frames[table.name] = read_rows(connection, query.order_by(table.c.row_number))
        return Report(
            frames,
            row.metadata,
            report_id,
            row.monitor,
            row.as_of,
            row.kind,
            row.dataset_id,
            row.benchmark_id,
        )

    def reports(self, monitor: str | None = None, limit: int | None = None) -> list[ReportEntry]:
        """Reports, newest first: one monitor's by their date, or everyone's in the order of saving."""
        query = sa.select(*(reports.c[field.name] for field in fields(ReportEntry))).limit(limit)
        if monitor is None:
            query = query.order_by(*_LAST_SAVED_FIRST)
        else:
            query = query.where(reports.c.monitor == monitor).order_by(*NEWEST_FIRST)
        with self.database.reading() as connection:
            return [ReportEntry(*row) for row in connection.execute(query)]

    def history(
        self,
        table: str,
        *,
        report_ids: Sequence[str] | None = None,
        monitor: str | None = None,
        columns: Sequence[str] | None = None,
    ) -> pl.DataFrame:
        """One table across reports, oldest first, superseded ones included and marked.

        `columns` may name `row_number`, the row's position in its report.
        """
        from .rows import read_rows, report_table

        rows = report_table(table)
        heading = reports.c["report_id", "monitor", "as_of", "series", "superseded"]
        names = [name for name in columns or rows.c.keys()[2:] if name not in heading]
        for name in names:
            if name not in rows.c:
                raise InputError(f"The table {table!r} has no column {name!r}.{suggest(name, rows.c.keys())}")
        query = (
            sa.select(*heading, *(rows.c[name] for name in names))
            .join_from(reports, rows, rows.c.report_id == reports.c.report_id)
            .order_by(reports.c.as_of.nulls_first(), *reports.c["save_order", "report_id"], rows.c.row_number)
        )
        if report_ids is not None:
            query = query.where(reports.c.report_id.in_(report_ids))
        if monitor is not None:
            query = query.where(reports.c.monitor == monitor)
        with self.database.reading() as connection:
            return read_rows(connection, query)

    def replace_findings(
        self, report_id: str, findings: pl.DataFrame, metadata_updates: Mapping[str, Any] | None = None
    ) -> None:
        """Swap a report's narrative and add to its metadata, in one transaction."""
        from .rows import report_table, write_rows

        table, this = report_table("findings"), reports.c.report_id == report_id
        with self.database.writing(f"report {report_id}") as connection:
            row = connection.execute(reports.select().where(this)).first()
            if row is None:
                raise InputError(f"There is no report {report_id!r}.")
            connection.execute(table.delete().where(table.c.report_id == report_id))
            write_rows(connection, "findings", report_id, findings)
            names = list(dict.fromkeys([*row.table_names, "findings"]))
            metadata = {**row.metadata, **(metadata_updates or {})}
            connection.execute(reports.update().where(this).values(table_names=names, metadata=metadata))

    def finished_stages(self, report_id: str) -> set[str]:
        with self.database.reading() as connection:
            return set(connection.scalars(sa.select(stages.c.stage).where(stages.c.report_id == report_id)))

    def finish_stage(self, report_id: str, stage: str) -> None:
        """Record that a step after the save is done, so that a repeat of the run can skip it."""
        with self.database.writing(f"report {report_id}") as connection:
            if _newest(connection, reports.c.report_id == report_id):  # it may have been pruned meanwhile
                connection.execute(stages.delete().filter_by(report_id=report_id, stage=stage))
                connection.execute(
                    stages.insert().values(report_id=report_id, stage=stage, finished_at=now())
                )

    def acknowledge(
        self,
        monitor: str,
        feature: str | None,
        *,
        who: str,
        reason: str,
        until: date,
        rule: str | None = None,
    ) -> list[Acknowledgement]:
        """Accept a feature's alerts in the monitor's newest report. A whole-table alert goes by its rule."""
        with self.database.writing(f"reports of {monitor}") as connection:
            report_id = _newest_of(connection, monitor)
            if report_id is None:
                raise InputError(
                    f"The monitor {monitor!r} has no report.{_near_monitor(connection, monitor)}"
                )
            return acknowledgements.record(connection, report_id, feature, rule, who, reason, until)

    def acknowledgements(self, monitor: str, as_of: date) -> list[Acknowledgement]:
        """Those in force on a run's date."""
        with self.database.reading() as connection:
            return acknowledgements.in_force(connection, monitor, as_of)

    def prune(self, older_than: timedelta, *, delete: bool) -> Pruned:
        """What was stored longer ago than this and is no longer needed. It is removed only with `delete`."""
        from .retention import prune

        if not timedelta(0) <= older_than <= timedelta(days=365_000):
            raise InputError("The age must be between 0 and 365,000 days.")
        with self.database.writing() as connection:
            return prune(connection, now() - older_than, delete=delete)


def _heading(report: Report) -> dict[str, Any]:
    alerts = report.tables["alerts"].select("state", "severity").rows() if "alerts" in report.tables else []
    levels = [state if state == "acknowledged" else severity for state, severity in alerts]
    attributes = ("monitor", "as_of", "kind", "status", "dataset_id", "benchmark_id", "metadata")
    return {
        **{name: getattr(report, name) for name in attributes},
        **{level: levels.count(level) for level in ("critical", "warning", "acknowledged")},
        "table_names": list(report.tables),
        "created_at": now(),
        "superseded": False,
        "save_order": 0,
    }


def _make_current(connection: sa.Connection, report_id: str, report: Report) -> None:
    if report.monitor is not None and report.as_of is not None:
        rivals = reports.update().filter_by(monitor=report.monitor, as_of=report.as_of, kind=report.kind)
        connection.execute(rivals.values(superseded=True))
    last = connection.execute(sa.select(sa.func.max(reports.c.save_order))).scalar_one()
    connection.execute(
        reports.update().filter_by(report_id=report_id).values(superseded=False, save_order=last + 1)
    )


def _newest(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> str | None:
    query = sa.select(reports.c.report_id).where(*conditions).order_by(*NEWEST_FIRST).limit(1)
    found: str | None = connection.scalar(query)
    return found


def _newest_of(connection: sa.Connection, monitor: str) -> str | None:
    """A monitor's newest report. One dated in the future, by mistake, gives way to the next real run's."""
    own, tomorrow = reports.c.monitor == monitor, date.today() + timedelta(days=1)
    rivals = [_newest(connection, own), _newest(connection, own, reports.c.as_of <= tomorrow)]
    query = sa.select(reports.c.report_id).where(reports.c.report_id.in_(rivals)).order_by(*_LAST_SAVED_FIRST)
    found: str | None = connection.scalar(query)
    return found


def _resolve(connection: sa.Connection, ref: str) -> str:
    ids = sa.select(reports.c.report_id)
    if ref == "latest":
        found = connection.scalars(ids.order_by(*_LAST_SAVED_FIRST).limit(1)).all()
        if not found:
            raise InputError(
                "The store has no reports yet. Make one with `driftline run` or `driftline demo`."
            )
        return str(found[0])
    if newest := _newest_of(connection, ref):
        return newest
    found = (
        connection.scalars(ids.where(reports.c.report_id.startswith(ref)).limit(2)).all()
        if ref.isalnum()
        else []
    )
    if len(found) > 1:
        raise InputError(f"Several reports' ids start with {ref!r}: give more of the id.")
    if not found:
        raise InputError(f"There is no report or monitor {ref!r}.{_near_monitor(connection, ref)}")
    return str(found[0])


def _near_monitor(connection: sa.Connection, name: str) -> str:
    return suggest(name, filter(None, connection.scalars(sa.select(reports.c.monitor).distinct())))
