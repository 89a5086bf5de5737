"""Shares that a rule watches: how far they have moved, and whether chance or habit explains it."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from .. import measures
from ..arrays import Array, Floats, Ints, Mask, ratio
from ..counts import effective_scale
from ..measures import FEWEST_TO_JUDGE, FEWEST_TO_SHOW
from ..periods import Span, weekday
from ..slices import Grouping
from ..statistics import chi_square_tail, fisher, g_statistic, t_tails
from ..tallies import Comparison, Feature, Side

_FEWEST_DAYS_FOR_HABITS = 5
_FEWEST_DEGREES = 20  # with fewer, the t tail of a short benchmark would excuse anything
_STORM_SPREADS = 4
_MOST_STORMS = 0.12  # a larger share of odd days is a habit, such as weekends
_LONG_TAIL, _RARE_ROWS = 5, 2  # categories seen once that make a long tail; most rows of a rare one
_OUTAGE_PSI = 1.0
_OUTAGE_RATE_CHANGE = 0.5


class Signal(ABC):
    """Weights by class for each cell of both samples. Counts are [group, class], on the effective scale."""

    fewest_rows: int
    tests_each_day = False
    by_segment = True
    weighted = True  # or else it counts rows, whatever they weigh

    def __init__(self, comparison: Comparison, now: Floats, then: Floats, on_risk_days: bool = False) -> None:
        self.comparison, self.on_risk_days = comparison, on_risk_days
        self._cells = {comparison.current: now, comparison.benchmark: then}
        self.sides = current, benchmark = comparison.current, comparison.benchmark
        self.days = current.risk_days if on_risk_days else current.days
        self.slices = self.counts(current, current.risk if on_risk_days else current.drift)
        self.lanes = self.counts(benchmark, benchmark.drift)

    def counts(self, side: Side, grouping: Grouping, effective: bool = True) -> Floats:
        weights = np.maximum(grouping.sum(self._cells[side]).T, 0)
        if effective and self.weighted and side.layout.weighted:
            weights *= effective_scale(side.total(grouping))[:, None]
        return weights

    def span(self, index: int) -> Span:
        each = self.comparison.slices.each[index]
        return each.risk if self.on_risk_days else each.drift

    def daily(self, lane: int) -> Floats:
        side = self.comparison.current
        usual = lane == 0 and not self.on_risk_days
        return self.counts(side, side.daily if usual else side.cells.by_day(self.days, lane))

    @cached_property
    def benchmark_daily(self) -> tuple[Ints, Floats]:
        side = self.comparison.benchmark
        counts = self.counts(side, side.daily)
        used = self.tested(counts).sum(1) > 0
        return side.days[used], counts[used]

    def tested(self, counts: Floats) -> Floats:
        """The classes whose change is this rule's business."""
        return counts

    @abstractmethod
    def effect(self, now: Floats, then: Floats) -> Floats: ...

    @abstractmethod
    def judge(self, now: Floats, lanes: Ints, spans: list[Span], days: Ints, bar: float) -> Floats:
        """P-values for groups whose effect has passed the bar; `days` counts their days with rows."""


