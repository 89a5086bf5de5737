"""Values that one file spells in a way of its own, and how to spell them as another file does."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...compute.arrays import to_numbers
from ...compute.values import TRAILING_ZEROS, category_labels, fits, is_text, plain

NOTED_ROWS = 8_192
# Of numbers: 12.5%. Of categories: true and false, 0 and 1, the text 2.50, and the number 2.5.
PERCENT, WORDS, DIGITS, PADDED, TYPED = "percent", "words", "digits", "padded", "typed"
_FLAGS = {WORDS: ["false", "true"], DIGITS: ["0", "1"]}


def noted(table: pa.Table, categorical: Collection[str]) -> dict[str, str]:
    """The columns whose first rows are spelt in one of those ways."""
    found: dict[str, str | None] = {}
    for name, cells in zip(table.column_names, table.slice(0, NOTED_ROWS).columns, strict=True):
        if name in categorical and not pa.types.is_nested(cells.type):
            found[name] = _of_categories(plain(cells))
        elif is_text(cells.type) and fits(pc.unique(plain(cells)), r"\d\s*%").true_count:
            found[name] = PERCENT
    return {name: spelling for name, spelling in found.items() if spelling}


def _of_categories(cells: pa.Array) -> str | None:
    labels = category_labels(pc.unique(cells)).drop_null()
    for spelling, flags in _FLAGS.items():
        if len(labels) and not pc.is_in(labels, pa.array(flags)).false_count:
            return spelling
    if is_text(cells.type):
        return PADDED if fits(labels, TRAILING_ZEROS).true_count else None
    return TYPED if fits(labels, r"\.").true_count else None


def flags_as(spelling: str, cells: pa.Array) -> pa.Array:
    labels = category_labels(cells)
    other = pc.index_in(labels, pa.array(_FLAGS[WORDS if spelling == DIGITS else DIGITS]))
    return pc.coalesce(pa.array(_FLAGS[spelling]).take(other), labels)


def by_percent_sign(cells: pa.Array, codes: Sequence[float]) -> NDArray[np.float64]:
    """Two rows: bare numbers, and those with the sign. Codes and zeros have no scale, so they are NaN."""
    numbers = to_numbers(cells)[0]
    numbers[np.isin(numbers, [0, np.inf, -np.inf, *codes])] = np.nan
    signed = np.zeros(len(cells), bool)
    if is_text(cells.type):
        signed = fits(cells, "%").to_numpy(zero_copy_only=False)
    return np.where([~signed, signed], numbers, np.nan)


def rescaled(as_percent: bool, codes: Sequence[float], cells: pa.Array) -> pa.Array:
    """With 0.125 as 12.5, or else with 12.5% as 0.125."""
    import polars as pl

    labels = category_labels(cells)  # a Float32 has the digits that it prints
    bare, signed = by_percent_sign(labels, codes)
    # Rounded, because 0.07 × 100 is not 7 in binary, and 7 may be an edge.
    moved = pl.Series(bare * 100 if as_percent else signed / 100, nan_to_null=True).round_sig_figs(15)
    return pc.coalesce(category_labels(moved.to_arrow()), labels)
