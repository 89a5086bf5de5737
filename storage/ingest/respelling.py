"""Where files spell a column's values differently, the parts are made to agree, so that it is no drift."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from ...compute.arrays import to_numbers
from ...compute.settings import Columns, values_for
from ...compute.values import category_labels, match_columns, plain, without_trailing_zeros
from .intake import Taken
from .ledger import Ledger
from .parts import Parts, StoredPart
from .spellings import DIGITS, PADDED, PERCENT, TYPED, WORDS, by_percent_sign, flags_as, rescaled

_FRACTION = "fraction"


class Respelling:
    """Settled from both samples. Files that agree, as they nearly always do, cost nothing here."""

    def __init__(
        self,
        current: Sequence[Taken],
        benchmark: Sequence[Taken],
        parts: Parts,
        ledger: Ledger,
        roles: Columns,
        as_written: list[str],
    ) -> None:
        self._parts, self._ledger, self._roles, self._as_written = parts, ledger, roles, as_written
        self._samples = [[part for file in side for part in file["parts"]] for side in (benchmark, current)]
        seen: dict[str, list[str]] = {}  # the benchmark's first
        for part in (part for sample in self._samples for part in sample):
            for name, spelling in part["spellings"].items():
                seen.setdefault(name, []).append(spelling)
        self._chosen = {name: to for name, found in seen.items() if (to := self._settle(name, found))}

    @property
    def notes(self) -> list[str]:
        readings = {PERCENT: "0.125 was read as 12.5", _FRACTION: "12.5% was read as 0.125"}
        return [
            f"{name} is written both as percentages and as fractions: {readings[to]}, as in the benchmark."
            for name, to in self._chosen.items()
            if to in readings
        ]

    def of(self, files: list[Taken]) -> list[Taken]:
        return [
            {**file, "parts": [new for old in file["parts"] for new in self._part(old)]} for file in files
        ]

    def _settle(self, name: str, seen: list[str]) -> str | None:
        if PERCENT in seen:
            return self._scale(name)
        if WORDS in seen and DIGITS in seen:
            return next(spelling for spelling in seen if spelling in (WORDS, DIGITS))
        # A number cannot tell 2.50 from 2.5, so beside one the text must not either.
        return TYPED if PADDED in seen and TYPED in seen else None

    def _scale(self, name: str) -> str | None:
        """Beside 12.5%, bare numbers are fractions if they are nearer a hundredth of its size than all of it.

        Either reading of a number in between shows drift, so the choice hides none.
        """
        before, now = (sum((self._sizes(part, name) for part in s), np.zeros((2, 2))) for s in self._samples)
        cells, logs = before + now
        if not cells.all() or logs[1] / cells[1] - logs[0] / cells[0] < 1:
            return None
        return PERCENT if before[0, 1] > before[0, 0] else _FRACTION

    def _sizes(self, part: StoredPart, name: str) -> np.ndarray:
        """How many numbers are bare and how many have a percent sign, and the sums of their logarithms."""
        codes = self._codes(name)

        def measure() -> list[list[float]]:
            sums = np.zeros((2, 2))
            for cells in (cells for table in self._parts.read(part, [name]) for cells in table.columns):
                logs = np.log10(np.abs(by_percent_sign(plain(cells), codes)))
                sums += np.isfinite(logs).sum(axis=1), np.nansum(logs, axis=1)
            return [list(row) for row in sums]

        return np.array(self._ledger.recall(["sizes", part["digest"], name, codes], measure))

    def _codes(self, name: str) -> list[float]:
        roles = self._roles
        declared = [*values_for(roles.missing_values, name), *values_for(roles.special_values, name)]
        return [float(to_numbers(pa.array([value]))[0][0]) for value in declared]

    def _part(self, part: StoredPart) -> list[StoredPart]:
        changes = {name: to for name, to in self._chosen.items() if self._differs(part, name, to)}
        if not changes:
            return [part]

        def rewrite(table: pa.Table) -> StoredPart:
            for name, header in match_columns(changes, table.column_names).items():
                cells = self._speller(name, changes[name])(plain(table[header]))
                table = table.set_column(table.column_names.index(header), header, cells)
            return self._parts.write(table, self._as_written)

        rewritten: list[StoredPart] = self._ledger.recall(
            ["respelt", part["digest"], changes, list(map(self._codes, changes)), self._as_written],
            lambda: list(map(rewrite, self._parts.read(part))),
            lambda known: all(map(self._parts.is_sound, known)),
        )
        return rewritten

    def _differs(self, part: StoredPart, name: str, to: str) -> bool:
        if to in (PERCENT, _FRACTION):
            return bool(self._sizes(part, name)[0, int(to == _FRACTION)])
        return part["spellings"].get(name) != to

    def _speller(self, name: str, to: str) -> Callable[[pa.Array], pa.Array]:
        if to in (PERCENT, _FRACTION):
            return partial(rescaled, to == PERCENT, self._codes(name))
        if to == TYPED:
            return lambda cells: without_trailing_zeros(category_labels(cells))
        return partial(flags_as, to)
