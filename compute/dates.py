"""Dates as people write them, turned into day numbers.

Only the order of day and month in a date such as 10/03/2004 needs settling. Every other form speaks for
itself, so two files may spell their dates differently.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .errors import InputError
from .values import category_labels, is_missing_word, parse_numbers, plain

NO_DAY = int(np.iinfo(np.int32).min)
YEAR_FIRST, DAY_FIRST, MONTH_FIRST = "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y"

_EPOCH = date(1970, 1, 1).toordinal()
_DAY_ZERO = {"excel": date(1899, 12, 30), "sas": date(1960, 1, 1)}
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_STAMP = (
    r"(?is)^(?P<date>.*?)(?:[ T:,_]+(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.]\d\d(?:[.,]\d+)?)?"
    r"\s*(?P<half>[AP]M)?\s*(?P<zone>(?:Z|UTC|GMT)?(?:(?P<east>[+-]\d\d):?(?P<east_minute>\d\d)?)?))?$"
)
_YEAR_LAST = re.compile(r"(\d\d?)[-/. ]+(\d\d?)[-/. ]+(\d{4}|\d\d)\.?", re.ASCII)
_YEAR_LEADS = re.compile(r"(\d{4})[-/.年 ]+(\d\d?)(?:[-/.月 ]+(\d\d?))?[.日月]?", re.ASCII)
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)?", re.ASCII)


def day_number(day: date) -> int:
    return day.toordinal() - _EPOCH


def to_date(day: int | np.integer) -> date:
    return date.fromordinal(_EPOCH + int(day))


def is_native_date(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    return bool(pa.types.is_date(kind) or pa.types.is_timestamp(kind) or pa.types.is_null(kind))


def settle_date_format(column: str, samples: Iterable[pa.Array], declared: str | None) -> str | None:
    """The one format that reads all of a column's text, or None if it has only native dates."""
    written: set[str] | None = None
    for values in samples:
        if not is_native_date(values.type):
            if declared:
                return declared
            written = written or set()
            written.update(date_parts(values).to_pylist())
    if written is None:
        return None
    for text in sorted(written):
        if _read(text, DAY_FIRST) is None and _read(text, MONTH_FIRST) is None:
            raise _not_a_date(column, text, None)
    return _settle_order(column, [text for text in written if _YEAR_LAST.fullmatch(text)])


def _settle_order(column: str, written: list[str]) -> str:
    if not written:
        return YEAR_FIRST
    readings = {order: [_read(text, order) for text in written] for order in (DAY_FIRST, MONTH_FIRST)}
    possible = [order for order, days in readings.items() if None not in days]
    if not possible:
        raise InputError(f"Column {column!r} mixes day-first and month-first dates. Write them one way.")
    if len(possible) == 2 and readings[DAY_FIRST] != readings[MONTH_FIRST]:
        raise InputError(
            f"The dates in column {column!r} could be day first or month first. "
            f'Set date_format = "{DAY_FIRST}" or "{MONTH_FIRST}".'
        )
    # 18/05/13 read as day first scatters one month over thirty years.
    short = [_strptime(re.sub(r"\D+", "/", text), "%y/%m/%d") if len(text) == 8 else None for text in written]
    if None not in short and _span(short) < _span(readings[possible[0]]):
        raise InputError(
            f"The dates in column {column!r} could have the year first or last. "
            'Set date_format, such as "%y/%m/%d" or "%d/%m/%y".'
        )
    return possible[0]


def _span(days: list[int | None]) -> int:
    return int(np.ptp([day for day in days if day is not None]))


def date_parts(values: pa.Array) -> pa.Array:
    """The distinct dates in a column of text or numbers, as written, without their times of day."""
    return pc.unique(pc.struct_field(_split(pc.unique(plain(values))), "date")).drop_null()


def doubtful_dates(values: pa.Array) -> list[str]:
    """The few distinct dates of a column on which the order of day and month is settled."""
    return sorted(text for text in date_parts(values).to_pylist() if _YEAR_LAST.fullmatch(text))