class Drift(Signal):
    """A feature's bins. The missing bin counts in PSI, but has a rule of its own, so it is not tested."""

    fewest_rows = FEWEST_TO_JUDGE

    def __init__(self, feature: Feature, now: Floats, then: Floats, critical: float) -> None:
        used = feature.in_psi
        self.feature, self.with_missing, self.critical = feature, bool(used[-1]), critical
        super().__init__(feature.comparison, now[used], then[used])

    def tested(self, counts: Floats) -> Floats:
        return counts[..., :-1] if self.with_missing else counts

    def effect(self, now: Floats, then: Floats) -> Floats:
        psi = measures.psi(now, then)
        return (
            np.minimum(psi, 1.25 * measures.psi(now[..., :-1], then[..., :-1])) if self.with_missing else psi
        )

    def judge(self, now: Floats, lanes: Ints, spans: list[Span], days: Ints, bar: float) -> Floats:
        effect = self.effect(now, self.lanes[lanes])
        now, then = self._pool_long_tail(self.tested(now), self.tested(self.lanes[lanes]))
        statistic, freedom = g_statistic(now, then)
        plain = chi_square_tail(statistic, freedom)
        if not (plain < 0.05).any() or not any(self._habit):
            return plain
        by_day, by_week = self._habit
        known = len(self.benchmark_daily[0])
        usual = sum(np.maximum(by_day / k, by_week * np.minimum(7 / k, 1)) for k in (days, known))
        # Days mostly differ in one direction, such as the mean, so their excess has one degree of freedom.
        inflation = usual / (1 / now.sum(1) + 1 / then.sum(1))
        excess = np.sqrt(np.maximum(statistic - freedom, 0) / (1 + inflation))
        widened = np.maximum(
            chi_square_tail(statistic / (1 + inflation / freedom), freedom),
            t_tails(excess, max(known - 1, _FEWEST_DEGREES)) * (inflation > 0.25),
        )
        lasting = np.array([span.last - span.first >= 6 for span in spans]) & (len(self.days) > 3)
        whole = (days == len(self.days)) & (lanes == 0)
        return np.where(lasting & (effect >= np.where(whole, self.critical, _OUTAGE_PSI)), plain, widened)

    def _pool_long_tail(self, now: Floats, then: Floats) -> tuple[Floats, Floats]:
        """Of many rare categories, those that the benchmark happened to draw got the bins.

        Any other sample has fewer of them and more of `other`, so they are tested as part of `other`. By
        Good and Turing, the benchmark is still short of that class by about its next rarest categories.
        """
        binning = self.feature.binning
        if binning.declared or binning.singletons < _LONG_TAIL:
            return now, then
        other = binning.ordinary - 1
        rows = self.feature.then.rows[0, : binning.ordinary]
        rare = np.flatnonzero(rows[:other] <= _RARE_ROWS)
        kept = np.delete(rows[:other], rare)
        short = min(kept[kept == kept.min(initial=rows.sum())].sum(), binning.singletons) / rows.sum()
        now, then = now.copy(), then.copy()
        for counts in (now, then):
            counts[:, other] += counts[:, rare].sum(1)
            counts[:, rare] = 0
        then[:, other] += short * then.sum(1)
        return now, then

    @cached_property
    def _habit(self) -> tuple[float, float]:
        """The PSI by which the benchmark's own days, and its weeks, differ beyond sampling."""
        counts = self.tested(self.benchmark_daily[1])
        weeks = counts[: len(counts) // 7 * 7].reshape(-1, 7, counts.shape[1]).sum(1)
        return _excess_psi(counts), _excess_psi(weeks)


def _excess_psi(counts: Floats) -> float:
    if len(counts) < _FEWEST_DAYS_FOR_HABITS:
        return 0.0
    statistic, freedom = g_statistic(counts, counts.sum(0) - counts)
    # Capping the top tenth keeps a storm from passing for a habit, and loses a fifth of a true habit.
    capped = np.minimum(statistic, np.quantile(statistic, 0.9))
    excess = capped.mean() - freedom.mean() - 0.5 * np.sqrt(2 * freedom.mean() / len(counts))
    return float(max(excess, 0) / 0.8 / counts.sum(1).mean())


class Rate(Signal):
    """Two classes: the rows that count towards a rate, and the others."""

    fewest_rows = FEWEST_TO_SHOW
    tests_each_day = True
    direction = 0  # 1 if only a rise matters

    def effect(self, now: Floats, then: Floats) -> Floats:
        change = rate(now) - rate(then)
        return change if self.direction else np.abs(change)

    def judge(self, now: Floats, lanes: Ints, spans: list[Span], days: Ints, bar: float) -> Floats:
        p_values = _fisher(now, self.lanes[lanes])
        if not (p_values < 0.05).any() or len(self.benchmark_daily[0]) < _FEWEST_DAYS_FOR_HABITS:
            return p_values
        calm, variance = self._habit
        then = np.where(calm[lanes].sum(1, keepdims=True) > 0, calm[lanes], self.lanes[lanes])
        # A storm in the benchmark must not make ordinary days look like a fall.
        between = (rate(now) - rate(then)) * (rate(now) - rate(self.lanes[lanes])) < 0
        p_values = np.where(
            between | ~(self.effect(now, then) >= bar), 1, np.maximum(p_values, _fisher(now, then))
        )
        if not variance:
            return p_values
        known = len(self.benchmark_daily[0])
        # Sampling and habit add as variances. G stands for the first, as it holds at a count of zero.
        habit = variance * (1 / days + 1 / known) / (_logit(now) - _logit(then)) ** 2
        widened = t_tails((1 / g_statistic(now, then)[0] + habit) ** -0.5, max(known - 1, _FEWEST_DEGREES))
        outage = (np.abs(rate(now) - rate(then)) >= _OUTAGE_RATE_CHANGE) | (
            rate(now) >= 0.95 + 0.05 * rate(then)
        )
        for at in np.flatnonzero(outage):
            outage[at] = not self._usual_for_weekdays(now[at], spans[at])
        return np.where(outage, p_values, np.maximum(p_values, widened))

    def _usual_for_weekdays(self, now: Floats, span: Span) -> bool:
        """Whether the benchmark is like this every week, as when a bureau is closed on Sundays."""
        days, counts = self.benchmark_daily
        alike = np.isin(weekday(days), weekday(np.arange(span.first, min(span.last, span.first + 6) + 1)))
        return bool(alike.sum() >= 2 and abs(np.median(rate(counts[alike])) - rate(now)) < 0.25)

    @cached_property
    def _habit(self) -> tuple[Floats, float]:
        """The benchmark's lanes without its storm days, and the variance of the other days' logits."""
        side, (days, counts) = self.comparison.benchmark, self.benchmark_daily
        deviation = np.abs(_logit(counts) - np.median(_logit(counts)))
        middle = np.clip(np.median(rate(counts)), 0.5 / counts.sum(1), 1 - 0.5 / counts.sum(1))
        sampling = np.minimum(ratio(1.0, counts.sum(1) * middle * (1 - middle)), 0.5)
        storms: Mask = deviation > _STORM_SPREADS * np.maximum(
            1.4826 * np.median(deviation), np.sqrt(sampling)
        )
        if storms.mean() > _MOST_STORMS:
            storms[:] = False
        calm = self.counts(side, side.drift.where(~np.isin(side.cells.day, days[storms])))
        counts = counts[~storms]
        usual = rate(counts.sum(0))
        spread = counts.sum(1) * usual * (1 - usual)
        excess = ratio((counts[:, 0] - counts.sum(1) * usual) ** 2, spread).sum() - (len(counts) - 1)
        return calm, float(excess / spread.sum()) if excess > 0.5 * np.sqrt(2 * len(counts)) else 0.0


class RisingRate(Rate):
    direction = 1


class RisingRowRate(RisingRate):
    weighted = False


class RelativeRate(Rate):
    """A small rate, such as the bad rate, whose change is judged against its size."""

    fewest_rows = FEWEST_TO_JUDGE
    tests_each_day = False

    def effect(self, now: Floats, then: Floats) -> Floats:
        return super().effect(now, then) / np.maximum(rate(then), measures.FLOOR)


def rate(counts: Array) -> Floats:
    return ratio(counts[..., 0], counts.sum(-1))


def _logit(counts: Floats) -> Floats:
    return np.asarray(np.log((counts[..., 0] + 0.5) / (counts[..., 1] + 0.5)))


def _fisher(now: Floats, then: Floats) -> Floats:
    return fisher(now[:, 0], now.sum(1), then[:, 0], then.sum(1))
