"""The tables and views that a question's SQL may read."""

from dataclasses import dataclass
from typing import Literal

from ...compute.tables import TABLES, Column

HEADING = {
    "report_id": Column("text", "the report"),
    "monitor": Column("text", "the monitor's name"),
    "as_of": Column("date", "the night of the run"),
    "series": Column("text", "shared by reports with the same benchmark settings and model version"),
    "superseded": Column("boolean", "whether a rerun replaced the report"),
    "recency": Column(
        "integer", "1 for a monitor's newest report, 2 before it; null if superseded or an old series"
    ),
}
_OF_REPORTS = {
    "status": Column("text", "ok, warning or critical"),
    "critical": Column("integer", "critical alerts that are not acknowledged"),
    "warning": Column("integer", "warnings that are not acknowledged"),
    "acknowledged": Column("integer", "acknowledged alerts"),
}

# Which of the reports that hold a day or period speaks for it. See `loading._owners`.
Keep = Literal["every", "newest", "day", "drift", "outcomes"]


@dataclass(frozen=True)
class Relation:
    table: str
    keep: Keep
    own: dict[str, Column]

    @property
    def columns(self) -> dict[str, Column]:
        return HEADING | self.own


def _view(table: str, keep: Keep, *, only: str = "", without: str = "") -> Relation:
    columns = TABLES[table].columns
    names = [name for name in only.split() or columns if name not in without.split()]
    return Relation(table, keep, {name: columns[name] for name in names})


_RISK = "risk_status iv ks auc rank_correlation"
_DECISIONS = "applications approved approval_rate benchmark_approval_rate"
_BIN_RISK = "observed bad bad_rate bad_rate_amount woe lift"

# A period's distribution and its outcomes are best known on different nights, so they have separate views.
HISTORIES = {
    "daily_history": _view("daily", "day"),
    "trend_history": _view("trend", "drift", without=_RISK),
    "bins_history": _view("bins", "drift", without=_BIN_RISK),
    "approval_history": _view("labels", "drift", only=f"period segment {_DECISIONS}"),
    "risk_history": _view("trend", "outcomes", only=f"feature period segment {_RISK}"),
    "labels_history": _view("labels", "outcomes", without=_DECISIONS),
    "performance_history": _view("performance", "outcomes"),
}
RELATIONS = {
    "reports": Relation("reports", "every", _OF_REPORTS),
    **{name: _view(name, "every") for name in TABLES},
    **{f"latest_{name}": _view(name, "newest") for name in TABLES},
    **HISTORIES,
}
RATES = {name for table in TABLES.values() for name, column in table.columns.items() if column.type == "rate"}
RATES |= {f"{name}_{when}" for name in RATES for when in ("latest", "before", "after")}  # compiled columns
