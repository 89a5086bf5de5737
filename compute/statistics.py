"""Tests that stay valid at small counts."""

import numpy as np
from scipy import special

from .arrays import Array, Floats, ratio

_TAIL_TERMS = 64


def g_statistic(current: Array, benchmark: Array) -> tuple[Floats, Floats]:
    """The two-sample G with Williams' correction, and its degrees of freedom, for counts by bin."""
    now, then = current.sum(-1, keepdims=True), benchmark.sum(-1, keepdims=True)
    pooled, total = current + benchmark, now + then
    expected = ratio(pooled, total)
    terms = sum(
        special.xlogy(counts, counts) - special.xlogy(counts, expected * rows)
        for counts, rows in ((current, now), (benchmark, then))
    )
    freedom = (pooled > 0).sum(-1) - 1.0
    # A bin that expects under one row adds no more bias than one that expects one. Left unbounded,
    # a single rare value in a large benchmark would make the correction swallow any drift.
    bins = np.where(pooled > 0, ratio(total, np.maximum(pooled, ratio(total, np.minimum(now, then)))), 0)
    samples = (ratio(total, now) + ratio(total, then) - 1)[..., 0]
    correction = 1 + samples * ratio(
        np.maximum(bins.sum(-1) - 1, 0), 6 * total[..., 0] * np.maximum(freedom, 1)
    )
    return np.maximum(2 * np.sum(terms, -1), 0) / correction, freedom


def chi_square_tail(statistic: Array, freedom: Array) -> Floats:
    return np.asarray(special.chdtrc(np.maximum(freedom, 1), np.where(freedom < 1, statistic * 0, statistic)))


def t_tails(statistic: Array | float, freedom: float) -> Floats:
    """Both tails of Student's t."""
    return np.asarray(2 * special.stdtr(freedom, -np.abs(statistic)))


def normal_tail(statistic: Array | float) -> Floats:
    return np.asarray(special.ndtr(-statistic))


def fisher(hits: Array, rows: Array, benchmark_hits: Array | float, benchmark_rows: Array | float) -> Floats:
    """Fisher's exact test of two rates: twice the tail in which the current count lies."""
    given = np.broadcast_arrays(hits, rows - hits, benchmark_hits, benchmark_rows - benchmark_hits)
    table = np.maximum(np.rint(given), 0)
    a, b, c, d = np.where(table[0] * table[3] >= table[1] * table[2], table, table[[1, 0, 3, 2]])
    margins = special.gammaln(np.array([a + b, c + d, a + c, b + d]) + 1).sum(0)
    first = np.exp(margins - special.gammaln(np.array([a, b, c, d, a + b + c + d]) + 1).sum(0))
    step = np.arange(_TAIL_TERMS).reshape(-1, *[1] * a.ndim)
    falls = np.maximum(b - step, 0) * np.maximum(c - step, 0) / ((a + step + 1) * (d + step + 1))
    terms = np.cumprod(falls, axis=0)
    # The terms shrink ever faster, so a geometric series bounds the ones left out.
    rest = terms[-1] * falls[-1] / np.maximum(1 - falls[-1], 1e-12)
    return np.asarray(np.minimum(2 * first * (1 + terms.sum(0) + rest), 1))


def jeffreys(bad: Array, rows: Array, predicted: Array) -> Floats:
    """The chance that the true bad rate is at most the predicted one, under Jeffreys' prior."""
    return np.asarray(special.betainc(bad + 0.5, np.maximum(rows - bad, 0) + 0.5, np.clip(predicted, 0, 1)))


def discovery_cutoff(p_values: list[float], tests: int, rate: float) -> float:
    """Benjamini and Hochberg's largest passing p-value. The tests that are not listed count as p = 1."""
    passing = [p for rank, p in enumerate(sorted(p_values), 1) if p <= rate * rank / max(tests, 1)]
    return max(passing, default=0.0)
