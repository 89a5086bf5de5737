"""A feature's frozen bins, and how a column's values fall into them."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from .arrays import Array, Floats, Ints, Mask, labels_of, positions, to_labels, to_numbers
from .settings import Value
from .values import is_text

# Comparing with each edge beats a binary search up to about this many.
_MOST_COMPARISONS = 100


@dataclass(frozen=True)
class Binning:
    """Bins in order: the ranges, or the categories and `other`; each special value; missing."""

    feature: str
    kind: Literal["numeric", "categorical"]
    missing_values: list[Value] = field(default_factory=list)
    special_values: list[Value] = field(default_factory=list)
    declared: bool = False  # whether the edges or groups are the scorecard's own
    edges: list[float] = field(default_factory=list)
    alone: list[float] = field(default_factory=list)  # values with a bin to themselves
    groups: list[list[str]] = field(default_factory=list)
    # The benchmark's categories in `other`; None where they are too many to call any value new.
    tail: list[str] | None = None
    singletons: int = 0  # categories seen once: they predict how many new ones a healthy sample brings
    # The benchmark's range, a value near its median, and its most frequent value if any is frequent.
    low: float | None = None
    high: float | None = None
    center: float = 0.0
    top: float | None = None

    @property
    def fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def numeric(self) -> bool:
        return self.kind == "numeric"

    @cached_property
    def ordinary(self) -> int:
        """How many bins come before the special ones."""
        return len(self.edges if self.numeric else self.groups) + 1

    @cached_property
    def size(self) -> int:
        return self.ordinary + len(self.special_values) + 1

    @property
    def kinds(self) -> list[str]:
        first = ["range"] * self.ordinary if self.numeric else ["category"] * len(self.groups) + ["other"]
        return [*first, *["special"] * len(self.special_values), "missing"]

    @property
    def labels(self) -> list[str]:
        first = self._range_labels() if self.numeric else [*(", ".join(g) for g in self.groups), "(other)"]
        return [*first, *labels_of(self.special_values), "(missing)"]

    @cached_property
    def far_limits(self) -> tuple[float, float]:
        """Values beyond these are far outside the benchmark's range. A first negative value always is."""
        if self.low is None or self.high is None:
            return -np.inf, np.inf
        margin = max(self.high / 10 - self.low / 10, 1e-6 * abs(self.high))
        return max(self.low - margin, self.low / 2 if self.low >= 0 else -np.inf), self.high + margin

    def numbers(self, values: pa.Array) -> tuple[Floats, Mask | None, list[Mask]]:
        """Ordinary values, with NaN elsewhere; the unreadable rows; and the rows of each special value."""
        numbers, unreadable = to_numbers(values)
        marks = [_holds(values, numbers, value) for value in [*self.missing_values, *self.special_values]]
        for mark in marks:
            numbers[mark] = np.nan
            unreadable = None if unreadable is None else unreadable & ~mark
        return numbers, unreadable, marks[len(self.missing_values) :]

    def range_codes(self, numbers: Floats, specials: list[Mask], single_precision: bool = False) -> Array:
        edges = np.array(self.edges)
        if self.declared and single_precision:  # 0.7 as a Float32 is a little under a cut at 0.7
            edges = edges.astype(np.float32).astype(np.float64)
        if self.size > _MOST_COMPARISONS:
            codes: Array = np.where(np.isnan(numbers), self.size - 1, edges.searchsorted(numbers, "right"))
        else:
            # One call for all edges, since each call hands the interpreter's lock to another thread.
            passed = np.empty((len(edges) + 1, len(numbers)), np.uint8)
            np.greater_equal(numbers, edges[:, None], out=passed[1:].view(np.bool_))
            np.multiply(np.isnan(numbers).view(np.uint8), self.size - 1, out=passed[0])
            codes = np.add.reduce(passed, axis=0, dtype=np.uint8)
        for offset, special in enumerate(specials):
            codes[special] = self.ordinary + offset
        return codes

    def category_codes(self, labels: pa.Array) -> tuple[Ints, Mask]:
        """Each label's bin, and whether the benchmark never had it."""
        known, bins = self._lookup
        found = positions(labels, known, len(known))
        return bins[found], (found == len(known)) & (self.tail is not None)

    @cached_property
    def _lookup(self) -> tuple[pa.Array, Ints]:
        bins: dict[str | None, int] = dict.fromkeys(self.tail or [], self.ordinary - 1)
        bins |= {label: index for index, group in enumerate(self.groups) for label in group}
        bins |= dict.fromkeys([None, *labels_of(self.missing_values)], self.size - 1)
        bins |= {label: self.ordinary + at for at, label in enumerate(labels_of(self.special_values))}
        return pa.array(list(bins), pa.string()), np.array([*bins.values(), self.ordinary - 1])

    def _range_labels(self) -> list[str]:
        bounds = [-np.inf, *self.edges, np.inf]
        owner = {int(np.searchsorted(self.edges, value, "right")): value for value in self.alone}
        # Beside a value's own bin, the edge is that value for all that a reader can tell.
        spans = [
            (owner.get(index - 1, lower), owner.get(index + 1, upper))
            for index, (lower, upper) in enumerate(pairwise(bounds))
        ]
        shown = {*self.alone, *(end for at, span in enumerate(spans) if at not in owner for end in span)}
        for digits in range(10 if self.declared else 4, 18):
            text = {value: _written(value, digits) for value in shown}
            if len(set(text.values())) == len(text):
                break
        return [
            text[owner[index]]
            if index in owner
            else f"{'(' if index - 1 in owner or not index else '['}{text[lower]}, {text[upper]})"
            for index, (lower, upper) in enumerate(spans)
        ]


def _written(value: float, digits: int) -> str:
    if 100 <= abs(value) < 1e15:  # keep whole numbers whole, and the half that lies between two
        digits = max(digits, len(str(int(abs(value)))) + (value % 1 == 0.5))
    return f"{value:.{digits}g}"


def _holds(values: pa.Array, numbers: Floats, declared: Value) -> Mask:
    number = to_numbers(pa.array([declared]))[0][0]
    if not np.isnan(number):
        return np.asarray(numbers == (np.float32(number) if values.type == pa.float32() else number))
    if not is_text(values.type):
        return np.zeros(len(values), np.bool_)
    labels, index = to_labels(values)
    return np.asarray((positions(labels, labels_of([declared]), 1) == 0)[index])
