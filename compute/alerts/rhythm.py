"""The data's own rhythm: the days that should have rows, and how many."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Floats, Ints, Mask, run_starts
from ..dates import day_number, to_date
from ..legible import counted
from ..periods import Span, period_numbers, period_span, weekday
from ..settings import Grain, Job
from .evidence import CLEARING_P, CONVINCING, Candidate, Evidence
from .volume import VOLUME_WARNING, Volume

_GAPS: dict[Grain, int] = {"quarter": 85, "month": 27, "week": 6, "day": 0}  # the least median gap of each


@dataclass(frozen=True)
class Series:
    """Rows for each tick, which is a day, week, month or quarter, with 0 for a tick that has none."""

    unit: Grain
    ticks: Ints
    rows: Floats

    @classmethod
    def of(cls, days: Ints, rows: Floats, unit: Grain, until: int | None = None) -> Self:
        numbers = period_numbers(days, unit)
        # Only a tick that has ended can be late.
        last = (
            numbers[-1] if until is None else max(numbers[-1], period_numbers(np.array(until + 1), unit) - 1)
        )
        ticks = np.arange(numbers[0], int(last) + 1)
        return cls(unit, ticks, np.bincount(numbers - numbers[0], rows, len(ticks)).astype(np.float64))

    @property
    def kinds(self) -> Ints:
        """Ticks of one kind are expected to be alike."""
        return weekday(self.ticks) if self.unit == "day" else self.ticks * 0

    def first_day(self, at: int) -> int:
        return period_span(int(self.ticks[at]), self.unit).first


def examine_rhythm(evidence: Evidence, now: tuple[Ints, Floats], then: tuple[Ints, Floats], job: Job) -> None:
    """`now` and `then` are each sample's days with rows, and those rows."""
    window, due = Span.of(job.window), _due(job)
    # A benchmark of few dates, or one that was sampled thinly, says little about the rhythm of a feed.
    knows = len(then[0]) >= 14 or (len(then[0]) >= 3 and np.median(np.diff(then[0])) >= _GAPS["week"])
    teacher = then if knows else now
    gap = np.median(np.diff(teacher[0])) if len(teacher[0]) > 1 else 1
    unit = next(unit for unit, least in _GAPS.items() if gap >= least)
    series, habit = Series.of(*now, unit, due), Series.of(*teacher, unit)
    pattern, absence = _pattern(habit, learn_absence=bool(knows))
    # The benchmark may be a sample, so only the current data can say how many rows are usual.
    expected = pattern[series.kinds]
    busy = (series.rows > 0) & (expected > 0)
    level = float(np.median(series.rows[busy] / expected[busy])) if busy.any() else 0.0
    spread = max(_spread(each, pattern) for each in (habit, series))
    _absent(evidence, series, expected * level, absence[series.kinds], spread)
    # An extract may begin, or for longer ticks end, part of the way through one.
    whole = np.flatnonzero(busy)[1 : None if unit == "day" else -1]
    evidence.judge_volume = Volume(
        unit,
        job.analysis.grain,
        np.array([series.first_day(at) for at in whole]),
        series.rows[whole],
        expected[whole],
        spread,
        _usual_swing(habit, pattern) if knows else 0.0,
        np.log(evidence.bar("volume", None, VOLUME_WARNING)),
    ).judge
    if due is not None and window.first > Span().first + 1 and now[0][0] - window.first > max(gap, 3):
        _late_start(evidence, window.first, now[0][0], due)


def _due(job: Job) -> int | None:
    """The last day that should have rows by now."""
    if not job.window.end:
        return None
    return (
        min(day_number(job.window.end), day_number(job.as_of) - 1)
        if job.as_of
        else day_number(job.window.end)
    )


def _late_start(evidence: Evidence, start: int, first_row: int, due: int) -> None:
    message = f"The window starts on {to_date(start)}, but its first row is of {to_date(first_row)}."
    if first_row - start > (due - start) / 2:
        message += " If the data really starts then, set not_before."
        evidence.add(Candidate("late_start", None, message, since=to_date(start)))
    else:
        evidence.notes.append(message)


