"""A first monitor file, drafted from a data file."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..compute.dates import DAY_FIRST, MONTH_FIRST, NO_DAY, is_native_date, looks_like_dates, to_date, to_days
from ..compute.errors import InputError
from ..compute.selection import name_words, reason_to_leave_out
from ..compute.values import category_labels, is_numeric_text, parse_numbers, plain
from ..storage.ingest.preview import Preview
from ..storage.sources import Source

_BIRTH_OR_OUTCOME = r"\b(birth|dob|default|closed?|maturity|earliest|last|next|end|updated?)\b"
_APPLICATION = r"\b(appl\w*|issue\w*|origin\w*|creat\w*|decision|book\w*|open\w*|timestamp)\b"
_TARGET = (
    r"(is |y )?(bad|default(ed)?|target|label|y|outcome|fraud|dpd ?\d+|loan status|creditability)( flag)?"
)
_GOOD_TARGET = r"(is )?(good|repaid|paid)( flag)?"
_SCORE = r"(model |y )?(score|pd|p bad|prob\w*|pred\w* prob\w*)( of default| bad)?"
_SEGMENT = r"(sales |loan )?(channel|segment|product|portfolio|region)( type)?"
_BAD_WORDS = {"bad", "default", "defaulted", "charged off", "yes", "y"}
_CODES_FOR_MISSING = (-99999, -9999, -999, -200, -99)


@dataclass(frozen=True)
class _Time:
    column: str
    days: NDArray[np.int32]
    assumed_format: str | None  # where the values do not settle it


def draft_monitor(data_file: Path, monitor_file: Path | None = None, **reading: str | None) -> str:
    """Commented TOML that runs as it is, with each guess marked. Paths are relative to `monitor_file`.

    `reading` may give the source's `encoding`, `sheet` and `decimal`.
    """
    given = {key: value for key, value in reading.items() if value is not None}
    try:
        preview = Preview(Source.parse({"source": str(data_file.absolute()), **given}))
    except InputError as error:  # there is no monitor file yet to put a setting in
        raise InputError(re.sub(r"\b(encoding|sheet|decimal) = ", r"--\1 ", str(error))) from None
    columns = dict(zip(preview.rows.column_names, map(plain, preview.rows.columns), strict=True))
    folder = (monitor_file.parent if monitor_file else Path()).resolve()
    found = data_file.parent.resolve() / data_file.name
    # Climbing to the root would only break when the monitor file is moved.
    is_elsewhere = found.parts[:2] != folder.parts[:2]
    source = (found if is_elsewhere else Path(os.path.relpath(found, folder))).as_posix()
    location = [f"{key} = {_toml(value)}" for key, value in {"source": source, **given}.items()]
    time = _time(preview, columns)
    current, benchmark = _windows(time)
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", data_file.name.partition(".")[0]).strip("-_")[:60] or "monitor"
    lines = [
        "# Drafted by `driftline init`. Check each line marked GUESS. Paths are relative to this file.",
        f"name = {_toml(name if name != 'latest' else 'monitor')}",
        '# model_version = "1.0"',
        "",
        "[current]  # the rows to watch",
        *location,
        *current,
        """# where = "product = 'card'\"""",
        "",
        "[benchmark]  # the rows to compare them with, usually those that the model was built on",
        *location,
        *benchmark,
        "",
        "[columns]",
        *_roles(columns, time),
        "",
        "[analysis]",
        _grain(time),
        "",
        "# [schedule]  # for `driftline serve`",
        '# cron = "0 2 * * *"',
    ]
    return "\n".join(lines) + "\n"


def _time(preview: Preview, columns: dict[str, pa.Array]) -> _Time | None:
    """The fullest date column, preferring one named like the date of an application."""
    dated = [
        name
        for name, cells in columns.items()
        if cells.null_count < len(cells) / 2
        and not pa.types.is_nested(cells.type)
        and not pa.types.is_duration(cells.type)
        and not re.search(_BIRTH_OR_OUTCOME, name_words(name))
        and (is_native_date(cells.type) or looks_like_dates(pc.unique(cells)))
    ]
    dated.sort(key=lambda name: (not re.search(_APPLICATION, name_words(name)), columns[name].null_count))
    for name in dated:
        for assumed in (None, *_likelier_first(name, columns[name])):
            with suppress(InputError):
                return _Time(
                    name, to_days(name, columns[name], preview.date_format(name, assumed), "UTC"), assumed
                )
    return None


def _likelier_first(name: str, cells: pa.Array) -> list[str]:
    """The orders of day and month. The right one tends to leave the smaller gaps between dates."""
    gaps = {}
    for order in (DAY_FIRST, MONTH_FIRST):
        with suppress(InputError):
            days = to_days(name, cells, order, "UTC")
            gaps[order] = np.diff(np.unique(days[days != NO_DAY])).max(initial=0)
    return sorted(gaps, key=gaps.__getitem__)


