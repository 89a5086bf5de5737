"""The one product of a scan: sums by cell, which merge in any order.

A cell is a day, a segment and an outcome, and only cells with rows are held. With several segment
columns, a row is counted once for each.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from itertools import accumulate
from typing import Self

import numpy as np
import polars as pl

from .arrays import Array, Floats, Ints, ratio, run_starts
from .binning import Binning
from .outcomes import Outcome

# Past so many new categories in a feature, none is named. Any order of merging passes it alike.
MOST_UNSEEN = 1_000
# Up to so many rows, a sample's scores are kept exactly; beyond, in fine bands.
EXACT_SCORES = 1_000_000
_SEGMENTS = 1 << 24

Unseen = dict[str, tuple[int, int]] | None  # rows and last day, by new category


class Total(IntEnum):
    """Sums over all of a cell's rows."""

    ROWS = 0
    WEIGHT = 1
    WEIGHT_SQUARED = 2
    AMOUNT = 3
    NO_WEIGHT = 4  # rows without a usable weight
    NO_AMOUNT = 5


class Tally(IntEnum):
    """A feature's sums besides its bins. The first two count rows, and the others weigh them."""

    ABSENT = 0
    UNREADABLE = 1
    ZERO = 2
    TOP = 3
    UNSEEN = 4  # a new category, or a number far outside the benchmark's range
    MINUS_INFINITY = 5
    PLUS_INFINITY = 6
    SQUARES = 7  # about the benchmark's median, so that the variance keeps its digits


@dataclass(frozen=True)
class Layout:
    """Where each feature's sums lie in the matrix that a batch of features shares."""

    binnings: tuple[Binning, ...]
    weighted: bool
    amounts: bool

    @property
    def layers(self) -> int:
        """Each bin sums its rows and its values, and weights and amounts where there are any."""
        return 2 + self.weighted + self.amounts

    @cached_property
    def offsets(self) -> list[int]:
        sizes = (len(Tally) + self.layers * binning.size for binning in self.binnings)
        return list(accumulate(sizes, initial=len(Total)))

    def feature(self, index: int, sums: Floats, extremes: Floats) -> "FeatureSums":
        """Views, so that a scan fills the matrix through them."""
        block = sums[self.offsets[index] : self.offsets[index + 1]]
        size = self.binnings[index].size
        layers = [block[start : start + size].T for start in range(len(Tally), len(block), size)]
        return FeatureSums(
            totals=sums[: len(Total)],
            tallies=block[: len(Tally)],
            rows=layers[0],
            values=layers[1],
            weights=layers[2 * self.weighted],
            amounts=layers[-1] if self.amounts else None,
            extremes=extremes[2 * index : 2 * index + 2],
        )


@dataclass(frozen=True)
class FeatureSums:
    """One feature's sums for each of some cells, days or slices."""

    totals: Floats  # [Total, slice]
    tallies: Floats  # [Tally, slice]
    rows: Floats  # [slice, bin], as are the next three
    values: Floats
    weights: Floats
    amounts: Floats | None
    extremes: Floats  # the minimum and the negated maximum, so that both merge by `fmin`

    @cached_property
    def effective(self) -> Floats:
        """Weights by bin, scaled to add up to the effective sample size."""
        return self.weights * effective_scale(self.totals)[:, None]


def effective_scale(totals: Floats) -> Floats:
    """What turns weights into counts that tests can use: Kish's sample size over the total weight."""
    return np.nan_to_num(ratio(totals[Total.WEIGHT], totals[Total.WEIGHT_SQUARED]))


def cell_keys(days: Array, segments: Array | int, outcomes: Array) -> Ints:
    return (days.astype(np.intp) * _SEGMENTS + segments) * len(Outcome) + outcomes


def cell_parts(keys: Ints) -> tuple[Ints, Ints, Ints]:
    """The day, segment and outcome of each cell."""
    rest, outcomes = np.divmod(keys, len(Outcome))
    return *np.divmod(rest, _SEGMENTS), outcomes


@dataclass(frozen=True)
class Counts:
    cells: Ints  # sorted keys
    sums: Floats  # [a row of the Layout, cell]
    extremes: Floats  # [two rows a feature, cell]
    unseen: dict[str, Unseen] = field(default_factory=dict)
    # The score's fine histogram, with the columns cell, bin, score, rows and weight.
    scores: pl.DataFrame | None = None

    @classmethod
    def empty(cls, layout: Layout, cells: Ints | None = None) -> Self:
        cells = np.empty(0, np.intp) if cells is None else cells
        extremes = np.full((2 * len(layout.binnings), len(cells)), np.nan)
        return cls(cells, np.zeros((layout.offsets[-1], len(cells))), extremes)


def merge(*parts: Counts) -> Counts:
    parts = tuple(part for part in parts if len(part.cells)) or parts[:1]
    if len(parts) == 1:
        return parts[0]
    cells = np.sort(np.concatenate([part.cells for part in parts]), kind="stable")
    cells = cells[run_starts(cells)]
    sums = np.zeros((len(parts[0].sums), len(cells)))
    extremes = np.full((len(parts[0].extremes), len(cells)), np.nan)
    for part in parts:
        found = cells.searchsorted(part.cells)
        at = slice(found[0], found[-1] + 1) if found[-1] - found[0] + 1 == len(found) else found
        sums[:, at] += part.sums
        extremes[:, at] = np.fmin(extremes[:, at], part.extremes)
    names = {name for part in parts for name in part.unseen}
    unseen = {name: merge_unseen([part.unseen.get(name, {}) for part in parts]) for name in names}
    histograms = [part.scores for part in parts if part.scores is not None]
    scores = pl.concat(histograms) if histograms else None
    if scores is not None and scores.height > EXACT_SCORES:
        scores = compact_scores(scores)
    return Counts(cells, sums, extremes, unseen, scores)


def merge_unseen(parts: Sequence[Unseen]) -> Unseen:
    merged: dict[str, tuple[int, int]] = {}
    for part in parts:
        if part is None:
            return None
        for label, (rows, day) in part.items():
            earlier = merged.get(label, (0, day))
            merged[label] = (earlier[0] + rows, max(earlier[1], day))
    return merged if len(merged) <= MOST_UNSEEN else None


def compact_scores(scores: pl.DataFrame) -> pl.DataFrame:
    return scores.group_by("cell", "bin", "score").sum()
