"""The rules about the table as a whole: whether it came, with its dates, roles and segments."""

import numpy as np

from ..arrays import Floats, Ints, ratio
from ..counts import Total, effective_scale
from ..dates import NO_DAY, to_date
from ..legible import counted
from ..measures import FEWEST_TO_JUDGE
from ..outcomes import Outcome
from ..periods import Span
from ..slices import SMALL_SEGMENTS
from ..tallies import Comparison, Side
from .episodes import find
from .evidence import Candidate, Evidence
from .rhythm import examine_rhythm
from .signals import RisingRate, RisingRowRate
from .streaks import vanished
from .wording import listed, percent

_UNDATED = 0.001, 0.10
# A date is a placeholder, such as 1900-01-01, if a gap of this many days parts it from nearly all rows.
_STRAY_GAP, _MOST_STRAYS = 400, 0.05


def examine_delivery(evidence: Evidence, comparison: Comparison, dropped_undated: int) -> None:
    job, side, benchmark = comparison.job, comparison.current, comparison.benchmark
    rows = side.total(side.drift)[Total.ROWS, 0]
    (now, strays), (then, _) = _dated(side), _dated(benchmark)
    if job.columns.time:
        _undated(evidence, side, rows, dropped_undated, strays)
    if not rows:
        days = f" for {job.window.start} to {job.window.end}" if job.window.start and job.window.end else ""
        message = f"No data arrived: there are no rows{days}."
        evidence.add(Candidate("no_data", None, message, 0, since=job.window.start, severity="critical"))
        return
    if rows < FEWEST_TO_JUDGE:
        evidence.notes.append(f"With only {counted(rows, 'row')}, drift was not judged.")
    if (known := benchmark.total(benchmark.drift)[Total.ROWS, 0]) < FEWEST_TO_JUDGE:
        evidence.notes.append(f"The benchmark has only {counted(known, 'row')}, which could hide any drift.")
    if len(side.days):
        examine_rhythm(evidence, now, then, job)
    _roles(evidence, comparison)
    for column in job.columns.segments:
        _segments(evidence, comparison, column)


def _dated(side: Side) -> tuple[tuple[Ints, Floats], tuple[Ints, Floats]]:
    """A sample's days with their rows: first the real ones, then those that lie far from the rest."""
    days, rows = side.days, side.total(side.daily)[Total.ROWS]
    stretch = np.cumsum(np.diff(days, prepend=days[:1]) > _STRAY_GAP)
    stray = np.bincount(stretch, rows)[stretch] < _MOST_STRAYS * rows.sum()
    stray &= rows[stray].sum() < 2 * _MOST_STRAYS * rows.sum()
    return (days[~stray], rows[~stray]), (days[stray], rows[stray])


def _undated(evidence: Evidence, side: Side, rows: float, dropped: int, strays: tuple[Ints, Floats]) -> None:
    undated = side.total(side.drift, side.cells.day == NO_DAY)[Total.ROWS, 0] + dropped
    misdated, total, sentences = strays[1].sum(), rows + dropped, []
    if undated:
        fate = "they are in no window" if dropped else "they count in the whole window only"
        sentences.append(
            f"The date is missing in {counted(undated, 'row')} ({percent(undated / total)}); {fate}."
        )
    if misdated:
        sentences.append(
            f"The date lies far from all others in {counted(misdated, 'row')}, such as "
            f"{to_date(strays[0][-1])}, and may be a placeholder; start and end would leave such rows out."
        )
    if misdated or undated >= _UNDATED[0] * total > 0:
        share = (undated + misdated) / total
        evidence.add(Candidate("undated_rows", None, " ".join(sentences), share).graded(share, *_UNDATED))
    else:
        evidence.notes += sentences


def _roles(evidence: Evidence, comparison: Comparison) -> None:
    """Rows that lack a weight, an amount or a decision, which would otherwise only skew the measures."""
    columns, limits = comparison.job.columns, comparison.job.alerts
    bounds = limits.missing_warning, limits.missing_critical
    for column, lacking, fate in [
        (columns.weight, _unweighted, "a row with none weighs 1, and one with 0 counts for nothing"),
        (columns.amount, _without_amount, "they are left out of bad rates by amount"),
        (columns.decision, _undecided, "they are left out of approval and bad rates"),
    ]:
        if not column:
            continue
        now, then = (
            np.array([lacking(side), side.totals[Total.ROWS] - lacking(side)])
            for side in (comparison.current, comparison.benchmark)
        )
        signal = RisingRowRate(comparison, now, then)
        if episode := find(evidence, signal, "role_missing", column, bounds[0]):
            value, usual = episode.rates
            message = f"{column} has no usable value in {percent(value)} of rows{episode.phrase}; {fate}."
            evidence.add(episode.candidate("role_missing", column, bounds, message, value, usual))
        elif lacking is _unweighted and any(side.totals[Total.NO_WEIGHT].any() for side in signal.sides):
            evidence.notes.append(f"{column} is missing or negative in some rows; they weigh 1.")


