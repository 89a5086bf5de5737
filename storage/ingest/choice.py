"""The checks and choices that need both samples: overlap, the columns' roles, and the features."""

from collections.abc import Sequence
from os.path import realpath

import numpy as np
import pyarrow as pa

from ...compute.dates import to_date, to_days
from ...compute.errors import InputError, suggest
from ...compute.outcomes import bad_flags
from ...compute.selection import SAMPLE_ROWS, candidate_features, named, reason_to_leave_out
from ...compute.settings import Columns
from ...compute.values import match_columns, plain
from ..readers.reader import stack
from .intake import ALWAYS, Intake, Span, common, nothing_taken
from .ledger import Ledger


def refuse_overlap(current: Intake, benchmark: Intake) -> None:
    """Rows that are in both samples hide drift. With no window at all, a file may meet itself."""
    if shared := _overlap(current, current.spans[0], benchmark):
        raise InputError(
            f"The current and benchmark windows overlap in {current.source.place} {_in_words(shared)}. "
            "Change start, end, last_days or not_before, or set allow_overlap = true."
        )


def keep_outcomes_apart(current: Intake, benchmark: Intake) -> list[str]:
    """Take the benchmark's own days out of the outcome window, and say so.

    That window passes over a fixed benchmark in a monitor's first months, when drift must still be watched.
    """
    drift, *outcomes = current.spans
    if not outcomes or not (shared := _overlap(current, outcomes[0], benchmark)):
        return []
    first, last = outcomes[0]
    rest = [days for days in ((first, shared[0] - 1), (shared[1] + 1, last)) if days[0] <= days[1]]
    if not rest and benchmark.source.last_days:
        raise InputError(
            f"The outcome window lies inside the benchmark's in {current.source.place} {_in_words(shared)}, "
            "and the two move together. Raise the benchmark's offset_days, or set allow_overlap = true."
        )
    current.spans = [drift, *rest]
    return [f"Outcomes {_in_words(shared)} were not judged, because those rows are the benchmark's own."]


def _overlap(current: Intake, window: Span, benchmark: Intake) -> Span | None:
    """The days of a window on which both samples would take the same rows, unless that is allowed."""
    if current.source.allow_overlap or benchmark.source.allow_overlap:
        return None
    if not (current.is_windowed or benchmark.is_windowed):
        return None
    if current.source.reading == benchmark.source.reading:
        shared = [ALWAYS]
    else:
        same_sheet = current.source.source and current.source.sheet == benchmark.source.sheet
        names = {realpath(reader.name) for reader in benchmark.surveys} if same_sheet else set()
        filled = [reader for reader, found in current.surveys.items() if found["spans"]]
        shared = [current.days_of(reader) for reader in filled if realpath(reader.name) in names]
    overlaps = [both for days in shared if (both := common(days, window, benchmark.spans[0]))]
    return (min(overlaps)[0], max(end for _, end in overlaps)) if overlaps else None


def _in_words(days: Span) -> str:
    ends = zip(("from", "to"), days, strict=True)
    return " ".join(f"{word} {to_date(day)}" for word, day in ends if day not in ALWAYS)


def no_rows(benchmark: Intake) -> InputError:
    limits = " and ".join(
        ["its date window"] * benchmark.is_windowed + ["its where condition"] * bool(benchmark.source.where)
    )
    which = limits and f" that meet {limits}"
    return InputError(f"The benchmark is empty: {benchmark.source.place} has no rows{which}.")


def check_roles(current: Intake, benchmark: Intake) -> None:
    roles = benchmark.roles
    in_benchmark = match_columns(roles.roles, benchmark.columns)
    in_current = match_columns(roles.roles, current.columns) if current.needed else roles.roles
    for name in roles.roles:
        may_be_absent = name in (roles.time, roles.target, roles.bad_date) and name in in_current
        if name not in in_benchmark and not may_be_absent:
            place, hint = benchmark.source.place, suggest(name, benchmark.columns)
            raise InputError(f"The benchmark ({place}) has no column {name!r}.{hint}")
    if roles.time and roles.time not in in_current:
        hint = suggest(roles.time, current.columns)
        raise InputError(f"time: {current.source.place} has no column {roles.time!r}.{hint}")


