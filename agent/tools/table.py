"""Reading one table of a report: filters, sorting, columns and pages."""

import operator
from datetime import date
from typing import Any

import polars as pl
from pydantic import Field

from ..dispatcher import Context
from ..registry import ROLES, ToolError, tool
from .pages import OfReport, Paged, check_name, find_report, page

_COMPARISONS = {
    "eq": pl.Expr.eq_missing,
    "ne": pl.Expr.ne_missing,
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
}


class TableQuery(Paged, OfReport):
    table: str = Field(description="summary, trend, bins, daily, labels, performance, alerts or causes")
    filters: dict[str, Any] = Field(
        {}, description='column: a value, a list, or {"gte"|"gt"|"lte"|"lt"|"ne": value}'
    )
    columns: list[str] | None = Field(None, min_length=1)
    sort_by: str | None = None
    descending: bool = False
    limit: int = Field(20, ge=1, le=1000)


@tool(TableQuery, roles=ROLES)
def get_report_table(arguments: TableQuery, context: Context) -> dict[str, Any]:
    """Read rows of a report's table. Period and segment "all" are the totals."""
    report = find_report(arguments.report_id, context)
    check_name("table", arguments.table, report.tables)
    table = report.tables[arguments.table]
    columns = list(dict.fromkeys(arguments.columns or table.columns))
    for name in [*columns, *arguments.filters, *filter(None, [arguments.sort_by])]:
        check_name(f"column of {arguments.table}", name, table.columns)
    rows = table.with_row_index().filter(
        True, *(_condition(name, wanted, table.schema[name]) for name, wanted in arguments.filters.items())
    )
    if arguments.sort_by:
        rows = rows.sort(
            arguments.sort_by, descending=arguments.descending, nulls_last=True, maintain_order=True
        )
    # The nightly turn cites rows, so it is told each one's reference.
    ref = (
        [pl.format(f"{arguments.table}[{{}}]", "index").alias("ref")]
        if context.agent.role == "scheduled"
        else []
    )
    shown = rows.slice(min(arguments.offset, rows.height), arguments.limit).select(*ref, *columns)
    head = {"report_id": report.id, "table": arguments.table}
    return page(context, head, "rows", shown.to_dicts(), arguments.offset, rows.height)


def _condition(name: str, wanted: Any, dtype: pl.DataType) -> pl.Expr:
    if isinstance(wanted, list):
        return pl.any_horizontal(False, *(_comparison(name, "eq", value, dtype) for value in wanted))
    tests = wanted if isinstance(wanted, dict) else {"eq": wanted}
    return pl.all_horizontal(True, *(_comparison(name, test, value, dtype) for test, value in tests.items()))


def _comparison(name: str, test: str, value: Any, dtype: pl.DataType) -> pl.Expr:
    check_name("comparison", test, _COMPARISONS)
    if dtype == pl.Date and value is not None:
        try:
            value = date.fromisoformat(value)
        except (TypeError, ValueError):
            raise ToolError(f"The filter on {name} needs a date as YYYY-MM-DD.") from None
    elif value is not None:
        needed = "a number" if dtype.is_numeric() else "true or false" if dtype == pl.Boolean else "text"
        if {int: "a number", float: "a number", bool: "true or false", str: "text"}.get(
            type(value)
        ) != needed:
            raise ToolError(f"The filter on {name} needs {needed}.")
    condition: pl.Expr = _COMPARISONS[test](pl.col(name), pl.lit(value))
    return condition
