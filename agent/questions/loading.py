"""Reading from the store only the tables, columns, reports and rows that a query can see."""

import operator
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import polars as pl
from sqlglot import exp
from sqlglot.optimizer.scope import Scope as SqlScope

from ...compute.report import DTYPES
from ...storage.excerpts import read_calendar, read_excerpt
from .guard import Refused, conjuncts, reads
from .relations import HEADING, RELATIONS, Relation
from .scope import Scope

_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
}


@dataclass
class _Filter:
    """What one place in a query demands of a table's rows. It may let more through, never fewer."""

    among: dict[str, list[Any]] = field(default_factory=dict)
    bounds: list[tuple[str, Callable[[Any, Any], bool], Any]] = field(default_factory=list)

    def passes(self, row: dict[str, Any]) -> bool:
        return all(row[name] in values for name, values in self.among.items() if name in row) and all(
            row[name] is not None and holds(row[name], bound)
            for name, holds, bound in self.bounds
            if name in row
        )


def load(query: exp.Query, scope: Scope, most_cells: int) -> dict[str, pl.DataFrame]:
    filters = defaultdict(list)
    for place, table in reads(query):
        filters[table.name.lower()].append(_filter(place, table))
    return {
        name: _load(RELATIONS[name], _columns(query, RELATIONS[name]), each, scope, most_cells)
        for name, each in filters.items()
    }


def empty(query: exp.Query) -> dict[str, pl.DataFrame]:
    """The query's tables without rows: enough to check its names and types."""
    return {name: pl.DataFrame(schema=_schema(RELATIONS[name])) for name in _names(query) & RELATIONS.keys()}


def _schema(relation: Relation) -> dict[str, pl.DataType]:
    return {name: DTYPES[column.type] for name, column in relation.columns.items()}


def _names(query: exp.Query) -> set[str]:
    return {identifier.name.lower() for identifier in query.find_all(exp.Identifier)}


def _columns(query: exp.Query, relation: Relation) -> list[str]:
    tables = list(query.find_all(exp.Table))
    unnamed = (
        any(not isinstance(star.parent, exp.Count) for star in query.find_all(exp.Star))
        or query.find(exp.Columns, exp.PositionalColumn, exp.Pivot)
        or any(join.method for join in query.find_all(exp.Join))
        or any(table.alias_column_names for table in tables)
        or {table.alias_or_name for table in tables} & {column.name for column in query.find_all(exp.Column)}
    )
    names = _names(query)
    return [name for name in relation.columns if unnamed or name in names or name == "report_id"]


def _filter(place: SqlScope, table: exp.Table) -> _Filter:
    found, select = _Filter(), place.expression
    joins = select.args.get("joins") or []
    if (
        any(join.method for join in joins)
        or table.alias_column_names
        or select.find(exp.TableSample, exp.Pivot)
    ):
        return found
    types = {name: column.type for name, column in RELATIONS[table.name.lower()].columns.items()}
    for condition in conjuncts(select):
        column = condition.this
        if not isinstance(column, exp.Column) or (
            column.table != table.alias_or_name and (column.table or joins)
        ):
            continue
        name = column.name.lower()
        others = [
            _literal(node, types.get(name)) for node in condition.iter_expressions() if node is not column
        ]
        if not others or None in others:
            continue
        if isinstance(condition, exp.EQ | exp.In):
            found.among[name] = others
        elif isinstance(condition, exp.Between) and not condition.args.get("symmetric"):
            found.bounds += [(name, operator.ge, others[0]), (name, operator.le, others[1])]
        elif type(condition) in _COMPARISONS:
            found.bounds.append((name, _COMPARISONS[type(condition)], others[0]))
    return found


def _literal(node: exp.Expr, kind: str | None) -> Any:
    if kind == "date" and isinstance(node, exp.Cast) and node.is_type("date"):
        node = node.this
    if kind == "text" and node.is_string:
        return node.name
    if kind == "integer" and isinstance(node, exp.Literal) and re.fullmatch(r"[0-9]{1,9}", node.name):
        return int(node.name)
    try:
        return date.fromisoformat(node.name) if kind == "date" and node.is_string else None
    except ValueError:
        return None


def _load(
    relation: Relation, columns: list[str], filters: list[_Filter], scope: Scope, most_cells: int
) -> pl.DataFrame:
    types = _schema(relation)
    if relation.table == "reports":
        return pl.DataFrame(scope.reports, schema=types)
    heading = [{name: report[name] for name in HEADING} for report in scope.reports]
    seen = [row for row in heading if any(each.passes(row) for each in filters)]
    ids = {row["report_id"] for row in seen if relation.keep != "newest" or row["recency"] == 1}
    only = None
    if relation.keep not in ("every", "newest"):
        time = "day" if relation.keep == "day" else "period"
        pairs = [
            (report_id, when)
            for report_id, when in _owners(relation, scope, {row["monitor"] for row in seen})
            if report_id in ids and any(each.passes({time: when}) for each in filters)
        ]
        ids, only = {report_id for report_id, _ in pairs}, (time, pairs)
    among = {
        name: [value for each in filters for value in each.among[name]]
        for name in relation.own
        if all(name in each.among for each in filters)
    }
    own, most = [name for name in columns if name in relation.own], most_cells // len(columns)
    rows = read_excerpt(scope.store, relation.table, ids, own, among, only=only, limit=most + 1)
    if len(rows) > most:
        raise Refused(
            f"The query needs over {most:,} rows of {relation.table}: name its reports or features."
        )
    headings = pl.DataFrame(seen, schema={name: types[name] for name in HEADING})
    return rows.join(headings, "report_id", maintain_order="left").select(columns)


def _owners(relation: Relation, scope: Scope, monitors: set[str | None]) -> list[tuple[str, Any]]:
    """For each monitor and day or period, the one report of its newest series that speaks for it.

    That is the newest that holds it. But a sliding window clips its oldest period, and labels come late,
    so a period goes to a report that holds all of its rows, or else the most of its rows or labels.
    """
    reports = {
        each["report_id"]: each for each in scope.reports if each["recency"] and each["monitor"] in monitors
    }
    if relation.keep == "day":
        table, time, judged, merits = "daily", "day", [], []
    elif relation.keep == "drift":
        whole = pl.col("status") == "ok"
        table, time, judged = "trend", "period", ["status", "row_count"]
        merits = [whole, pl.when(whole).then(0).otherwise("row_count")]
    else:
        table, time, judged = "labels", "period", ["observed", "row_count"]
        merits = [pl.col("observed"), pl.col("row_count")]
    order = pl.DataFrame(list(reports.values()), schema={"report_id": str, "monitor": str, "recency": int})
    return (
        read_calendar(scope.store, table, list(reports), [time, *judged])
        .filter(pl.col("status") != "outcomes_only" if "status" in judged else True)
        .join(order, "report_id")
        .sort(*merits, -pl.col("recency"), descending=True, nulls_last=True)
        .unique(["monitor", time], keep="first")
        .select("report_id", time)
        .rows()
    )