def looks_like_dates(distinct: pa.Array) -> bool:
    """Whether nine in ten of these values are dates in some order of day and month."""
    written = date_parts(distinct[:40]).to_pylist()
    dates = sum(
        _read(text, DAY_FIRST) is not None or _read(text, MONTH_FIRST) is not None for text in written
    )
    return dates >= 0.9 * len(written) > 0


def to_days(column: str, values: pa.Array, date_format: str | None, timezone: str) -> NDArray[np.int32]:
    """Days since 1970-01-01, with `NO_DAY` where a cell is empty. `timezone` decides a zoned time's day."""
    values = plain(values)
    if is_native_date(values.type):
        return _native_days(values, timezone)
    encoded = values.dictionary_encode()
    if (date_format or "").lower() in _DAY_ZERO:
        days = _counted_days(column, encoded.dictionary, str(date_format).lower(), timezone)
    else:
        days = _written_days(column, encoded.dictionary, date_format or YEAR_FIRST, timezone)
    return _spread(days, encoded)


def _spread(days: NDArray[np.int32], encoded: pa.DictionaryArray) -> NDArray[np.int32]:
    """From one day for each distinct value to one for each row."""
    rows: NDArray[np.int64] = encoded.indices.fill_null(len(days)).to_numpy()
    return np.append(days, NO_DAY).astype(np.int32)[rows]


def _native_days(values: pa.Array, timezone: str) -> NDArray[np.int32]:
    if pa.types.is_timestamp(values.type) and values.type.tz:
        values = pc.local_timestamp(values.cast(pa.timestamp(values.type.unit, timezone)))
    days = values.cast(pa.date32(), safe=False).cast(pa.int32()).fill_null(NO_DAY)
    return np.asarray(days.to_numpy(), dtype=np.int32)


def _counted_days(column: str, values: pa.Array, system: str, timezone: str) -> NDArray[np.int32]:
    numbers, written = parse_numbers(category_labels(values))
    if (np.abs(numbers) > 2_958_465).any():  # Excel's last day
        raise InputError(f"Column {column!r} holds numbers too large to be {system} days. Check date_format.")
    days = np.floor(numbers) + (_DAY_ZERO[system].toordinal() - _EPOCH)
    days[written] = _written_days(column, values.filter(written), YEAR_FIRST, timezone)
    return np.asarray(np.nan_to_num(days, nan=NO_DAY), np.int32)


def _written_days(column: str, values: pa.Array, date_format: str, timezone: str) -> NDArray[np.int32]:
    stamps = _split(values)
    written = pc.struct_field(stamps, "date")
    pattern = re.sub(r"[ T:,_]+(%[HI][:.]%M|%[TRX]).*", "", date_format).replace("%-", "%")
    pattern = pattern.replace("%F", YEAR_FIRST)
    if compact := re.fullmatch(r"(.*)%H%M(%S)?", pattern):
        pattern, written = compact[1], pc.utf8_slice_codeunits(written, 0, -6 if compact[2] else -4)
    encoded = written.dictionary_encode()
    distinct = []
    for text in encoded.dictionary.to_pylist():
        if (day := _read(text, pattern)) is None:
            raise _not_a_date(column, text, date_format)
        distinct.append(day)
    days = _spread(np.array(distinct, np.int32), encoded)
    zoned = pc.not_equal(pc.struct_field(stamps, "zone"), "").fill_null(False).to_numpy(zero_copy_only=False)
    if zoned.any():
        seconds = days[zoned].astype(np.int64) * 86_400 + _utc_minutes(stamps.filter(zoned)) * 60
        days[zoned] = _native_days(pa.array(seconds, pa.timestamp("s", "UTC")), timezone)
    return days


