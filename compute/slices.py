"""The periods and segments that a report speaks of, and how cells add up to them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .arrays import Array, Floats, Ints, Mask, run_starts
from .counts import cell_parts
from .dates import NO_DAY
from .measures import FEWEST_TO_SHOW
from .periods import NEVER, Span, latest_span, period_name, period_numbers, period_span, ripe_span, usual_gap
from .selection import named
from .settings import Job
from .survey import Survey

# Alerts also look at the last so many days, as a young fault is lost in the whole window.
_RECENT_DAYS = (1, 3, 7, 14, 28)
_RECENT_SEGMENT_DAYS = (7, 14, 28)
SMALL_SEGMENTS = "(small segments)"


@dataclass(frozen=True)
class Slice:
    period: str
    lane: int
    drift: Span  # the days of its distribution measures
    risk: Span  # the days of its risk measures, ripe or not
    partial: bool = False


@dataclass(frozen=True)
class Lanes:
    """The whole table, as lane 0, and each segment."""

    names: list[str]
    columns: list[str | None]
    values: dict[str, list[str | None]]  # as a scan numbers them
    of_code: Ints
    first_column: int  # how many codes the first segment column has; its cells add up to the whole table

    @classmethod
    def of(cls, surveys: Sequence[Survey], job: Job) -> Self:
        lanes: dict[str, str | None] = {"all": None}
        values, names = {}, []
        for column in job.columns.segments:
            rows: Counter[str | None] = Counter()
            for survey in surveys:
                rows |= survey.segments[column]
            values[column] = sorted(rows, key=lambda value: (value is None, value)) or [None]
            sensitive = named(job.columns.sensitive, [column])
            for position, value in enumerate(values[column], 1):
                shown = "(missing)" if value is None else f"(segment {position})" if sensitive else value
                names.append(f"{column}={shown if rows[value] >= FEWEST_TO_SHOW else SMALL_SEGMENTS}")
                lanes[names[-1]] = column
        number = {name: lane for lane, name in enumerate(lanes)}
        of_code = np.array([number[name] for name in names] or [0])
        return cls(list(lanes), list(lanes.values()), values, of_code, len(next(iter(values.values()), [0])))

    def of_column(self, column: str) -> Ints:
        return np.flatnonzero([each == column for each in self.columns])


@dataclass(frozen=True)
class Slices:
    """The first `reported` slices are in the tables; the others are only tested."""

    each: list[Slice]
    reported: int
    lanes: Lanes
    days: Ints  # the days with rows in the drift window
    risk_days: Ints  # the ripe days with rows in the outcome window
    ripe: Span

    @classmethod
    def of(cls, all_days: Ints, lanes: Lanes, job: Job) -> Self:
        grain, ripe = job.analysis.grain, ripe_span(job)
        drift, risk = Span.of(job.window), Span.of(job.outcome_window or job.window)
        days, risk_days = all_days[drift.holds(all_days)], all_days[risk.within(ripe).holds(all_days)]
        wide = [("all", drift, risk)]
        if job.columns.time:
            latest = latest_span(risk_days if len(risk_days) else days, grain)
            wide.append(("latest", latest_span(days, grain).within(drift), latest.within(risk)))
        segments = range(1, len(lanes.names))
        each = [Slice(period, 0, of_drift, of_risk) for period, of_drift, of_risk in wide]
        for number in np.unique(
            period_numbers(all_days[drift.holds(all_days) | risk.holds(all_days)], grain)
        ):
            span = period_span(int(number), grain)
            fresh = span.holds(days).any()
            partial = _is_clipped(span, *((drift, days) if fresh else (risk, all_days[risk.holds(all_days)])))
            spans = [span.within(drift) if fresh else NEVER, span.within(risk)]
            each.append(Slice(period_name(span.first, grain), 0, spans[0], spans[1], partial))
        each += [replace(whole, lane=lane) for lane in segments for whole in each[: len(wide)]]
        reported = len(each)
        for lane in range(len(lanes.names)):
            for length in _RECENT_SEGMENT_DAYS if lane else _RECENT_DAYS:
                recent = _recent(days, length), _recent(risk_days, length)
                each += [Slice("latest", lane, *recent)] if recent != (NEVER, NEVER) else []
        return cls(each, reported, lanes, days, risk_days, ripe)

    @cached_property
    def lane(self) -> Ints:
        return np.array([each.lane for each in self.each])

    @cached_property
    def periods(self) -> list[str]:
        return [each.period for each in self.each[: self.reported]]

    @cached_property
    def segments(self) -> list[str]:
        return [self.lanes.names[each.lane] for each in self.each[: self.reported]]

    @cached_property
    def partial(self) -> Mask:
        return np.array([each.partial for each in self.each])

    @cached_property
    def outcomes_only(self) -> Mask:
        return np.array([each.drift == NEVER and each.period != "latest" for each in self.each])


def _recent(days: Ints, length: int) -> Span:
    return (
        Span(int(days[-1]) - length + 1, int(days[-1]))
        if len(days) and days[-1] - length >= days[0]
        else NEVER
    )


def _is_clipped(period: Span, window: Span, days: Ints) -> bool:
    """Whether the window cuts a period short, or the data does by more than its usual gap."""
    gap = usual_gap(days)
    short = days[0] - period.first >= gap or period.last - days[-1] >= gap
    return bool(short or period.within(window) != period)


@dataclass(frozen=True)
class Grouping:
    """Which cells belong to which group. A cell may be in several."""

    groups: Ints  # sorted
    cells: Ints
    size: int

    @classmethod
    def of(cls, members: Sequence[Ints]) -> Self:
        groups = np.repeat(np.arange(len(members)), [len(cells) for cells in members])
        return cls(groups, np.concatenate([*members, np.empty(0, np.intp)]), len(members))

    def where(self, wanted: Mask) -> "Grouping":
        keep = wanted[self.cells]
        return Grouping(self.groups[keep], self.cells[keep], self.size)

    def sum(self, by_cell: Array) -> Floats:
        """Over the last axis, as is `minimum`."""
        return self._reduce(np.add.reduceat, by_cell, 0.0)

    def minimum(self, by_cell: Array) -> Floats:
        return self._reduce(np.fmin.reduceat, by_cell, np.nan)

    def members(self) -> list[Ints]:
        return np.split(self.cells, self.groups.searchsorted(np.arange(1, self.size)))

    @cached_property
    def _starts(self) -> Ints:
        return run_starts(self.groups)

    def _reduce(self, reduce: Callable[..., Array], by_cell: Array, empty: float) -> Floats:
        result = np.full((*by_cell.shape[:-1], self.size), empty)
        if len(self.cells):
            result[..., self.groups[self._starts]] = reduce(by_cell.take(self.cells, -1), self._starts, -1)
        return result


class Cells:
    """One sample's cells, in order of day."""

    def __init__(self, keys: Ints, lanes: Lanes) -> None:
        self.day, code, self.outcome = cell_parts(keys)
        lane = lanes.of_code[code]
        order = np.argsort(lane, kind="stable")
        self._by_lane = np.split(order, lane[order].searchsorted(np.arange(1, len(lanes.names))))
        self._by_lane[0] = np.flatnonzero(code < lanes.first_column)
        self.days: Ints = np.unique(self.day[self.day != NO_DAY])

    def within(self, lane: int, span: Span) -> Ints:
        cells = self._by_lane[lane]
        first, stop = self.day[cells].searchsorted([span.first, span.last + 1])
        return cells[first:stop]

    def by_span(self, lanes: Sequence[int] | Ints, spans: Sequence[Span]) -> Grouping:
        return Grouping.of([self.within(lane, span) for lane, span in zip(lanes, spans, strict=True)])

    def by_day(self, days: Ints, lane: int = 0) -> Grouping:
        cells = self._by_lane[lane]
        cells = cells[np.isin(self.day[cells], days)]
        return Grouping(days.searchsorted(self.day[cells]), cells, len(days))
