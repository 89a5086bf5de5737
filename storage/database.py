"""The connection to SQLite or PostgreSQL: transactions, locks, and a schema that is up to date."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import Any
from zlib import crc32

import sqlalchemy as sa

from ..compute.errors import InputError
from .environment import Settings, scrub

# Not Alembic's usual name, which Prefect takes if it shares the database.
VERSION_TABLE = "driftline_version"
MIGRATIONS = Path(__file__).with_name("migrations")
_WHOLE_STORE = crc32(b"driftline")
_SQLITE_WAIT_SECONDS = 600
# Alembic keeps the running migration in module globals.
_migrating = Lock()


class StoreUnavailable(ConnectionError):
    """The database cannot be reached or written just now. A later try may succeed."""


class Database:
    """An open database whose schema is this release's."""

    def __init__(self, url: str | None = None) -> None:
        self.engine = _engine(_parse(url))
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        try:
            self._migrate()
        except sa.exc.DatabaseError as error:
            self.close()
            raise InputError(f"{self} cannot be used as a store: {_first_line(error)}") from None
        except BaseException:
            self.close()
            raise

    def __str__(self) -> str:
        url = self.engine.url
        return str(url.database) if self.is_sqlite else f"PostgreSQL database {url.database!r}"

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """A transaction that sees one state of the store, whatever is written meanwhile."""
        begin = "BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        with self._transaction(begin) as connection:
            yield connection

    @contextmanager
    def writing(self, subject: str | None = None, *, flush: bool = True) -> Iterator[sa.Connection]:
        """A transaction that waits for other writers of the same subject or, with no subject, for all.

        SQLite has one writer at a time anyway. The locks end with the process, so a crash leaves none.
        Without `flush`, SQLite does not wait for the disk: the write outlives a crash, but not a power cut.
        """
        if self.is_sqlite:
            begin = [f"PRAGMA synchronous = {'FULL' if flush else 'NORMAL'}", "BEGIN IMMEDIATE"]
        elif subject is None:
            begin = [f"SELECT pg_advisory_xact_lock({_WHOLE_STORE})"]
        else:
            own = _WHOLE_STORE + 1 + crc32(subject.encode())
            begin = [f"SELECT pg_advisory_xact_lock_shared({_WHOLE_STORE}), pg_advisory_xact_lock({own})"]
        with self._transaction(*begin) as connection:
            yield connection

    @contextmanager
    def _transaction(self, *begin: str) -> Iterator[sa.Connection]:
        try:
            with self.engine.begin() as connection:
                for statement in begin:
                    connection.exec_driver_sql(statement)
                yield connection
        except (sa.exc.OperationalError, self.engine.dialect.loaded_dbapi.OperationalError) as error:
            if getattr(getattr(error, "orig", error), "sqlite_errorname", "") == "SQLITE_ERROR":
                raise  # a wrong statement, which SQLite's driver files with the faults that can pass
            raise StoreUnavailable(f"The store ({self}) is not available: {_first_line(error)}") from None

    def _migrate(self) -> None:
        with self.reading() as connection:
            if self._is_current(connection):
                return
        from alembic import command  # slow to import, and needed once per release
        from alembic.config import Config

        with _migrating, self.writing() as connection:
            if not self._is_current(connection):  # another process may have held the lock first
                config = Config(attributes={"connection": connection})
                config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
                command.upgrade(config, "head")

    def _is_current(self, connection: sa.Connection) -> bool:
        if not sa.inspect(connection).has_table(VERSION_TABLE):
            return False
        found = connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()
        known = sorted(path.name[:4] for path in MIGRATIONS.glob("versions/[0-9]*.py"))
        if found is not None and found not in known:
            raise InputError(
                f"The store ({self}) was written by a newer release of Driftline: its format is {found}, "
                f"and this release knows formats up to {known[-1]}. Upgrade Driftline."
            )
        return bool(found == known[-1])


def _first_line(error: Exception) -> str:
    return scrub(str(getattr(error, "orig", error))).partition("\n")[0]


def _parse(given: str | None) -> sa.URL:
    given = given or Settings().db_url
    if not given:
        settings = Settings()
        settings.prepare_home()
        return sa.URL.create("sqlite", database=str(settings.sqlite_file))
    try:
        url = sa.make_url(given)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError(
            "DRIFTLINE_DB_URL is not a URL such as sqlite:///reports.db or postgresql://user@host/database."
        ) from None
    if "@" in (url.host or ""):  # the rest of the password would be quoted as an unknown host
        raise InputError("DRIFTLINE_DB_URL: write an @ in the password as %40.")
    if url.get_backend_name() == "sqlite":
        return url.set(drivername="sqlite")
    if url.get_backend_name() in ("postgresql", "postgres"):
        defaults = {"connect_timeout": "10", "client_encoding": "utf8"}
        return url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})
    raise InputError(
        f"DRIFTLINE_DB_URL: the store runs on SQLite or PostgreSQL, not {url.get_backend_name()}."
    )


def _engine(url: sa.URL) -> sa.Engine:
    if url.drivername == "sqlite":
        # The driver's own transactions leave out DDL and reads, so `Database` begins them itself.
        options = {"timeout": _SQLITE_WAIT_SECONDS, "isolation_level": None}
        engine = sa.create_engine(url, hide_parameters=True, connect_args=options)
        sa.event.listen(engine, "connect", _prepare_sqlite)
        return engine
    try:
        return sa.create_engine(
            url, hide_parameters=True, pool_pre_ping=True, isolation_level="READ COMMITTED"
        )
    except ImportError:
        raise InputError(
            "PostgreSQL needs a driver: in Driftline's folder, run pip install '.[postgres]'"
        ) from None


def _prepare_sqlite(connection: sqlite3.Connection, _record: Any) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    # With a write-ahead log, a BI tool's long query holds up no save. The switch is permanent; it fails
    # without waiting while another process makes it, and on a read-only file.
    with suppress(sqlite3.OperationalError):
        connection.execute("PRAGMA journal_mode = WAL")
