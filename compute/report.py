"""A report: typed tables and the parameters that made them."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, Literal, Self

import polars as pl

from .chart import Chart, plot
from .tables import TABLES, ColumnType

Status = Literal["ok", "warning", "critical"]

DTYPES: dict[ColumnType, pl.DataType] = {
    "text": pl.String(),
    "integer": pl.Int64(),
    "float": pl.Float64(),
    "rate": pl.Float64(),
    "date": pl.Date(),
    "boolean": pl.Boolean(),
}


def schema(table: str) -> dict[str, pl.DataType]:
    return {name: DTYPES[column.type] for name, column in TABLES[table].columns.items()}


def table_from_rows(table: str, rows: Sequence[Mapping[str, Any]] = ()) -> pl.DataFrame:
    """A report table from row objects; a column that a row lacks is null."""
    return pl.DataFrame(rows, schema=schema(table))


@dataclass(eq=False, repr=False)
class Report:
    """The one result type of compute, the store, the agent and the exports."""

    tables: dict[str, pl.DataFrame]
    metadata: dict[str, Any] = field(default_factory=dict)  # JSON values only
    id: str | None = None
    monitor: str | None = None
    as_of: date | None = None
    kind: str = "monitor"
    dataset_id: str | None = None
    benchmark_id: str | None = None

    @property
    def status(self) -> Status:
        """The worst severity among the alerts that nobody has acknowledged."""
        if "alerts" not in self.tables:
            return "ok"
        severities = set(self.tables["alerts"].filter(pl.col("state") != "acknowledged")["severity"])
        return "critical" if "critical" in severities else "warning" if severities else "ok"

    def table(self, name: str) -> pl.DataFrame:
        """One of the tables, with no rows if this report lacks it."""
        return self.tables[name] if name in self.tables else table_from_rows(name)

    def plot(self, feature: str, *, period: str = "all", segment: str = "all") -> Chart:
        """A feature's bins: shares and bad rates, benchmark against current."""
        return plot(self.table("bins"), feature, period, segment)

    def _repr_html_(self) -> str:
        from .overview import notebook_html

        return notebook_html(self)

    def copy(self) -> Self:
        tables = {name: table.clone() for name, table in self.tables.items()}
        return replace(self, tables=tables, metadata=deepcopy(self.metadata))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Report)
            and vars(self) | {"tables": set(self.tables)} == vars(other) | {"tables": set(other.tables)}
            and all(table.equals(other.tables[name]) for name, table in self.tables.items())
        )

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}: {table.height}" for name, table in self.tables.items())
        return f"<Report {self.id or 'unsaved'} {self.status} ({sizes})>"
