"""The rules about decisions, labels and how well risk is ranked. They see ripe rows only."""

from dataclasses import replace

import numpy as np

from .. import measures
from ..arrays import Floats, Ints, Mask, ratio
from ..counts import Total, effective_scale
from ..legible import counted
from ..measures import FEWEST_TO_JUDGE
from ..outcomes import Outcome
from ..performance import Performance
from ..statistics import chi_square_tail, fisher, g_statistic, normal_tail
from ..tallies import Comparison, Feature, Side
from .episodes import Stretch, best_run, find
from .evidence import CLEARING_P, CONVINCING, Candidate, Evidence
from .signals import Rate, RelativeRate, RisingRate, Signal, rate
from .wording import percent

_NOT_ASSESSED = {
    "unripe": "there are no rows to judge that are old enough to have an outcome",
    "no_labels": "no row has a label",
    "no_rows": "there are no rows",
}
_FEWEST_OF_A_CLASS = 10
# With no maturity set, the last days count as still ripening while fewer labels than this are in.
_STILL_RIPENING = 0.05
# Bads are tested as a rate of this many times the predicted bads, which makes the test nearly Poisson's.
_EXPOSURE = 20


def _classes(side: Side, hits: Mask, others: Mask) -> Floats:
    return np.asarray(np.array([hits, others]) * side.totals[Total.WEIGHT])


def _same_age(comparison: Comparison) -> bool:
    """Whether a lower bad rate can mean anything: younger loans have had less time to go bad."""
    now, then = comparison.current.risk_days, comparison.benchmark.risk_days
    return bool(comparison.job.columns.horizon_days or not len(now) or (len(then) and now[-1] <= then[-1]))


def examine_outcomes(evidence: Evidence, comparison: Comparison) -> None:
    columns, limits = comparison.job.columns, comparison.job.alerts
    sides = comparison.current, comparison.benchmark
    if columns.decision:
        now, then = (
            _classes(s, s.cells.outcome <= Outcome.UNKNOWN, s.cells.outcome == Outcome.DECLINED)
            for s in sides
        )
        bounds = limits.approval_warning, limits.approval_critical
        _rate(evidence, Rate(comparison, now, then), "approval_rate", "The approval rate", bounds)
    if not (columns.target or columns.bad_date):
        return
    _coverage(evidence, comparison)
    if (status := comparison.current.risk_status[0]) in _NOT_ASSESSED:
        evidence.notes.append(f"Performance was not assessed: {_NOT_ASSESSED[status]}.")
        return
    now, then = (_classes(side, side.is_bad, side.is_good) for side in sides)
    signal = RelativeRate(comparison, now, then, on_risk_days=True)
    if not _same_age(comparison):
        signal.direction = 1
        _younger_loans(evidence, signal)
    _rate(evidence, signal, "bad_rate", "The bad rate", (limits.bad_rate_warning, limits.bad_rate_critical))


def _younger_loans(evidence: Evidence, signal: Signal) -> None:
    """A lower bad rate is only noted, unless no ripe loan at all is bad: then the labels are in doubt."""
    comparison, now, then = signal.comparison, signal.slices[0], signal.lanes[0]
    side, limits = comparison.current, comparison.job.alerts
    labelled = side.total(side.risk, side.is_known)[Total.ROWS, 0]
    if labelled < FEWEST_TO_JUDGE or not rate(now) < rate(then) * (1 - limits.bad_rate_warning / 2):
        return
    usual = float(rate(then))
    p_value = float(fisher(now[0], now.sum(), then[0], then.sum()))
    if not now[0] and comparison.job.columns.maturity_days and p_value < CONVINCING:
        message = (
            f"None of the {counted(labelled, 'ripe loan')} is bad, against {percent(usual)} in the "
            "benchmark. Bad outcomes may not be arriving, or maturity_days may be too short."
        )
        found = Candidate("bad_rate", None, message, 0.0, usual, p_value, threshold=limits.bad_rate_warning)
        evidence.add(Stretch(0, side.risk_days, 0, len(side.risk_days)).placed(found, comparison))
    else:
        evidence.notes.append(
            f"The bad rate is {percent(float(rate(now)))} against the benchmark's {percent(usual)}, but "
            "these loans are younger and have had less time to go bad, so the two cannot be compared. With "
            "bad_date and horizon_days, both would be judged over the same time on book."
        )


