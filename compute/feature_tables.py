"""The tables with a row for each feature: `summary`, `trend`, `bins` and `daily`."""

from typing import Any

import numpy as np
import polars as pl

from . import measures
from .arrays import Array, Floats, Ints, ratio
from .binning import Binning
from .counts import FeatureSums, Tally, Total
from .frames import Block, table_from_blocks, text
from .measures import FEWEST_TO_JUDGE, FEWEST_TO_SHOW
from .statistics import chi_square_tail, g_statistic
from .tallies import Feature, Side, broken, first_that_holds, missing_rate

_BENCHMARK_COLUMNS = ("missing_rate", "mean", "zero_rate", "top_value_share", "iv", "auc")


def feature_tables(features: list[Feature]) -> dict[str, pl.DataFrame]:
    blocks: dict[str, list[Block]] = {"summary": [], "trend": [], "bins": [], "daily": []}
    for feature in features:
        comparison, slices = feature.comparison, feature.comparison.slices
        now = _describe(feature, comparison.current) | _compare(feature)
        now = {name: values[: slices.reported] for name, values in now.items()}
        where = {"period": text(slices.periods), "segment": text(slices.segments)}
        blocks["trend"].append({"feature": feature.name, **where, **now})
        then = _describe(feature, comparison.benchmark) if comparison.has_benchmark else {}
        blocks["summary"].append(_summary(feature, now, then))
        if comparison.has_benchmark:
            lanes = {"period": text(["all"]), "segment": text(slices.lanes.names)}
            status = first_that_holds(no_rows=then["row_count"] == 0)
            blocks["bins"].append(_bins(feature, "benchmark", lanes | {"status": status}))
        blocks["bins"].append(_bins(feature, "current", where | {"status": now["status"]}))
        blocks["daily"].append(_daily(feature))
    return {name: table_from_blocks(name, table) for name, table in blocks.items()}


def _describe(feature: Feature, side: Side) -> dict[str, Array]:
    """What can be said of each slice of one sample."""
    binning, sums = feature.binning, side.feature(feature.index, "slice")
    good, bad = (side.feature(feature.index, outcome).weights for outcome in ("good", "bad"))
    weight = sums.totals[Total.WEIGHT]
    found = {"row_count": sums.totals[Total.ROWS], "missing_rate": missing_rate(sums)}
    if not binning.numeric:
        found["top_value_share"] = ratio(
            sums.weights[:, feature.then.weights[0, : binning.ordinary].argmax()], weight
        )
    elif not feature.sensitive:
        found["zero_rate"] = ratio(sums.tallies[Tally.ZERO], weight)
        found["top_value_share"] = ratio(sums.tallies[Tally.TOP], weight * (binning.top is not None))
        found |= _moments(sums, binning)
    found["risk_status"] = side.risk_status
    if (usable := side.risk_status == "ok").any():
        ranks = measures.risk_ranks(good, bad) if feature.benchmark_ranks is None else feature.benchmark_ranks
        ranked = measures.by_rank(good, ranks), measures.by_rank(bad, ranks)
        risk = {
            "iv": measures.information_value(good, bad),
            "auc": measures.auc(*ranked),
            "ks": measures.ks(good, bad) if binning.numeric else measures.ks(*ranked),
        }
        usable &= ~np.logical_or(*broken(sums))
        found |= {name: np.where(usable, values, np.nan) for name, values in risk.items()}
    return found


def _finite_weights(sums: FeatureSums, binning: Binning) -> Floats:
    weights = sums.weights.copy()
    weights[:, binning.ordinary :] = 0
    weights[:, 0] -= sums.tallies[Tally.MINUS_INFINITY]
    weights[:, binning.ordinary - 1] -= sums.tallies[Tally.PLUS_INFINITY]
    return weights


def _moments(sums: FeatureSums, binning: Binning) -> dict[str, Floats]:
    rows = sums.rows[:, : binning.ordinary].sum(1)
    shown = np.where(rows >= FEWEST_TO_SHOW, 1.0, np.nan)
    weight = _finite_weights(sums, binning).sum(1)
    low, high = sums.extremes[0], 0.0 - sums.extremes[1]
    mean = np.clip(ratio(sums.values.sum(1), weight), low, high)
    spread = np.maximum(sums.tallies[Tally.SQUARES] - weight * (mean - binning.center) ** 2, 0)
    # Weights count repeated rows, unless they have been scaled down to under one a row.
    variance = ratio(spread * (low < high), weight - np.minimum(ratio(weight, rows), 1))
    return {"mean": mean * shown, "std": np.sqrt(variance) * shown, "min": low * shown, "max": high * shown}


