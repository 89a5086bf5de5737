"""The rules about one feature's values."""

import numpy as np

from .. import measures
from ..arrays import Floats, Mask, ratio
from ..counts import FeatureSums, Tally, Total
from ..edges import TOP_SHARE
from ..measures import FEWEST_TO_JUDGE, FEWEST_TO_SHOW
from ..periods import Span
from ..settings import Thresholds
from ..statistics import fisher
from ..tallies import Feature, broken
from .episodes import Episode, Stretch, find
from .evidence import CLEARING_P, Candidate, Cause, Evidence, grade
from .signals import Drift, Rate, RisingRate, rate
from .streaks import is_habit, stuck_runs, vanished
from .wording import counted, listed, number, percent, quoted, value_range

_NEARLY_ALL = 0.95
# A feature is stuck only if at least this share of its rows used to hold other values.
_STUCK_WARNING, _STUCK_CRITICAL = 0.03, 0.10


def examine_feature(evidence: Evidence, feature: Feature) -> None:
    if not feature.now.totals[Total.ROWS, 0]:
        return
    limits = feature.comparison.job.alerts.for_feature(feature.name)
    sound = _column(evidence, feature)
    now, then = feature.current("cell").weights.T * sound, feature.benchmark("cell").weights.T
    _missing(evidence, feature, now, then, limits)
    _drift(evidence, feature, now, then, limits)
    _unseen(evidence, feature, now, then, limits)
    if feature.now.rows[0].sum() >= FEWEST_TO_JUDGE:
        _stuck(evidence, feature)
        if not feature.binning.numeric:
            _vanished(evidence, feature, limits)


def _timeline(feature: Feature) -> FeatureSums:
    """The current sums by day or, with no dates, by slice, of which only the first is to be read."""
    return feature.current("day" if len(feature.comparison.current.days) else "slice")


def _column(evidence: Evidence, feature: Feature) -> Mask:
    """Report an absent or retyped column, and give the cells that neither touches."""
    side, sums = feature.comparison.current, _timeline(feature)
    sound = np.ones(len(side.cells.day), np.bool_)
    if not feature.now.tallies[: Tally.ZERO, 0].any():
        return sound
    size = max(len(side.days), 1)
    unreadable = sums.tallies[Tally.UNREADABLE]
    retyped = broken(sums)[1] & (unreadable.sum() >= min(FEWEST_TO_SHOW, sums.totals[Total.ROWS].sum()))
    faults = [
        ("column_absent", sums.tallies[Tally.ABSENT, :size], "is absent from the data"),
        ("column_retyped", (unreadable * retyped)[:size], "holds text where the benchmark has numbers"),
    ]
    for rule, rows, fault in faults:
        if len(hit := np.flatnonzero(rows)) and (
            rule == "column_absent" or rows.sum() >= FEWEST_TO_SHOW or size == len(hit)
        ):
            stretch = Stretch(0, side.days, int(hit[0]), min(int(hit[-1]) + 1, len(side.days)))
            message = (
                f"{feature.name} {fault}{stretch.phrase(feature.comparison)} ({counted(rows.sum(), 'row')})."
            )
            share = rows.sum() / sums.totals[Total.ROWS, hit[0] : hit[-1] + 1].sum()
            found = Candidate(
                rule, feature.name, "critical" if stretch.ongoing else "warning", message, share
            )
            evidence.add(stretch.placed(found, feature.comparison))
            sound &= ~np.isin(side.cells.day, side.days[hit]) if len(side.days) else False
    if sound.all() and (strays := feature.now.tallies[Tally.UNREADABLE, 0]):
        evidence.notes.append(
            f"{feature.name} has text in place of a number in {counted(strays, 'row')}, counted as missing."
        )
    return sound


def _missing(evidence: Evidence, feature: Feature, now: Floats, then: Floats, limits: Thresholds) -> None:
    signal = Rate(feature.comparison, *(np.array([each[-1], each[:-1].sum(0)]) for each in (now, then)))
    if not (episode := find(evidence, signal, "missing_rate", feature.name, limits.missing_warning)):
        return
    value, usual = float(rate(episode.now)), float(rate(episode.then))
    message = (
        f"{feature.name} {'is' if episode.stretch.ongoing else 'was'} missing in {percent(value)} of rows"
    )
    message += f"{episode.phrase}, against {percent(usual)} in the benchmark."
    if value <= usual / 50:
        message += " Something may be filling the gaps."
    bounds = limits.missing_warning, limits.missing_critical
    found = episode.candidate("missing_rate", feature.name, bounds, message, value, usual)
    if value >= _NEARLY_ALL and value > usual:
        found.severity = "critical"
    evidence.add(found)


