"""The rule about how many rows arrive."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints, ratio
from ..dates import to_date
from ..legible import counted
from ..periods import period_name
from ..settings import Grain
from ..statistics import t_tails
from .episodes import best_run
from .evidence import CLEARING_P, CONVINCING, LASTING, Candidate, Row
from .wording import number, when

# A true halving or doubling must pass in spite of sampling noise, so the bar is a little nearer.
VOLUME_WARNING, _VOLUME_CRITICAL = 1.75, 4.0
_LEVEL_TICKS, _FEWEST_LEVEL_TICKS = 28, 5
_WIDTHS = (1, 3, 7, 14)


@dataclass(frozen=True)
class _Swing:
    """Some ticks whose rows differ from `level`, which is what a typical tick had before them."""

    p_value: float
    start: int
    stop: int
    level: float


@dataclass(frozen=True)
class Volume:
    """The ticks (days, weeks, months or quarters) that have rows."""

    unit: Grain
    grain: Grain  # of the report
    first_days: Ints
    rows: Floats
    pattern: Floats  # each tick's expected rows against a typical tick's
    spread: float  # of ticks, beyond Poisson noise; on the log scale, as are the next two
    usual_swing: float
    bar: float

    @np.errstate(divide="ignore", invalid="ignore")
    def judge(self, earlier: Row | None) -> Candidate | None:
        """An open alert remembers the level before it began, which the window may no longer show."""
        if len(self.rows) <= _FEWEST_LEVEL_TICKS:
            return None
        if earlier:
            swing = self._newest(earlier["benchmark_value"])
            # Against an old level, steady growth would pass for a fault that had struck again.
            if not swing or swing.stop < len(self.rows) or earlier["period"] in LASTING:
                return self._candidate(swing) if swing else None
        return self._candidate(swing) if (swing := self._newest(None)) else None

    def _newest(self, level: float | None) -> _Swing | None:
        history = self.rows / self.pattern
        newest: _Swing | None = None
        while True:
            levels = np.full(len(history), level) if level else _trailing_medians(history)
            seed = self._surest(levels, newest.stop if newest else 0)
            if not seed or (newest and seed.p_value > max(newest.p_value, CONVINCING)):
                return newest
            newest = self._locate(seed, max(newest.stop if newest else 0, 0 if level else seed.start - 3))
            history[newest.start : newest.stop] = newest.level  # so that a return to it is no new swing

    def _surest(self, levels: Floats, after: int) -> _Swing | None:
        found = []
        known = np.clip(np.arange(len(levels)), _FEWEST_LEVEL_TICKS, _LEVEL_TICKS)
        for width in (width for width in _WIDTHS if width <= len(levels) - after):
            seen, usual = (np.convolve(each, np.ones(width), "valid") for each in (self.rows, self.pattern))
            looks = len(seen)
            usual = usual * levels[:looks]
            change = np.log(ratio(seen, usual))
            deviance = 2 * (seen * change - seen + usual)
            # A median of so many ticks is itself uncertain.
            variance = (1 / deviance + self.spread**2 / width / change**2) * (1 + 1.6 * width / known[:looks])
            p_values = t_tails(variance**-0.5, 40) * looks * len(_WIDTHS)
            # No amount of everyday spread excuses an outage.
            outage = np.abs(change) >= max(np.log(_VOLUME_CRITICAL), 1.5 * self.usual_swing)
            p_values = np.where(outage, np.minimum(p_values, np.exp(-deviance / 4) * looks), p_values)
            like_month_ends = width <= 3 and self.spread < self.usual_swing / 3
            matters = np.abs(change) >= max(self.bar, 1.15 * self.usual_swing * like_month_ends)
            found += [
                _Swing(float(p_values[at]), at, at + width, float(levels[at]))
                for at in np.flatnonzero(matters & (p_values <= CLEARING_P)).tolist()
                if at >= after
            ]
        return min(found, key=lambda swing: (swing.p_value, swing.start), default=None)

    def _locate(self, seed: _Swing, first: int) -> _Swing:
        """The run of ticks, from `first` on, that lies nearer the seed's rows than the level."""
        start, stop = seed.start, seed.stop
        changes = np.log(self.rows / self.pattern / seed.level)[first:]
        for _ in range(2):
            change = np.log(self._typical(start, stop) / seed.level)
            # A small tick, such as a Sunday, says less.
            gains = (changes - change / 2) * change / (self.spread**2 + 1 / self.rows[first:])
            start, stop = (first + at for at in best_run(gains, doubt=2))
        return _Swing(seed.p_value, start, stop, seed.level)

    def _typical(self, start: int, stop: int) -> float:
        return float(self.rows[start:stop].sum() / self.pattern[start:stop].sum())

    def _candidate(self, swing: _Swing) -> Candidate:
        typical, lasting = self._typical(swing.start, swing.stop), swing.stop == len(self.rows)
        change, rows = typical / swing.level, self.rows[swing.start : swing.stop].mean()
        first, last = self.first_days[[swing.start, swing.stop - 1]]
        message = (
            f"Volume {'rose' if change > 1 else 'fell'} to {counted(round(rows), 'row')} a {self.unit}"
            f"{when(first, last, lasting, swing.start == 0)}, from about {number(round(rows / change))}."
        )
        found = Candidate("volume", None, message, typical, swing.level, swing.p_value, to_date(first))
        found.clipped = swing.start == 0
        found.period = period_name(first, self.grain) if not lasting else "all" if found.clipped else "latest"
        return found.graded(max(change, 1 / change), VOLUME_WARNING, _VOLUME_CRITICAL)


def _trailing_medians(rows: Floats) -> Floats:
    """For each tick, the median of those before it. The first few share theirs."""
    ends = np.maximum(np.arange(len(rows)), _FEWEST_LEVEL_TICKS)
    padded = np.concatenate([np.full(_LEVEL_TICKS, np.inf), rows])
    ranked = np.sort(np.lib.stride_tricks.sliding_window_view(padded, _LEVEL_TICKS)[ends])
    known, each = np.minimum(ends, _LEVEL_TICKS), np.arange(len(rows))
    return np.asarray((ranked[each, (known - 1) // 2] + ranked[each, known // 2]) / 2)