def choose_features(benchmark: Intake, ledger: Ledger) -> tuple[list[str], dict[str, str]]:
    """The features, and why other columns are not. A name in the settings keeps the settings' spelling."""
    roles = benchmark.roles
    spelt = match_columns(
        [*roles.roles, *(roles.features or []), *roles.sensitive, *roles.categorical], benchmark.columns
    )
    renamed = {header: name for name, header in reversed(spelt.items())}
    available = [renamed.get(header, header) for header in benchmark.columns]
    features, on_trial = candidate_features(available, roles)
    keys = named(benchmark.source.labels.on, available) if benchmark.source.labels else []
    left_out = {name: "key of the labels" for name in keys if name in on_trial}
    if tried := [name for name in features if name in on_trial and name not in left_out]:
        prints = [benchmark.fingerprint(reader) for reader in benchmark.needed]
        made_from = ["left out", prints, tried, roles.model_dump()] if all(prints) else None
        left_out |= ledger.recall(made_from, lambda: _reasons(benchmark, tried), lambda _: True)
    features = [name for name in features if name not in left_out]
    if not features:
        reasons = "".join(f" {name!r}: {reason}." for name, reason in list(left_out.items())[:10])
        raise InputError(
            f"The benchmark has no features to monitor. List them with features in [columns].{reasons}"
        )
    return features, left_out


def _reasons(benchmark: Intake, names: list[str]) -> dict[str, str]:
    roles = benchmark.roles
    rows = spread_rows(benchmark, [*names, *filter(None, (roles.time, roles.target))])
    if rows is None:
        raise no_rows(benchmark)
    days = to_days(roles.time, rows[roles.time], None, roles.timezone) if roles.time else None
    bad = bad_flags(plain(rows[roles.target]), roles) if roles.target else None
    reasons = {
        name: reason_to_leave_out(name, cells, days, bad)
        for name, cells in zip(names, rows.columns, strict=False)
    }
    return {name: reason for name, reason in reasons.items() if reason}


def spread_rows(intake: Intake, names: Sequence[str]) -> pa.Table | None:
    """Evenly spread rows of a stream whose length is unknown: the step doubles whenever too many are held."""
    held: list[pa.Table] = []
    step, seen = 1, 0
    for reader in intake.needed:
        for table in intake.rows(reader, names, nothing_taken()):
            picked = table.take(np.arange(-seen % step, table.num_rows, step))
            seen += table.num_rows
            found = dict(zip(picked.column_names, picked.columns, strict=True))
            held.append(pa.table([found.get(name, pa.nulls(len(picked))) for name in names], list(names)))
            while seen > 2 * SAMPLE_ROWS * step:
                whole = stack(held)
                held, step = [whole.take(np.arange(0, len(whole), 2))], step * 2
    return stack(held) if held else None


def narrowed(roles: Columns, features: list[str]) -> Columns:
    """The settings with the features listed, and with no word of columns that the snapshot does not hold."""
    held = [*features, *roles.roles]
    update: dict[str, object] = {"features": features}
    for key in ("sensitive", "categorical", "missing_values", "special_values"):
        declared = getattr(roles, key)
        if isinstance(declared, dict):
            update[key] = {
                name: values for pattern, values in declared.items() for name in _spelling(pattern, held)
            }
        elif key in ("sensitive", "categorical"):
            update[key] = [name for pattern in declared for name in _spelling(pattern, held)]
    return roles.model_copy(update=update)


def _spelling(pattern: str, held: list[str]) -> list[str]:
    found = named([pattern], held)
    return [pattern] if found and ("*" in pattern or "?" in pattern) else found