def _drift(evidence: Evidence, feature: Feature, now: Floats, then: Floats, limits: Thresholds) -> None:
    used = feature.in_psi
    signal = Drift(feature.comparison, now[used], then[used], bool(used[-1]), limits.psi_critical)
    if not (episode := find(evidence, signal, "drift", feature.name, limits.psi_warning)):
        return
    psi = float(measures.psi(episode.now, episode.then))
    overall = feature.slice_psi[np.argmax(feature.comparison.slices.lane == episode.stretch.lane)]
    message = (
        f"{feature.name} {'has ' if episode.stretch.ongoing else ''}drifted{episode.phrase}: PSI {psi:.2f}"
    )
    message += f" ({overall:.2f} over the whole window)." if abs(overall - psi) >= 0.005 else "."
    if means := _means(feature, episode):
        message += f" Its mean went from {number(means[0])} to {number(means[1])}."
    found = episode.candidate(
        "drift", feature.name, (limits.psi_warning, limits.psi_critical), message, psi, None
    )
    found.aside = f"Its PSI is {psi:.2f}{episode.phrase}."
    found.causes.append(_moved_bins(feature, episode))
    evidence.add(found)


def _within(feature: Feature, stretch: Stretch) -> FeatureSums:
    side = feature.comparison.current
    grouping = side.cells.by_span(
        [stretch.lane], [stretch.span.within(feature.comparison.slices.each[0].drift)]
    )
    return side.layout.feature(
        feature.index, grouping.sum(side.counts.sums), grouping.minimum(side.counts.extremes)
    )


def _means(feature: Feature, episode: Episode) -> tuple[float, float] | None:
    """The benchmark's mean and the episode's, where they may be shown and tell a reader something."""
    binning = feature.binning
    if not binning.numeric or feature.sensitive:
        return None
    means = []
    for sums, at in ((feature.then, episode.stretch.lane), (_within(feature, episode.stretch), 0)):
        finite = (
            sums.weights[at, : binning.ordinary].sum()
            - sums.tallies[Tally.MINUS_INFINITY : Tally.SQUARES, at].sum()
        )
        means.append(
            float(
                ratio(
                    sums.values[at].sum(),
                    finite * (sums.rows[at, : binning.ordinary].sum() >= FEWEST_TO_SHOW),
                )
            )
        )
    return (means[0], means[1]) if np.isfinite(means).all() and number(means[0]) != number(means[1]) else None


def _moved_bins(feature: Feature, episode: Episode) -> Cause:
    """The bin that gained most and the one that lost most, by their terms of the PSI."""
    parts = measures.psi_parts(episode.now, episode.then)
    now, then = measures.shares(episode.now), measures.shares(episode.then)
    labels = np.array(feature.labels, object)[feature.in_psi]
    ends = {int(np.argmax(parts * (now > then))), int(np.argmax(parts * (now < then)))}
    moved = sorted(ends, key=lambda at: -parts[at])
    write = str if feature.sensitive else value_range if feature.binning.numeric else quoted
    moves = [f"{write(labels[at])} went from {percent(then[at])} to {percent(now[at])}" for at in moved]
    return Cause(
        "bins", f"The share of {' and that of '.join(moves)}.", float(parts[moved].sum() / parts.sum())
    )


def _unseen(evidence: Evidence, feature: Feature, now: Floats, then: Floats, limits: Thresholds) -> None:
    binning, rule = feature.binning, "out_of_range" if feature.binning.numeric else "new_category"
    if not feature.now.tallies[Tally.UNSEEN, 0]:
        evidence.tests += 1
        return
    hits = np.minimum(feature.current("cell").tallies[Tally.UNSEEN], now.sum(0))
    # Good and Turing: new categories come about as often as the benchmark has categories seen once.
    usual = then.sum(0) * binning.singletons / feature.then.totals[Total.ROWS, 0]
    signal = RisingRate(
        feature.comparison, np.array([hits, now.sum(0) - hits]), np.array([usual, then.sum(0) - usual])
    )
    if not (episode := find(evidence, signal, rule, feature.name, limits.unseen_warning)):
        return
    value = float(rate(episode.now))
    what = (
        "values far outside the benchmark's range"
        if binning.numeric
        else _new_names(feature, episode.stretch.span)
    )
    message = f"{feature.name} {'has' if episode.stretch.ongoing else 'had'} {what} "
    message += f"in {percent(value)} of rows{episode.phrase}."
    if binning.numeric and not feature.sensitive:
        message += _how_far(feature, episode)
    bounds = limits.unseen_warning, limits.unseen_critical
    evidence.add(episode.candidate(rule, feature.name, bounds, message, value, float(rate(episode.then))))


def _new_names(feature: Feature, span: Span) -> str:
    unseen = feature.comparison.current.counts.unseen.get(feature.name) or {}
    common = sorted(
        (-rows, label)
        for label, (rows, day) in unseen.items()
        if rows >= FEWEST_TO_SHOW and day >= span.first
    )
    if feature.sensitive or not common:
        return "categories that the benchmark never had"
    names = listed([quoted(label) for _, label in common], 3)
    return f"{'a new category' if len(common) == 1 else 'new categories'}, {names},"


