"""The rules about one feature's values."""

import numpy as np

from .. import measures
from ..arrays import Floats, Mask, ratio
from ..counts import FeatureSums, Tally, Total
from ..edges import TOP_SHARE
from ..legible import counted
from ..measures import FEWEST_TO_JUDGE, FEWEST_TO_SHOW
from ..periods import Span
from ..settings import Thresholds
from ..statistics import fisher
from ..tallies import Feature, broken
from .episodes import Episode, Stretch, find
from .evidence import CLEARING_P, Candidate, Cause, Evidence
from .signals import Drift, Rate, RisingRate
from .streaks import is_habit, stuck_runs, vanished
from .wording import listed, number, percent, quoted, value_range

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
        hit = np.flatnonzero(rows)
        strays_only = rule == "column_retyped" and rows.sum() < FEWEST_TO_SHOW and len(hit) < size
        if not len(hit) or strays_only:
            continue
        stretch = Stretch(0, side.days, int(hit[0]), min(int(hit[-1]) + 1, len(side.days)))
        message = (
            f"{feature.name} {fault}{stretch.phrase(feature.comparison)} ({counted(rows.sum(), 'row')})."
        )
        share = rows.sum() / sums.totals[Total.ROWS, hit[0] : hit[-1] + 1].sum()
        severity = "critical" if stretch.ongoing else "warning"
        found = Candidate(rule, feature.name, message, share, severity=severity)
        evidence.add(stretch.placed(found, feature.comparison))
        sound &= ~np.isin(side.cells.day, side.days[hit]) if len(side.days) else False
    if sound.all() and (strays := feature.now.tallies[Tally.UNREADABLE, 0]):
        evidence.notes.append(
            f"{feature.name} has text in place of a number in {counted(strays, 'row')}, counted as missing."
        )
    return sound


def _missing(evidence: Evidence, feature: Feature, now: Floats, then: Floats, limits: Thresholds) -> None:
    now, then = (np.array([each[-1], each[:-1].sum(0)]) for each in (now, then))
    signal = Rate(feature.comparison, now, then)
    if not (episode := find(evidence, signal, "missing_rate", feature.name, limits.missing_warning)):
        return
    value, usual = episode.rates
    message = (
        f"{feature.name} {'is' if episode.stretch.ongoing else 'was'} missing in {percent(value)} of rows"
    )
    message += f"{episode.phrase}, against {percent(usual)} in the benchmark."
    if value <= usual / 50 and usual < _NEARLY_ALL:
        message += " Something may be filling the gaps."
    bounds = limits.missing_warning, limits.missing_critical
    found = episode.candidate("missing_rate", feature.name, bounds, message, value, usual)
    if value >= _NEARLY_ALL and value > usual:
        found.severity = "critical"
    evidence.add(found)


def _drift(evidence: Evidence, feature: Feature, now: Floats, then: Floats, limits: Thresholds) -> None:
    signal = Drift(feature, now, then, limits.psi_critical)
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
    if not feature.binning.numeric or feature.sensitive:
        return None
    then = _mean(feature, feature.then, episode.stretch.lane)
    now = _mean(feature, _within(feature, episode.stretch), 0)
    return (then, now) if np.isfinite([then, now]).all() and number(then) != number(now) else None


def _mean(feature: Feature, sums: FeatureSums, at: int) -> float:
    ordinary = feature.binning.ordinary
    if sums.rows[at, :ordinary].sum() < FEWEST_TO_SHOW:
        return np.nan
    infinite = sums.tallies[Tally.MINUS_INFINITY : Tally.SQUARES, at].sum()
    return float(ratio(sums.values[at].sum(), sums.weights[at, :ordinary].sum() - infinite))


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
    value, usual_rate = episode.rates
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
    evidence.add(episode.candidate(rule, feature.name, bounds, message, value, usual_rate))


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
    if (means := _means(feature, episode)) and means[0] * means[1] > 0 and episode.rates[0] > 0.5:
        power = np.log10(means[1] / means[0])
        if abs(power) > 0.8 and abs(power - round(power)) < 0.15:
            return (
                f" Its mean went from {number(means[0])} to {number(means[1])}, as if its units had changed."
            )
    far_rows = sums.tallies[Tally.UNSEEN, 0] * ratio(sums.totals[Total.ROWS, 0], sums.totals[Total.WEIGHT, 0])
    known_rows = feature.then.rows[0, : binning.ordinary].sum()
    if min(far_rows, known_rows) < FEWEST_TO_SHOW or binning.low is None or binning.high is None:
        return ""
    (lowest, highest), low, high = binning.far_limits, sums.extremes[0, 0], -sums.extremes[1, 0]
    ends = [number(end) for end, far in ((low, low < lowest), (high, high > highest)) if far]
    usual = f"the benchmark runs from {number(binning.low)} to {number(binning.high)}"
    return f" They reach {listed(ends)}; {usual}." if ends else ""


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


