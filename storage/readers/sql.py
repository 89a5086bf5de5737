"""A database table or query, streamed with the columns and the window pushed down."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from ...compute.dates import to_date
from ...compute.errors import InputError
from ...compute.values import fits
from ..environment import scrub
from ..sources import Location
from .reader import DayRanges

_FETCH_CELLS = 500_000  # each is a Python object until its batch is converted
_OPEN_END = 100_000  # days from 1970, past any date in a loan book
# PostgreSQL's types that come in half the time in binary. A `real` would gain digits; a `numeric` is slower.
_BINARY = {"bool", "int2", "int4", "int8", "float8", "text", "varchar", "date", "timestamp", "timestamptz"}


class Query:
    version = None

    def __init__(self, location: Location) -> None:
        self.name, self._variable = location.place, location.url_env or ""
        self._engine = _engine(self._variable)
        self._examples: dict[str, object] = {}
        self._rows: sa.FromClause
        if location.table:
            schema, _, table = location.table.rpartition(".")
            self._rows = sa.table(table, schema=schema or None)
        else:
            # A colon would start a parameter, and the last line may be a comment.
            query = (location.query or "").strip().rstrip(";").replace(":", r"\:") + "\n"
            self._rows = sa.text(query).columns().subquery("source")

    @property
    def columns(self) -> list[str]:
        return [name for name, _ in self._header]

    @cached_property
    def _header(self) -> list[tuple[str, bool]]:
        """Each column's name, and whether it may be fetched in binary."""
        with self._result(sa.select(sa.text("*")).where(sa.false())) as result:
            if self._engine.driver != "psycopg":
                return [(name, False) for name in result.keys()]  # noqa: SIM118
            described: Any = result.cursor.description  # psycopg's has more than the DB-API's
            kinds = [re.sub(r"\(.*\)", "", each.type_display) for each in described]
            return [(name, kind in _BINARY) for name, kind in zip(result.keys(), kinds, strict=True)]

    def holds_dates(self, column: str) -> bool:
        """Whether the database types this column as dates or timestamps."""
        return isinstance(self._example(column), date)

    def distinct(self, column: str) -> Iterator[pa.Table]:
        return self._stream(sa.select(sa.column(column)).distinct(), [column])

    def batches(self, columns: Sequence[str], days: DayRanges | None = None) -> Iterator[pa.Table]:
        wanted: list[sa.ColumnClause[Any]] = [sa.column(name) for name in columns]
        select = sa.select(*wanted)
        if days and self._sorts_by_date(days[0]):
            time: sa.ColumnClause[Any] = sa.column(days[0])
            select = select.where(sa.or_(time.is_(None), *(self._within(time, *each) for each in days[1])))
            select = select.order_by(time)
        return self._stream(select, columns)

    def _within(self, time: sa.ColumnClause[Any], first: int, last: int) -> sa.ColumnElement[bool]:
        """With a day's margin for time zones: the exact cut is made on arrival."""
        example = self._example(time.name)

        def bound(day: int) -> date | int | str:
            when = to_date(day)
            if isinstance(example, date):
                return when
            return int(f"{when:%Y%m%d}") if isinstance(example, int) else when.isoformat()

        return sa.and_(
            time >= bound(first - 1) if abs(first) < _OPEN_END else sa.true(),
            time < bound(last + 2) if abs(last) < _OPEN_END else sa.true(),
        )

    def _sorts_by_date(self, column: str) -> bool:
        """Whether the database's own comparison of this column is that of the dates in it."""
        if self.holds_dates(column):
            return True
        example = self._example(column)
        form = r"\d{8}" if isinstance(example, int) else r"\d{4}-\d\d-\d\d([ T].*)?"
        if not isinstance(example, int | str) or not re.fullmatch(form, str(example)):
            return False
        return all(
            fits(table[0].cast(pa.string()), f"^{form}$").combine_chunks().false_count == table[0].null_count
            for table in self.distinct(column)
        )

    def _example(self, column: str) -> object:
        if column not in self._examples:
            cell: sa.ColumnClause[Any] = sa.column(column)
            with self._result(sa.select(cell).where(cell.is_not(None)).limit(1)) as result:
                self._examples[column] = result.scalar()
        return self._examples[column]

    def _stream(self, select: sa.Select[*tuple[Any, ...]], names: Sequence[str]) -> Iterator[pa.Table]:
        binary = set(names) <= {name for name, may in self._header if may}
        with self._result(select, binary) as result:
            for rows in result.partitions(max(1_000, _FETCH_CELLS // len(names))):
                yield pa.table([_array(cells) for cells in zip(*rows, strict=True)], list(names))

    @contextmanager
    def _result(
        self, select: sa.Select[*tuple[Any, ...]], binary: bool = False
    ) -> Iterator[sa.CursorResult[Any]]:
        try:
            connection = self._engine.connect()
        except sa.exc.DBAPIError as error:
            # Not bad input: a database that is down may be back for the next try.
            raise ConnectionError(f"Cannot reach {self.name}: {self._reason(error)}") from None
        try:
            with connection:  # never commits
                options = {"stream_results": True, "max_row_buffer": 50_000, "postgresql_readonly": True}
                if self._engine.name != "postgresql":
                    del options["postgresql_readonly"]
                if binary:
                    sa.event.listen(connection, "before_cursor_execute", _fetch_in_binary)
                yield connection.execution_options(**options).execute(select.select_from(self._rows))
        except sa.exc.DBAPIError as error:
            kind = ConnectionError if error.connection_invalidated else InputError
            raise kind(f"Cannot read {self.name}: {self._reason(error)}") from None

    def _reason(self, error: sa.exc.DBAPIError) -> str:
        if isinstance(error, sa.exc.DataError):  # its text quotes the cell
            return f"a value does not suit the query ({type(error.orig).__name__})."
        return scrub(str(error.orig).strip().partition("\n")[0], self._variable)


def _fetch_in_binary(connection: sa.Connection, cursor: Any, *_: Any) -> None:
    cursor.format = type(cursor.format).BINARY


def _engine(variable: str) -> sa.Engine:
    if not os.environ.get(variable):
        raise InputError(f"url_env: the environment variable {variable} is not set.")
    try:
        url = sa.make_url(os.environ[variable].strip())
        url = url.set(drivername="postgresql") if url.drivername == "postgres" else url
        if (
            url.get_backend_name() == "sqlite"
            and "uri" not in url.query
            and not os.path.isfile(url.database or "")
        ):
            raise InputError(f"The SQLite file that {variable} names does not exist.")
        return sa.create_engine(url, poolclass=sa.NullPool)
    except InputError:
        raise
    except sa.exc.NoSuchModuleError:
        raise InputError(f"{variable}: install the SQLAlchemy dialect for {url.drivername}.") from None
    except ImportError as error:
        package = "'.[postgres]'" if error.name == "psycopg" else error.name
        raise InputError(
            f"{variable} needs a driver: in Driftline's folder, run pip install {package}"
        ) from None
    except (sa.exc.ArgumentError, ValueError):
        raise InputError(f"{variable} does not hold a database URL such as postgresql://host/name.") from None


def _array(cells: Sequence[Any]) -> pa.Array:
    first = next((cell for cell in cells if cell is not None), None)
    if isinstance(first, Decimal) and first.is_finite():
        # Working out the type takes Arrow ten times as long as converting. It refuses to drop a digit.
        with suppress(pa.ArrowException, TypeError, ValueError):
            return pa.array(cells, pa.decimal128(28, max(0, -int(first.as_tuple().exponent))))
    try:
        array = pa.array(cells)
        if not isinstance(array, pa.ExtensionArray):
            return array
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        pass  # SQLite lets a column mix types, and a driver may have types of its own
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
