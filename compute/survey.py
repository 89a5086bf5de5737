"""A look at the role columns alone: the days and segments that size a job before it is scanned."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from .arrays import Array, Floats, Ints, to_labels
from .cache import Cache
from .dates import NO_DAY, is_native_date, settle_date_format
from .digests import code_version, digest
from .engine import Engine, Step
from .outcomes import bad_flags, days_of
from .sample import Piece, Sample, read
from .selection import SAMPLE_ROWS
from .settings import Columns

_ROWS_PER_STEP = 1_000_000


@dataclass
class Survey:
    rows_by_day: Counter[int] = field(default_factory=Counter)
    segments: dict[str, Counter[str | None]] = field(default_factory=dict)
    # The day and label of every `stride`-th row, for choosing features.
    spread_days: list[Array] = field(default_factory=list)
    spread_bad: list[Floats] = field(default_factory=list)
    entries: list[str] = field(default_factory=list)  # its names in the cache

    @property
    def days(self) -> Ints:
        return np.array(sorted(self.rows_by_day.keys() - {NO_DAY}), np.intp)


def stride(sample: Sample) -> int:
    return sample.rows // SAMPLE_ROWS + 1


def with_date_format(columns: Columns, samples: Sequence[Sample]) -> Columns:
    """Settle the order of day and month once, from every date that either sample holds as text."""
    written = [
        (sample, name)
        for sample in samples
        for name in (columns.time, columns.bad_date)
        if name and not all(is_native_date(kind) for kind in sample.types_of(name))
    ]
    if not written:
        return columns
    values = (chunk.get(name) for sample, name in written for chunk in read(sample.pieces, [name]))
    settled = settle_date_format(written[0][1], values, columns.date_format)
    return columns.model_copy(update={"date_format": settled})


def survey(samples: Sequence[Sample], columns: Columns, engine: Engine, cache: Cache | None) -> list[Survey]:
    """The last sample is the one that bins are fitted on."""
    steps = []
    for index, sample in enumerate(samples, 1):
        every = stride(sample) if index == len(samples) and columns.features is None else None
        calls = [
            partial(_recall, run, columns, cache)
            if cache and not every
            else partial(_survey, run, first, every, columns)
            for first, run in sample.runs(_ROWS_PER_STEP)
        ]
        steps.append(Step(partial(_merged, columns), [Step(call) for call in calls]))
    return engine.run("survey", steps)


def _recall(pieces: Sequence[Piece], columns: Columns, cache: Cache) -> Survey:
    """From the cache where it can, so that a night reads the rows of its new files only."""
    settings, parts = digest([code_version(), columns.model_dump()]), []
    for piece in pieces:
        entry = f"{digest([piece.digest, settings])}.survey"
        if stored := cache.load(entry):
            days, *segments = (Counter(dict(pairs)) for pairs in stored[0])
            found = Survey(days, dict(zip(columns.segments, segments, strict=True)))
        else:
            found = _survey([piece], 0, None, columns)
            counters: list[Counter[Any]] = [found.rows_by_day, *found.segments.values()]
            cache.save(entry, [list(each.items()) for each in counters], {})
        parts.append(replace(found, entries=[entry]))
    return _merged(columns, *parts)


def _survey(pieces: Sequence[Piece], first_row: int, every: int | None, columns: Columns) -> Survey:
    found = _merged(columns)
    names = [columns.time, *columns.segments, columns.target if every else None]
    for chunk in read(pieces, [name for name in names if name]):
        days = days_of(chunk, columns.time, columns)
        found.rows_by_day.update(
            dict(zip(*(x.tolist() for x in np.unique(days, return_counts=True)), strict=True))
        )
        for name, counter in found.segments.items():
            labels, index = to_labels(chunk.get(name))
            for label, rows in zip(labels.to_pylist(), np.bincount(index).tolist(), strict=False):
                if rows:
                    counter[label] += rows
        if every:
            picked = np.arange(-first_row % every, chunk.rows, every)
            found.spread_days.append(days[picked])
            if columns.target:
                found.spread_bad.append(bad_flags(chunk.get(columns.target), columns)[picked])
        first_row += chunk.rows
    return found


def _merged(columns: Columns, *parts: Survey) -> Survey:
    total = Survey(segments={name: Counter() for name in columns.segments})
    for part in parts:
        total.rows_by_day.update(part.rows_by_day)
        for name, counter in part.segments.items():
            total.segments[name].update(counter)
        total.spread_days += part.spread_days
        total.spread_bad += part.spread_bad
        total.entries += part.entries
    return total
