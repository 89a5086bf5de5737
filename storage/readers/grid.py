"""Finding the table in a grid of cells that was laid out for people: titles, units, gaps and totals."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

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


class _Row:
    def __init__(self, cells: list[str]) -> None:
        self.cells, self.filled = cells, len(cells) - cells.count("")

    @cached_property
    def figures(self) -> set[int]:
        """Where it holds numbers or dates."""
        return {at for at, cell in enumerate(self.cells) if _FIGURE.fullmatch(cell)}

    @cached_property
    def words(self) -> set[int]:
        return {at for at, cell in enumerate(self.cells) if cell.lower() not in MISSING_WORDS} - self.figures


def find_header(name: str, head: Sequence[Sequence[str | None]]) -> Header:
    """The header is the row with the most distinct words, down to the first full row that has figures."""
    rows = [_Row([(cell or "").strip(SPACES) for cell in cells]) for cells in head]
    widest = max((row.filled for row in rows), default=0)
    if not widest:
        return Header([], len(rows))
    at = next(n for n, row in enumerate(rows) if row.filled)
    if rows[at].filled < widest or rows[at].figures:
        last = next(
            (n for n, row in enumerate(rows) if row.filled > 0.8 * widest and row.figures), len(rows) - 1
        )
        at = max(range(at, last + 1), key=lambda n: _likeness(rows[n], rows[:n], widest))
    header = rows[at]
    # Years may name columns; fractions, dates and repeats do not.
    numbered = len(set(header.cells)) >= header.filled and all(
        header.cells[n].isdigit() for n in header.figures
    )
    if 2 * len(header.figures) >= header.filled and not numbered:
        raise InputError(f"{name} has no header row. Add one that names the columns.")
    return Header(header.cells, at + 1 + _starts_with_units(rows[at + 1 :]))


def _likeness(row: _Row, above: Sequence[_Row], widest: int) -> float:
    """How much a row looks like a header."""
    words = len({row.cells[at] for at in row.words})
    if not row.figures:  # pandas leaves the header of its index empty
        return words + (row.filled == widest - 1 > 1 and not row.cells[0])
    # Under a mere title, whole numbers are more likely the names of columns than data.
    return words + 0.5 * len(row.figures) * all(row.filled > 2 * title.filled for title in above)


def _starts_with_units(rows: Sequence[_Row]) -> bool:
    """Whether the first row has no figure, but only dashes, or words over most columns of figures."""
    if not rows or rows[0].figures or len(below := [row.figures for row in rows[1:] if row.figures]) < 3:
        return False
    numeric, dashes = set.intersection(*below), set(rows[0].cells) <= {"", "-"}
    return len(numeric) > 1 and (dashes or 2 * len(numeric & rows[0].words) >= len(numeric))


def data_rows(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Without empty rows, repeats of the header, or a row of totals at the very end."""
    held = None
    for table in map(_without_headers, map(_without_empty_rows, tables)):
        if table.num_rows:
            if held is not None:
                yield held
            held = table
    if held is not None:
        yield held.slice(0, held.num_rows - _ends_in_total(held))


def _without_empty_rows(table: pa.Table) -> pa.Table:
    if table.num_columns == 1:  # there, an empty row is how a missing value is written
        return table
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


def _without_headers(table: pa.Table) -> pa.Table:
    """Files that were joined end to end, and printed pages, each start with one."""
    named = [(name, cells) for name, cells in zip(table.column_names, table.columns, strict=True) if name]
    repeats = np.full(table.num_rows, len(named) > 1)
    for name, cells in named:
        if not is_text(cells.type) or not repeats.any():
            return table
        repeats &= pc.equal(pc.utf8_trim(cells, SPACES), name).fill_null(False).to_numpy()
    return table.filter(~repeats)


def _ends_in_total(table: pa.Table) -> bool:
    for column in table.columns:
        if (cell := column[-1].as_py()) not in (None, ""):
            is_total = isinstance(cell, str) and _TOTAL.fullmatch(cell.strip())
            return bool(is_total and pc.equal(plain(column), cell).true_count == 1)
    return False