def _utc_minutes(stamps: pa.StructArray) -> NDArray[np.int64]:
    """Minutes from the written date's midnight in UTC."""
    hour, minute, east, east_minute = (
        np.nan_to_num(parse_numbers(stamps.field(name))[0])
        for name in ("hour", "minute", "east", "east_minute")
    )
    half = pc.ascii_lower(stamps.field("half")).to_numpy(zero_copy_only=False)
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "pm"))
    minutes: NDArray[np.float64] = (hour - east) * 60 + minute - np.copysign(east_minute, east)
    return minutes.astype(np.int64)


def _split(values: pa.Array) -> pa.StructArray:
    text = pc.utf8_trim(category_labels(values), "\"'")
    empty = pc.or_(is_missing_word(pc.utf8_lower(text)), pc.starts_with(text, "0000-00-00").fill_null(False))
    return pc.extract_regex(pc.if_else(empty, None, text), _STAMP)


@lru_cache(maxsize=65_536)
def _read(text: str, pattern: str) -> int | None:
    """One date's day number: by the pattern or, failing that, by a form that leaves no doubt."""
    if (day := _strptime(text, pattern)) is not None:
        return day
    order = "".join(re.findall(r"%([dmy])", pattern.lower().replace("%b", "%m")))
    fields: tuple[str | int, ...] | None = None
    if found := _YEAR_LAST.fullmatch(text):
        if order in ("dmy", "mdy"):
            fields = found[3], found[order.index("m") + 1], found[order.index("d") + 1]
    elif found := _YEAR_LEADS.fullmatch(text) or _COMPACT.fullmatch(text):
        # A spreadsheet takes the month 2018.10 for a number, and drops its zero.
        is_doubtful = order == "ydm" or text[4:] == ".1"
        fields = None if is_doubtful else (found[1], found[2], found[3] or 1)
    elif found := re.fullmatch(r"(\d\d?)[-/.](\d{4})", text):
        fields = found[2], found[1], 1
    elif found := re.fullmatch(r"(\d{4})[- ]?[Qq]([1-4])", text):
        fields = found[1], int(found[2]) * 3 - 2, 1
    else:
        fields = _with_month_name(text)
    if fields:
        year, month, day = map(int, fields)
        if year < 100:
            year += 2000 if year < 69 else 1900
        with suppress(ValueError, OverflowError):
            return date(year, month, day).toordinal() - _EPOCH if year >= 1900 else None
    return None


def _with_month_name(text: str) -> tuple[str | int, ...] | None:
    """Year, month and day of `Mar-2018`, `1 March 2018`, `Thu, March 1st, 2018` or `01MAR2018`."""
    text = re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b", "", text.lower())
    words, numbers = re.findall(r"[^\W\d_]+", text), re.findall(r"[0-9]+", text)
    if len(words) != 1 or len(words[0]) < 3 or not numbers or len(numbers) > 2:
        return None
    month = next((n for n, name in enumerate(_MONTHS, 1) if name.startswith(words[0])), None)
    if len(numbers[0]) == 4:
        numbers.reverse()
    if month is None or len(numbers[-1]) not in (2, 4):
        return None
    # A spreadsheet's 18-Mar may be a day with no year.
    if len(numbers) == 1 and len(numbers[0]) == 2 and text[0].isdigit():
        return None
    return numbers[-1], month, numbers[0] if len(numbers) == 2 else 1


def _strptime(text: str, pattern: str) -> int | None:
    try:
        return datetime.strptime(text, pattern).toordinal() - _EPOCH
    except (ValueError, re.error):
        return None


def _not_a_date(column: str, text: str, date_format: str | None) -> InputError:
    # Its shape helps to find the cell, and gives nothing away if the wrong column was named.
    shape = re.sub(r"\d", "9", re.sub(r"[^\W\d]", "a", text[:30]))
    tried = f" in the format {date_format!r}" if date_format else ""
    return InputError(
        f"Column {column!r} holds a value shaped like {shape!r} that is not a date{tried}. Mend it, or set "
        'date_format: a pattern such as "%d/%m/%Y", or "excel" or "sas" for day numbers.'
    )