def _rate(evidence: Evidence, signal: Signal, rule: str, subject: str, bounds: tuple[float, float]) -> None:
    if episode := find(evidence, signal, rule, None, bounds[0]):
        value, usual = episode.rates
        message = f"{subject} {'is' if episode.stretch.ongoing else 'was'} {percent(value)}{episode.phrase}, "
        message += f"against {percent(usual)} in the benchmark."
        evidence.add(episode.candidate(rule, None, bounds, message, value, usual))


def _coverage(evidence: Evidence, comparison: Comparison) -> None:
    side, limits, waits = comparison.current, comparison.job.alerts, comparison.job.columns.ripening_days
    now, then = (_classes(s, s.is_eligible & ~s.is_known, s.is_known) for s in (side, comparison.benchmark))
    if not waits:
        days = side.risk_days
        labelled = np.flatnonzero(rate(side.cells.by_day(days).sum(now).T) < 1 - _STILL_RIPENING)
        now *= side.cells.day <= days[labelled[-1]] if len(labelled) else now[1].any() and not len(days)
    signal = RisingRate(comparison, now, then, on_risk_days=True)
    if episode := find(evidence, signal, "label_coverage", None, limits.coverage_warning):
        value, usual = (1 - each for each in episode.rates)
        message = f"{percent(value)} of the rows that should have a label have one{episode.phrase}, "
        message += f"against {percent(usual)} in the benchmark."
        message += "" if waits else " If labels take time to arrive, set maturity_days."
        bounds = limits.coverage_warning, limits.coverage_critical
        evidence.add(episode.candidate("label_coverage", None, bounds, message, value, usual))


def examine_risk_order(evidence: Evidence, feature: Feature) -> None:
    """A feature whose riskiest bins have become its safest."""
    comparison, limits, ranks = feature.comparison, feature.comparison.job.alerts, feature.benchmark_ranks
    if ranks is None or comparison.current.risk_status[0] != "ok":
        return
    bar = evidence.bar("risk_reversed", feature.name, limits.auc_warning)
    good, bad = (measures.by_rank(feature.current(by).effective, ranks) for by in ("good", "bad"))
    auc = measures.auc(good, bad)
    if not (auc <= 0.5 - bar).any():
        return
    then = [feature.benchmark(by).effective for by in ("good", "bad")]
    usual = measures.auc(*(measures.by_rank(each, ranks) for each in then))[comparison.slices.lane]
    # Any benchmark ranks its own bins a little better than chance, so its order must be real.
    real = (chi_square_tail(*g_statistic(*then)) < 0.001)[comparison.slices.lane] & (usual >= 0.5 + bar)
    ties = np.maximum(1 - (measures.shares(good + bad) ** 3).sum(1), 0.5)
    variance = ties / 12 * (ratio(1.0, good.sum(1)) + ratio(1.0, bad.sum(1)))
    judged = real & (np.minimum(good.sum(1), bad.sum(1)) >= _FEWEST_OF_A_CLASS)
    if found := _weakest(comparison, judged, 0.5 - auc, variance, bar):
        at, p_value = found
        stretch, value = _weak_days(feature, ranks, at, usual[at], auc[at])
        value = min(value, auc[at])
        message = f"The risk order of {feature.name} is reversed{stretch.phrase(comparison)}: "
        message += f"its AUC is {value:.2f}, against {usual[at]:.2f} in the benchmark."
        candidate = Candidate("risk_reversed", feature.name, message, value, usual[at], p_value)
        candidate.graded(0.5 - value, limits.auc_warning, limits.auc_critical)
        evidence.add(stretch.placed(candidate, comparison))


def examine_score(evidence: Evidence, performance: Performance) -> None:
    feature, comparison = performance.feature, performance.comparison
    limits = comparison.job.alerts
    if comparison.current.risk_status[0] != "ok":
        return
    if performance.kind != "points":
        _calibration(evidence, performance)
    now, then, lanes = performance.ranking, performance.benchmark_ranking, comparison.slices.lane
    bar = evidence.bar("score_auc", feature.name, limits.auc_warning)
    # A few bads can show a small variance by luck, so the benchmark's stands in where it is larger.
    own = replace(now, components=np.maximum(now.components, then.components[:, lanes]))
    judged = np.minimum(now.sizes, then.sizes[:, lanes]).min(0) >= _FEWEST_OF_A_CLASS
    usual = then.auc[lanes]
    if found := _weakest(comparison, judged, usual - now.auc, own.variance + then.variance[lanes], bar):
        at, p_value = found
        ranks = np.arange(feature.binning.size)
        ranks[: feature.binning.ordinary] = ranks[: feature.binning.ordinary][:: performance.direction]
        stretch, _ = _weak_days(feature, ranks, at, usual[at], now.auc[at], feature.binning.ordinary)
        cells = comparison.current.cells.within(
            stretch.lane, stretch.span.within(comparison.slices.each[0].risk)
        )
        value = float(measures.auc(*performance.now.bands(cells, *performance.now.by_outcome)[1:]))
        value = value if usual[at] - value >= bar else now.auc[at]
        message = f"The AUC of {feature.name} is {value:.3f}{stretch.phrase(comparison)}, "
        message += f"against {usual[at]:.3f} in the benchmark."
        candidate = Candidate("score_auc", feature.name, message, value, usual[at], p_value)
        candidate.graded(usual[at] - value, limits.auc_warning, limits.auc_critical)
        evidence.add(stretch.placed(candidate, comparison))


