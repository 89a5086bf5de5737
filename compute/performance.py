"""The score: how well it ranks, whether its probabilities hold, and what to expect before labels arrive."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from . import measures
from .arrays import Array, Floats, Ints, Mask, ratio, run_starts
from .counts import Total, effective_scale
from .frames import table_from_blocks, text
from .label_table import outcomes, risk_rows, risk_status
from .measures import FEWEST_TO_SHOW
from .monotone import rising_blocks
from .outcomes import Outcome
from .slices import Grouping
from .statistics import jeffreys
from .tallies import Feature, Side

_OUTCOME_BANDS = 200
_Z_95 = 1.959964


class Histogram:
    """One sample's scores, cell by cell. `risk` is the score, turned if need be so that higher is worse."""

    def __init__(self, side: Side, direction: int = 1) -> None:
        self.side = side
        names = "cell", "bin", "score", "rows", "weight"
        columns: dict[str, Array] = dict.fromkeys(names, np.empty(0, np.intp))
        if side.counts.scores is not None:
            columns = {column.name: column.to_numpy() for column in side.counts.scores}
        cell = side.counts.cells.searchsorted(columns["cell"])
        order = np.argsort(cell.astype(np.min_scalar_type(len(side.counts.cells))), kind="stable")
        self.cell, self.bin, self.rows = cell[order], columns["bin"][order], columns["rows"][order]
        self.risk, self.weight = columns["score"][order] * direction, columns["weight"][order]
        self._bounds = self.cell.searchsorted(np.arange(len(side.counts.cells) + 1))

    def entries(self, cells: Ints) -> Ints:
        starts, sizes = self._bounds[cells], self._bounds[cells + 1] - self._bounds[cells]
        return np.asarray(np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum()))

    def bands(self, cells: Ints, *weights: Floats) -> list[Floats]:
        """The distinct risks in some cells, in order, and each of the weights added up by them."""
        chosen = self.entries(cells)
        chosen = chosen[np.argsort(self.risk[chosen])]
        risks = self.risk[chosen]
        starts = run_starts(risks)
        if len(starts) == len(chosen):
            return [risks, *(each[chosen] for each in weights)]
        return [risks[starts], *(np.add.reduceat(each[chosen], starts) for each in weights)]

    def by_cell(self, values: Array) -> Floats:
        return np.bincount(self.cell, values, len(self.side.counts.cells)).astype(np.float64)

    @cached_property
    def by_outcome(self) -> tuple[Floats, Floats]:
        return self.weight * self.side.is_good[self.cell], self.weight * self.side.is_bad[self.cell]

    def ranking(self) -> "Ranking":
        side = self.side
        found = np.full((4, side.risk.size), np.nan)
        for at, cells in enumerate(side.risk.where(side.is_known).members()):
            _, good, bad = self.bands(cells, *self.by_outcome)
            if side.risk_status[at] == "ok" and good.any() and bad.any():
                auc = measures.auc(good, bad)
                of_bads = measures.shares(bad) @ (measures.placements(good) - auc) ** 2
                of_goods = measures.shares(good) @ (1 - measures.placements(bad) - auc) ** 2
                found[:, at] = auc, measures.ks(good, bad), of_goods, of_bads
        sizes = []
        for wanted, weights in zip((side.is_good, side.is_bad), self.by_outcome, strict=True):
            sizes.append(
                side.risk.sum(self.by_cell(weights)) * effective_scale(side.total(side.risk, wanted))
            )
        return Ranking(found[0], found[1], found[2:], np.array(sizes))


@dataclass(frozen=True)
class Ranking:
    auc: Floats
    ks: Floats
    components: Floats  # DeLong's variance for one good and for one bad, [2, slice]
    sizes: Floats  # effective goods and bads, [2, slice]

    @property
    def variance(self) -> Floats:
        return np.asarray(ratio(self.components, np.maximum(self.sizes - 1, 0)).sum(0))


