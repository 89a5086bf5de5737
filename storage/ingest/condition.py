"""`where`: one SQL condition on a row's own columns, evaluated by a DuckDB that can reach nothing else."""

import re
import unicodedata
from collections.abc import Callable
from functools import cached_property

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlglot
from numpy.typing import NDArray
from sqlglot import exp

from ...compute.errors import InputError
from ...compute.values import SPACES, category_labels, is_numeric_text, is_text, parse_numbers, plain

_SEALED = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "threads": 1,
    "lock_configuration": True,
}
_BEYOND_THE_ROW = (
    exp.Query,
    exp.Table,
    exp.Star,
    exp.Columns,
    exp.AggFunc,
    exp.Window,
    exp.Placeholder,
    exp.Parameter,
)
# With these, a snapshot would depend on when it was taken.
_UNREPEATABLE = re.compile(
    r"\b(current_\w+|localtime\w*|(now|today|random|\w*uuid\w*|get_?\w+|transaction_\w+|nextval|sleep\w*)\()",
    re.I,
)

_MANY_WORDS = 20  # fewer may be the stray cells of a very small file
# These give a value of the kind that they are given.
_SAME_KIND = (exp.Paren, exp.Coalesce, exp.Nullif, exp.Greatest, exp.Least, exp.Neg, exp.Abs, exp.Round)
_RANKING = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)

DateReader = Callable[[str, pa.Array], pa.Array]


class Condition:
    def __init__(self, text: str, timezone: str) -> None:
        self._timezone = timezone
        text = unicodedata.normalize("NFC", text)  # as the cells are
        try:
            tree, *more = sqlglot.parse(text.strip().rstrip(";"), read="duckdb")
        except sqlglot.errors.SqlglotError:
            tree, more = None, []
        if more or not isinstance(tree, exp.Condition) or tree.find(*_BEYOND_THE_ROW):
            raise InputError(
                """where: give one SQL condition on a row's columns, such as "product = 'card'"."""
            )
        self._uses: dict[str, set[str]] = {}
        for column in list(tree.find_all(exp.Column)):
            name = ".".join(part.name for part in column.parts)
            self._uses.setdefault(name, set()).add(_use(column))
            column.set("table", None)
            column.set("this", exp.to_identifier(f"c{list(self._uses).index(name)}"))
        self._sql = tree.sql("duckdb", comments=False)
        if not self._uses or _UNREPEATABLE.search(re.sub(r"'[^']*'", "", self._sql)):
            raise InputError(
                "where: the condition must depend on the row's columns alone. For dates, use last_days."
            )

    @property
    def columns(self) -> list[str]:
        return list(self._uses)

    @cached_property
    def _database(self) -> duckdb.DuckDBPyConnection:
        return duckdb.connect(config=dict(_SEALED))

    def holds(self, columns: list[pa.Array], as_dates: DateReader) -> NDArray[np.bool_]:
        """For each row, given the arrays of `self.columns`. Unknown counts as false, as in SQL."""
        typed = [
            self._typed(name, plain(cells), as_dates) for name, cells in zip(self._uses, columns, strict=True)
        ]
        rows = pa.table(typed, [f"c{at}" for at in range(len(typed))])
        try:
            with self._database.cursor() as cursor:
                cursor.register("sample", rows)
                answer = cursor.sql(f"SELECT ({self._sql}) IS TRUE FROM sample").to_arrow_table()
        except (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException) as error:
            raise InputError(f"where: {str(error).splitlines()[0]}") from None
        except duckdb.Error:  # its text quotes the cell
            raise InputError(
                f"where: a value in {', '.join(self._uses)} does not suit the condition."
            ) from None
        return np.asarray(answer[0].to_numpy(), dtype=bool)

    def _typed(self, name: str, cells: pa.Array, as_dates: DateReader) -> pa.Array:
        """Text as what the condition takes it for, since a CSV file has no types of its own."""
        uses = self._uses[name]
        if pa.types.is_floating(cells.type):  # to DuckDB, NaN is the greatest number
            return pc.if_else(pc.is_nan(cells), None, cells)
        if pa.types.is_timestamp(cells.type) and cells.type.tz:  # or DuckDB would use the machine's zone
            return pc.local_timestamp(cells.cast(pa.timestamp(cells.type.unit, self._timezone)))
        if not is_text(cells.type):
            return cells
        if "time" in uses:
            return _as_times(name, cells)
        if "date" in uses:
            return as_dates(name, cells)
        counts = pc.value_counts(cells) if uses <= {"other", "columns"} and "columns" in uses else None
        if "number" in uses or (counts and is_numeric_text(counts.field(0), counts.field(1).to_numpy())):
            numbers, stray = parse_numbers(cells)
            if stray.sum() >= _MANY_WORDS and np.isnan(numbers).all():
                raise InputError(
                    f"where: column {name!r} is compared with a number, but holds none. "
                    "Put text and dates in quotes, such as '2026-08-31'."
                )
            return pa.array(numbers, from_pandas=True)
        text = pc.utf8_normalize(pc.utf8_trim(cells, SPACES), "NFC")
        return pc.if_else(pc.equal(text, ""), None, text)


def _as_times(name: str, cells: pa.Array) -> pa.Array:
    try:
        return category_labels(cells).cast(pa.timestamp("ns"))
    except pa.ArrowInvalid:
        raise InputError(
            f"where: to be compared with a time of day, column {name!r} must be written like "
            "2026-08-31 14:30, with no zone. Compare it with a date."
        ) from None


def _use(column: exp.Column) -> str:
    """What the expression around a column expects of it."""
    around = column.parent
    while isinstance(around, _SAME_KIND):
        around = around.parent
    if around is None or isinstance(around, exp.Connector | exp.Not):
        return "number"  # true or false
    casts = {cast.to.this for cast in around.find_all(exp.Cast)}
    texts = [literal.name for literal in around.find_all(exp.Literal) if literal.is_string]
    if any(re.fullmatch(r"\d{4}-\d\d-\d\d[ T](?!00:00(:00)?$|23:59:59$)[\d:.]+", text) for text in texts):
        return "time"
    calendar = exp.Year | exp.Quarter | exp.Month | exp.Day | exp.Extract
    if casts & exp.DataType.TEMPORAL_TYPES or isinstance(around, calendar) or around.find(exp.Interval):
        return "date"
    if (
        isinstance(around, exp.Add | exp.Sub | exp.Mul | exp.Div | exp.Mod)
        or casts & exp.DataType.NUMERIC_TYPES
    ):
        return "number"
    if not isinstance(around, exp.Predicate):
        return "other"
    if texts and all(re.fullmatch(r"\d{4}-\d\d-\d\d([ T][\d:]+)?", text) for text in texts):
        return "date"
    # In the order of text, 9 comes after '30'.
    if texts and not (isinstance(around, _RANKING) and all(re.fullmatch(r"-?[\d.]+", t) for t in texts)):
        return "text"
    if around.find(exp.Literal, exp.Boolean):
        return "number"
    return "other" if isinstance(around, exp.Is) else "columns"
