"""Heat maps: PSI by period, missing rates by day, and alerts by night."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import pairwise
from math import ceil
from typing import Any

import polars as pl

from ..compute.dates import day_number
from ..compute.overview import LEVEL, LEVELS
from ..compute.periods import period_name
from ..compute.report import Report
from ..compute.settings import Thresholds

# Past these a map pools its columns and drops its calmest rows, so that the page stays quick to open.
MOST_COLUMNS, MOST_CELLS = 92, 30_000
MISSING_STEPS = (0.03, 0.10, 0.25, 0.50)
CHANCE = 0.01  # of a healthy feature having any shaded period

_ROOM_FOR_NUMBERS, _MOST_TICKS = 16, 7
_LONGEST_OUTAGE = 400  # days; a longer span that is mostly empty comes from a stray date
_NO_CELL = "<td class=none>"


@dataclass(frozen=True)
class HeatMap:
    columns: list[str]  # what each stands for: a period, or a run of them
    rows: list[tuple[str, str]]  # a name, and the markup of its cells, which holds no data text
    step: int  # how many periods a column pools
    dropped: int
    values: dict[str, list[float | None]] = field(default_factory=dict)  # of dropped rows too

    @property
    def dense(self) -> bool:
        return len(self.columns) > _ROOM_FOR_NUMBERS

    @property
    def ticks(self) -> list[tuple[str, int]]:
        """Headings, each with the number of columns that it spans."""
        size = len(self.columns)
        span = ceil(size / _MOST_TICKS) if self.dense else 1
        return [
            (self.columns[at].partition(" ")[0] if size - at > 0.7 * span else "", min(span, size - at))
            for at in range(0, size, span)
        ]


def psi_thresholds(report: Report) -> tuple[float, float]:
    given = Thresholds().model_dump() | report.metadata.get("parameters", {}).get("alerts", {})
    return given["psi_warning"], given["psi_critical"]


def psi_map(report: Report, features: Sequence[str]) -> HeatMap | None:
    trend = report.table("trend").filter(
        ~pl.col("period").is_in(["all", "latest"]),
        pl.col("status").ne_missing("outcomes_only"),
        segment="all",
    )
    if trend["psi"].drop_nulls().is_empty():
        return None
    warning, critical = psi_thresholds(report)
    psi = pl.col("psi")
    shade = _first(
        broken=pl.col("status").is_in(["absent", "retyped"]),
        none=psi.is_null(),
        thin=pl.col("status") == "too_few_rows",
        calm=(psi < warning) | (pl.col("p_value") > CHANCE / trend["period"].n_unique()),
        high=psi >= critical,
        raised=pl.lit(True),
    )
    periods = periods_with_gaps(report, trend["period"], "window")
    partial = set(trend.filter(status="partial")["period"])
    cells = trend.select(name="feature", column="period", value=psi, shade=shade)
    order = ("none", "thin", "calm", "raised", "high", "broken")
    shaded = set(cells.filter(pl.col("shade").is_in(order[3:]))["name"])
    names = sorted(features, key=lambda name: name not in shaded)
    return _map(cells, names, {each: each + "*" * (each in partial) for each in periods}, order, "{:.2f}")


def missing_map(report: Report) -> HeatMap | None:
    """The features that ever miss a value, those furthest from the benchmark first."""
    rate = pl.col("missing_rate")
    before = report.table("summary").select("feature", before=pl.col("benchmark_missing_rate").fill_null(0))
    daily = report.table("daily").join(before, on="feature")
    # Days count by their rows, so that one thin day does not lead the map.
    moved = ((rate - pl.col("before")) ** 2 * pl.col("row_count")).sum()
    features = daily.group_by("feature").agg(moved=moved, ever=(rate + pl.col("before")).max() > 0)
    names = features.filter("ever").sort("moved", "feature", descending=[True, False])["feature"].to_list()
    if not names:
        return None
    steps = {f"m{at}": rate < step for at, step in enumerate(MISSING_STEPS, 1)}
    shade = _first(none=rate.is_null(), calm=rate == 0, **steps, m5=pl.lit(True))
    cells = daily.select(name="feature", column=pl.col("day").cast(pl.String), value=rate, shade=shade)
    days = _with_gaps(report, cells["column"], ["window"], date.isoformat)
    return _map(cells, names, {day: day for day in days}, ("none", "calm", *steps, "m5"), "{:.1%}")


def night_map(report: Report, history: pl.DataFrame) -> HeatMap | None:
    """The monitor's status each night, and under it everything that had an alert. The last night is this."""
    if history.is_empty():
        return None
    tonight = pl.DataFrame({"as_of": report.as_of, "status": report.status})
    nights = pl.concat([history.select("as_of", "status"), tonight]).unique("as_of")
    alerts = pl.concat(
        [history, report.table("alerts").join(tonight, how="cross")], how="diagonal"
    ).drop_nulls("rule")
    name = pl.coalesce("feature", pl.format("({})", pl.col("rule").str.replace_all("_", " ")))
    shades = dict(zip(LEVELS, ("high", "raised", "accepted"), strict=True)) | {"ok": "calm"}
    raised = alerts.select("as_of", name=name, shade=LEVEL.replace(shades))
    seen = raised.group_by("name").agg(last=pl.col("as_of").max(), first=pl.col("as_of").min())
    names = seen.sort("last", "first", "name", descending=[True, False, False])["name"]
    status = nights.select("as_of", name=pl.lit("(status)"), shade=pl.col("status").replace(shades))
    accepted = raised.filter(shade="accepted").with_columns(name=pl.lit("(status)"))
    empty = pl.col("as_of").is_in(alerts.filter(rule="no_data")["as_of"].to_list())
    quiet = nights.select("as_of").join(names.to_frame(), how="cross")
    quiet = quiet.with_columns(shade=_first(none=empty, calm=pl.lit(True)))
    cells = pl.concat([status, accepted, raised, quiet]).with_columns(
        column=pl.col("as_of").cast(pl.String), value=pl.lit(None, pl.Float64)
    )
    dates = nights["as_of"].sort()
    columns = _filled(cells["column"], dates[0], dates[-1], date.isoformat)
    order = ("none", "calm", "accepted", "raised", "high")
    return _map(cells, ["(status)", *names], {each: each for each in columns}, order, "")


