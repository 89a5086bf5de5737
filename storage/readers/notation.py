"""Decimal commas. Which mark a file uses is known only to its reader, so numbers leave it with points."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...compute.errors import InputError
from ...compute.values import SPACES, UNITS, fits, is_text, plain

_AROUND = f"[{SPACES}{UNITS}\"'()+−-]*"
_GAP = r"[ '’\x{a0}\x{202f}\x{2009}]"


def _number(decimal: str, thousands: str) -> str:
    whole = rf"(\d*|[1-9]\d{{0,2}}(({thousands}|{_GAP})\d{{3}})+)"
    return rf"^{_AROUND}{whole}({decimal}\d+)?([eE][-+]?\d+)?{_AROUND}$"


_WITH_COMMA, _WITH_POINT = _number(",", r"\."), _number(r"\.", ",")
_EVIDENCE_CELLS = 200


class Notation:
    """Settles each column's decimal mark from its own values, or else from those of the rest of the file."""

    def __init__(self, name: str, declared: str | None, usual: str | None) -> None:
        self._name = name
        self._declared = declared
        self._usual = usual  # the mark to assume where nothing shows it; None if that would be a guess
        self._marks: dict[int, str] = {}  # by column: ".", ",", both, or "" for text

    def normalise(self, table: pa.Table, wanted: list[int]) -> list[pa.Array]:
        doubtful = self._learn(table, wanted)
        if doubtful:
            self._learn(table, range(table.num_columns))
        shown = set("".join(self._marks.values()))
        of_file = self._declared or (shown.pop() if len(shown) == 1 else self._usual)
        columns = []
        for at in wanted:
            if at in doubtful and not of_file:
                raise InputError(
                    f"{self._name}: numbers such as 1.234 or 1,234 in column {table.column_names[at]!r} "
                    'could be thousands or fractions. Set decimal = "." or decimal = "," for this source.'
                )
            mark = str(of_file) if at in doubtful else self._marks.get(at, "")
            cells = plain(table.column(at))
            columns.append(_to_points(cells, mark) if "," in mark and is_text(cells.type) else cells)
        return columns

    def _learn(self, table: pa.Table, columns: Iterable[int]) -> set[int]:
        """Note the marks that this batch shows, and return the columns that read both ways."""
        evidence = {}
        for at in columns:
            cells = table.column(at)
            if (
                at not in self._marks
                and is_text(cells.type)
                and (marked := _marked(plain(cells))) is not None
            ):
                evidence[at] = marked
        if not evidence:
            return set()
        cells = pa.concat_arrays(list(evidence.values()))
        comma, point = (
            fits(cells, form).to_numpy(zero_copy_only=False) for form in (_WITH_COMMA, _WITH_POINT)
        )
        starts = np.cumsum([0, *map(len, evidence.values())])[:-1]
        counts = [
            np.add.reduceat(mask, starts, dtype=int)
            for mask in (comma & ~point, point & ~comma, comma & point)
        ]
        doubtful = set()
        for at, commas, points, either in zip(evidence, *counts, strict=True):
            if 2 * (commas + points + either) < len(evidence[at]):
                # Text, unless these are the odd cells of a column that has shown no fraction yet.
                if len(evidence[at]) == _EVIDENCE_CELLS:
                    self._marks[at] = ""
            elif commas or points:
                self._marks[at] = "," * bool(commas) + "." * bool(points)
            else:
                doubtful.add(at)
        return doubtful


def _marked(cells: pa.Array) -> pa.Array | None:
    """The first cells that hold a point or a comma."""
    text = bytes(cells.buffers()[2] or b"")
    if b"." not in text and b"," not in text:  # far cheaper than the pattern, for whole numbers
        return None
    return cells.filter(fits(cells, "[.,]"))[:_EVIDENCE_CELLS] or None


def _to_points(cells: pa.Array, mark: str) -> pa.Array:
    chosen = fits(cells, _WITH_COMMA)
    if "." in mark:  # a column of both: only what cannot be read with a point
        chosen = pc.and_not(chosen, fits(cells, _WITH_POINT))
    return pc.if_else(chosen, pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", "."), cells)
