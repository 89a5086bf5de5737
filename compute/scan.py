"""The hot path: a chunk of rows into counts, with a few whole-array operations for each feature."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa
from scipy.sparse import coo_array

from .arrays import Array, Floats, Ints, Mask, positions, run_starts, to_labels
from .binning import Binning
from .counts import (
    MOST_UNSEEN,
    Counts,
    FeatureSums,
    Layout,
    Tally,
    Total,
    Unseen,
    cell_keys,
    compact_scores,
    merge,
    merge_unseen,
)
from .outcomes import Outcome, days_of, outcomes_of, weights_of
from .sample import CHUNK_ROWS, Chunk, Piece, read
from .settings import Columns

_BANDS_PER_UNIT = 1024
_ZEROS, _ONES = np.zeros(CHUNK_ROWS), np.ones(CHUNK_ROWS)


@dataclass(frozen=True)
class Scan:
    """All that decides the counts of a batch of features, apart from the rows."""

    layout: Layout
    columns: Columns
    segments: dict[str, list[str | None]]  # each segment column's values; a code is a position among all
    exact_scores: bool

    @property
    def names(self) -> list[str]:
        roles = [name for name in self.columns.roles if name != self.columns.score]
        return [*roles, *(binning.feature for binning in self.layout.binnings)]


def count(pieces: Sequence[Piece], scan: Scan) -> Counts:
    total = Counts.empty(scan.layout)
    for chunk in read(pieces, scan.names):
        total = merge(total, _count_chunk(chunk, scan))
    return total


class _Cells:
    """The rows of a chunk, told apart by day, outcome and one segment column.

    Sums that no measure splits by outcome are made over runs of rows with one day and segment, which needs
    no scatter and, for rows in date order, no gather. They go to the first cell of the run.
    """

    def __init__(self, days: Array, segments: Array, outcomes: Array) -> None:
        runs = (days.astype(np.intp) - days.min()) * (int(segments.max()) + 1) + segments
        self.order: Ints | None = None
        if (runs[1:] < runs[:-1]).any():
            small = runs.max() < 1 << 16  # NumPy sorts 16-bit keys by radix
            self.order = np.argsort(runs.astype(np.uint16), kind="stable") if small else np.argsort(runs)
        self.starts = run_starts(self.in_runs(runs))
        run = np.repeat(np.arange(len(self.starts)), np.diff(self.starts, append=len(runs)))
        if self.order is not None:
            run[self.order] = run.copy()
        dense = run * len(Outcome) + outcomes
        rows = np.bincount(dense)
        used = rows.nonzero()[0]
        self.of_row, self.rows = (np.cumsum(rows > 0, dtype=np.int32) - 1).take(dense), rows[used]
        self.of_run = run_starts(used // len(Outcome))
        first = (self.starts if self.order is None else self.order[self.starts])[used // len(Outcome)]
        self.keys = cell_keys(days[first], segments[first], used % len(Outcome))

    def in_runs(self, values: Array) -> Array:
        return values if self.order is None else values.take(self.order, mode="wrap")  # wrap skips a check

    def total(self, weights: Array | None, where: Mask | None = None) -> Array:
        if where is None:
            return np.bincount(self.of_row, weights, len(self.keys))
        rows = where.nonzero()[0]
        return np.bincount(self.of_row[rows], None if weights is None else weights[rows], len(self.keys))


class _Counter:
    """Fills the counts of one chunk, for one segment column."""

    def __init__(self, cells: _Cells, layout: Layout, weights: Floats | None, amounts: Floats | None) -> None:
        self.cells, self.weights, self.amounts = cells, weights, amounts
        self.counts = Counts.empty(layout, cells.keys)
        self._run_weights = None if weights is None else cells.in_runs(weights)
        self._scratch = np.empty(len(cells.of_row))
        totals = self.counts.sums
        totals[Total.ROWS] = totals[Total.WEIGHT] = totals[Total.WEIGHT_SQUARED] = cells.rows
        if weights is not None:
            totals[Total.WEIGHT], totals[Total.WEIGHT_SQUARED] = cells.total(weights), cells.total(weights**2)
        if amounts is not None:
            totals[Total.AMOUNT] = cells.total(amounts)

    def bins(self, sums: FeatureSums, codes: Array, numbers: Floats | None = None) -> None:
        # Making a sparse matrix dense adds up its entries. That is faster than `bincount`, and unlike it
        # holds the interpreter's lock for no pass over the rows.
        places = codes.astype(np.int32, copy=False), self.cells.of_row
        entries = coo_array((_ONES[: len(codes)], places), sums.rows.T.shape)
        entries.toarray(out=sums.rows.T)
        values = numbers if numbers is None or self.weights is None else numbers * self.weights
        for layer, each in (
            (sums.weights, self.weights),
            (sums.amounts, self.amounts),
            (sums.values, values),
        ):
            if layer is not None and each is not None:
                entries.data = each
                entries.toarray(out=layer.T)

    def numbers(self, sums: FeatureSums, binning: Binning, numbers: Floats, codes: Array) -> None:
        cells, tallies, summed = self.cells, sums.tallies, numbers
        ordered = cells.in_runs(numbers)
        low, high = self._extremes(sums, ordered)
        if low == -np.inf or high == np.inf:
            tallies[Tally.MINUS_INFINITY] = cells.total(self.weights, numbers == -np.inf)
            tallies[Tally.PLUS_INFINITY] = cells.total(self.weights, numbers == np.inf)
            summed, numbers = (np.where(np.isinf(numbers), blank, numbers) for blank in (0.0, np.nan))
            self._extremes(sums, ordered := cells.in_runs(numbers))
        lowest, highest = binning.far_limits
        if low < lowest or high > highest:
            tallies[Tally.UNSEEN] = cells.total(self.weights, (numbers < lowest) | (numbers > highest))
        for tally, value in ((Tally.ZERO, 0.0), (Tally.TOP, binning.top)):
            if value is not None and low <= value <= high:
                tallies[tally, cells.of_run] = self._by_run((ordered == value).view(np.uint8), np.int32)
        squares = np.subtract(ordered, binning.center, out=self._scratch)
        squares *= squares
        np.fmax(squares, _ZEROS[: len(squares)], out=squares)  # NaN becomes 0; a scalar 0 is twice as slow
        tallies[Tally.SQUARES, cells.of_run] = self._by_run(squares, np.float64)
        self.bins(sums, codes, summed)
        sums.values[:, binning.ordinary :] = 0  # NaN, from the special and missing rows

    def _extremes(self, sums: FeatureSums, ordered: Floats) -> tuple[float, float]:
        low, high = (extreme.reduceat(ordered, self.cells.starts) for extreme in (np.fmin, np.fmax))
        sums.extremes[:, self.cells.of_run] = low, -high
        return np.fmin.reduce(low), np.fmax.reduce(high)

    def _by_run(self, ordered: Array, dtype: type) -> Array:
        if self._run_weights is not None:
            return np.add.reduceat(ordered * self._run_weights, self.cells.starts)
        return np.add.reduceat(ordered, self.cells.starts, dtype=dtype)


@np.errstate(over="ignore", invalid="ignore")
def _count_chunk(chunk: Chunk, scan: Scan) -> Counts:
    layout, days = scan.layout, days_of(chunk, scan.columns.time, scan.columns)
    counters = _counters(chunk, days, scan)
    unseen: dict[str, Unseen] = {}
    scores = None
    for index, binning in enumerate(layout.binnings):
        values = chunk.get(binning.feature)
        targets = [(each, layout.feature(index, each.counts.sums, each.counts.extremes)) for each in counters]
        if binning.numeric:
            numbers, unreadable, specials = binning.numbers(values)
            codes = binning.range_codes(numbers, specials, values.type == pa.float32())
            for counter, sums in targets:
                counter.numbers(sums, binning, numbers, codes)
                if unreadable is not None:
                    sums.tallies[Tally.UNREADABLE] = counter.cells.total(None, unreadable)
            if binning.feature == scan.columns.score:
                scores = _score_histogram(counters, binning, numbers, codes, scan.exact_scores)
        else:
            unseen[binning.feature] = _count_categories(targets, binning, values, days)
        for _, sums in targets if binning.feature not in chunk.columns else ():
            sums.tallies[Tally.ABSENT] = sums.totals[Total.ROWS]
    total = merge(*(counter.counts for counter in counters))
    return Counts(total.cells, total.sums, total.extremes, unseen, scores)


def _counters(chunk: Chunk, days: Array, scan: Scan) -> list[_Counter]:
    columns = scan.columns
    outcomes = outcomes_of(chunk, days, columns)
    weights, no_weight = weights_of(chunk, columns.weight, 1) if columns.weight else (None, None)
    amounts, no_amount = weights_of(chunk, columns.amount, 0) if columns.amount else (None, None)
    if amounts is not None and weights is not None:
        amounts *= weights
    views: list[Array] = []
    first = 0
    for name, known in scan.segments.items():
        labels, index = to_labels(chunk.get(name))
        views.append((first + positions(labels, pa.array(known, pa.string()), 0))[index])
        first += len(known)
    counters = [
        _Counter(_Cells(days, segments, outcomes), scan.layout, weights, amounts)
        for segments in views or [np.zeros(chunk.rows, np.intp)]
    ]
    for counter in counters:
        for total, lacking in ((Total.NO_WEIGHT, no_weight), (Total.NO_AMOUNT, no_amount)):
            if lacking is not None:
                counter.counts.sums[total] = counter.cells.total(None, lacking)
    return counters


def _count_categories(
    targets: list[tuple[_Counter, FeatureSums]], binning: Binning, values: pa.Array, days: Array
) -> Unseen:
    labels, index = to_labels(values)
    bins, new = binning.category_codes(labels)
    codes, is_new = (
        bins.astype(np.int32).take(index),
        new[index] if new.any() else None,
    )
    for counter, sums in targets:
        counter.bins(sums, codes)
        if is_new is not None:
            sums.tallies[Tally.UNSEEN] = counter.cells.total(counter.weights, is_new)
    if is_new is None:
        return {}
    rows = np.bincount(index[is_new], minlength=len(labels))
    if len(found := rows.nonzero()[0]) > MOST_UNSEEN:
        return None
    last = np.full(len(labels), days.min())
    np.maximum.at(last, index[is_new], days[is_new])
    return merge_unseen([{labels[at].as_py(): (int(rows[at]), int(last[at]))} for at in found])


def _score_histogram(
    counters: list[_Counter], binning: Binning, numbers: Floats, codes: Array, exact: bool
) -> pl.DataFrame:
    scored = ~np.isnan(numbers)
    weights = counters[0].weights
    shared = {
        "bin": codes[scored].astype(np.int32),
        "score": numbers[scored] if exact else _banded(numbers[scored], binning),
        "rows": np.ones(scored.sum()),
        "weight": np.ones(scored.sum()) if weights is None else weights[scored],
    }
    views = [
        pl.DataFrame({"cell": each.cells.keys[each.cells.of_row[scored]], **shared}) for each in counters
    ]
    return pl.concat(views) if exact else compact_scores(pl.concat(views))


def _banded(scores: Floats, binning: Binning) -> Floats:
    """Scores rounded on a scale with no ends, so that bands stay fine wherever a score has moved."""
    low, high = binning.low or 0.0, binning.high or 0.0
    if 0 <= low <= high <= 1:
        odds = np.clip(scores, 1e-12, 1 - 1e-12)
        steps = np.rint(np.log(odds / (1 - odds)) * _BANDS_PER_UNIT)
        return np.asarray(1 / (1 + np.exp(-steps / _BANDS_PER_UNIT)))
    scale = float(np.ptp(binning.edges)) / 4 if len(binning.edges) > 2 else (high - low) / 4 or 1.0
    steps = np.rint(np.arcsinh((scores - binning.center) / scale) * _BANDS_PER_UNIT)
    return np.asarray(binning.center + scale * np.sinh(steps / _BANDS_PER_UNIT))
