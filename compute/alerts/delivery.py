"""The rules about the table as a whole: whether it came, with its dates, roles and segments."""

import numpy as np

from ..arrays import Floats, Ints, ratio
from ..counts import Total, effective_scale
from ..dates import NO_DAY
from ..measures import FEWEST_TO_JUDGE
from ..outcomes import Outcome
from ..periods import Span, day_number
from ..slices import SMALL_SEGMENTS
from ..tallies import Comparison, Side
from .episodes import find
from .evidence import Candidate, Evidence, grade
from .rhythm import examine_rhythm
from .signals import RisingRate, rate
from .streaks import vanished
from .wording import counted, listed, percent

_UNDATED = 0.001, 0.10


def examine_delivery(evidence: Evidence, comparison: Comparison, dropped_undated: int) -> None:
    job, side, benchmark = comparison.job, comparison.current, comparison.benchmark
    rows = side.total(side.drift)[Total.ROWS, 0]
    if job.columns.time:
        _undated(evidence, side, rows, dropped_undated)
    if not rows:
        days = f" for {job.window.start} to {job.window.end}" if job.window.start and job.window.end else ""
        message = f"No data arrived: there are no rows{days}."
        evidence.add(Candidate("no_data", None, "critical", message, 0, since=job.window.start))
        return
    if rows < FEWEST_TO_JUDGE:
        evidence.notes.append(f"With only {counted(rows, 'row')}, drift was not judged.")
    if len(side.days):
        due = job.window.end and day_number(job.window.end)
        due = min(due, day_number(job.as_of) - 1) if due and job.as_of else due
        volumes = [(each.days, each.total(each.daily)[Total.ROWS]) for each in (side, benchmark)]
        examine_rhythm(evidence, volumes[0], volumes[1], Span.of(job.window), due)
    _roles(evidence, comparison)
    for column in job.columns.segments:
        _segments(evidence, comparison, column)


def _undated(evidence: Evidence, side: Side, rows: float, dropped: int) -> None:
    kept = side.total(side.drift, side.cells.day == NO_DAY)[Total.ROWS, 0]
    if not (undated := kept + dropped):
        return
    share = undated / (rows + dropped)
    fate = "they are in no window" if dropped else "they count in the whole window only"
    message = f"The date is missing in {counted(undated, 'row')} ({percent(share)}); {fate}."
    if share < _UNDATED[0]:
        evidence.notes.append(message)
    else:
        severity, threshold = grade(share, *_UNDATED)
        evidence.add(Candidate("undated_rows", None, severity, message, share, None, threshold))


def _roles(evidence: Evidence, comparison: Comparison) -> None:
    """Rows that lack a weight, an amount or a decision, which would otherwise only skew the measures."""
    columns, limits = comparison.job.columns, comparison.job.alerts
    sides = comparison.current, comparison.benchmark
    for column, total, fate in [
        (columns.weight, Total.NO_WEIGHT, "they weigh 1"),
        (columns.amount, Total.NO_AMOUNT, "they are left out of bad rates by amount"),
        (columns.decision, None, "they are left out of approval and bad rates"),
    ]:
        if not column:
            continue
        rows = [side.totals[Total.ROWS] for side in sides]
        hits = [
            side.totals[total]
            if total
            else side.totals[Total.ROWS] * (side.cells.outcome == Outcome.UNDECIDED)
            for side in sides
        ]
        signal = RisingRate(
            comparison, np.array([hits[0], rows[0] - hits[0]]), np.array([hits[1], rows[1] - hits[1]])
        )
        if episode := find(evidence, signal, "role_missing", column, limits.missing_warning):
            value, usual = float(rate(episode.now)), float(rate(episode.then))
            message = f"{column} has no usable value in {percent(value)} of rows{episode.phrase}; {fate}."
            bounds = limits.missing_warning, limits.missing_critical
            evidence.add(episode.candidate("role_missing", column, bounds, message, value, usual))
        elif total == Total.NO_WEIGHT and (signal.slices[0, 0] or signal.lanes[0, 0]):
            evidence.notes.append(f"{column} is missing or negative in some rows; {fate}.")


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
        value = float(rate(episode.now))
        message = f"{listed([names[lane] for lane in new], 3)} {'is' if len(new) == 1 else 'are'} new, "
        found = episode.candidate("new_segment", column, bounds, message, value, 0)
        found.message = f"{message}with {percent(value)} of rows{episode.phrase}."
        found.segment = names[new[0]]
        evidence.add(found)

    bar = evidence.bar("vanished_segment", column, bounds[0])
    then = _by_day(benchmark, lanes)[: len(benchmark.days)]
    if result := vanished(now, then, usual, named, side.days, bar):
        gone, p_value, stretch = result
        share = float(ratio(usual[gone].sum(), usual.sum()))
        message = f"There has been no row in {listed([names[lane] for lane in lanes[gone]], 3)}"
        message += f"{stretch.phrase(comparison)}, against {percent(share)} of the benchmark's."
        severity, threshold = grade(share, *bounds)
        found = stretch.placed(
            Candidate("vanished_segment", column, severity, message, 0, share, threshold, p_value), comparison
        )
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