def _chance_of_streak(feature: Feature, value: float, rows: float) -> tuple[float, float]:
    """The p-value of so many rows in a row holding a value, and that value's share of the benchmark."""
    binning, then = feature.binning, feature.then
    usual = then.effective[0, : binning.ordinary]
    if binning.numeric:
        # One number is no more frequent than its bin, nor than the most frequent number.
        top_share = ratio(then.tallies[Tally.TOP, 0], then.weights[0, : binning.ordinary].sum())
        own_bin = usual[np.searchsorted(binning.edges, value, "right")]
        held = min(own_bin, max(float(top_share), TOP_SHARE) * usual.sum())
    else:
        held = usual[int(value)]
    repeats = np.array(rows - 1)
    return float(fisher(repeats, repeats, held, usual.sum())), float(held / usual.sum())


def _longest_habit(feature: Feature) -> int:
    """The most days for which the benchmark itself was stuck, as an interest rate is."""
    values, rows = _single_values(feature, feature.benchmark("day"), len(feature.comparison.benchmark.days))
    lengths = [
        stop - first
        for first, stop in stuck_runs(values, rows)
        if is_habit(_chance_of_streak(feature, values[first], rows[first:stop].sum())[0])
    ]
    return max(lengths, default=0)


def _stuck(evidence: Evidence, feature: Feature) -> None:
    binning, days = feature.binning, feature.comparison.current.days
    bar = evidence.bar("stuck", feature.name, _STUCK_WARNING)
    values, rows = _single_values(feature, _timeline(feature), max(len(days), 1))
    usual = feature.then.effective[0, : binning.ordinary]
    if not (runs := stuck_runs(values, rows)) or usual.max() == usual.sum():
        return
    first, stop = runs[-1] if runs[-1][1] == len(rows) else max(runs, key=lambda run: rows[slice(*run)].sum())
    p_value, share = _chance_of_streak(feature, values[first], rows[first:stop].sum())
    p_value *= len(rows)
    if p_value > CLEARING_P or 1 - share < bar or stop - first <= 2 * _longest_habit(feature):
        return
    stretch = Stretch(0, days, first, min(stop, len(days)))
    value = number(values[first]) if binning.numeric else quoted(feature.labels[int(values[first])])
    message = f"{feature.name} {'is' if stretch.ongoing else 'was'} stuck on "
    message += f"{'one value' if feature.sensitive else value}{stretch.phrase(feature.comparison)}."
    found = Candidate("stuck", feature.name, message, 1.0, share, p_value)
    evidence.add(stretch.placed(found.graded(1 - share, _STUCK_WARNING, _STUCK_CRITICAL), feature.comparison))


def _vanished(evidence: Evidence, feature: Feature, limits: Thresholds) -> None:
    days, size = feature.comparison.current.days, feature.binning.ordinary
    bar = evidence.bar("vanished_category", feature.name, limits.unseen_warning)
    now = _timeline(feature).effective[: max(len(days), 1), :size]
    usual, named = feature.then.effective[0, :size], np.arange(size) < size - 1
    then = feature.benchmark("day").effective[:, :size]
    if not (result := vanished(now, then, usual, named, feature.comparison, bar)):
        return
    gone, p_value, stretch = result
    share = float(usual[gone].sum() / usual.sum())
    message = f"{feature.name} has had no row with {listed([quoted(feature.labels[at]) for at in gone], 3)}"
    message += f"{stretch.phrase(feature.comparison)}, against {percent(share)} of the benchmark's."
    found = Candidate("vanished_category", feature.name, message, 0.0, share, p_value)
    found.graded(share, limits.unseen_warning, limits.unseen_critical)
    evidence.add(stretch.placed(found, feature.comparison))
