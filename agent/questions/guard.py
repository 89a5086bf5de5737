"""The boundary's first layer: only one SELECT over the report tables passes."""

import logging

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, traverse_scope

from ...compute.errors import InputError, suggest
from .relations import RELATIONS

LONGEST_SQL = 20_000
_MOST_JOINS = 8
_STATEMENTS = (exp.DML, exp.DDL, exp.Command, exp.Into, exp.Lock, exp.Describe, exp.Summarize, exp.Pragma)
# These make rows or text from nothing, in any amount.
_GENERATORS = (exp.Unnest, exp.Explode, exp.GenerateSeries, exp.Repeat, exp.Pad, exp.Lateral)
# Harmless functions of DuckDB's that sqlglot has no node for. Any other such function is refused.
_ALSO_ALLOWED = {
    "date_part",
    "datepart",
    "isoyear",
    "yearweek",
    "weekday",
    "isfinite",
    "mean",
    "today",
    "now",
}

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # it warns of each statement that it cannot parse


class Refused(InputError):
    """SQL that was not run, or was stopped."""


def admit(sql: str) -> exp.Query:
    """The parsed query, or `Refused` with a reason that its author can act on."""
    if len(sql) > LONGEST_SQL:
        raise Refused(f"The SQL is longer than {LONGEST_SQL:,} characters.")
    try:
        parsed = sqlglot.parse(sql, read="duckdb")
        statements = [each for each in parsed if each and not isinstance(each, exp.Semicolon)]
        if len(statements) != 1:
            raise Refused("Give exactly one statement.")
        query = statements[0]
        if not isinstance(query, exp.Select | exp.SetOperation) or query.find(*_STATEMENTS):
            raise Refused("Only SELECT is allowed.")
        _check_functions(query)
        _check_sources(query)
    except (SqlglotError, RecursionError) as error:
        raise Refused(f"The SQL cannot be parsed: {str(error).splitlines()[0]}") from None
    return query


def reads(query: exp.Query) -> list[tuple[Scope, exp.Table]]:
    """Each place at which the query reads a stored table, as opposed to one of its own subqueries."""
    return [
        (scope, table)
        for scope in traverse_scope(query)
        for table in scope.tables
        if table.name.lower() not in map(str.lower, scope.cte_sources)
    ]


def conjuncts(select: exp.Expr) -> list[exp.Expr]:
    """The conditions that every row of a SELECT meets."""
    where = select.args.get("where")
    if not where:
        return []
    found = where.this.walk(prune=lambda node: not isinstance(node, exp.And | exp.Paren))
    return [node for node in found if not isinstance(node, exp.And | exp.Paren)]


def _check_functions(query: exp.Query) -> None:
    for node in query.walk():
        unknown = isinstance(node, exp.Anonymous) and node.name.lower() not in _ALSO_ALLOWED
        if unknown or isinstance(node, _GENERATORS):
            raise Refused(f"The function {node.name if unknown else node.key} is not allowed.")
        if isinstance(node, exp.With) and node.recursive:
            raise Refused("Recursive queries are not allowed.")
        if isinstance(node, exp.Table) and (not isinstance(node.this, exp.Identifier) or node.db):
            raise Refused("Only the report tables can be read: no table function, file or other schema.")


def _check_sources(query: exp.Query) -> None:
    tables = [table.name for _, table in reads(query)]
    for name in tables:
        if name.lower() not in RELATIONS:
            raise Refused(f"There is no table {name!r}.{suggest(name, RELATIONS)}")
    if not tables:
        raise Refused("The query reads no report table.")
    if len(list(query.find_all(exp.Join))) > _MOST_JOINS:
        raise Refused(f"A query may have at most {_MOST_JOINS} joins.")
    for scope in traverse_scope(query):
        joins = scope.expression.args.get("joins") or []
        keyed = sum(_is_keyed(join, scope) for join in joins)
        named = [scope.cte_sources.get(table.name) for table in scope.tables]
        inner = [each.expression for each in named if isinstance(each, Scope)]
        single = sum(map(_is_one_row, inner + [each.unnest() for each in scope.derived_tables]))
        if keyed + single < len(joins):
            raise Refused("Join tables on equal columns: this join would pair every row with every other.")


def _is_keyed(join: exp.Join, scope: Scope) -> bool:
    if join.args.get("using") or join.method:
        return True
    conditions = [join.args["on"]] if join.args.get("on") else conjuncts(scope.expression)
    for condition in conditions:
        for equal in condition.find_all(exp.EQ, exp.NullSafeEQ):
            left, right = (
                {column.table for column in side.find_all(exp.Column)} for side in equal.iter_expressions()
            )
            if (
                left
                and right
                and (left != right or left == {""})
                and {join.alias_or_name, ""} & (left | right)
            ):
                return True
    return False


def _is_one_row(select: exp.Expr) -> bool:
    if not isinstance(select, exp.Select):
        return False
    limit = select.args.get("limit")
    totals = any(each.find(exp.AggFunc) and not each.find(exp.Window) for each in select.expressions)
    return bool(limit and limit.text("expression") == "1") or (totals and not select.args.get("group"))
