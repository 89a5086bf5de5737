"""Labels that arrive in another table, looked up by key so that no row is ever repeated."""

from collections.abc import Sequence

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from ...compute.errors import InputError
from ...compute.values import category_labels, is_text


class Outcomes:
    """Sorted once, so that each batch pays for its own rows alone."""

    def __init__(self, name: str, on: Sequence[str], keys: Sequence[pa.Array], labels: pa.Table) -> None:
        # A spreadsheet drops the zeros of 00123. They count only if they tell two of these keys apart.
        for with_zeros in (False, True):
            self._with_zeros, joined = with_zeros, _key(keys, with_zeros)
            order = joined.arg_sort(nulls_last=True).head(joined.count())
            self._keys, self._labels = joined.gather(order), labels.take(order.to_arrow())
            if not (repeats := (self._keys == self._keys.shift()).sum()):
                return
        raise InputError(
            f"labels: {name} repeats its key {', '.join(on)} in {repeats:,} row(s). "
            "Keep one outcome for each key."
        )

    def of(self, keys: Sequence[pa.Array]) -> pa.Table:
        """A row for each key, empty where no outcome has arrived."""
        wanted = _key(keys, self._with_zeros)
        if self._keys.is_empty():
            return self._labels.take(pa.nulls(len(wanted), pa.int64()))
        at = self._keys.search_sorted(wanted).clip(upper_bound=len(self._keys) - 1)
        return self._labels.take(
            pc.if_else((self._keys.gather(at) == wanted).to_arrow(), at.to_arrow(), None)
        )


def _key(columns: Sequence[pa.Array], with_zeros: bool) -> pl.Series:
    """As text, so that 7, 7.0 and "7" agree."""
    labels = [category_labels(cells) for cells in columns]
    if not with_zeros:
        labels = [
            pc.replace_substring_regex(text, r"^0+(\d+)$", r"\1") if is_text(cells.type) else text
            for text, cells in zip(labels, columns, strict=True)
        ]
    return pl.Series(pc.binary_join_element_wise(*labels, "\x1f"))