def _first(**conditions: pl.Expr) -> pl.Expr:
    return pl.coalesce(pl.when(holds).then(pl.lit(name)) for name, holds in conditions.items())


def periods_with_gaps(report: Report, periods: pl.Series, *windows: str) -> list[str]:
    grain = report.metadata.get("parameters", {}).get("analysis", {}).get("grain", "month")
    return _with_gaps(report, periods, windows, lambda day: period_name(day_number(day), grain))


def _with_gaps(
    report: Report, columns: pl.Series, windows: Sequence[str], name: Callable[[date], str]
) -> list[str]:
    ends = [day for window in windows for day in (report.metadata.get(window) or {}).values() if day]
    if not ends:
        return sorted(columns.unique())
    return _filled(columns, date.fromisoformat(min(ends)), date.fromisoformat(max(ends)), name)


def _filled(columns: pl.Series, first: date, last: date, name: Callable[[date], str]) -> list[str]:
    """The columns and the empty ones among them, unless gaps are their habit, as with monthly dates."""
    present, days = set(columns.unique()), (last - first).days + 1
    every = set(present)
    for offset in range(days):
        every.add(name(first + timedelta(offset)))
        if days > _LONGEST_OUTAGE and len(every) > 3 * len(present):
            return sorted(present)
    filled = sorted(every)
    in_runs = sum(a in present and b in present for a, b in pairwise(filled))
    return filled if len(filled) <= 3 * len(present) or 2 * in_runs >= len(present) else sorted(present)


def _map(
    cells: pl.DataFrame, names: Sequence[str], headings: dict[str, str], order: Sequence[str], written: str
) -> HeatMap:
    """`cells` has a name, column, value and shade. Of those that fall together, the last in `order` shows."""
    step, labels = ceil(len(headings) / MOST_COLUMNS), list(headings.values())
    runs = [labels[at : at + step] for at in range(0, len(labels), step)]
    columns = [run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs]
    place = pl.col("column").replace_strict(list(headings), [at // step for at in range(len(labels))])
    worst = (
        cells.select("name", "value", pl.col("shade").cast(pl.Enum(order)), at=place)
        .sort("shade", "value")
        .unique(["name", "at"], keep="last")
        .group_by("name")
        .agg("at", "value", "shade")
    )
    kept = set(names[: MOST_CELLS // len(columns)])
    markup: dict[str, str] = {}
    values: dict[str, Any] = {}
    for name, places, numbers, shades in worst.iter_rows():
        row, values[name] = [_NO_CELL] * len(columns), [None] * len(columns)
        for at, number, shade in zip(places, numbers, shades, strict=True):
            values[name][at] = None if shade == "thin" else number
            if name in kept:
                row[at] = f"<td class={shade}>{'' if number is None else written.format(number)}"
        markup[name] = "".join(row)
    rows = [(name, markup[name]) for name in names if name in kept and name in markup]
    return HeatMap(columns, rows, step, len(names) - len(kept), values)
