"""Exact bin edges from a column's distribution, in bounded memory however long the column is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from .arrays import Floats, Ints, run_starts

# Values and, where there are any, their weights. Each call starts a new pass over the column.
Passes = Callable[[], Iterable[tuple[Floats, Floats | None]]]

# The most values that a fit sorts at once.
IN_MEMORY = 1_000_000
TOP_SHARE = 0.01
_OUTLINE = 512
_FLOAT32_ROUNDING = 2.0**-23
_TINY = float(np.finfo(np.float32).smallest_subnormal)


@dataclass(frozen=True)
class Distribution:
    """Finite values in ordered buckets. A bucket whose low is its high holds one value."""

    low: Floats
    high: Floats
    weight: Floats

    def merged(self, other: Self, dropped_bits: int = 0) -> Self:
        low, high, weight = (np.concatenate(pair) for pair in zip(self.arrays, other.arrays, strict=True))
        order = np.argsort(low, kind="stable")
        starts = run_starts(low[order].view(np.int64) >> dropped_bits)
        return type(self)(
            low[order][starts],
            np.maximum.reduceat(high[order], starts),
            np.add.reduceat(weight[order], starts),
        )

    @property
    def arrays(self) -> tuple[Floats, Floats, Floats]:
        return self.low, self.high, self.weight

    def between(self, buckets: Ints) -> Floats:
        """The points midway between these buckets and the ones before them."""
        before, after = self.high[buckets - 1], self.low[buckets]
        return np.maximum(before / 2 + after / 2, np.nextafter(before, np.inf))


@dataclass(frozen=True)
class Cuts:
    edges: list[float]
    alone: list[float]
    distribution: Distribution
    consulted: Ints  # the buckets that must hold one value each for these edges to be exact

    @property
    def top(self) -> float | None:
        """The most frequent value, if it is frequent at all."""
        low, _, weight = self.distribution.arrays
        return float(low[weight.argmax()]) if len(low) and weight.max() >= TOP_SHARE * weight.sum() else None


class _Sorted:
    """The finite values of a column, or of a chunk, in order."""

    def __init__(self, values: Floats, weights: Floats | None) -> None:
        if weights is None:
            values.sort()
        else:
            order = np.flatnonzero(weights)
            order = order[np.argsort(values[order])]
            values, weights = values[order], weights[order]
        finite = slice(values.searchsorted(-np.inf, "right"), values.searchsorted(np.inf))
        self.values, self.weights = values[finite], None if weights is None else weights[finite]

    def outline(self) -> Distribution:
        """A bucket for each of some evenly spread values, and one for all that lies between two."""
        marks = self.values[:: len(self.values) // _OUTLINE + 1]
        starts = np.union1d(self.values.searchsorted(marks), self.values.searchsorted(marks, "right"))
        return self._buckets(starts[starts < len(self.values)])

    def buckets(self, dropped_bits: int = 0) -> Distribution:
        """Values that agree but for their last `dropped_bits` share a bucket."""
        return self._buckets(run_starts(self.values.view(np.int64) >> dropped_bits))

    def within(self, low: Floats, high: Floats) -> Distribution:
        bounds = zip(self.values.searchsorted(low), self.values.searchsorted(high, "right"), strict=True)
        rows = np.concatenate([np.arange(first, stop) for first, stop in bounds])
        return _Sorted(self.values[rows], None if self.weights is None else self.weights[rows]).buckets()

    def _buckets(self, starts: Ints) -> Distribution:
        stops = np.append(starts[1:], len(self.values))[: len(starts)]
        weight = stops - starts if self.weights is None else np.add.reduceat(self.weights, starts)
        return Distribution(self.values[starts], self.values[stops - 1], weight.astype(np.float64))


def fit_edges(passes: Passes, rows: int, n_bins: int, uniform: bool = False) -> Cuts:
    """Start from coarse buckets, and split those that the edges depend on until each holds one value."""
    column = _sorted_whole(passes, rows) if rows <= IN_MEMORY else None
    distribution = column.outline() if column else _collect(passes, 44, None)
    while True:
        cuts = _cut(distribution, n_bins, uniform)
        low, high, weight = distribution.arrays
        coarse = weight >= TOP_SHARE * weight.sum()
        coarse[cuts.consulted] = True
        coarse &= low < high
        if not coarse.any():
            return cuts
        if column:
            finer = column.within(low[coarse], high[coarse])
        else:
            widest = int((low[coarse].view(np.int64) ^ high[coarse].view(np.int64)).max()).bit_length()
            few = weight[coarse].sum() / weight.sum() * rows <= IN_MEMORY
            finer = _collect(passes, 0 if few else max(widest - 16, 0), (low[coarse], high[coarse]))
        distribution = Distribution(low[~coarse], high[~coarse], weight[~coarse]).merged(finer)


def _sorted_whole(passes: Passes, rows: int) -> _Sorted:
    column, filled, weights = np.empty(rows), 0, []
    for values, chunk_weights in passes():
        column[filled : filled + len(values)] = values
        filled += len(values)
        weights += [] if chunk_weights is None else [chunk_weights]
    return _Sorted(column, np.concatenate(weights) if weights else None)


def _collect(passes: Passes, dropped_bits: int, inside: tuple[Floats, Floats] | None) -> Distribution:
    total = Distribution(np.empty(0), np.empty(0), np.empty(0))
    for values, weights in passes():
        if inside:
            wanted = np.zeros(len(values), np.bool_)
            for low, high in zip(*inside, strict=True):
                wanted |= (values >= low) & (values <= high)
            values, weights = values[wanted], None if weights is None else weights[wanted]
        total = total.merged(_Sorted(values, weights).buckets(dropped_bits), dropped_bits)
    return total


def _cut(distribution: Distribution, n_bins: int, uniform: bool) -> Cuts:
    low, high, weight = distribution.arrays
    everything = np.arange(min(len(low), n_bins + 1))
    if len(low) != 1 and len(low) <= n_bins:
        return Cuts(distribution.between(everything[1:]).tolist(), [], distribution, everything)
    through = np.cumsum(weight)
    heavy = np.flatnonzero(weight > through[-1] / n_bins * (1 + 1e-9))
    edges = [edge for bucket in heavy.tolist() for edge in _around(distribution, bucket)]
    if uniform:
        inner = np.linspace(low[0], high[-1], n_bins + 1)[1:-1]
        edges += [x for x in inner if not np.isclose(x, low[heavy], rtol=_FLOAT32_ROUNDING, atol=0).any()]
        return Cuts(sorted({float(edge) for edge in edges}), low[heavy].tolist(), distribution, heavy)
    consulted = [heavy]
    for first, stop, bins in _stretches(through, heavy, n_bins - len(heavy)):
        start = through[first] - weight[first]
        targets = start + (through[stop - 1] - start) * np.arange(1, bins) / bins
        holder = np.clip(through.searchsorted(targets), first, stop - 1)
        # Cut on whichever side of the value at the quantile is nearer; rounding must not break a tie.
        cut = holder + (through[holder] - targets <= weight[holder] * (0.5 + 1e-6))
        edges += distribution.between(cut[(cut > first) & (cut < stop)]).tolist()
        consulted.append(holder)
    return Cuts(sorted(set(edges)), low[heavy].tolist(), distribution, np.concatenate(consulted))


def _stretches(through: Floats, heavy: Ints, bins: int) -> list[tuple[int, int, int]]:
    """The runs of buckets between heavy values, each with its share of the bins and at least one."""
    bounds = zip([0, *(heavy + 1)], [*heavy, len(through)], strict=True)
    runs = [(int(first), int(stop)) for first, stop in bounds if first < stop]
    weights = np.array([through[stop - 1] - (through[first - 1] if first else 0) for first, stop in runs])
    shares = np.ones(len(runs), np.intp)
    for _ in range(bins - len(runs) if runs else 0):
        shares[np.argmax(np.round(weights / through[-1] / shares, 9))] += 1
    return [(*run, int(share)) for run, share in zip(runs, shares, strict=True)]


def _around(distribution: Distribution, bucket: int) -> tuple[float, float]:
    """Edges that hold one value, in Float32 or Float64, and none of its neighbours."""
    value = float(distribution.low[bucket])
    rounding = abs(value) * _FLOAT32_ROUNDING
    lower, upper = value - rounding, value + max(rounding, _TINY)
    if bucket > 0:
        lower = max(lower, distribution.between(np.array([bucket]))[0])
    if bucket + 1 < len(distribution.low):
        upper = min(upper, distribution.between(np.array([bucket + 1]))[0])
    return float(lower), float(upper)
