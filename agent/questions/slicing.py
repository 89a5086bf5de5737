"""Which table holds the days, periods or nights that a question asks for.

The reports hold fixed slices, and no PSI or AUC can be made from those of others. So the work is to find the
table that holds exactly the slice that is asked for, and to decline if none does.
"""

from dataclasses import dataclass, field
from datetime import date, timedelta

from ...compute.tables import TABLES
from .calendar import When, period_label
from .reading import NeedsComputing, Reading, among, during, literal
from .relations import HISTORIES, RELATIONS
from .vocabulary import NOW
from .words import Tag


@dataclass
class Slice:
    """Where the figures are read."""

    relation: str
    phrase: str
    where: list[str] = field(default_factory=list)
    time: str = ""  # the column that names the day, period or night, where that is shown
    runs: bool = False  # whether there is a row for each of several times
    pooled: bool = False  # whether days are added up

    @property
    def is_newest_window(self) -> bool:
        return self.relation == "latest_summary" or (
            self.relation == "latest_trend" and "period = 'all'" in self.where
        )


def find_slice(
    reading: Reading, table: str, names: list[str], segmented: bool, grains: list[Tag], over_time: bool
) -> Slice:
    units = {tag.value for tag in grains} - {"when"}
    if len(units) > 1:
        raise reading.unclear("grain")
    unit = units.pop() if units else None
    over_time |= bool(grains) or bool(reading.take("ever"))
    for tag in reading.take_tags("ever"):
        tag.kind = "history"
    # A night's report holds the days before it, so its own date can only mean the report.
    today = [(when.first, when.last) for when in reading.peek("time")] == [(reading.as_of, reading.as_of)]
    today = today and _last_day(reading) < reading.as_of
    dated = (reading.has("report") and not reading.has("newest", "newest report")) or unit == "night" or today
    # No day has an AUC of its own, so "the AUC on 3 March" is that night's.
    dated |= table == "performance" and names[0] in ("auc", "gini", "ks") and _are_days(reading)
    dated &= unit in (None, "night")
    reports = reading.reports(dates=dated)
    times: list[When] = [] if dated else reading.take("time")
    if times and any(tag.kind == "time" and tag.before in ("from", "between") for tag in reading.tags):
        raise reading.unclear("time")  # one end of a span
    if times and _also_asks_for_now(reading, times):
        raise reading.unclear("time", "newest")
    latest = reading.one("latest period")
    if latest not in (None, "period", "day") and latest != reading.grain():
        raise NeedsComputing(f"The reports' periods are {reading.grain()}s, not {latest}s.")
    daily = table == "trend" and not segmented and set(names) <= TABLES["daily"].columns.keys()
    if latest == "day" and not times:
        times, latest = [When(last := _last_day(reading), last, "day")], None
    elif (
        table == "trend"
        and not over_time
        and _is_latest(reading, times, names)
        and not (daily and _one(reading))
    ):
        times, latest = [], "period"
    whole = bool(reading.take("window"))
    if (latest and (times or whole)) or (whole and times):
        raise reading.unclear("latest period", "time", "window")
    if unit == "night" or reports.several or not (times or (over_time and not latest)):
        if times or unit not in (None, "night"):
            raise reading.unclear("time", "grain")
        nightly = unit == "night" or reports.several
        in_summary = (
            table == "trend"
            and not segmented
            and not latest
            and set(names) <= TABLES["summary"].columns.keys()
        )
        table = "summary" if in_summary else table
        where = [] if in_summary else [among("period", ["latest" if latest else "all"])]
        span = "in the latest period" if latest else "over the whole window"
        if nightly:
            where += ["recency IS NOT NULL", *reports.conditions]
            return Slice(
                table, f"{span} of each report{f' {reports.phrase}' * reports.several}", where, "as_of", True
            )
        return Slice(reports.table(table), f"{span} {reports.phrase}", [*reports.conditions, *where])
    if segmented:
        raise NeedsComputing("The reports hold segments for the whole window and the latest period only.")
    part = _calendar(reading, table, names, times, unit, daily, over_time)
    if reports.conditions or (reading.has("report", "newest report") and not dated):
        part.relation = reports.table(RELATIONS[part.relation].table)
        part.where += [
            *reports.conditions,
            *["period NOT IN ('all', 'latest')"] * (part.time == "period"),
        ]
        part.phrase += f" {reports.phrase}"
    return part


