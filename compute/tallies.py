"""Counts added up by slice and by day: what the tables and the alert rules read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import Array, Floats, Ints, Mask, ratio
from .binning import Binning
from .counts import Counts, FeatureSums, Layout, Tally, Total
from .dates import NO_DAY
from .measures import FEWEST_TO_JUDGE, FEWEST_TO_SHOW, psi, risk_ranks
from .outcomes import Outcome
from .periods import Span
from .selection import named
from .settings import Job
from .slices import Cells, Grouping, Slices


class Side:
    """One sample's counts, with the groupings of its cells by slice, by day and by ripe outcome."""

    def __init__(self, counts: Counts, layout: Layout, slices: Slices, is_benchmark: bool) -> None:
        self.counts, self.layout = counts, layout
        self.cells = cells = Cells(counts.cells, slices.lanes)
        if is_benchmark:  # its slices are its lanes
            lanes = np.arange(len(slices.lanes.names))
            self.days = cells.days
            self.drift = self.risk = cells.by_span(lanes, [Span()] * len(lanes))
            # A sample with no dates at all was put together by hand, from outcomes that were known.
            is_ripe = slices.ripe.holds(cells.day) | (cells.day == NO_DAY).all()
            self.risk_days = self.days[slices.ripe.holds(self.days)]
        else:
            self.days, self.risk_days = slices.days, slices.risk_days
            self.drift = cells.by_span(slices.lane, [each.drift for each in slices.each])
            self.risk = cells.by_span(slices.lane, [each.risk for each in slices.each])
            is_ripe = slices.ripe.holds(cells.day)
        self.is_eligible = is_ripe & (cells.outcome <= Outcome.UNKNOWN)
        self.is_good = is_ripe & (cells.outcome == Outcome.GOOD)
        self.is_bad = is_ripe & (cells.outcome == Outcome.BAD)
        self.is_known = self.is_good | self.is_bad
        self.daily = cells.by_day(self.days)
        self.totals = counts.sums[: len(Total)]
        self._summed = {"cell": (counts.sums, counts.extremes)}
        self._features: dict[tuple[int, str], FeatureSums] = {}

    def total(self, grouping: Grouping, wanted: Mask | None = None) -> Floats:
        """[Total, group]"""
        return (grouping if wanted is None else grouping.where(wanted)).sum(self.totals)

    @cached_property
    def eligible_rows(self) -> Floats:
        return np.asarray(self.total(self.risk, self.is_eligible)[Total.ROWS])

    @cached_property
    def risk_status(self) -> Array:
        good, bad = (self.total(self.risk, wanted) for wanted in (self.is_good, self.is_bad))
        rows = good[Total.ROWS] + bad[Total.ROWS]
        approved = self.total(self.risk, self.cells.outcome <= Outcome.UNKNOWN)[Total.ROWS]
        anything = self.total(self.risk)[Total.ROWS] + self.total(self.drift)[Total.ROWS]
        declined = (approved == 0) & (self.total(self.risk)[Total.ROWS] > 0)
        return first_that_holds(
            no_rows=anything == 0,
            unripe=(self.eligible_rows == 0) & ~declined,
            no_labels=rows == 0,
            too_few_rows=rows < FEWEST_TO_SHOW,
            one_class=good[Total.WEIGHT] * bad[Total.WEIGHT] == 0,
        )

    def feature(self, index: int, by: str) -> FeatureSums:
        """A feature's sums by `cell`, `day`, `slice`, or by slice over its `good` or `bad` rows."""
        if (index, by) not in self._features:
            self._features[index, by] = self.layout.feature(index, *self._sums(by))
        return self._features[index, by]

    def _sums(self, by: str) -> tuple[Floats, Floats]:
        if by not in self._summed:
            outcome = {"good": self.is_good, "bad": self.is_bad}.get(by)
            grouping = (
                self.daily if by == "day" else self.drift if outcome is None else self.risk.where(outcome)
            )
            extremes = self.counts.extremes if outcome is None else self.counts.extremes[:0]
            self._summed[by] = grouping.sum(self.counts.sums), grouping.minimum(extremes)
        return self._summed[by]


