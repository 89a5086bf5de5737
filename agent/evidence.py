"""References to a report's rows and cells, and the figures that they bear out."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from ..compute.errors import InputError
from ..compute.report import Report
from ..compute.tables import TABLES
from .figures import Amount, Figure, facts_of, hide

_REFERENCE = re.compile(r"(\w+)\[(\d{1,9})(?:-(\d{1,9}))?\](?:\.(\w+))?")
_MOST_ROWS = 5000
_ALERT_VALUES = ("value", "benchmark_value")
QUOTED = re.compile(r"""(?<!\w)(?:'(.+?)'|"(.+?)"|`(.+?)`|“(.+?)”|‘(.+?)’)(?!\w)""")

# A measure's names in prose, and the columns that hold it.
_MEASURES = {
    "psi": ("psi|stability index", "psi|psi_latest|psi_part"),
    "iv": ("iv|information value", "iv"),
    "ks": ("ks", "ks"),
    "auc": ("auc", ".*auc.*"),
    "gini": ("gini", "gini"),
    "woe": ("woe", "woe"),
    "lift": ("lift", "lift"),
    "p_value": ("p[- _]value|p", ".*p_value"),
    "threshold": ("threshold|limit", "threshold"),
    "missing": ("missing[- _](?:rate|share)|missingness", "missing|missing_rate"),
    "bad_rate": ("(?:bad|default)[- _]rate", ".*bad_rate.*"),
    "approval": ("approval[- _]rate", "approval_rate"),
    "mean": ("mean|average", "mean|points_shift"),
    "std": ("std|standard deviation", "std"),
    "js_distance": ("js[ _]distance", "js_distance"),
    "zero_rate": ("zero[- _]rate", "zero_rate"),
    "top_value_share": ("top[- _]value[ _]share", "top_value_share"),
    "rank_correlation": ("rank[ _]correlation", "rank_correlation"),
    "min": ("min|minimum", "min"),
    "max": ("max|maximum", "max"),
}
NAME = "\x01"  # stands for a feature or segment in "the PSI of income is"
_NEVER_SHARES = ("psi", "iv", "woe", "lift")
_LINKS = r"""(?:from [-\d\x00.,%]+ to|[\s:=(<≈~]
    |\b(?:of|is|was|are|at|to|from|now|stands|reached|about|around|only|just|has|value|latest\)?
    |rose|risen|fell|fallen|went|jumped|dropped|climbed|increased|decreased|up|down)\b)*"""
_LABEL = re.compile(
    rf"\b(?:{'|'.join(f'(?P<{key}>{names})' for key, (names, _) in _MEASURES.items())})\b"
    + rf"""(?: (?:of|for|in) ['"`]?{NAME}+['"`]?(?= \w|:| ?=))?"""
    + re.sub(r"\s*\n\s*", "", _LINKS)
    + "$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Cited:
    """A row, or one cell of it."""

    table: str
    index: int
    column: str | None
    row: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.table}[{self.index}]" + (f".{self.column}" if self.column else "")

    @property
    def cells(self) -> dict[str, Any]:
        """A cell comes with the keys of its row, which say what it is about."""
        named = (self.column, *TABLES[self.table].key) if self.column else self.row
        return {name: self.row[name] for name in named if name}


@dataclass(frozen=True)
class Fact:
    figure: Figure
    row: dict[str, Any]
    column: str
    measure: str | None  # None where only the prose around a number says what it is
    of_benchmark: bool = False  # also the first figure of "went from … to …"
    singled_out: bool = False  # cited as a cell, not as part of a row

    def may_be(self, measure: str) -> bool:
        is_percentage = any(amount.share for amount in self.figure.amounts)
        return self.measure == measure if self.measure else not (is_percentage and measure in _NEVER_SHARES)

    def may_count(self, *, bads: bool) -> bool:
        is_count = isinstance(self.row[self.column], int) and (self.column == "bad" or not bads)
        return is_count or self.measure is None

    @property
    def benchmark(self) -> float | None:
        """The same measure in the benchmark, where the row has it."""
        return self.row.get(f"benchmark_{self.column}")


def resolve(report: Report, references: Iterable[str]) -> list[Cited]:
    """`alerts[0]`, `trend[7].psi` or a run of rows, `alerts[0-9]`. Raises `InputError` for one that fails."""
    cited: dict[str, Cited] = {}
    for reference in filter(None, (part.strip() for text in references for part in text.split(","))):
        if not (found := _REFERENCE.fullmatch(reference)):
            raise InputError("evidence must be refs such as alerts[0] or trend[7].psi")
        name, first, last, column = found[1], int(found[2]), int(found[3] or found[2]), found[4]
        table = None if name == "findings" else report.tables.get(name)
        if table is None or not first <= last < table.height or column not in (None, *table.columns):
            raise InputError(f"{reference} is not in the report")
        if len(cited) + last - first >= _MOST_ROWS:
            raise InputError(f"evidence may cite at most {_MOST_ROWS} rows")
        for index, row in enumerate(table[first : last + 1].iter_rows(named=True), first):
            one = Cited(name, index, column, row)
            cited[str(one)] = one
    return list(cited.values())


def as_runs(table: str, indexes: Iterable[int]) -> str:
    """Short references to many rows: `alerts[0-3], alerts[7]`."""
    rows = set(indexes)
    firsts, lasts = (sorted(row for row in rows if row + side not in rows) for side in (-1, 1))
    return ", ".join(
        f"{table}[{first}]" if first == last else f"{table}[{first}-{last}]"
        for first, last in zip(firsts, lasts, strict=True)
    )


def measure_before(text: str, position: int) -> str | None:
    """The measure that prose names just before a figure: "a PSI of", "the missing rate rose to"."""
    found = _LABEL.search(text[max(0, position - 80) : position])
    return found.lastgroup if found else None


def facts(cited: Cited, names: Collection[str]) -> list[Fact]:
    """What the cited cells bear out."""
    row = cited.row
    numbers = {
        column: Fact(figure, row, column, _measure_of(column, row), column.startswith("benchmark_"))
        for column, value in row.items()
        if isinstance(value, int | float)
        for figure in facts_of(column, value)
    }
    found = [fact for column in cited.cells if column != "message" for fact in _in_text(row, column, names)]
    columns = set(cited.cells)
    for shown in _in_text(row, "message", names):
        # An alert's message says what its values measure, and whether they are percentages.
        rounded = [
            name
            for name in _ALERT_VALUES
            if name in numbers and shown.figure.agrees_with(numbers[name].figure)
        ]
        for name in rounded:
            exact = Figure(amounts=(Amount(row[name], 0.0, shown.figure.amounts[0].share),))
            numbers[name] = replace(
                numbers[name], figure=exact, measure=numbers[name].measure or shown.measure
            )
        if "message" in cited.cells:
            columns.update(rounded)
            found += [] if rounded else [shown]
    found += [fact for column, fact in numbers.items() if column in columns]
    return [replace(fact, singled_out=fact.column == cited.column != "message") for fact in found]


def _in_text(row: dict[str, Any], column: str, names: Collection[str]) -> list[Fact]:
    """Names and quoted values are the data's own text: the digits in them bear out nothing."""
    if column in ("feature", "segment", "source") or not isinstance(row.get(column), str | date):
        return []
    text = QUOTED.sub(lambda quoted: "\0" * len(quoted[0]), hide(str(row[column]), names))
    return [
        Fact(
            figure,
            row,
            column,
            measure_before(text, figure.start),
            text.endswith("went from ", 0, figure.start),
        )
        for figure in facts_of(column, text)
    ]


def _measure_of(column: str, row: dict[str, Any]) -> str | None:
    """An alert's value is the measure that its rule is named after, where there is one."""
    name, otherwise = (
        (row["rule"], None) if column in _ALERT_VALUES else (column.removeprefix("benchmark_"), column)
    )
    return next((key for key, (_, columns) in _MEASURES.items() if re.fullmatch(columns, name)), otherwise)