def _how_far(feature: Feature, episode: Episode) -> str:
    binning, sums = feature.binning, _within(feature, episode.stretch)
    if (means := _means(feature, episode)) and means[0] * means[1] > 0 and rate(episode.now) > 0.5:
        power = np.log10(means[1] / means[0])
        if abs(power) > 0.8 and abs(power - round(power)) < 0.15:
            return (
                f" Its mean went from {number(means[0])} to {number(means[1])}, as if its units had changed."
            )
    if (
        sums.tallies[Tally.UNSEEN, 0] * ratio(sums.totals[Total.ROWS, 0], sums.totals[Total.WEIGHT, 0])
        < FEWEST_TO_SHOW
    ):
        return ""
    low, high = sums.extremes[0, 0], -sums.extremes[1, 0]
    ends = [
        number(end)
        for end, far in ((low, low < binning.far_limits[0]), (high, high > binning.far_limits[1]))
        if far
    ]
    if (
        feature.then.rows[0, : binning.ordinary].sum() < FEWEST_TO_SHOW
        or binning.low is None
        or binning.high is None
    ):
        return ""
    usual = f"the benchmark runs from {number(binning.low)} to {number(binning.high)}"
    return f" They reach {listed(ends)}; {usual}."


def _single_values(feature: Feature, sums: FeatureSums, size: int) -> tuple[Floats, Floats]:
    """By day, the one value (or category's bin) that every row with a value holds, or NaN; and those rows."""
    binning = feature.binning
    rows = sums.rows[:size, : binning.ordinary]
    present = sums.effective[:size, : binning.ordinary].sum(1)
    if binning.numeric:
        low, high = sums.extremes[0, :size], -sums.extremes[1, :size]
        return np.where(low == high, low, np.nan), present
    alone = (rows.max(1) == rows.sum(1)) & (rows[:, -1] == 0)
    return np.where(alone, rows.argmax(1), np.nan), present


def _stuck(evidence: Evidence, feature: Feature) -> None:
    binning, days = feature.binning, feature.comparison.current.days
    bar = evidence.bar("stuck", feature.name, _STUCK_WARNING)
    values, rows = _single_values(feature, _timeline(feature), max(len(days), 1))
    usual = feature.then.effective[0, : binning.ordinary]
    if not (runs := stuck_runs(values, rows)) or usual.max() == usual.sum():
        return

    def judged(value: float, streak: float) -> tuple[float, float]:
        at = int(np.searchsorted(binning.edges, value, "right") if binning.numeric else value)
        top = feature.then.tallies[Tally.TOP, 0] * ratio(
            usual.sum(), feature.then.weights[0, : binning.ordinary].sum()
        )
        held = min(usual[at], max(top, TOP_SHARE * usual.sum())) if binning.numeric else usual[at]
        return float(fisher(np.array(streak - 1), np.array(streak - 1), held, usual.sum())), float(
            held / usual.sum()
        )

    first, stop = runs[-1] if runs[-1][1] == len(rows) else max(runs, key=lambda run: rows[slice(*run)].sum())
    p_value, share = judged(values[first], rows[first:stop].sum())
    before, rows_before = _single_values(
        feature, feature.benchmark("day"), len(feature.comparison.benchmark.days)
    )
    habits = [
        b - a
        for a, b in stuck_runs(before, rows_before)
        if is_habit(judged(before[a], rows_before[a:b].sum())[0])
    ]
    if p_value * len(rows) > CLEARING_P or 1 - share < bar or stop - first <= 2 * max(habits, default=0):
        return
    stretch = Stretch(0, days, first, min(stop, len(days)))
    value = number(values[first]) if binning.numeric else quoted(feature.labels[int(values[first])])
    message = f"{feature.name} {'is' if stretch.ongoing else 'was'} stuck on "
    message += f"{'one value' if feature.sensitive else value}{stretch.phrase(feature.comparison)}."
    severity, threshold = grade(1 - share, _STUCK_WARNING, _STUCK_CRITICAL)
    found = Candidate("stuck", feature.name, severity, message, 1.0, share, threshold, p_value * len(rows))
    evidence.add(stretch.placed(found, feature.comparison))


def _vanished(evidence: Evidence, feature: Feature, limits: Thresholds) -> None:
    days, size = feature.comparison.current.days, feature.binning.ordinary
    bar = evidence.bar("vanished_category", feature.name, limits.unseen_warning)
    now = _timeline(feature).effective[: max(len(days), 1), :size]
    usual, named = feature.then.effective[0, :size], np.arange(size) < size - 1
    if not (result := vanished(now, feature.benchmark("day").effective[:, :size], usual, named, days, bar)):
        return
    gone, p_value, stretch = result
    share = float(usual[gone].sum() / usual.sum())
    message = f"{feature.name} has had no row with {listed([quoted(feature.labels[at]) for at in gone], 3)}"
    message += f"{stretch.phrase(feature.comparison)}, against {percent(share)} of the benchmark's."
    severity, threshold = grade(share, limits.unseen_warning, limits.unseen_critical)
    found = Candidate("vanished_category", feature.name, severity, message, 0.0, share, threshold, p_value)
    evidence.add(stretch.placed(found, feature.comparison))
