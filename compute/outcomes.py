"""What is known of each row apart from its features: its day, its outcome, its weight."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import pyarrow as pa

from .arrays import Array, Floats, Mask, labels_of, to_labels, to_numbers
from .dates import NO_DAY, to_days
from .errors import InputError
from .sample import Chunk
from .settings import Columns, Value
from .values import MISSING_WORDS


class Outcome(IntEnum):
    """Maturity is not part of it: that depends on the run's date, and counts must outlive a night."""

    GOOD = 0
    BAD = 1
    UNKNOWN = 2
    DECLINED = 3
    UNDECIDED = 4


def days_of(chunk: Chunk, name: str | None, columns: Columns) -> Array:
    if name is None or name not in chunk.columns:
        return np.full(chunk.rows, NO_DAY, np.int32)
    return to_days(name, chunk.columns[name], columns.date_format, columns.timezone)


def bad_flags(values: pa.Array, columns: Columns) -> Floats:
    """1 for bad, 0 for good and NaN for not known, from the target column."""
    distinct, index = to_labels(values)
    labels = _spellings(distinct)
    bad = _declared(columns.bad_value or [1])
    unknown = {None, *_declared(columns.ignore_values), *MISSING_WORDS} - bad
    if bad <= {"0", "1"}:
        odd = [at for at, label in enumerate(labels) if label not in {"0", "1", *unknown}]
        if odd and (found := sorted({distinct[at].as_py() for at in np.intersect1d(odd, index)})):
            shown = ", ".join(repr(label[:40]) for label in found[:5]) + (", …" if len(found) > 5 else "")
            raise InputError(
                f"The target {columns.target!r} holds {shown}, and not only 0 and 1. "
                "Name the bad labels in bad_value, and those that mean not known in ignore_values."
            )
    else:
        unknown -= {"none", "nil"} - _declared(columns.ignore_values)  # among words, "none" is an answer
    return np.array([np.nan if label in unknown else float(label in bad) for label in labels])[index]


def outcomes_of(chunk: Chunk, days: Array, columns: Columns) -> Array:
    bad = bad_flags(chunk.get(columns.target), columns) if columns.target else np.full(chunk.rows, np.nan)
    if columns.bad_date in chunk.columns and columns.horizon_days:
        turned_bad = days_of(chunk, columns.bad_date, columns)
        # Bad with no date cannot be placed in time, so it is not known.
        undated = np.where(bad == 0, 0.0, np.nan) if columns.target else 0.0
        within = turned_bad.astype(np.int64) - days <= columns.horizon_days
        ignored = _among(chunk.get(columns.target), columns.ignore_values)[0] if columns.target else False
        bad = np.where((turned_bad == NO_DAY) | ignored, undated, within)
    elif columns.bad_date:
        bad[:] = np.nan
    outcomes = np.fmin(bad, Outcome.UNKNOWN).astype(np.int64)
    if columns.decision and columns.approved_value:
        approved, undecided = _among(chunk.get(columns.decision), columns.approved_value)
        outcomes[~approved] = Outcome.DECLINED
        outcomes[undecided] = Outcome.UNDECIDED
    return outcomes


def weights_of(chunk: Chunk, name: str, fallback: float) -> tuple[Floats, Mask]:
    """Weights or amounts, and which rows had none that can be used and got the fallback."""
    weights = to_numbers(chunk.get(name))[0]
    unusable = ~((weights >= 0) & (weights < np.inf))
    weights[unusable] = fallback
    return weights, unusable


def _among(values: pa.Array, declared: Sequence[Value]) -> tuple[Mask, Mask]:
    """Which rows hold one of the declared values, and which hold nothing."""
    distinct, index = to_labels(values)
    labels, wanted = _spellings(distinct), _declared(declared)
    empty = {None, *MISSING_WORDS} - wanted
    return np.array([x in wanted for x in labels])[index], np.array([x in empty for x in labels])[index]


def _spellings(labels: pa.Array) -> list[str | None]:
    """Case does not tell outcomes apart, nor does true from 1."""
    lowered = [label and label.casefold() for label in labels.to_pylist()]
    return [{"true": "1", "false": "0"}.get(label, label) for label in lowered]


def _declared(values: Sequence[Value]) -> set[str | None]:
    return set(_spellings(pa.array(labels_of(values), pa.string())))
