"""Finding the table in a grid of cells that was laid out for people: titles, units, gaps and totals."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...compute.errors import InputError
from ...compute.values import MISSING_WORDS, SPACES, is_text, plain

HEAD_ROWS = 60
_FIGURE = re.compile(r"[-+−($€£ ]*[.,]?\d[\d\s.,:/'’%€)TZeE+-]*")
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|razem|suma|итого|合计|合計)\s*:?", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    names: list[str]  # one for each column; empty for an unnamed one
    first_row: int  # of the data


def find_header(name: str, head: Sequence[Sequence[str | None]]) -> Header:
    """The header is the row with the most distinct words, down to the first full row that has figures."""
    rows = [[(cell or "").strip(SPACES) for cell in row] for row in head]
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        return Header([], len(rows))
    figures = [{at for at, cell in enumerate(row) if _FIGURE.fullmatch(cell)} for row in rows]
    words = [
        {at for at, cell in enumerate(row) if cell.lower() not in MISSING_WORDS} - numeric
        for row, numeric in zip(rows, figures, strict=True)
    ]
    last = next((n for n in range(len(rows)) if figures[n] and filled[n] > 0.8 * max(filled)), len(rows) - 1)

    def weight(n: int) -> float:
        # pandas leaves the header of its index empty.
        index = filled[n] == max(filled) - 1 > 1 and not rows[n][0] and not figures[n]
        numbered = sum(rows[n][at].isdigit() for at in figures[n]) if n == last else 0
        return (
            len({rows[n][at] for at in words[n]})
            + index
            + 0.5 * numbered * (filled[n] > 2 * max([0, *filled[:n]]))
        )

    first = next(n for n, count in enumerate(filled) if count)
    at = (
        first
        if filled[first] == max(filled) and not figures[first]
        else max(range(first, last + 1), key=weight)
    )
    numbered = len(set(rows[at])) >= filled[at] and all(rows[at][n].isdigit() for n in figures[at])
    if 2 * len(figures[at]) >= filled[at] and not numbered:  # years may name columns; fractions do not
        raise InputError(f"{name} has no header row. Add one that names the columns.")
    numeric = set.intersection(*below) if len(below := [f for f in figures[at + 2 :] if f]) > 2 else set()
    units = len(numeric) > 1 and not figures[at + 1] and 2 * len(numeric & words[at + 1]) >= len(numeric)
    return Header(rows[at], at + 1 + units)


def data_rows(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Without empty rows, or a row of totals at the very end."""
    held = None
    for table in map(_without_empty_rows, tables):
        if table.num_rows:
            if held is not None:
                yield held
            held = table
    if held is not None:
        yield held.slice(0, held.num_rows - _ends_in_total(held))


def _without_empty_rows(table: pa.Table) -> pa.Table:
    empty = np.arange(table.num_rows)
    for column in table.columns:
        cells = column if len(empty) == table.num_rows else column.take(empty)
        blank = (
            pc.equal(pc.utf8_trim(cells, SPACES), "").fill_null(True)
            if is_text(cells.type)
            else cells.is_null()
        )
        empty = empty[blank.to_numpy()]
        if not len(empty):
            return table
    return table.take(np.delete(np.arange(table.num_rows), empty))


def _ends_in_total(table: pa.Table) -> bool:
    for column in table.columns:
        if (cell := column[-1].as_py()) not in (None, ""):
            is_total = isinstance(cell, str) and _TOTAL.fullmatch(cell.strip())
            return bool(is_total and pc.equal(plain(column), cell).true_count == 1)
    return False