def first_that_holds(**conditions: Array) -> Array:
    """For each slice, the name of the first condition that holds, or `ok`."""
    names = np.array([*conditions, "ok"], object)
    holding = np.broadcast_arrays(*conditions.values(), True)
    return np.asarray(names[np.argmax(holding, axis=0)])


@dataclass(frozen=True)
class Comparison:
    """Both samples of a batch of features. With no benchmark, the current sample stands in for it."""

    current: Side
    benchmark: Side
    slices: Slices
    job: Job
    has_benchmark: bool

    @cached_property
    def reference(self) -> Ints:
        """For each slice, the benchmark's lane that it is compared with."""
        return self.lanes_with(self.benchmark.total(self.benchmark.drift)[Total.ROWS] >= FEWEST_TO_JUDGE)

    @cached_property
    def risk_reference(self) -> Ints:
        known = self.benchmark.total(self.benchmark.risk, self.benchmark.is_known)[Total.ROWS]
        return self.lanes_with((known >= FEWEST_TO_JUDGE) & (self.benchmark.risk_status == "ok"))

    def lanes_with(self, enough: Mask) -> Ints:
        return np.where(enough[self.slices.lane], self.slices.lane, 0)

    @property
    def features(self) -> list["Feature"]:
        return [Feature(self, index) for index in range(len(self.current.layout.binnings))]


class Feature:
    """One feature of a comparison."""

    def __init__(self, comparison: Comparison, index: int) -> None:
        self.comparison, self.index = comparison, index
        self.binning: Binning = comparison.current.layout.binnings[index]
        self.name = self.binning.feature
        self.settings = comparison.job.feature(self.name)
        self.sensitive = bool(named(comparison.job.columns.sensitive, [self.name]))
        self.now, self.then = self.current("slice"), self.benchmark("slice")
        analysis, ordinary = comparison.job.analysis, self.binning.ordinary
        self.in_psi = np.ones(self.binning.size, np.bool_)
        self.in_psi[ordinary:-1], self.in_psi[-1] = analysis.psi_include_special, analysis.psi_include_missing

    def current(self, by: str) -> FeatureSums:
        return self.comparison.current.feature(self.index, by)

    def benchmark(self, by: str) -> FeatureSums:
        return self.comparison.benchmark.feature(self.index, by)

    def psi(self, sums: FeatureSums, lanes: Ints | int) -> Floats:
        values = psi(sums.weights[:, self.in_psi], self.then.weights[lanes][..., self.in_psi])
        absent, retyped = broken(sums)
        return np.where(absent | retyped | (not self.comparison.has_benchmark), np.nan, values)

    @cached_property
    def slice_psi(self) -> Floats:
        return self.psi(self.now, self.comparison.reference)

    @cached_property
    def benchmark_ranks(self) -> Ints | None:
        """The bins' ranks by bad rate in the whole benchmark, if it has goods and bads."""
        if self.comparison.benchmark.risk_status[0] != "ok":
            return None
        return risk_ranks(self.benchmark("good").weights[0], self.benchmark("bad").weights[0])

    @cached_property
    def labels(self) -> list[str]:
        """The bins' labels, without what would point to a person or give a sensitive value away."""
        binning, labels = self.binning, self.binning.labels
        if self.sensitive:
            return [f"bin {at}" if kind != "missing" else labels[at] for at, kind in enumerate(binning.kinds)]
        if not binning.numeric and not binning.declared:
            rows = np.maximum(self.now.rows[0], self.then.rows[0])[: len(binning.groups)]
            for at in np.flatnonzero(rows < FEWEST_TO_SHOW):
                labels[at] = f"(rare {at})"
        return labels


def broken(sums: FeatureSums) -> tuple[Mask, Mask]:
    """Where the column is absent, and where most of what it holds is no longer a number."""
    rows = sums.totals[Total.ROWS]
    absent = (sums.tallies[Tally.ABSENT] == rows) & (rows > 0)
    return absent, sums.tallies[Tally.UNREADABLE] > rows - sums.rows[:, -1]


def missing_rate(sums: FeatureSums) -> Floats:
    return ratio(sums.weights[:, -1], sums.totals[Total.WEIGHT])
