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
_FLOAT32_ROUNDING = 2.0**-23
_TINY = float(np.finfo(np.float32).smallest_subnormal)


@dataclass(frozen=True)
class Distribution:
    """Finite values in ordered buckets. A bucket whose low is its high holds one value."""

    low: Floats
    high: Floats
    weight: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats | None, dropped_bits: int = 0) -> Self:
        """Values that agree but for their last `dropped_bits` share a bucket."""
        if weights is None:
            values = np.sort(values)
        else:
            order = np.flatnonzero(weights)
            order = order[np.argsort(values[order])]
            values, weights = values[order], weights[order]
        finite = slice(values.searchsorted(-np.inf, "right"), values.searchsorted(np.inf))
        values = values[finite]
        starts = run_starts(values.view(np.int64) >> dropped_bits if dropped_bits else values)
        if weights is None and len(starts) == len(values):
            return cls(values, values, np.ones(len(values)))
        ends = np.append(starts[1:], len(values))[: len(starts)]
        weight = ends - starts if weights is None else np.add.reduceat(weights[finite], starts)
        low = values[starts]
        return cls(low, values[ends - 1] if dropped_bits else low, weight.astype(np.float64))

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


def fit_edges(passes: Passes, rows: int, n_bins: int, uniform: bool = False) -> Cuts:
    """Edges that are the same whether the column was sorted whole or narrowed down in a few passes."""
    if rows <= IN_MEMORY:
        values, weights = zip(*passes(), strict=True)
        joined = None if weights[0] is None else np.concatenate(weights)
        return _cut(Distribution.of(np.concatenate(values), joined), n_bins, uniform)
    distribution = _collect(passes, 44, None)
    while True:
        cuts = _cut(distribution, n_bins, uniform)
        low, high, weight = distribution.arrays
        coarse = np.zeros(len(low), np.bool_)
        coarse[cuts.consulted] = True
        coarse &= low < high
        if not coarse.any():
            return cuts
        widest = int((low[coarse].view(np.int64) ^ high[coarse].view(np.int64)).max()).bit_length()
        few = weight[coarse].sum() / weight.sum() * rows <= IN_MEMORY
        finer = _collect(passes, 0 if few else max(widest - 16, 0), (low[coarse], high[coarse]))
        distribution = Distribution(low[~coarse], high[~coarse], weight[~coarse]).merged(finer)


def _collect(passes: Passes, dropped_bits: int, inside: tuple[Floats, Floats] | None) -> Distribution:
    total = Distribution.of(np.empty(0), None)
    for values, weights in passes():
        if inside:
            wanted = np.zeros(len(values), np.bool_)
            for low, high in zip(*inside, strict=True):
                wanted |= (values >= low) & (values <= high)
            values, weights = values[wanted], None if weights is None else weights[wanted]
        total = total.merged(Distribution.of(values, weights, dropped_bits), dropped_bits)
    return total


def _cut(distribution: Distribution, n_bins: int, uniform: bool) -> Cuts:
    low, high, weight = distribution.arrays
    everything = np.arange(min(len(low), n_bins + 1))
    if len(low) != 1 and len(low) <= n_bins:
        return Cuts(distribution.between(everything[1:]).tolist(), [], distribution, everything)
    through = np.cumsum(weight)
    heavy = np.flatnonzero(weight > through[-1] / n_bins * (1 + 1e-9))
    edges = [edge for bucket in heavy for edge in _around(distribution, bucket)]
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
