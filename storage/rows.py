"""Report tables to and from SQL rows, in bulk."""

from collections.abc import Mapping
from contextlib import closing
from io import BytesIO
from typing import Any

import polars as pl
import sqlalchemy as sa

from ..compute.errors import InputError, suggest
from ..compute.report import schema
from .schema import ESCAPES, REPORT_TABLES, UNESCAPES, escape

_BATCH_ROWS = 50_000
_FETCH_ROWS = 2_000
_DTYPES: dict[type, pl.DataType] = {
    sa.Integer: pl.Int64(),
    sa.Double: pl.Float64(),
    sa.Date: pl.Date(),
    sa.Boolean: pl.Boolean(),
}


def report_table(name: str) -> sa.Table:
    if name not in REPORT_TABLES:
        raise InputError(f"There is no table {name!r}.{suggest(name, REPORT_TABLES)}")
    return REPORT_TABLES[name]


def write_rows(connection: sa.Connection, name: str, report_id: str, frame: pl.DataFrame) -> None:
    """Add one report's table, with its rows numbered in order. A column that it lacks is null."""
    table, types = report_table(name), schema(name)
    if unknown := [column for column in frame.columns if column not in types]:
        raise InputError(f"The store's table {name!r} has no column {unknown[0]!r}.")
    rows = (
        _replace(frame.cast({column: types[column] for column in frame.columns}), ESCAPES)
        .with_columns(pl.col(pl.Date).cast(pl.String))
        .with_row_index("row_number")
        .with_columns(report_id=pl.lit(report_id))
    )
    if frame.is_empty():
        return
    target = f"{table.name} ({', '.join(map(connection.dialect.identifier_preparer.quote, rows.columns))})"
    with closing(_cursor(connection)) as cursor:
        if connection.dialect.name == "sqlite":
            cursor.executemany(
                f"INSERT INTO {target} VALUES ({', '.join('?' * rows.width)})", rows.iter_rows()
            )
            return
        with cursor.copy(f"COPY {target} FROM STDIN (FORMAT csv)") as copy:
            for batch in rows.iter_slices(_BATCH_ROWS):
                copy.write(batch.write_csv(include_header=False, quote_style="non_numeric"))


def read_rows(connection: sa.Connection, query: sa.Select[Any]) -> pl.DataFrame:
    """A query's result as a typed frame, without SQLAlchemy's work on each cell."""
    types = {column.name: _dtype(column.type) for column in query.selected_columns}
    # Both ways give dates as ISO text, and booleans as 0 and 1.
    plain: dict[pl.DataType, pl.DataType] = {pl.Date(): pl.String(), pl.Boolean(): pl.Int64()}
    sent = {name: plain.get(dtype, dtype) for name, dtype in types.items()}
    read = _fetch if connection.dialect.name == "sqlite" else _copy_out
    dates = pl.col([name for name in types if types[name] == pl.Date]).str.to_date("%Y-%m-%d")
    return _replace(read(connection, query, sent).with_columns(dates).cast(pl.Schema(types)), UNESCAPES)


def _fetch(connection: sa.Connection, query: sa.Select[Any], types: dict[str, pl.DataType]) -> pl.DataFrame:
    batches = [pl.DataFrame(schema=types)]
    with connection.execute(query) as result:
        while rows := result.cursor.fetchmany(_FETCH_ROWS):
            batches.append(pl.DataFrame(rows, schema=types, orient="row"))
    return pl.concat(batches, rechunk=True)


def _copy_out(
    connection: sa.Connection, query: sa.Select[Any], types: dict[str, pl.DataType]
) -> pl.DataFrame:
    columns = (
        sa.cast(c, sa.Integer) if isinstance(c.type, sa.Boolean) else c for c in query.selected_columns
    )
    # COPY takes no parameters of its own: the driver quotes them into the statement.
    select = query.with_only_columns(*columns).compile(
        connection, compile_kwargs={"render_postcompile": True}
    )
    values = {
        name: escape(value) if isinstance(value, str) else value for name, value in select.params.items()
    }
    connection.exec_driver_sql("SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 3")
    text = BytesIO()
    with (
        closing(_cursor(connection)) as cursor,
        cursor.copy(f"COPY ({select}) TO STDOUT (FORMAT csv, HEADER)", values) as copy,
    ):
        text.writelines(copy)
    return pl.read_csv(text.getvalue(), schema=types)


def _cursor(connection: sa.Connection) -> Any:
    return connection.connection.cursor()


def _dtype(sql_type: object) -> pl.DataType:
    return next((dtype for kind, dtype in _DTYPES.items() if isinstance(sql_type, kind)), pl.String())


def _replace(frame: pl.DataFrame, replacements: Mapping[str, str]) -> pl.DataFrame:
    return frame.with_columns(pl.col(pl.String).str.replace_many(replacements))
