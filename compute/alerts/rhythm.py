"""The data's own rhythm: the days that should have rows, and how many."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Floats, Ints, Mask, ratio, run_starts
from ..periods import Span, period_numbers, period_span, to_date, weekday
from ..settings import Grain
from ..statistics import t_tails
from .episodes import best_run
from .evidence import CLEARING_P, Candidate, Evidence, grade
from .wording import counted, number, when

_GAPS: dict[Grain, int] = {"quarter": 85, "month": 27, "week": 6, "day": 0}  # the least median gap of each
_LEVEL_TICKS, _FEWEST_LEVEL_TICKS = 28, 5
_WIDTHS = (1, 3, 7, 14)
# A true halving or doubling must pass in spite of sampling noise, so the bar is a little nearer.
_VOLUME_WARNING, _VOLUME_CRITICAL = 1.75, 4.0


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
        ticks = np.arange(numbers[0], last + 1)
        return cls(unit, ticks, np.bincount(numbers - numbers[0], rows, len(ticks)).astype(np.float64))

    @property
    def kinds(self) -> Ints:
        """Ticks of one kind are expected to be alike."""
        return weekday(self.ticks) if self.unit == "day" else self.ticks * 0

    def first_day(self, at: int) -> int:
        return period_span(int(self.ticks[at]), self.unit).first


def examine_rhythm(
    evidence: Evidence, now: tuple[Ints, Floats], then: tuple[Ints, Floats], window: Span, due: int | None
) -> None:
    """`now` and `then` are each sample's days with rows, and those rows. Data is due up to `due`."""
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
    _volume(evidence, series, expected, spread, _usual_swing(habit, pattern) if knows else 0.0)
    if due is not None and window.first > Span().first + 1 and now[0][0] - window.first > max(gap, 3):
        message = (
            f"The window starts on {to_date(window.first)}, but its first row is of {to_date(now[0][0])}."
        )
        if now[0][0] - window.first > (due - window.first) / 2:
            message += " If the data really starts then, set not_before."
            evidence.add(Candidate("late_start", None, "warning", message, since=to_date(window.first)))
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
        message = (
            f"No data has arrived since {since}: {counted(stop - first, series.unit)} that should have rows."
        )
        severity, threshold = grade(stop - first, 1, 2)
        evidence.add(
            Candidate(
                "data_stopped",
                None,
                severity,
                message,
                stop - first,
                None,
                threshold,
                p_value,
                since,
                "latest",
            )
        )
    least = min((gap[0] for gap in gaps), default=1.0)
    if least <= CLEARING_P:
        lost = np.concatenate([working[a:b] for p, a, b in gaps if p <= max(least, 1e-4)])
        first, last = series.first_day(lost[0]), series.first_day(lost[-1])
        dates = f": {to_date(first)}" if len(lost) == 1 else f", between {to_date(first)} and {to_date(last)}"
        message = f"No data arrived for {counted(len(lost), series.unit)} that should have rows{dates}."
        severity, threshold = grade(len(lost), 1, 3)
        evidence.add(
            Candidate(
                "days_absent", None, severity, message, len(lost), None, threshold, least, to_date(first)
            )
        )


def _volume(evidence: Evidence, series: Series, pattern: Floats, spread: float, swing: float) -> None:
    bar = np.log(evidence.bar("volume", None, _VOLUME_WARNING))
    # An extract may begin, or for longer ticks end, part of the way through one.
    busy = np.flatnonzero((series.rows > 0) & (pattern > 0))[1 : None if series.unit == "day" else -1]
    if len(busy) <= _FEWEST_LEVEL_TICKS:
        return
    rows, pattern = series.rows[busy], pattern[busy]
    adjusted = rows / pattern
    reach = [max(at, _FEWEST_LEVEL_TICKS) for at in range(len(busy))]
    levels = np.array([np.median(adjusted[max(end - _LEVEL_TICKS, 0) : end]) for end in reach])
    found = []
    for width in (width for width in _WIDTHS if width <= len(busy)):
        seen, usual = (np.convolve(each, np.ones(width), "valid") for each in (rows, pattern))
        usual = usual * levels[: len(usual)]
        change = np.log(ratio(seen, usual))
        deviance = 2 * (seen * change - seen + usual)
        known = np.minimum(reach, _LEVEL_TICKS)[: len(usual)]
        # A median of so many ticks is itself uncertain.
        variance = (1 / deviance + spread**2 / width / change**2) * (1 + 1.6 * width / known)
        p_values = t_tails(variance**-0.5, 40) * len(usual) * len(_WIDTHS)
        matters = np.abs(change) >= max(bar, 1.15 * swing * (width <= 3 and spread < swing / 3))
        outage = (np.abs(change) >= np.log(_VOLUME_CRITICAL)) & (np.abs(change) > 1.5 * swing)
        p_values = np.where(outage, np.minimum(p_values, np.exp(-deviance / 4) * len(usual)), p_values)
        found += [
            (float(p_values[at]), int(at), width) for at in np.flatnonzero(matters & (p_values <= CLEARING_P))
        ]
    if found:
        p_value, at, width = min(found)
        _report_volume(evidence, series, busy, adjusted / levels[at], slice(at, at + width), p_value)


def _report_volume(
    evidence: Evidence, series: Series, busy: Ints, ratios: Floats, seed: slice, p_value: float
) -> None:
    change = float(np.log(ratios[seed].mean()))
    for _ in range(2):
        gains = (np.log(ratios) - change / 2) * np.sign(change)
        gains[: max(seed.start - 3, 0)] = -abs(change)  # the level was measured on these
        start, stop = best_run(gains, doubt=0)
        change = float(np.log(ratios[start:stop].mean()))
    now = series.rows[busy[start:stop]].mean()
    first, last = series.first_day(busy[start]), series.first_day(busy[stop - 1])
    message = f"Volume {'rose' if change > 0 else 'fell'} to {number(round(now))} rows a {series.unit}"
    message += f"{when(first, last, stop == len(busy))}, from about {number(round(now / np.exp(change)))}."
    severity, threshold = grade(float(np.exp(abs(change))), _VOLUME_WARNING, _VOLUME_CRITICAL)
    period = "latest" if stop == len(busy) else "all"
    evidence.add(
        Candidate(
            "volume",
            None,
            severity,
            message,
            float(np.exp(change)),
            1.0,
            threshold,
            p_value,
            to_date(first),
            period,
        )
    )