def _calendar(
    reading: Reading,
    table: str,
    names: list[str],
    times: list[When],
    unit: str | None,
    daily: bool,
    over_time: bool,
) -> Slice:
    """Days or calendar periods, each from the report that knows it best."""
    phrase = " and ".join(map(str, times))
    on_days = unit == "day" or (not unit and times and all(when.kind == "day" for when in times))
    trend = not unit and not times and any(tag.text.startswith("trend") for tag in reading.tags)
    # Days are the same in monitors whose periods are not.
    grain = "day" if daily and (on_days or not (unit or times or trend)) else reading.grain()
    exact = bool(times) and all(when.kind == grain for when in times) and unit in (None, "period", grain)
    if len(times) == 1 and exact and over_time and not unit and daily and grain != "day":
        exact = False  # "the history in August" is its days
    in_periods = unit in ("period", grain) or (
        not unit and any(when.unit == grain for when in times) and over_time
    )
    # "From week 49 to week 52" asks for weeks.
    in_periods |= not unit and any([end.kind for end in when.ends] == [grain, grain] for when in times)
    in_periods |= trend
    if daily and (on_days or not (exact or in_periods or unit)):
        where = [during("day", times)] if times else []
        if on_days or over_time:
            single = len(times) == 1 and times[0].kind == "day"
            return Slice(
                "daily_history", phrase if single else f"by day {phrase}".strip(), where, "day", not single
            )
        weighted = any(monitor.setting("columns", "weight") for monitor in reading.monitors)
        if len(times) == 1 and set(names) <= {"row_count", *["missing_rate"] * (not weighted)}:
            return Slice("daily_history", f"over the stored days {phrase}", where, pooled=True)
        if _one(reading) and all(when.kind == "range" or when.relative for when in times):
            return Slice("daily_history", f"by day {phrase}", where, "day", True)
    elif exact or in_periods or (not unit and (over_time or all(when.unit == grain for when in times))):
        views = [name for name, view in HISTORIES.items() if view.table == table]
        view = next((name for name in views if set(names) <= HISTORIES[name].own.keys()), views[0])
        if exact:
            periods = [period_label(when.first, grain) for when in times]
            return Slice(
                view, f"in {' and '.join(periods)}", [among("period", periods)], "period", len(periods) > 1
            )
        spans = [[literal(period_label(day, grain)) for day in (when.first, when.last)] for when in times]
        # A period that is longer than the days asked for says nothing of a change within them.
        short = any(first == last for first, last in spans) or any(when.kind == "week" for when in times)
        if len(spans) > 1 or (short and not in_periods and reading.has("change", "direction")):
            raise reading.unclear("time")
        where = [f"period BETWEEN {first} AND {last}" for first, last in spans]
        return Slice(view, f"by {grain} {phrase}".strip(), where, "period", True)
    held = f"by {grain}{' and by day' * daily}"
    raise NeedsComputing(f"The reports hold {names[0]} {held}, not {f'by {unit}' if unit else phrase}.")


def _also_asks_for_now(reading: Reading, times: list[When]) -> bool:
    """Whether a report's figure is wanted beside a day's, as in "now and on 3 March"."""
    if len(times) > 1 and any(when.first == reading.as_of and when.kind == "day" for when in times):
        return _last_day(reading) < reading.as_of
    return any(word.text in NOW for word, _ in reading.follows("newest", "and")) or any(
        word.text in NOW for _, word in reading.follows("and", "newest")
    )


def _are_days(reading: Reading) -> bool:
    """Whether the times are single days, in monitors whose periods are longer."""
    times = reading.peek("time")
    return bool(times) and all(when.kind == "day" for when in times) and reading.grain() != "day"


def _one(reading: Reading) -> bool:
    return reading.has("feature", "score") and not reading.has("order", "sorted")


def _last_day(reading: Reading) -> date:
    ends = {(monitor.metadata.get("window") or {}).get("end") for monitor in reading.monitors}
    if len(ends) > 1 or None in ends:
        raise reading.unclear("latest period", "time")
    return date.fromisoformat(str(ends.pop()))


def _is_latest(reading: Reading, times: list[When], names: list[str]) -> bool:
    """Whether "the last 7 days" or "the past month" is the very stretch that the reports call `latest`."""
    if len(times) != 1 or not times[0].unit or {"iv", "ks", "auc"} & set(names):
        return False
    days, grain = times[0].last - times[0].first + timedelta(1), reading.grain()
    whole = days == timedelta(7) if grain == "week" else times[0].unit == grain == "month" and days.days <= 31
    return whole and times[0].last == _last_day(reading)
