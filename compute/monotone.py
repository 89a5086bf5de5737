"""Merging neighbouring bins until their bad rates run one way."""

import numpy as np

from .arrays import Floats, Ints
from .measures import information_value


def rising_blocks(bad: Floats, total: Floats) -> Ints:
    """The first bin of each block, once neighbours whose rates do not rise are pooled."""
    blocks: list[tuple[int, float, float]] = []
    for index, (bads, rows) in enumerate(zip(bad.tolist(), total.tolist(), strict=True)):
        start = index
        while blocks and blocks[-1][1] * rows >= bads * blocks[-1][2]:
            start, earlier_bads, earlier_rows = blocks.pop()
            bads, rows = bads + earlier_bads, rows + earlier_rows
        blocks.append((start, bads, rows))
    return np.array([start for start, _, _ in blocks], np.intp)


def optimal_edges(edges: list[float], good: Floats, bad: Floats, n_bins: int) -> list[float]:
    """The edges to keep so that bad rates are monotone, no bin is tiny, and as much IV as possible stays."""
    total = good + bad
    smallest = total.sum() * min(0.05, 0.5 / n_bins)

    def value(starts: Ints) -> float:
        return float(information_value(np.add.reduceat(good, starts), np.add.reduceat(bad, starts)))

    def coarsen(starts: Ints) -> Ints:
        while len(starts) > 1:
            sizes = np.add.reduceat(total, starts)
            tiny = int(sizes.argmin())
            if sizes[tiny] >= smallest and len(starts) <= n_bins:
                break
            options = [tiny, tiny + 1] if sizes[tiny] < smallest else range(len(starts))
            starts = max((np.delete(starts, at) for at in options if 0 < at < len(starts)), key=value)
        return starts

    best = max((coarsen(rising_blocks(events, total)) for events in (bad, good)), key=value)
    if len(best) > 1 or not edges:
        return [edges[start - 1] for start in best[1:]]
    # One bin could show no drift, and two are always monotone.
    return [edges[int(np.abs(np.cumsum(total)[:-1] - total.sum() / 2).argmin())]]