def _pattern(habit: Series, learn_absence: bool) -> tuple[Floats, Floats]:
    """For each kind of tick, its rows against the usual tick's, and how often it has none."""
    pattern, absence = np.ones(7), np.zeros(7)
    for kind in np.unique(habit.kinds):
        rows = habit.rows[habit.kinds == kind]
        if len(rows) >= 2 or not rows.any():
            off = (rows > 0).mean() <= (0.5 if learn_absence else 0)
            pattern[kind] = 0 if off else np.median(rows[rows > 0]) / np.median(habit.rows[habit.rows > 0])
    if habit.unit == "day" and len(habit.ticks) < 7:
        pattern[5:] *= np.isin([5, 6], habit.kinds)  # too short to know whether weekends are worked
    working = pattern[habit.kinds] > 0
    if learn_absence and working.any():
        absence[:] = (habit.rows[working] == 0).mean()
    return pattern, absence


def _levels(series: Series, pattern: Floats) -> Floats:
    """The logarithm of the rows of each working tick with any, as if all kinds were alike."""
    busy = (series.rows > 0) & (pattern[series.kinds] > 0)
    return np.asarray(np.log(series.rows[busy] / pattern[series.kinds][busy]))


def _spread(series: Series, pattern: Floats) -> float:
    """How much ticks vary beyond Poisson noise, on the log scale. Steps between neighbours ignore trends."""
    steps = np.abs(np.diff(_levels(series, pattern)))
    if len(steps) < 4:
        return 0.0
    # A weekday pattern fitted to a few weeks has soaked up some of the noise, hence the factor over 1.
    variance = (1.15 * np.quantile(steps, 0.8) / 1.2816) ** 2 / 2
    return float(np.sqrt(max(variance - 1 / np.median(series.rows[series.rows > 0]), 0)))


def _usual_swing(habit: Series, pattern: Floats) -> float:
    """A swing that the benchmark shows more than once, such as at month ends, is no news."""
    levels = _levels(habit, pattern)
    return float(np.sort(np.abs(levels - np.median(levels)))[-2]) if len(levels) > 2 else 0.0


def _absent(evidence: Evidence, series: Series, expected: Floats, absence: Floats, spread: float) -> None:
    evidence.tests += 2
    working = np.flatnonzero((expected > 0) | (series.rows > 0))
    empty: Mask = series.rows[working] == 0
    if not empty.any():
        return
    # The negative binomial's chance of no rows, unless the benchmark's holidays are more frequent.
    shape = 1 / max(spread**2, 1e-6)
    chance = np.maximum((1 + expected / shape) ** -shape, absence)[working]
    starts = run_starts(empty)
    stops = np.append(starts[1:], len(empty))
    p_values = np.multiply.reduceat(chance, starts) * np.where(stops == len(empty), 1, len(working))
    gaps = [(float(p), int(a), int(b)) for p, a, b in zip(p_values, starts, stops, strict=True) if empty[a]]
    if gaps[-1][2] == len(empty):
        p_value, first, stop = gaps.pop()
        since = to_date(series.first_day(working[first]))
        late = stop - first
        message = f"No data has arrived since {since}: {counted(late, series.unit)} that should have rows."
        found = Candidate("data_stopped", None, message, late, None, p_value, since, period="latest")
        evidence.add(found.graded(late, 1, 2))
    least = min((gap[0] for gap in gaps), default=1.0)
    if least <= CLEARING_P:
        lost = np.concatenate([working[a:b] for p, a, b in gaps if p <= max(least, CONVINCING)])
        since, until = (to_date(series.first_day(at)) for at in lost[[0, -1]])
        dates = f": {since}" if len(lost) == 1 else f", between {since} and {until}"
        message = f"No data arrived for {counted(len(lost), series.unit)} that should have rows{dates}."
        found = Candidate("days_absent", None, message, len(lost), None, least, since)
        evidence.add(found.graded(len(lost), 1, 3))
