"""Where a signal has moved, since when, and whether segments explain it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from .. import measures
from ..arrays import Floats, Ints, ratio
from ..dates import to_date
from ..measures import FEWEST_TO_JUDGE
from ..periods import Span, period_name
from ..statistics import chi_square_tail, g_statistic
from ..tallies import Comparison
from .evidence import CLEARING_P, CONVINCING, Candidate, Cause, Evidence
from .signals import Signal, rate
from .wording import percent, when

# Days at either end join an episode unless they speak against it by this log-likelihood ratio.
_DOUBT = 4.0


@dataclass(frozen=True)
class Stretch:
    """Some days of one lane. With no dates in the data, it is the whole lane."""

    lane: int
    days: Ints  # all the days that could have been part of it
    start: int = 0
    stop: int = 0

    @property
    def span(self) -> Span:
        if self.stop - self.start == len(self.days):
            return Span()
        return Span(int(self.days[self.start]), int(self.days[self.stop - 1]))

    @property
    def ongoing(self) -> bool:
        return len(self.days) - self.stop <= 0.15 * (self.stop - self.start)

    def phrase(self, comparison: Comparison) -> str:
        """Such as ` in channel=web since 2026-08-03`."""
        place = f" in {comparison.slices.lanes.names[self.lane]}" if self.lane else ""
        if not len(self.days):
            return place
        return place + when(self.days[self.start], self.days[self.stop - 1], self.ongoing, self.start == 0)

    def placed(self, candidate: Candidate, comparison: Comparison) -> Candidate:
        candidate.segment = comparison.slices.lanes.names[self.lane]
        if len(self.days):
            candidate.since, candidate.clipped = to_date(self.days[self.start]), self.start == 0
            if not self.ongoing and not self.lane:
                candidate.period = period_name(self.days[self.start], comparison.job.analysis.grain)
            elif self.ongoing and self.start:
                candidate.period = "latest"
        return candidate


@dataclass(frozen=True)
class Episode:
    signal: Signal
    stretch: Stretch
    now: Floats  # weights by class, as is `then`
    p_value: float
    earlier: int = 0  # days before it that stood out by themselves
    causes: list[Cause] = field(default_factory=list)
    shared: bool = False  # it is of one segment, and the others have changed too

    @property
    def then(self) -> Floats:
        return np.asarray(self.signal.lanes[self.stretch.lane])

    @property
    def effect(self) -> float:
        return float(self.signal.effect(self.now, self.then))

    @property
    def rates(self) -> tuple[float, float]:
        """Now and in the benchmark, for a signal of two classes."""
        return float(rate(self.now)), float(rate(self.then))

    @property
    def phrase(self) -> str:
        return self.stretch.phrase(self.signal.comparison)

    def candidate(
        self, rule: str, feature: str | None, limits: tuple[float, float], message: str, *values: float | None
    ) -> Candidate:
        if self.shared:
            message += " The other segments have moved too, though less."
        if self.earlier:
            message += f" It also stood out on {self.earlier} earlier day{'s' if self.earlier > 1 else ''}."
        found = Candidate(rule, feature, message, p_value=self.p_value).graded(self.effect, *limits)
        found.value, found.benchmark_value = (None if value is None else float(value) for value in values)
        found.causes = list(self.causes)
        return self.stretch.placed(found, self.signal.comparison)


@dataclass(frozen=True)
class _Look:
    """A slice or a day in which the signal stood out."""

    p_value: float
    lane: int
    span: Span
    counts: Floats


def find(
    evidence: Evidence, signal: Signal, rule: str, feature: str | None, threshold: float
) -> Episode | None:
    """The most recent episode in which the signal passed the threshold by more than chance explains."""
    bar = evidence.bar(rule, feature, threshold)
    looks = _looks(signal, bar)
    if (
        not looks
        and evidence.is_open(rule, feature)
        and signal.effect(signal.slices[0], signal.lanes[0]) >= bar
    ):
        # The effect is still there, and too few rows to prove it are no reason to clear the alert.
        looks = [_Look(CLEARING_P, 0, signal.span(0), signal.slices[0])]
    if not looks:
        return None
    p_value = min(look.p_value for look in looks)
    remaining = looks = [look for look in looks if look.p_value <= max(p_value, CONVINCING)]
    ends: dict[int, int] = {}  # where each lane's last episode stopped
    while True:  # an old storm must not hide a newer, milder fault
        seed = min(remaining, key=lambda look: (look.lane > 0, look.p_value))
        # An episode that has ended in one segment says nothing of when another segment changed.
        after = ends.get(seed.lane, 0)
        episode = _locate(signal, seed, after, bar)
        ends[seed.lane] = episode.stretch.stop
        remaining = [look for look in remaining if look.span.first > episode.stretch.span.last]
        if episode.stretch.ongoing or not remaining:
            break
    episode = _attribute(episode, bar)
    odd_days = {look.span for look in looks if look.span.first == look.span.last < episode.stretch.span.first}
    return replace(episode, p_value=p_value, earlier=len(odd_days))


def _looks(signal: Signal, bar: float) -> list[_Look]:
    slices = signal.comparison.slices
    enough = signal.lanes.sum(1) >= np.where(np.arange(len(signal.lanes)), FEWEST_TO_JUDGE, 1)
    enough[1:] &= signal.by_segment
    judged = np.flatnonzero(
        ~slices.partial & enough[slices.lane] & (signal.slices.sum(1) >= signal.fewest_rows)
    )
    # Counts, lanes, and a way to the span of each; spans are made only for the few that stand out.
    groups: list[tuple[Floats, Ints, Callable[[int], Span]]] = [
        (signal.slices[judged], slices.lane[judged], lambda at: signal.span(int(judged[at])))
    ]
    if signal.tests_each_day and len(signal.days) > 1 and enough[0]:
        daily = signal.daily(0)
        days = np.flatnonzero(daily.sum(1) >= signal.fewest_rows)
        groups.append((daily[days], days * 0, lambda at: Span(*[int(signal.days[days[at]])] * 2)))
    found = []
    for counts, lanes, span_of in groups:
        passed = np.flatnonzero(signal.effect(counts, signal.lanes[lanes]) >= bar)
        if len(passed):
            spans = [span_of(at) for at in passed.tolist()]
            bounds = signal.days.searchsorted([(span.first, span.last + 1) for span in spans])
            lengths = np.maximum(bounds[:, 1] - bounds[:, 0], 1)
            p_values = (
                signal.judge(counts[passed], lanes[passed], spans, lengths, bar) * len(counts) * len(groups)
            )
            found += [
                _Look(float(p), int(lanes[at]), span, counts[at])
                for p, at, span in zip(p_values, passed, spans, strict=True)
                if p <= CLEARING_P
            ]
    return found


def best_run(gains: Floats, doubt: float = _DOUBT) -> tuple[int, int]:
    """The consecutive days with the largest total gain, and any doubtful days between them and an end."""
    through = np.concatenate([[0], np.cumsum(gains)])
    stop = int((through[1:] - np.minimum.accumulate(through[:-1])).argmax()) + 1
    start = stop - 1 - int(through[:stop][::-1].argmin())
    return 0 if through[start] > -doubt else start, len(gains) if through[-1] - through[
        stop
    ] > -doubt else stop


def _locate(signal: Signal, seed: _Look, after: int, bar: float) -> Episode:
    """Alternate between the days that fit the changed shares best and the shares of those days."""
    days, lane = signal.days, seed.lane
    if not len(days):
        return Episode(signal, Stretch(lane, days), seed.counts, seed.p_value)
    daily, then = signal.tested(signal.daily(lane)), signal.tested(signal.lanes[lane])
    usual = measures.shares(then + 0.5)

    def fitted(counts: Floats, first: int, stop: int) -> tuple[int, int]:
        for _ in range(3):
            gains = daily[first:stop] @ np.log(measures.shares(counts + usual * len(usual) / 2) / usual)
            run = first + np.array(best_run(gains))
            counts = daily[run[0] : run[1]].sum(0)
        return int(run[0]), int(run[1])

    start, stop = fitted(signal.tested(seed.counts), after, len(days))
    if start > after + 1:  # a fault that grew in steps began with the first of them
        milder = fitted(daily[max(after, start - 7) : start].sum(0), after, start)
        counts = signal.daily(lane)[milder[0] : milder[1]].sum(0, keepdims=True)
        if milder[1] == start and signal.effect(counts, signal.lanes[lane])[0] >= bar:
            span = Span(int(days[milder[0]]), int(days[start - 1]))
            p_value = signal.judge(counts, np.array([lane]), [span], np.array([start - milder[0]]), bar)[0]
            start = milder[0] if p_value < CONVINCING / len(days) else start
    stretch = Stretch(lane, days, start, stop)
    episode = Episode(signal, stretch, _by_lane(signal, [lane], stretch.span)[0], seed.p_value)
    # Where rows without a date hold the change, the days that fit it best are only noise.
    evident = seed.span != Span() or (
        g_statistic(signal.tested(episode.now), then)[0]
        >= g_statistic(signal.tested(seed.counts), then)[0] / 2
    )
    if evident and episode.effect >= bar and episode.now.sum() >= signal.fewest_rows:
        return episode
    start, stop = days.searchsorted([seed.span.first, seed.span.last + 1]).tolist()
    return Episode(signal, Stretch(lane, days, start, stop), seed.counts, seed.p_value)


def _by_lane(signal: Signal, lanes: list[int] | Ints, span: Span, effective: bool = True) -> Floats:
    side = signal.comparison.current
    return signal.counts(
        side, side.cells.by_span(lanes, [span.within(signal.span(0))] * len(lanes)), effective
    )


def _attribute(episode: Episode, bar: float) -> Episode:
    """Narrow an episode to the one segment that changed, or put it down to a changed mix of segments."""
    comparison = episode.signal.comparison
    columns = [comparison.slices.lanes.of_column(name) for name in comparison.job.columns.segments]
    columns = [lanes for lanes in columns if len(lanes) > 1 and episode.signal.by_segment]
    mixes = [cause for lanes in columns if not episode.stretch.lane and (cause := _mix(episode, lanes))]
    if mixes:
        return replace(episode, causes=[max(mixes, key=lambda cause: cause.share or 0)])
    culprits = [found for lanes in columns if (found := _culprit(episode, lanes, bar))]
    if not culprits:
        return replace(episode, shared=_is_shared(episode, columns))
    share, seed = max(culprits, key=lambda found: found[0])
    if seed.lane != episode.stretch.lane:
        episode = _locate(episode.signal, seed, 0 if episode.stretch.ongoing else episode.stretch.start, bar)
    name = comparison.slices.lanes.names[seed.lane]
    detail = f"The change is concentrated in {name}; the other segments look much as they did."
    return replace(episode, causes=[Cause("segment", detail, share)])


def _is_shared(episode: Episode, columns: list[Ints]) -> bool:
    signal, lane = episode.signal, episode.stretch.lane
    others = [other for lanes in columns if lane in lanes for other in lanes if other != lane]
    now, then = (
        signal.tested(_by_lane(signal, others, episode.stretch.span)),
        signal.tested(signal.lanes[others]),
    )
    return bool(others and chi_square_tail(*g_statistic(now.sum(0), then.sum(0))) < 0.01)


def _mix(episode: Episode, lanes: Ints) -> Cause | None:
    """How much nearer the benchmark comes once its segments are mixed as they are now."""
    signal = episode.signal
    benchmark = signal.comparison.benchmark
    now = signal.tested(_by_lane(signal, lanes, episode.stretch.span, effective=False))
    then = signal.tested(signal.counts(benchmark, benchmark.drift, effective=False)[lanes])
    counts, usual = signal.tested(episode.now), signal.tested(episode.then)
    # A segment that the benchmark lacks is a change of mix only if the known ones are as they were.
    known = then.sum(1) > 0
    kept = now[known].sum(0) * ratio(counts.sum(), now.sum())
    if not kept.sum() >= min(FEWEST_TO_JUDGE, counts.sum() / 2):
        return None
    remixed = measures.shares(now[known].sum(1)) @ measures.shares(then[known]) * usual.sum()
    before, after = _excess(counts, usual), _excess(kept, remixed)
    share = float(1 - after / before) if before else 0.0
    mix_now, mix_then = measures.shares(now.sum(1)), measures.shares(then.sum(1))
    if share < 0.5 or measures.psi(mix_now, mix_then) < 0.01:
        return None
    moved = int(np.argmax(mix_now - mix_then))
    name = signal.comparison.slices.lanes.names[lanes[moved]]
    detail = f"{name} went from {percent(mix_then[moved])} to {percent(mix_now[moved])} of rows"
    return Cause(
        "mix", f"{detail}, and that shift in the mix would account for {share:.0%} of the change.", share
    )


def _excess(now: Floats, then: Floats) -> float:
    """How far two sets of counts lie apart beyond sampling, on the scale of PSI."""
    statistic, freedom = g_statistic(now, then)
    return float(max(statistic - freedom, 0) * (1 / now.sum() + 1 / then.sum()))


def _culprit(episode: Episode, lanes: Ints, bar: float) -> tuple[float, _Look] | None:
    """The segment that holds nearly all of the change within segments, if one does, and its share."""
    signal, span = episode.signal, episode.stretch.span
    counts = _by_lane(signal, lanes, span)
    now, then = signal.tested(counts), signal.tested(signal.lanes[lanes])
    usable = (now.sum(1) > 0) & (then.sum(1) >= FEWEST_TO_JUDGE)
    if usable.sum() < 2:
        return None
    lanes, counts, now, then = lanes[usable], counts[usable], now[usable], then[usable]
    statistic, freedom = g_statistic(now, then)
    top = int(np.argmax(statistic - freedom))
    others = np.arange(len(lanes)) != top
    # The others are pooled, so that a small change shared by all of them is not lost in their noise.
    expected = now[others].sum(1) @ measures.shares(then[others])
    rest = g_statistic(now[others].sum(0), expected * then[others].sum() / expected.sum())
    own, elsewhere = statistic[top] - freedom[top], max(float(rest[0] - rest[1]), 0)
    sizes = [1 / (1 / now[which].sum() + 1 / then[which].sum()) for which in (top, others)]
    convincing = chi_square_tail(statistic[top], freedom[top]) < CONVINCING
    # With too few rows elsewhere, a change of the same size would not have shown there.
    comparable = own / sizes[0] * sizes[1] > 2 * np.sqrt(2 * freedom[top]) + 4
    apart = elsewhere / sizes[1] < 0.25 * own / sizes[0]
    if chi_square_tail(*rest) < CONVINCING:
        apart &= (
            signal.effect(
                counts[others].sum(0), now[others].sum(1) @ measures.shares(signal.lanes[lanes[others]])
            )
            < bar
        )
    # A handful of odd rows can fall into one segment by chance, so segments that were alike must now differ.
    differs, differed = (
        chi_square_tail(*g_statistic(each[top], each[others].sum(0))) for each in (now, then)
    )
    apart &= differs < 0.002 or differed < 0.01
    matters = signal.effect(counts[top], signal.lanes[lanes[top]]) >= bar
    if not (convincing and comparable and apart and matters):
        return None
    seed = _Look(episode.p_value, int(lanes[top]), span.within(signal.span(0)), counts[top])
    return float(own / (own + elsewhere)), seed
