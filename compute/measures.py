"""The formulas. Each takes weights by bin on the last axis, and gives NaN where it has nothing to go on."""

import numpy as np

from .arrays import Array, Floats, Ints, Mask, ratio

FLOOR = 1e-4
# Under so many rows a slice or bin shows counts only, and a category is not named.
FEWEST_TO_SHOW = 5
# Under so many rows a slice is not judged.
FEWEST_TO_JUDGE = 30


def shares(weights: Array) -> Floats:
    return ratio(weights, weights.sum(-1, keepdims=True))


def psi_parts(current: Array, benchmark: Array) -> Floats:
    now, then = np.maximum(shares(current), FLOOR), np.maximum(shares(benchmark), FLOOR)
    return np.asarray((now - then) * np.log(now / then))


def psi(current: Array, benchmark: Array) -> Floats:
    return np.asarray(psi_parts(current, benchmark).sum(-1))


def js_distance(current: Array, benchmark: Array) -> Floats:
    """In base 2, so that it runs from 0 to 1."""
    now, then = shares(current), shares(benchmark)
    middle = (now + then) / 2
    bits = sum(side * np.log2(np.where(side > 0, ratio(side, middle), 1)) for side in (now, then))
    return np.asarray(np.sqrt(np.maximum(np.sum(bits, -1) / 2, 0)))


def woe(good: Array, bad: Array) -> Floats:
    return np.asarray(np.log(np.maximum(shares(bad), FLOOR) / np.maximum(shares(good), FLOOR)))


def information_value(good: Array, bad: Array) -> Floats:
    return psi(bad, good)


def risk_ranks(good: Array, bad: Array) -> Ints:
    """Each bin's rank by bad rate, with ties sharing one. A bin with no labels ranks as the average."""
    total = good + bad
    average = ratio(bad.sum(-1, keepdims=True), total.sum(-1, keepdims=True))
    rates = np.round(np.where(total > 0, ratio(bad, total), average), 12)
    return np.asarray((rates[..., None, :] < rates[..., None]).sum(-1))


def by_rank(weights: Array, ranks: Ints) -> Floats:
    """Weights [slice, bin] gathered by rank, from the safest bins to the riskiest."""
    slots = ranks + np.arange(0, weights.size, weights.shape[1])[:, None]
    return np.bincount(slots.ravel(), weights.ravel(), weights.size).reshape(weights.shape).astype(np.float64)


def placements(weights: Array) -> Floats:
    """For each ordered bin, the share of the weight before it plus half its own."""
    share = shares(weights)
    return np.asarray(np.cumsum(share, -1) - share / 2)


def auc(good: Array, bad: Array) -> Floats:
    """For bins ordered from safe to risky."""
    return np.asarray((shares(bad) * placements(good)).sum(-1))


def ks(good: Array, bad: Array) -> Floats:
    return np.asarray(np.abs(np.cumsum(shares(bad) - shares(good), -1)).max(-1))


def rank_correlation(first: Array, second: Array) -> Floats:
    """Spearman's, over the bins in which neither is NaN, if there are two."""
    both = ~(np.isnan(first) | np.isnan(second))
    one, two = _centred_ranks(first, both), _centred_ranks(second, both)
    return ratio((one * two).sum(-1), np.sqrt((one * one).sum(-1) * (two * two).sum(-1)))


def _centred_ranks(values: Array, used: Mask) -> Array:
    values = np.where(used, np.round(values, 12), np.nan)
    own, others = values[..., None], values[..., None, :]
    return np.asarray((own > others).sum(-1) - (own < others).sum(-1))


def is_monotone(rates: Array) -> bool | None:
    steps = np.diff(rates[~np.isnan(rates)])
    return bool((steps >= -1e-12).all() or (steps <= 1e-12).all()) if len(steps) else None