def _windows(time: _Time | None) -> tuple[list[str], list[str]]:
    days = np.sort(time.days[time.days != NO_DAY]) if time else np.zeros(0, np.int32)
    if not len(days) or days[0] == days[-1]:
        return [], [
            "# GUESS: with no dates to split on, the file is compared with itself. Name another one above."
        ]
    first, middle = (to_date(day) for day in (days[0], days[len(days) // 2]))
    if middle == first:
        middle += timedelta(int(days[days > days[0]][0] - days[0]))
    if (middle - first).days > 60:
        middle = middle.replace(day=1)
    return (
        [
            f"start = {middle}  # GUESS: the later half of the file",
            "# last_days = 90  # in place of start, for nightly runs",
        ],
        [f"end = {middle - timedelta(1)}  # GUESS: the earlier half of the file"],
    )


def _grain(time: _Time | None) -> str:
    days = np.unique(time.days[time.days != NO_DAY]) if time else np.zeros(0, np.int32)
    if len(days) > 1 and np.ptp(days) < 180 and np.diff(days).min() < 28:
        return 'grain = "week"  # GUESS: the file covers few months'
    return 'grain = "month"  # or "week", "day", "quarter"'


def _roles(columns: dict[str, pa.Array], time: _Time | None) -> list[str]:
    lines = ['# time = "apply_date"']
    if time:
        lines = [f"time = {_toml(time.column)}  # GUESS"]
        if time.assumed_format:
            lines.append(
                f'date_format = "{time.assumed_format}"  # GUESS: the dates could be day or month first'
            )
    others = {name: cells for name, cells in columns.items() if not time or name != time.column}
    labels = {
        name: category_labels(cells)
        for name, cells in others.items()
        if not pa.types.is_nested(cells.type) and not pa.types.is_temporal(cells.type)
    }
    classes = {name: set(pc.unique(cells).drop_null().to_pylist()) for name, cells in labels.items()}
    numbers = {name: found for name, cells in labels.items() if (found := _numbers(cells)) is not None}

    targets = {name: bad for name in classes if (bad := _bad_value(name, classes[name])) is not None}
    target = min(targets, key=lambda name: len(classes[name]), default=None)
    lines += [f"target = {_toml(target)}  # GUESS", *targets[target]] if target else ['# target = "bad"']
    if target and time:
        lines.append("# maturity_days = 90  # labels of younger rows count as not known yet")
    score = next((n for n in numbers if re.fullmatch(_SCORE, name_words(n)) and len(classes[n]) > 10), None)
    lines.append(f"score = {_toml(score)}  # GUESS" if score else '# score = "pd"')
    segments = [n for n in classes if re.fullmatch(_SEGMENT, name_words(n)) and 1 < len(classes[n]) <= 12][:2]
    segments = segments if len(others) > len(segments) + 1 else []
    lines.append(f"segments = {_toml(segments)}  # GUESS" if segments else '# segments = ["channel"]')
    codes = {name: [code] for name, found in numbers.items() if (code := _missing_code(found))}
    by_feature = ", ".join(f"{_toml(name)} = {code}" for name, code in codes.items())
    lines.append(f"missing_values = {{ {by_feature} }}  # GUESS" if codes else "# missing_values = [-999]")
    lines.append('# sensitive = ["postcode"]  # monitored, but no value of theirs is shown')

    lines.append("# Every other column is a feature, unless you list them with features = [...].")
    for name, cells in others.items():
        if name not in (target, score, *segments) and (
            reason := reason_to_leave_out(name, cells, time.days if time else None, None)
        ):
            lines.append(f"# Likely to be left out: {_toml(name)} ({reason})")
    return lines


def _bad_value(name: str, classes: set[str]) -> list[str] | None:
    """The lines that say which label is bad, or None if the column is no label."""
    words = name_words(name)
    is_flag = len(classes) == 2 and classes in ({"0", "1"}, {"true", "false"})
    if is_flag and re.fullmatch(_GOOD_TARGET, words):
        return [f"bad_value = {'0' if '0' in classes else 'false'}  # GUESS"]
    if not re.fullmatch(_TARGET, words):
        return None
    bad = [label for label in classes if label.lower() in _BAD_WORDS]
    return (
        []
        if is_flag
        else [f"bad_value = {_toml(bad[0])}  # GUESS"]
        if len(classes) == 2 * len(bad) == 2
        else None
    )


def _numbers(labels: pa.Array) -> NDArray[np.float64] | None:
    counts = pc.value_counts(labels)
    return parse_numbers(labels)[0] if is_numeric_text(counts.field(0), counts.field(1).to_numpy()) else None


def _missing_code(numbers: NDArray[np.float64]) -> int | None:
    """A customary code that recurs far below all the other values."""
    low = np.nanmin(numbers)
    rest = numbers[numbers > low]
    recurs = low in _CODES_FOR_MISSING and (numbers == low).sum() >= 3
    return int(low) if recurs and len(rest) and rest.min() > low / 4 else None


def _toml(value: str | list[str]) -> str:
    """JSON's strings are TOML's too. What could act on a terminal is escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in text)
