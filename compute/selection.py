"""Which of the benchmark's columns are features, when the settings do not list them.

A column that is left out goes unwatched, so each rule asks for strong evidence.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .dates import NO_DAY, looks_like_dates
from .errors import InputError, suggest
from .settings import Columns, matches
from .values import category_labels, fits, is_numeric_text, is_text, match_columns, parse_numbers, plain

SAMPLE_ROWS = 2_000

_IDENTIFIER = re.compile(
    r"(^| )(id|uuid|guid|key|identifier|ssn|pesel|iban|e ?mail|phone|mobile|passport|url)$|^id "
    r"|^(account|acct|app|application|card|case|client|contract|cust|customer|loan|member|order|phone|policy"
    r"|record|row|serial|transaction|user) ?(id|no|nr|num|number|ref|reference)$"
    r"|^((first|last|full|sur|customer|client|applicant) ?)?name$"
    r"|^(index|idx|row|rownum|unnamed \d+|index level \d+)$"
)
_CALENDAR = re.compile(
    r"(^| )(year|yr|quarter|qtr|month|mnth|week|season|vintage|cohort|period|date|dt|yyyymm|yyyymmdd)$"
)
_CLOCK = r"^\d\d?(:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?|\.\d\d\.\d\d)$"


def candidate_features(available: Sequence[str], columns: Columns) -> tuple[list[str], set[str]]:
    """The features, as the benchmark spells them, and those that still face `reason_to_leave_out`."""
    roles = set(match_columns(columns.roles, available).values())
    listed = columns.features is not None
    excluded = set(named(columns.exclude, available, None if listed else "exclude"))
    declared = {*named(columns.sensitive, available, "sensitive")}
    declared.update(named(columns.categorical, available, "categorical"))
    for key in ("missing_values", "special_values"):
        if isinstance(by_feature := getattr(columns, key), dict):
            named(list(by_feature), available, key)
    score = named([columns.score], available, "score") if columns.score else []

    if columns.features is None:
        features = [name for name in available if name not in roles]
    else:
        spelled_out = set(match_columns(columns.features, available).values())
        outcomes = [name for name in (columns.time, columns.target, columns.bad_date) if name]
        for name in spelled_out.intersection(match_columns(outcomes, available).values()):
            raise InputError(f"features: column {name!r} has another role, so it cannot be a feature.")
        chosen = named(columns.features, available, "features")
        features = [name for name in chosen if name in spelled_out or name not in roles]
    features = list(dict.fromkeys([*(name for name in features if name not in excluded), *score]))
    return features, set() if listed else set(features) - declared - set(score)


def named(patterns: Sequence[str], available: Sequence[str], key: str | None = None) -> list[str]:
    """The columns that names or patterns stand for. Given the setting's `key`, each must find one."""
    exact = match_columns(patterns, available)
    found: list[str] = []
    for pattern in patterns:
        hits = (
            [exact[pattern]] if pattern in exact else [name for name in available if matches(name, pattern)]
        )
        if key and not hits:
            raise InputError(f"{key}: the benchmark has no column {pattern!r}.{suggest(pattern, available)}")
        found += hits
    return list(dict.fromkeys(found))