def _compare(feature: Feature) -> dict[str, Array]:
    """What can be said of each current slice against the benchmark."""
    comparison, now, used = feature.comparison, feature.now, feature.in_psi
    slices, lanes, rows = comparison.slices, comparison.reference, now.totals[Total.ROWS]
    absent, retyped = broken(now)
    status = first_that_holds(
        outcomes_only=slices.outcomes_only,
        no_rows=rows == 0,
        absent=absent,
        retyped=retyped,
        too_few_rows=rows < FEWEST_TO_JUDGE,
        no_benchmark=np.array(not comparison.has_benchmark),
        nothing_to_compare=np.isnan(feature.slice_psi),
        whole_benchmark=lanes != slices.lane,
        partial=slices.partial,
    )
    if not comparison.has_benchmark:
        return {"status": status}
    known = np.where(np.isnan(feature.slice_psi), np.nan, 1.0)
    then = feature.then.weights[lanes]
    statistic = g_statistic(now.effective[:, used], feature.then.effective[lanes][:, used])
    found = {
        "status": status,
        "psi": feature.slice_psi,
        "js_distance": measures.js_distance(now.weights[:, used], then[:, used]) * known,
        "p_value": chi_square_tail(*statistic) * known,
    }
    if feature.benchmark_ranks is not None:
        before = bad_rates(feature, comparison.benchmark)[comparison.risk_reference]
        found["rank_correlation"] = measures.rank_correlation(bad_rates(feature, comparison.current), before)
    if feature.settings.points is not None:
        moved = measures.shares(now.weights) - measures.shares(then)
        found["points_shift"] = moved @ np.nan_to_num(_points(feature)) * known
    return found


def bad_rates(feature: Feature, side: Side) -> Floats:
    good, bad = (side.feature(feature.index, outcome) for outcome in ("good", "bad"))
    return ratio(bad.weights, (good.weights + bad.weights) * (good.rows + bad.rows >= FEWEST_TO_SHOW))


def _points(feature: Feature) -> Floats:
    given = feature.settings.points or []
    return np.array([*given, *[np.nan] * (feature.binning.size - len(given))])


def _summary(feature: Feature, now: dict[str, Array], then: dict[str, Array]) -> Block:
    comparison, binning = feature.comparison, feature.binning
    row: dict[str, Any] = {name: values[0] for name, values in now.items()}
    row |= {f"benchmark_{name}": then[name][0] for name in _BENCHMARK_COLUMNS if name in then}
    if comparison.job.columns.time:
        row["psi_latest"] = feature.slice_psi[1]
    if binning.numeric:
        row["monotone"] = measures.is_monotone(bad_rates(feature, comparison.current)[0, : binning.ordinary])
    row["unreadable"] = feature.now.tallies[Tally.UNREADABLE, 0]
    row |= {name: getattr(feature.settings, name) for name in ("description", "source", "importance")}
    return row | {"feature": feature.name, "kind": binning.kind}


def _bins(feature: Feature, sample: str, by_slice: dict[str, Array]) -> Block:
    comparison, binning = feature.comparison, feature.binning
    side = comparison.current if sample == "current" else comparison.benchmark
    sums, good, bad = (side.feature(feature.index, by) for by in ("slice", "good", "bad"))
    observed, rates = good.rows + bad.rows, bad_rates(feature, side)
    shown = np.where(np.isnan(rates), np.nan, 1.0)
    overall = ratio(bad.totals[Total.WEIGHT], good.totals[Total.WEIGHT] + bad.totals[Total.WEIGHT])
    cells = {
        "row_count": sums.rows,
        "share": measures.shares(sums.weights),
        "observed": observed,
        "bad": bad.rows,
        "bad_rate": rates,
        "woe": measures.woe(good.weights, bad.weights) * shown,
        "lift": ratio(rates, overall[:, None]),
    }
    if good.amounts is not None and bad.amounts is not None:
        cells["bad_rate_amount"] = ratio(bad.amounts, good.amounts + bad.amounts) * shown
    if sample == "current":
        cells["psi_part"] = _psi_parts(feature, comparison.reference)
    by_bin = {"bin": np.arange(binning.size), "kind": text(binning.kinds), "label": text(feature.labels)}
    if binning.numeric and not feature.sensitive:
        cells["mean"] = ratio(sums.values, _finite_weights(sums, binning) * (sums.rows >= FEWEST_TO_SHOW))
        blanks = [np.nan] * (binning.size - len(binning.edges))
        by_bin["lower"] = np.array([np.nan, *binning.edges, *blanks[1:]])
        by_bin["upper"] = np.array([*binning.edges, *blanks])
    return {
        **{name: values[: len(by_slice["segment"])] for name, values in cells.items()},
        **{name: values[:, None] for name, values in by_slice.items()},
        **by_bin,
        "feature": feature.name,
        "sample": sample,
        "points": _points(feature),
    }


def _psi_parts(feature: Feature, lanes: Ints) -> Floats:
    used, parts = feature.in_psi, np.full(feature.now.weights.shape, np.nan)
    parts[:, used] = measures.psi_parts(feature.now.weights[:, used], feature.then.weights[lanes][:, used])
    parts[np.isnan(feature.slice_psi)] = np.nan
    return parts


def _daily(feature: Feature) -> Block:
    sums = feature.current("day")
    rows, psi = sums.totals[Total.ROWS], feature.psi(sums, 0)
    absent, retyped = broken(sums)
    return {
        "feature": feature.name,
        "day": feature.comparison.current.days,
        "status": first_that_holds(
            absent=absent,
            retyped=retyped,
            too_few_rows=rows < FEWEST_TO_JUDGE,
            no_benchmark=np.array(not feature.comparison.has_benchmark),
            nothing_to_compare=np.isnan(psi),
        ),
        "row_count": rows,
        "missing": sums.rows[:, -1],
        "missing_rate": missing_rate(sums),
        "psi": psi,
    }