def _weakest(
    comparison: Comparison, judged: Mask, fall: Floats, variance: Floats, bar: float
) -> tuple[int, float] | None:
    """The slice whose AUC has fallen most surely, the whole table first, and the rule's p-value."""
    judged = judged & ~comparison.slices.partial
    p_values = np.where(judged & (fall >= bar), 2 * normal_tail(fall / np.sqrt(variance)) * judged.sum(), 1)
    if not (least := float(np.nanmin(p_values))) <= CLEARING_P:
        return None
    sure = np.flatnonzero(p_values <= max(least, CONVINCING))
    return int(min(sure, key=lambda at: (comparison.slices.lane[at] > 0, p_values[at]))), least


def _weak_days(
    feature: Feature, ranks: Ints, at: int, usual: float, weak: float, bins: int | None = None
) -> tuple[Stretch, float]:
    """The days whose AUC, over the first so many bins, is nearer weak than usual, and that AUC."""
    side, lane = feature.comparison.current, int(feature.comparison.slices.lane[at])
    days = side.risk_days
    if not len(days):
        return Stretch(lane, days), weak
    by_day, weights = side.cells.by_day(days, lane), feature.current("cell").weights.T[:bins]
    good, bad = (
        measures.by_rank(by_day.where(rows).sum(weights).T, ranks[:bins])
        for rows in (side.is_good, side.is_bad)
    )
    pairs = ratio(good.sum(1) * bad.sum(1), (good + bad).sum(1)) * effective_scale(side.total(by_day))
    for _ in range(3):
        gains = 12 * (usual - weak) * pairs * ((usual + weak) / 2 - measures.auc(good, bad))
        start, stop = best_run(np.nan_to_num(gains))
        weak = float(np.fmin(measures.auc(good[start:stop].sum(0), bad[start:stop].sum(0)), usual - 0.01))
    return Stretch(lane, days, start, stop), weak


def _calibration(evidence: Evidence, performance: Performance) -> None:
    """Bads against the score's prediction. An offset that the benchmark has too is noted, not alerted."""
    comparison, name = performance.comparison, performance.feature.name
    limits = comparison.job.alerts
    now, then = (performance.calibration_cells(each) for each in (performance.now, performance.then))
    if not then[0].any():  # with no labels in the benchmark, the score is held to its word
        expected = performance.then.by_cell(performance.predicted(performance.then)) * 1e3
        then = np.array([expected, expected, expected])
    classes = [np.array([bad, _EXPOSURE * predicted - bad]) for _, bad, predicted in (now, then)]
    signal = RelativeRate(comparison, classes[0], classes[1], on_risk_days=True)
    signal.direction = 0 if _same_age(comparison) else 1
    if episode := find(evidence, signal, "calibration", name, limits.calibration_warning):
        value, usual = (_EXPOSURE * each for each in episode.rates)
        if (value - 1) * np.sign(value - usual) >= limits.calibration_warning * 0.8:
            message = f"There are {value:.2f} times as many bads as {name} predicts{episode.phrase}, "
            message += f"against {usual:.2f} in the benchmark."
            bounds = limits.calibration_warning, limits.calibration_critical
            evidence.add(episode.candidate("calibration", name, bounds, message, value, usual))
        return
    usual, enough_bads = _EXPOSURE * float(rate(signal.lanes[0])), signal.lanes[0, 0] >= 100
    if enough_bads and abs(usual - 1) >= limits.calibration_critical:
        evidence.notes.append(
            f"Already in the benchmark there are {usual:.2f} times as many bads as {name} predicts."
        )
