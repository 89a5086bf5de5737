"""The store's tables as they are today. `migrations/` holds the steps that lead here."""

import re
from datetime import UTC, datetime

import sqlalchemy as sa

from ..compute.tables import TABLES, ColumnType

metadata = sa.MetaData()

# PostgreSQL's text cannot hold NUL. U+FDD0 is a code point that Unicode sets aside for internal use.
ESCAPES = {"\0": "\ufdd00", "\ufdd0": "\ufdd01"}
UNESCAPES = {escaped: character for character, escaped in ESCAPES.items()}


def escape(text: str) -> str:
    return text.translate(str.maketrans(ESCAPES))


class AnyText(sa.TypeDecorator[str]):
    """Text that may hold any character."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and escape(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and re.sub("|".join(UNESCAPES), lambda found: UNESCAPES[found[0]], value)


class UtcTime(sa.TypeDecorator[datetime]):
    """A zone-aware time, kept as plain UTC because SQLite has no zones."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def now() -> datetime:
    return datetime.now(UTC)


def _of_report() -> sa.Column[str]:
    return sa.Column(
        "report_id", sa.Text, sa.ForeignKey("reports.report_id", ondelete="CASCADE"), primary_key=True
    )


reports = sa.Table(
    "reports",
    metadata,
    sa.Column("report_id", sa.Text, primary_key=True),
    sa.Column("monitor", AnyText),
    sa.Column("as_of", sa.Date),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("series", AnyText, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("critical", sa.Integer, nullable=False),
    sa.Column("warning", sa.Integer, nullable=False),
    sa.Column("acknowledged", sa.Integer, nullable=False),
    sa.Column("superseded", sa.Boolean, nullable=False),
    sa.Column("created_at", UtcTime, nullable=False),
    # The order in which reports became current. Clocks of different machines would not give it.
    sa.Column("save_order", sa.BigInteger, nullable=False, index=True),
    sa.Column("run_key", AnyText, unique=True),
    sa.Column("dataset_id", AnyText),
    sa.Column("benchmark_id", AnyText),
    sa.Column("table_names", sa.JSON, nullable=False),
    sa.Column("metadata", sa.JSON, nullable=False),
    sa.Index("ix_reports_monitor", "monitor", "as_of"),
)

# By date first, so that a backfill does not displace last night's report.
NEWEST_FIRST = (reports.c.as_of.desc().nulls_last(), reports.c.save_order.desc())

stages = sa.Table(
    "stages",
    metadata,
    _of_report(),
    sa.Column("stage", sa.Text, primary_key=True),
    sa.Column("finished_at", UtcTime, nullable=False),
)

acknowledgements = sa.Table(
    "acknowledgements",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("monitor", AnyText, nullable=False, index=True),
    sa.Column("rule", sa.Text, nullable=False),
    sa.Column("feature", AnyText),
    sa.Column("severity", sa.Text, nullable=False),
    sa.Column("value", sa.Double),
    sa.Column("who", AnyText, nullable=False),
    sa.Column("reason", AnyText, nullable=False),
    sa.Column("as_of", sa.Date),
    sa.Column("until", sa.Date, nullable=False),
    sa.Column("created_at", UtcTime, nullable=False),
)

outbox = sa.Table(
    "outbox",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("monitor", AnyText, nullable=False),
    sa.Column("channel", sa.Text, nullable=False),
    sa.Column("report_id", sa.Text),
    sa.Column("message", sa.JSON, nullable=False),
    sa.Column("created_at", UtcTime, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("last_error", AnyText),
    sa.Column("delivered_at", UtcTime),
    sa.Index("ix_outbox_monitor", "monitor", "channel"),
)

channels = sa.Table(
    "channels",
    metadata,
    sa.Column("monitor", AnyText, primary_key=True),
    sa.Column("channel", sa.Text, primary_key=True),
    sa.Column("told", sa.JSON, nullable=False),
)

_SQL_TYPES: dict[ColumnType, type[sa.types.TypeEngine]] = {  # type: ignore[type-arg]
    "text": AnyText,
    "integer": sa.BigInteger,
    "float": sa.Double,
    "rate": sa.Double,
    "date": sa.Date,
    "boolean": sa.Boolean,
}


def _report_table(name: str) -> sa.Table:
    table = sa.Table(
        name,
        metadata,
        # No foreign key: PostgreSQL would check it once for each row of a bulk save.
        sa.Column("report_id", sa.Text, primary_key=True),
        sa.Column("row_number", sa.Integer, primary_key=True),
        *(sa.Column(key, _SQL_TYPES[column.type]) for key, column in TABLES[name].columns.items()),
        sqlite_with_rowid=False,
    )
    if "feature" in table.c:
        # Unlike PostgreSQL's B-tree, SP-GiST takes names of any length.
        sa.Index(f"ix_{name}_feature", table.c.feature, postgresql_using="spgist")
    return table


REPORT_TABLES = {name: _report_table(name) for name in TABLES}
