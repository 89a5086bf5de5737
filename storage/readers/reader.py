"""What a snapshot needs from a file or a database table."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import pyarrow as pa

from ...compute.values import category_labels, plain

# A column, and the stretches wanted of it: first and last day, counted from 1970.
DayRanges = tuple[str, Sequence[tuple[int, int]]]


class Reader(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str | None:
        """Changes whenever the rows may have; None where that cannot be known."""

    @property
    def columns(self) -> list[str]: ...

    def batches(self, columns: Sequence[str], days: DayRanges | None = None) -> Iterator[pa.Table]:
        """These columns, a piece at a time. `days` is a hint: other rows may come too."""


def batch_rows(columns: int) -> int:
    """Rows to hold at a time: a full row group, unless the table is so wide that it would fill memory."""
    return max(8_192, min(131_072, 2**24 // max(columns, 1)))


def stack(tables: Sequence[pa.Table]) -> pa.Table:
    """Tables of the same columns as one. A column whose types cannot be reconciled becomes text."""
    if all(table.schema == tables[0].schema for table in tables):
        return pa.concat_tables(tables)  # copies nothing
    columns = []
    for pieces in zip(*(table.columns for table in tables), strict=True):
        try:
            joined = pa.concat_tables([pa.table([p], ["c"]) for p in pieces], promote_options="permissive")[0]
        except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
            joined = pa.chunked_array([category_labels(piece) for piece in pieces])
        columns.append(plain(joined))
    return pa.table(columns, tables[0].column_names)
