"""The calendar: days are counted from 1970-01-01, and spans include both their ends."""

from calendar import monthrange
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Self

import numpy as np

from .arrays import Array, Ints, Mask
from .dates import NO_DAY, day_number, to_date
from .settings import Grain, Job, Window

_NO_END = -NO_DAY
_MONTHS = {"month": 1, "quarter": 3}


def weekday(days: Array) -> Ints:
    """Monday is 0."""
    return np.asarray((days + 3) % 7)


@dataclass(frozen=True)
class Span:
    """Open at both ends, it also holds the rows that have no date."""

    first: int = NO_DAY
    last: int = _NO_END

    @classmethod
    def of(cls, window: Window) -> Self:
        if window.start is None and window.end is None:
            return cls()
        first = day_number(window.start) if window.start else NO_DAY + 1
        return cls(first, day_number(window.end) if window.end else _NO_END)

    def holds(self, days: Array) -> Mask:
        return (days >= self.first) & (days <= self.last)

    def within(self, other: "Span") -> "Span":
        return Span(max(self.first, other.first), min(self.last, other.last))


NEVER = Span(1, 0)


def ripe_span(job: Job) -> Span:
    """The days whose labels count on the run's date."""
    wait = job.columns.ripening_days
    return Span(NO_DAY + 1, day_number(job.as_of) - wait) if wait and job.as_of else Span()


def ripe(days: Array, job: Job) -> Mask:
    return ripe_span(job).holds(days)


def period_numbers(days: Array, grain: Grain) -> Ints:
    if grain in _MONTHS:
        return np.asarray(
            days.astype("datetime64[D]").astype("datetime64[M]").astype(np.intp) // _MONTHS[grain]
        )
    return np.asarray((days + 3) // 7 if grain == "week" else days)


def period_span(number: int, grain: Grain) -> Span:
    if grain in _MONTHS:
        months = np.array([number, number + 1]) * _MONTHS[grain]
        first, after = months.astype("datetime64[M]").astype("datetime64[D]").astype(np.intp).tolist()
        return Span(first, after - 1)
    return Span(7 * number - 3, 7 * number + 3) if grain == "week" else Span(number, number)


def period_name(day: int, grain: Grain) -> str:
    """The name of the period that holds a day."""
    when = to_date(day)
    if grain == "week":
        return "{}-W{:02d}".format(*when.isocalendar())
    if grain == "quarter":
        return f"{when.year}-Q{(when.month + 2) // 3}"
    return when.isoformat()[: 7 if grain == "month" else 10]


def latest_span(days: Array, grain: Grain) -> Span:
    """The last stretch of one full period's length."""
    if not len(days):
        return NEVER
    last = int(days[-1])
    if grain not in _MONTHS:
        return Span(last - (6 if grain == "week" else 0), last)
    after = to_date(last) + timedelta(1) if to_date(last) < date.max else date.max
    year, month = divmod(after.year * 12 + after.month - 1 - _MONTHS[grain], 12)
    year = max(year, 1)
    return Span(day_number(date(year, month + 1, min(after.day, monthrange(year, month + 1)[1]))), last)


def usual_gap(days: Array) -> int:
    """The longest everyday step between days with rows: 1 for daily data, 3 for weekdays, 31 for months."""
    gaps = np.sort(np.diff(days))
    if not len(gaps):
        return 1
    gap = int(gaps[int(0.85 * (len(gaps) - 1) + 0.5)])
    return 31 if 28 <= gap < 31 else gap