class Performance:
    def __init__(self, feature: Feature) -> None:
        self.feature, self.comparison = feature, feature.comparison
        self.kind, self.direction = self._reading()
        self.now = Histogram(self.comparison.current, self.direction)
        self.then = Histogram(self.comparison.benchmark, self.direction)
        self.ranking, self.benchmark_ranking = self.now.ranking(), self.then.ranking()

    def _reading(self) -> tuple[str, int]:
        """What kind of score this is, and 1 if higher is riskier, else -1."""
        binning, kind = self.feature.binning, self.comparison.job.columns.score_kind
        fraction = (
            binning.low is not None and binning.high is not None and 0 <= binning.low <= binning.high <= 1
        )
        good, bad = (self.feature.benchmark(by).weights[0, : binning.ordinary] for by in ("good", "bad"))
        if good.any() and bad.any() and (auc := measures.auc(good, bad)) != 0.5:
            rising = bool(auc > 0.5)
        else:  # most borrowers repay, and points reward them
            rising = kind == "p_bad" if kind else fraction and binning.center < 0.5
        return kind or ("points" if not fraction else "p_bad" if rising else "p_good"), 1 if rising else -1

    def predicted(self, histogram: Histogram) -> Floats:
        """Each entry's weight times its probability of bad, by the score's own word."""
        score = np.clip(histogram.risk * self.direction, 0, 1)
        return np.asarray(histogram.weight * (score if self.kind == "p_bad" else 1 - score))

    def calibration_cells(self, histogram: Histogram) -> Floats:
        """By cell, over scored rows with a known label: their weight, that of bads, and predicted bads."""
        values = histogram.weight, histogram.by_outcome[1], self.predicted(histogram)
        return np.array([histogram.by_cell(each) * histogram.side.is_known for each in values])

    def tables(self) -> dict[str, pl.DataFrame]:
        comparison, ranking = self.comparison, self.ranking
        slices, side = comparison.slices, comparison.current
        margin = _Z_95 * np.sqrt(ranking.variance)
        found = outcomes(side) | {
            "status": risk_status(comparison),
            "row_count": side.total(risk_rows(comparison))[Total.ROWS],
            "auc": ranking.auc,
            "auc_low": np.maximum(ranking.auc - margin, 0),
            "auc_high": np.minimum(ranking.auc + margin, 1),
            "gini": 2 * ranking.auc - 1,
            "ks": ranking.ks,
        }
        found["status"] = np.where(
            (side.risk_status == "ok") & np.isnan(ranking.auc), "no_scores", found["status"]
        )
        if comparison.has_benchmark:
            found["benchmark_auc"] = self.benchmark_ranking.auc[comparison.risk_reference]
            found |= self._estimates()
        if self.kind != "points":
            weight, bad, predicted = side.risk.sum(self.calibration_cells(self.now))
            found |= _calibration(weight, bad, predicted, found["observed"], self._scale, overall=True)
        where = {"period": text(slices.periods), "segment": text(slices.segments)}
        block = where | {name: values[: slices.reported] for name, values in found.items()}
        bands = [self._bands(where)] if self.kind != "points" else []
        calibration = table_from_blocks("calibration", bands).filter(pl.col("observed") > 0)
        return {"performance": table_from_blocks("performance", [block]), "calibration": calibration}

    @cached_property
    def _scale(self) -> Floats:
        side = self.comparison.current
        return effective_scale(side.total(side.risk, side.is_known))

    def _bands(self, where: dict[str, Array]) -> dict[str, Array]:
        side, now, reported = self.comparison.current, self.now, self.comparison.slices.reported
        size, cells = self.feature.binning.ordinary, len(side.counts.cells)
        by_cell = np.bincount(now.bin * cells + now.cell, self.predicted(now), size * cells).reshape(
            size, cells
        )
        predicted = side.risk.where(side.is_known).sum(by_cell).T
        good, bad = self.feature.current("good"), self.feature.current("bad")
        rows, weight = (good.rows + bad.rows)[:, :size], (good.weights + bad.weights)[:, :size]
        found = _calibration(
            weight, bad.weights[:, :size], predicted, rows, self._scale[:, None], overall=False
        )
        found |= {"observed": rows, "bad": bad.rows[:, :size]}
        found["status"] = np.where(rows < FEWEST_TO_SHOW, "too_few_rows", "ok").astype(object)
        return {
            **{name: values[:reported] for name, values in found.items()},
            **{name: values[:, None] for name, values in where.items()},
            "bin": np.arange(size),
            "label": text(self.feature.labels[:size]),
        }

    def _estimates(self) -> dict[str, Floats]:
        """What the bad rate and the AUC would be if each score still meant what it did in the benchmark."""
        then, now, side = self.then, self.now, self.comparison.current
        if np.isnan(self.benchmark_ranking.auc[0]):
            return {}
        risks, good, bad = then.bands(then.side.risk.where(then.side.is_known).members()[0], *then.by_outcome)
        starts = run_starts((measures.placements(good + bad) * _OUTCOME_BANDS).astype(np.intp))
        starts = starts[rising_blocks(np.add.reduceat(bad, starts), np.add.reduceat(good + bad, starts))]
        rates = np.nan_to_num(ratio(np.add.reduceat(bad, starts), np.add.reduceat(good + bad, starts)))
        expected = now.weight * rates[risks[starts[1:]].searchsorted(now.risk, "right")]
        found = np.full((2, side.risk.size), np.nan)
        rows = side.totals[Total.ROWS]
        for at, cells in enumerate(self._estimated_cells()[: self.comparison.slices.reported]):
            _, weight, bads = now.bands(cells, now.weight, expected)
            if rows[cells].sum() >= FEWEST_TO_SHOW and weight.any():
                found[:, at] = bads.sum() / weight.sum(), measures.auc(weight - bads, bads)
        return {"expected_bad_rate": found[0], "estimated_auc": found[1]}

    def _estimated_cells(self) -> list[Ints]:
        """The rows of the realised measures where there are any, so that both compare; else the approved."""
        side = self.comparison.current
        approved: Mask = side.cells.outcome <= Outcome.UNKNOWN
        waiting: Grouping = risk_rows(self.comparison).where(approved)
        options = (
            side.risk.where(side.is_known).members(),
            waiting.members(),
            side.drift.where(approved).members(),
        )
        return [next((cells for cells in each if len(cells)), each[0]) for each in zip(*options, strict=True)]


def _calibration(
    weight: Floats, bad: Floats, predicted: Floats, rows: Floats, scale: Floats, overall: bool
) -> dict[str, Floats]:
    shown = weight * (rows >= FEWEST_TO_SHOW)
    rate = ratio(predicted, shown)
    found = {"predicted_bad_rate": rate, "calibration_p_value": jeffreys(bad * scale, weight * scale, rate)}
    return found if overall else found | {"bad_rate": ratio(bad, shown)}
