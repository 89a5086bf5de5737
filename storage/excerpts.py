"""Just the rows and columns of many reports that one question needs."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import polars as pl
import sqlalchemy as sa

from .conversations import audit
from .rows import read_rows, report_table
from .schema import reports

if TYPE_CHECKING:
    from .store import Store


def read_excerpt(
    store: "Store",
    name: str,
    report_ids: Collection[str],
    columns: Sequence[str],
    among: Mapping[str, Collection[Any]],
    *,
    only: tuple[str, Collection[tuple[str, Any]]] | None = None,
    limit: int | None = None,
) -> pl.DataFrame:
    """Rows whose columns are `among` some values. `only` is a column and its (report id, value) pairs."""
    table = report_table(name)
    query = sa.select(table.c.report_id, *(table.c[column] for column in columns)).where(
        table.c.report_id.in_(report_ids), *(table.c[column].in_(values) for column, values in among.items())
    )
    if only:
        # As one text, the pairs cost a look-up for each row and not a scan for each pair.
        pair = table.c.report_id + sa.cast(table.c[only[0]], sa.Text)
        query = query.where(pair.in_([f"{report_id}{value}" for report_id, value in only[1]]))
    with store.database.reading() as connection:
        return read_rows(connection, query.order_by(table.c.report_id, table.c.row_number).limit(limit))


def read_calendar(
    store: "Store", name: str, report_ids: Collection[str], columns: Sequence[str]
) -> pl.DataFrame:
    """The days or periods that each report holds. All features share them, so the first one's rows tell."""
    table = report_table(name)
    query = sa.select(table.c.report_id, *(table.c[column] for column in columns))
    if "segment" in table.c:
        query = query.where(table.c.segment == "all", table.c.period.not_in(["all", "latest"]))
    if "feature" in table.c:
        first = table.alias()
        query = query.where(
            first.c.report_id == table.c.report_id,
            first.c.row_number == 0,
            first.c.feature == table.c.feature,
        )
        table = first  # type: ignore[assignment]
    with store.database.reading() as connection:
        return read_rows(connection, query.where(table.c.report_id.in_(report_ids)))


def read_metadata(store: "Store", report_id: str) -> dict[str, Any]:
    with store.database.reading() as connection:
        return connection.scalar(sa.select(reports.c.metadata).filter_by(report_id=report_id)) or {}


def time_of_decision(store: "Store", decision: str, back: int) -> datetime | None:
    """When the audit got this decision for the `back`-th last time."""
    query = sa.select(audit.c.at).filter_by(decision=decision).order_by(audit.c.number.desc())
    with store.database.reading() as connection:
        found: datetime | None = connection.scalar(query.offset(back - 1).limit(1))
        return found
