"""Where a stream of rows is cut into parts, so that tomorrow's cuts fall where today's did."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...compute.dates import NO_DAY, to_days
from ..readers.reader import stack

_DAYS_IN_A_PART = 16


def in_file_order(tables: Iterable[pa.Table], size: int, rows_read: Callable[[], int]) -> Iterator[pa.Table]:
    """Cut every `size` rows of the file itself, wherever the window starts, unless that leaves too few."""
    held: list[pa.Table] = []
    rows = stretch = 0
    for table in tables:
        held.append(table)
        rows += table.num_rows
        previous, stretch = stretch, rows_read() // size
        if stretch != previous and rows >= size // 4:
            yield stack(held)
            held, rows = [], 0
    if held:
        yield stack(held)


def by_days(tables: Iterable[pa.Table], size: int, time: str | None) -> Iterator[pa.Table]:
    """Cut at fixed days while rows come in date order, and sorted: a database's order within a day varies."""
    held: list[pa.Table] = []
    rows, last = 0, NO_DAY
    for table in tables:
        days = (
            to_days(time, table[time], None, "UTC")
            if time and time in table.column_names
            else np.zeros(1, np.int32)
        )
        dated = days[days != NO_DAY]
        in_order = bool((dated[1:] >= dated[:-1]).all())
        starts = np.flatnonzero((days[1:] != days[:-1]) & in_order) + 1
        for start, end in pairwise([0, *starts, table.num_rows]):
            day = int(days[start])
            new_stretch = in_order and day // _DAYS_IN_A_PART != last // _DAYS_IN_A_PART
            if held and (rows >= 2 * size or (day != last and rows >= size) or new_stretch):
                yield _sorted(stack(held))
                held, rows = [], 0
            held.append(table.slice(start, end - start))
            rows, last = rows + end - start, day
    if held:
        yield _sorted(stack(held))


def _sorted(table: pa.Table) -> pa.Table:
    keys = {
        str(at): cells
        for at, cells in enumerate(table.columns)
        if pa.types.is_primitive(cells.type) or pa.types.is_string(cells.type)
    }
    keys = {name: cells for name, cells in keys.items() if not pa.types.is_null(cells.type)}
    order = [(name, "ascending") for name in keys]
    return table.take(pc.sort_indices(pa.table(keys), order)) if keys else table
