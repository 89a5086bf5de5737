"""A file's columns and the days that it covers: enough to tell whether a window needs it."""

from collections.abc import Iterator, Sequence
from typing import TypedDict

import pyarrow as pa

from ...compute.dates import (
    DAY_FIRST,
    MONTH_FIRST,
    NO_DAY,
    doubtful_dates,
    is_native_date,
    settle_date_format,
    to_days,
)
from ...compute.errors import InputError
from ...compute.settings import Columns
from ...compute.values import match_columns, plain
from ..readers.files import DataFile
from ..readers.reader import Reader


class Survey(TypedDict):
    columns: list[str]
    native: bool  # whether its dates are typed as such
    doubtful: dict[str, list[str]]  # by date column, the dates that could be day or month first
    spans: dict[str, list[int]]  # its first and last day, under each order of day and month
    undated: int


def date_columns(roles: Columns) -> list[str]:
    return [name for name in (roles.time, roles.bad_date) if name]


def survey(reader: Reader, roles: Columns) -> Survey:
    found = Survey(columns=reader.columns, native=True, doubtful={}, spans={}, undated=0)
    for name, values in _dates(reader, match_columns(date_columns(roles), reader.columns)):
        doubtful: list[str] = []
        if not is_native_date(values.type):
            found["native"] = False
            doubtful = [] if roles.date_format else doubtful_dates(values)
            found["doubtful"][name] = sorted({*found["doubtful"].get(name, []), *doubtful})
        if name == roles.time and isinstance(reader, DataFile):
            try:
                _widen_spans(found, name, values, roles, both_ways=bool(doubtful))
            except InputError as error:
                raise InputError(f"{reader.name}: {error}") from None
    return found


def _dates(reader: Reader, headers: dict[str, str]) -> Iterator[tuple[str, pa.Array]]:
    if isinstance(reader, DataFile):
        for table in reader.batches(list(headers.values())) if headers else ():
            yield from zip(headers, map(plain, table.columns), strict=True)
        return
    from ..readers.sql import Query

    for name, header in headers.items():
        if isinstance(reader, Query) and not reader.holds_dates(header):
            yield from ((name, plain(table[0])) for table in reader.distinct(header))


def _widen_spans(found: Survey, name: str, values: pa.Array, roles: Columns, both_ways: bool) -> None:
    days = None
    for order in (DAY_FIRST, MONTH_FIRST):
        try:
            if days is None or both_ways:
                days = to_days(name, values, roles.date_format or order, roles.timezone)
        except InputError:
            if roles.date_format:
                raise
            continue  # settling will rule this order out
        if len(dated := days[days != NO_DAY]):
            ends = [*found["spans"].get(order, []), int(dated.min()), int(dated.max())]
            found["spans"][order] = [min(ends), max(ends)]
    if days is None:
        settle_date_format(name, [values], None)  # raises, with the cause
    else:
        found["undated"] += int((days == NO_DAY).sum())


def settle_formats(surveys: Sequence[Survey], roles: Columns) -> dict[str, str | None]:
    """The format of each date column, over every file of both samples."""

    def settle(name: str, evidence: list[str]) -> str | None:
        written = {
            text for found in surveys for column in evidence for text in found["doubtful"].get(column, [])
        }
        return settle_date_format(name, [pa.array(sorted(written), pa.string())], roles.date_format)

    formats = {}
    for name in date_columns(roles):
        try:
            formats[name] = settle(name, [name])
        except InputError:  # a handful of default dates may not show the order that the other column does
            formats[name] = settle(name, date_columns(roles))
    return formats
