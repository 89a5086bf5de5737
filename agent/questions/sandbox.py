"""The boundary's second layer: a locked, in-memory DuckDB that holds copies of report tables and no more."""

import json
import threading
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import duckdb
import polars as pl

from ..dispatcher import plain
from .guard import Refused

_LONGEST_RESULT = 5_000_000  # characters
_CATALOGUE = ("duckdb_", "sqlite_", "pg_", "pragma_")  # DuckDB's own views, which need no schema name


@dataclass(frozen=True)
class Limits:
    rows: int = 1_000
    seconds: float = 5
    memory_mb: int = 512
    loaded_cells: int = 20_000_000
    queries_a_minute: int = 600


class TimedOut(Refused):
    """A query was stopped at its time limit."""


@dataclass(frozen=True)
class Rows:
    rows: list[dict[str, Any]]  # JSON values
    capped: bool = False


def execute(sql: str, tables: Mapping[str, pl.DataFrame], limits: Limits, *, plan_only: bool = False) -> Rows:
    """Run one SELECT in a database of its own. It trusts no earlier check."""
    settings: dict[str, Any] = {
        "enable_external_access": False,
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "memory_limit": f"{limits.memory_mb}MB",
        "temp_directory": "",
        "threads": 1,  # so that ties and sums come out the same each time
    }
    with closing(duckdb.connect(":memory:", config=settings)) as database:
        for name, frame in tables.items():
            # Given the frame itself, DuckDB would import PyArrow.
            database.from_arrow(frame.__arrow_c_stream__()).create(name)
        database.execute("SET lock_configuration = true; BEGIN TRANSACTION READ ONLY")
        alarm = threading.Timer(limits.seconds, database.interrupt)
        alarm.daemon = True
        alarm.start()
        try:
            _check_statement(database, sql)
            if plan_only:
                return Rows([{"plan": database.sql(sql).explain()}])
            result = database.sql(sql).limit(limits.rows + 1)
            names, found = result.columns, result.fetchall()
        except duckdb.InterruptException:
            raise TimedOut(f"The query was stopped after {limits.seconds:g} seconds.") from None
        except duckdb.OutOfMemoryException:
            raise Refused(f"The query was stopped at {limits.memory_mb} MB of memory.") from None
        except duckdb.Error as error:
            raise Refused(" ".join(str(error).split("\n\n")[0].split())[:400]) from None
        finally:
            alarm.cancel()
    if len(set(names)) < len(names):
        raise Refused("Give each column of the result a name of its own.")
    if len(str(found)) > _LONGEST_RESULT:
        raise Refused(f"The result is longer than {_LONGEST_RESULT:,} characters.")
    rows = [{name: _cell(value) for name, value in zip(names, row, strict=True)} for row in found]
    return Rows(rows[: limits.rows], len(rows) > limits.rows)


def _check_statement(database: duckdb.DuckDBPyConnection, sql: str) -> None:
    """DuckDB serialises SELECT only, and does so before it would turn a PRAGMA into one."""
    quoted = sql.replace("'", "''")
    [(text,)] = database.execute(f"SELECT json_serialize_sql('{quoted}')").fetchall()

    def check(node: dict[str, Any]) -> dict[str, Any]:
        kind = node.get("type")
        foreign = kind == "BASE_TABLE" and (
            node["schema_name"] or node["table_name"].lower().startswith(_CATALOGUE)
        )
        if foreign or kind in ("TABLE_FUNCTION", "SHOW_REF"):
            raise Refused("Only the report tables can be read.")
        return node

    parsed = json.loads(text, object_hook=check)
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise Refused(f"Give one SELECT. {parsed.get('error_message', '')}".strip())


def _cell(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    return plain(float(value) if hasattr(value, "as_integer_ratio") else value)  # decimals are numbers too