def name_words(name: str) -> str:
    """`CustomerID` and `customer_id` as "customer id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def reason_to_leave_out(
    name: str, values: pa.Array, days: NDArray[np.int32] | None, bad: NDArray[np.float64] | None
) -> str | None:
    """Why a column is no feature, judged on evenly spread rows in file order, or None if it is one."""
    values = plain(values)
    if pa.types.is_nested(values.type) or pa.types.is_binary(values.type):
        return "not numbers or text"
    if pa.types.is_temporal(values.type):
        return "another date or time"
    words = name_words(name)
    numbers, labels = _as_numbers(values)
    known = numbers[~np.isnan(numbers)]
    ordered = np.sort(known)
    distinct = (
        ordered[np.diff(ordered, prepend=np.nan) != 0] if np.isfinite(known).all() else np.unique(known)
    )
    if not len(known):
        return None
    whole = labels is None and bool((distinct == np.floor(distinct)).all())
    if labels is not None:
        reason = _text_reason(labels, len(known))
    else:
        reason = _integer_reason(words, known, distinct) if whole else None
    many = len(distinct) > min(100, len(known) / 2) and (len(distinct) > 20 or len(distinct) == len(known))
    if reason is None and many and (whole or labels is not None) and _IDENTIFIER.search(words):
        reason = "identifier"
    if (
        reason is None
        and days is not None
        and _follows_date(words, numbers, len(distinct), days, labels is None)
    ):
        reason = "stand-in for the date"
    if reason is None and bad is not None and _copies_label(numbers, distinct, bad):
        reason = "near-copy of the label"
    return reason


def _as_numbers(values: pa.Array) -> tuple[NDArray[np.float64], pa.Array | None]:
    """The numbers or, for categories, a number for each and their labels."""
    if not is_text(values.type) and not pa.types.is_fixed_size_binary(values.type):
        return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), None
    encoded = category_labels(values).dictionary_encode()
    if is_numeric_text(encoded.dictionary, np.bincount(encoded.indices.drop_null().to_numpy())):
        return parse_numbers(values)[0], None
    return encoded.indices.cast(pa.float64()).to_numpy(zero_copy_only=False), encoded.dictionary


def _text_reason(labels: pa.Array, rows: int) -> str | None:
    if looks_like_dates(labels) or pc.all(fits(labels, _CLOCK)).as_py():
        return "another date or time"
    if len(labels) <= 50 or len(labels) < rows / 2:
        return None
    if pc.mean(fits(labels, r"\S\s+\S")).as_py() > 0.3:
        return "free text"
    return "identifier" if len(labels) >= 0.9 * rows else None


def _integer_reason(words: str, known: NDArray[np.float64], distinct: NDArray[np.float64]) -> str | None:
    low, high = distinct[0], distinct[-1]
    could_be_dates = 190_001 <= low <= high <= 209_912 or 19_000_101 <= low <= high <= 20_991_231
    if could_be_dates and (len(distinct) > 2 or _CALENDAR.search(words)):
        spread = distinct[:: len(distinct) // 40 + 1]
        if looks_like_dates(pa.array(spread)):
            return "another date or time"
    if len(distinct) < len(known) or len(known) < 200 or not np.isfinite([low, high]).all():
        return None
    if low >= 1e7 and high < 2 * low:  # no two alike, and all of one size
        return "identifier"
    steps = np.diff(known)
    return "row counter" if len(known) > 1_000 and 0 < steps.min() >= steps.max() / 2 else None


def _follows_date(
    words: str, numbers: NDArray[np.float64], distinct: int, days: NDArray[np.int32], numeric: bool
) -> bool:
    both = np.isfinite(numbers) & (days != NO_DAY)
    if both.sum() < max(30, len(days) / 2):
        return False
    numbers, days = numbers[both], days[both]
    offset = days - days.min()
    by_day = np.empty(offset.max() + 1)
    by_day[offset] = numbers
    if (by_day[offset] == numbers).all():  # one value a day
        if _CALENDAR.search(words) and len(days) >= 2 * len(np.unique(days)):
            return True
        if len(days) > 200 and distinct > 1 and _renames_calendar(numbers, days):
            return True
    if not numeric or len(days) <= 200 or distinct < 20 or abs(_correlation(numbers, days)) < 0.9:
        return False
    # A counter or a running total: every day's values lie beyond the day before's.
    in_value_order = days[np.lexsort((days * np.sign(_correlation(numbers, days)), numbers))]
    return (
        abs(_correlation(in_value_order, np.sort(days))) > 0.999 or abs(_correlation(numbers, days)) > 0.999
    )


def _renames_calendar(numbers: NDArray[np.float64], days: NDArray[np.int32]) -> bool:
    """Whether values pair one to one with a unit of the calendar."""
    dates = days.astype("datetime64[D]")
    months = dates.astype("datetime64[M]").astype(np.int64)
    day_of_month = (dates - dates.astype("datetime64[M]")).astype(np.int64)
    values, codes = np.unique(numbers, return_inverse=True)
    units: list[NDArray[Any]] = [months // 12, months // 3, months // 3 % 4, months, months % 12]
    units += [(days + 3) // 7, day_of_month]
    return any(
        len(np.unique(unit)) == len(values) == len(np.unique(unit.astype(np.int64) * len(values) + codes))
        for unit in units
    )


def _correlation(first: NDArray[Any], second: NDArray[Any]) -> float:
    with np.errstate(all="ignore"):
        first, second = first - first.mean(), second - second.mean()
        return float(np.nan_to_num(first @ second / np.sqrt((first @ first) * (second @ second))))


def _copies_label(
    numbers: NDArray[np.float64],
    distinct: NDArray[np.float64],
    bad: NDArray[np.float64],
) -> bool:
    """Whether a few classes, or being missing or zero, give the label away. A strong ranking does not."""
    bads, goods = numbers[bad == 1], numbers[bad == 0]
    if min(len(bads), len(goods)) < 10 or len(bads) + len(goods) < 100:
        return False
    shares = []
    for group in (bads, goods):
        if len(distinct) <= min(20, len(numbers) / 10):
            counts = np.bincount(np.searchsorted(distinct, group), minlength=len(distinct) + 1)
        else:
            counts = np.bincount(np.isnan(group) + 2 * (group == 0), minlength=3)
        shares.append(counts / len(group))
    return bool(np.minimum(*shares).sum() < 0.05)
