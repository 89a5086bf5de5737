"""Things that have stopped: a category or segment that no longer comes, a value that no longer varies."""

import numpy as np

from ..arrays import Floats, Ints, Mask, ratio, run_starts
from ..periods import weekday
from ..statistics import fisher
from ..tallies import Comparison
from .episodes import Stretch
from .evidence import CLEARING_P

# A streak in the benchmark that chance explains worse than this is one of its habits.
_HABIT_P = 1e-4
_FEWEST_STUCK_ROWS = 10


def vanished(
    now: Floats, then: Floats, usual: Floats, named: Mask, comparison: Comparison, bar: float
) -> tuple[Ints, float, Stretch] | None:
    """The classes with no row in the last days, given counts [day, class] and the benchmark's totals."""
    days, share = comparison.current.days, ratio(usual, usual.sum())
    suspects = np.flatnonzero(named & (share >= bar) & (now[-1] == 0))
    found = []
    for at in suspects:
        start = int(np.flatnonzero(np.append(True, now[:, at] > 0))[-1])
        # A class may be rarer on some weekdays, as branches are at weekends.
        alike = then[np.isin(weekday(comparison.benchmark.days), weekday(days[start:]))]
        alike = alike.sum(0) if len(alike) >= 2 else usual
        p_value = float(fisher(np.array(0), now[start:].sum(), alike[at], alike.sum())) * named.sum()
        runs = _runs((then[:, at] == 0).astype(float), then[:, at] == 0)
        gaps = [
            stop - first for first, stop in runs if then[first:stop].sum() * share[at] > -np.log(_HABIT_P)
        ]
        if p_value <= CLEARING_P and (not len(days) or len(now) - start > 1.5 * max(gaps, default=0)):
            found.append((p_value, at, start))
    if not found:
        return None
    gone = [each for each in sorted(found) if each[0] <= max(min(found)[0], _HABIT_P)]
    return np.array([at for _, at, _ in gone]), float(gone[0][0]), Stretch(0, days, gone[0][2], len(days))


def stuck_runs(values: Floats, rows: Floats) -> list[tuple[int, int]]:
    """Runs of days whose rows all hold one value. `values` is that value by day, or NaN."""
    with_rows = np.flatnonzero(rows > 0)
    runs = _runs(values[with_rows], ~np.isnan(values[with_rows]))
    runs = [(int(with_rows[first]), int(with_rows[stop - 1]) + 1) for first, stop in runs]
    return [(first, stop) for first, stop in runs if rows[first:stop].sum() >= _FEWEST_STUCK_ROWS]


def is_habit(p_value: float) -> bool:
    return p_value < _HABIT_P


def _runs(values: Floats, wanted: Mask) -> list[tuple[int, int]]:
    if not wanted.any():
        return []
    starts = run_starts(values)
    stops = np.append(starts[1:], len(values))
    return list(zip(starts[wanted[starts]].tolist(), stops[wanted[starts]].tolist(), strict=True))