def _unweighted(side: Side) -> Floats:
    """A day on which every row weighs 0 would hide any fault."""
    _, day = np.unique(side.cells.day, return_inverse=True)
    weightless = np.bincount(day, side.totals[Total.WEIGHT])[day] == 0
    return np.asarray(np.where(weightless, side.totals[Total.ROWS], side.totals[Total.NO_WEIGHT]))


def _without_amount(side: Side) -> Floats:
    return np.asarray(side.totals[Total.NO_AMOUNT])


def _undecided(side: Side) -> Floats:
    return np.asarray(side.totals[Total.ROWS] * (side.cells.outcome == Outcome.UNDECIDED))


def _segments(evidence: Evidence, comparison: Comparison, column: str) -> None:
    side, benchmark, limits = comparison.current, comparison.benchmark, comparison.job.alerts
    lanes, names = comparison.slices.lanes.of_column(column), comparison.slices.lanes.names
    bounds = limits.unseen_warning, limits.unseen_critical
    named = np.array([not names[lane].endswith(SMALL_SEGMENTS) for lane in lanes])
    totals = benchmark.total(benchmark.drift)
    usual = totals[Total.WEIGHT, lanes] * effective_scale(totals)[0]
    now = _by_day(side, lanes)

    new = lanes[named & (totals[Total.ROWS, lanes] == 0) & now.any(0)]
    if not len(new):
        evidence.tests += 1
    elif episode := find(evidence, _share_of(comparison, new), "new_segment", column, bounds[0]):
        value = episode.rates[0]
        message = f"{listed([names[lane] for lane in new], 3)} {'is' if len(new) == 1 else 'are'} new, "
        found = episode.candidate("new_segment", column, bounds, message, value, 0)
        found.message = f"{message}with {percent(value)} of rows{episode.phrase}."
        found.segment = names[new[0]]
        evidence.add(found)

    bar = evidence.bar("vanished_segment", column, bounds[0])
    then = _by_day(benchmark, lanes)[: len(benchmark.days)]
    if result := vanished(now, then, usual, named, comparison, bar):
        gone, p_value, stretch = result
        share = float(ratio(usual[gone].sum(), usual.sum()))
        message = f"There has been no row in {listed([names[lane] for lane in lanes[gone]], 3)}"
        message += f"{stretch.phrase(comparison)}, against {percent(share)} of the benchmark's."
        found = Candidate("vanished_segment", column, message, 0, share, p_value).graded(share, *bounds)
        stretch.placed(found, comparison)
        found.segment = names[lanes[gone[0]]]
        evidence.add(found)


def _by_day(side: Side, lanes: Ints) -> Floats:
    """Effective rows [day, lane], or in one row if there are no dates."""
    groupings = [
        side.cells.by_day(side.days, lane) if len(side.days) else side.cells.by_span([lane], [Span()])
        for lane in lanes
    ]
    weights = np.array([side.total(grouping)[Total.WEIGHT] for grouping in groupings]).T
    return np.asarray(weights * effective_scale(side.total(side.drift))[0])


def _share_of(comparison: Comparison, lanes: Ints) -> RisingRate:
    """The share of some segments in the whole table, whichever segment column they belong to."""
    signals = []
    for side in (comparison.current, comparison.benchmark):
        cells, weights = side.cells, side.totals[Total.WEIGHT]
        whole = cells.within(0, Span())
        inside = np.concatenate([cells.within(lane, Span()) for lane in lanes])
        classes = np.zeros((2, len(weights)))
        # Each day's share is carried by that day's first cell of the whole table.
        carriers = whole[cells.day[whole].searchsorted(cells.day[inside])]
        np.add.at(classes[0], carriers, weights[inside])
        classes[1] = weights - classes[0]
        signals.append(classes)
    signal = RisingRate(comparison, signals[0], signals[1])
    signal.by_segment = False
    return signal
