"""One sample's way in: which files it needs, which of their rows, and the parts that those make."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from threading import Lock
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...compute.dates import DAY_FIRST, MONTH_FIRST, NO_DAY, day_number, settle_date_format, to_days
from ...compute.errors import InputError, suggest
from ...compute.settings import Columns, Window
from ...compute.values import SPACES, match_columns
from ..readers.files import DataFile
from ..readers.listing import readers
from ..readers.reader import Reader, batch_rows, stack
from ..sources import Location, Source
from .cutting import by_days, in_file_order
from .ledger import Ledger
from .parts import Parts, StoredPart
from .survey import Survey, date_columns, survey

if TYPE_CHECKING:
    from .condition import Condition
    from .outcomes import Outcomes

Span = tuple[int, int]  # first and last day
ALWAYS: Span = (NO_DAY + 1, -NO_DAY - 1)


class Taken(TypedDict):
    """What one file gave."""

    parts: list[StoredPart]
    read: int  # rows decoded so far
    undated: int
    dropped_by_where: int


def nothing_taken() -> Taken:
    return Taken(parts=[], read=0, undated=0, dropped_by_where=0)


def span(window: Window) -> Span:
    return (
        day_number(window.start) if window.start else ALWAYS[0],
        day_number(window.end) if window.end else ALWAYS[1],
    )


def common(*spans: Span) -> Span | None:
    first, last = max(s[0] for s in spans), min(s[1] for s in spans)
    return (first, last) if first <= last else None


class Intake:
    def __init__(self, source: Source, windows: Sequence[Window], roles: Columns, ledger: Ledger) -> None:
        self.source, self.roles, self._ledger = source, roles, ledger
        self.spans = [span(window) for window in windows]
        self.is_windowed = ALWAYS not in self.spans
        if self.is_windowed and not roles.time:
            raise InputError("A date window needs a time column: set time in [columns].")
        self.formats: dict[str, str | None] = {}  # set once both samples are surveyed
        self._condition: Condition | None = None
        if source.where and source.where.strip():
            from . import condition

            self._condition = condition.Condition(source.where, roles.timezone)
        self.surveys = self._survey(source)
        self.label_surveys = self._survey(source.labels) if source.labels else {}
        self._joining, self._joined = Lock(), list["Outcomes"]()

    def _survey(self, location: Location) -> dict[Reader, Survey]:
        found, roles = {}, self.roles
        listed = readers(location)
        for reader in listed:
            settings = [location.reading, date_columns(roles), roles.date_format, roles.timezone]
            key = reader.version and ["survey", reader.name, reader.version, settings]
            found[reader] = self._ledger.recall(key, lambda: survey(reader, roles))  # noqa: B023
            if len(listed) > 1 and isinstance(reader, DataFile):
                reader.release()
        return found

    def days_of(self, reader: Reader) -> Span:
        """The days that a file covers, as far as they are known."""
        order = MONTH_FIRST if self.formats.get(self.roles.time or "") == MONTH_FIRST else DAY_FIRST
        first, last = self.surveys[reader]["spans"].get(order, ALWAYS)
        return first, last

    def _spans_in(self, reader: Reader) -> list[Span]:
        return [shared for each in self.spans if (shared := common(each, self.days_of(reader)))]

    @cached_property
    def needed(self) -> list[Reader]:
        """The files that may have rows in the window."""
        return [
            reader for reader, found in self.surveys.items() if found["columns"] and self._spans_in(reader)
        ]

    @cached_property
    def columns(self) -> list[str]:
        """Every column of those files, as first spelt, and the outcomes that are joined to them."""
        names: list[str] = []
        for header in dict.fromkeys(tuple(self.surveys[reader]["columns"]) for reader in self.needed):
            known = match_columns(header, names)
            names += [name for name in header if name not in known]
        names = [name.strip(SPACES) if name.strip(SPACES) not in names else name for name in names]
        return names + [name for name in self._outcome_columns if not match_columns([name], names)]

    @cached_property
    def _outcome_columns(self) -> list[str]:
        wanted = [name for name in (self.roles.target, self.roles.bad_date) if name]
        available = list(
            dict.fromkeys(name for found in self.label_surveys.values() for name in found["columns"])
        )
        if self.source.labels and not wanted:
            raise InputError("labels needs target or bad_date in [columns].")
        if self.source.labels and available and not match_columns(wanted, available):
            hint = suggest(wanted[0], available)
            raise InputError(f"labels: {self.source.labels.place} has no column {wanted[0]!r}.{hint}")
        # With no label file yet, no outcome is known.
        return (
            [name for name in wanted if name in match_columns(wanted, available)]
            if available
            else wanted * bool(self.source.labels)
        )

    def present(self, names: Sequence[str], files: Sequence[Reader]) -> list[str]:
        """Those of `names` that any of these files gives."""
        headers = {tuple(self.surveys[reader]["columns"]) for reader in files}
        found = {name for header in headers for name in match_columns(names, header)}
        return [name for name in names if name in found or name in self._outcome_columns]

    def fingerprint(self, reader: Reader) -> list[Any] | None:
        """All that decides which rows a file gives, or None if it may have changed unseen."""
        labels = [(table.name, table.version) for table in self.label_surveys]
        if not reader.version or not all(version for _, version in labels):
            return None
        source = self.source
        joined = source.labels and [source.labels.model_dump(), labels, self._outcome_columns]
        days = [self.is_windowed, self._spans_in(reader), self.formats, self.roles.timezone]
        return [reader.name, reader.version, source.reading, source.where, joined, days]

    def rows(self, reader: Reader, names: Sequence[str], taken: Taken) -> Iterator[pa.Table]:
        """The sample's rows in one file, with those of `names` that it has. Counts the rest in `taken`."""
        time, on = self.roles.time, self.source.labels.on if self.source.labels else []
        tested = self._condition.columns if self._condition else []
        headers = match_columns([n for n in names if n not in self._outcome_columns], reader.columns)
        keys, tested = _require("labels.on", on, reader), _require("where", tested, reader)
        if time and self.is_windowed:
            _require("time", [time], reader)
        read = list(dict.fromkeys([*headers.values(), *keys, *tested])) or reader.columns[:1]
        for table in reader.batches(read, (headers[time], self.spans) if time in headers else None):
            taken["read"] += table.num_rows
            cells = dict(zip(read, table.columns, strict=True))
            keep, undated = np.ones(table.num_rows, bool), np.zeros(table.num_rows, bool)
            columns = {name: cells[header] for name, header in headers.items()}
            if time in columns:
                days = self._days(reader, time, columns[time])
                columns[time], undated = _as_dates(days), days == NO_DAY
                keep = np.logical_or.reduce([undated, *((days >= a) & (days <= b) for a, b in self.spans)])
            if self._condition:
                holds = self._condition.holds(
                    [cells[header].filter(keep) for header in tested], self._condition_dates
                )
                taken["dropped_by_where"] += int((~holds).sum())
                keep[keep] = holds
            taken["undated"] += int((keep & undated).sum())
            keep &= ~undated if self.is_windowed else True
            if keep.any():
                if keys:
                    outcomes = self._outcomes().of([cells[key] for key in keys])
                    columns |= dict(zip(outcomes.column_names, outcomes.columns, strict=True))
                if (name := self.roles.bad_date) in columns:
                    columns[name] = _as_dates(self._days(reader, name, columns[name]))
                # A file with none of the columns still has rows, in which they are all missing.
                kept = pa.table(
                    {n: columns[n] for n in names if n in columns} or {names[0]: pa.nulls(len(keep))}
                )
                yield kept if keep.all() else kept.filter(keep)
        if len(self.surveys) > 1 and isinstance(reader, DataFile):
            reader.release()

    def _days(self, reader: Reader, name: str, values: pa.Array) -> NDArray[np.int32]:
        try:
            return to_days(name, values, self.formats[name], self.roles.timezone)
        except InputError as error:
            raise InputError(f"{reader.name}: {error}") from None

    def _condition_dates(self, name: str, values: pa.Array) -> pa.Array:
        """A text column that `where` compares with dates. Others follow the order of the time column."""
        settled = self.formats.get(self.roles.time or "")
        if settled not in (DAY_FIRST, MONTH_FIRST):
            settled = settle_date_format(name, [values], self.roles.date_format)
        return _as_dates(to_days(name, values, settled, self.roles.timezone))

    def _outcomes(self) -> "Outcomes":
        """Read at most once, and only if some file has to be."""
        from .outcomes import Outcomes

        with self._joining:
            if not self._joined and (labels := self.source.labels):
                names = [*labels.on, *self._outcome_columns]
                tables = [pa.table([pa.nulls(0)] * len(names), names)]
                for reader in filter(lambda reader: reader.columns, self.label_surveys):
                    for table in reader.batches(_require("labels", names, reader)):
                        table = table.rename_columns(names)
                        if (name := self.roles.bad_date) in names:
                            table = table.set_column(
                                names.index(name), name, _as_dates(self._days(reader, name, table[name]))
                            )
                        tables.append(table)
                whole = stack(tables)
                keys = whole.columns[: len(labels.on)]
                self._joined.append(
                    Outcomes(labels.place, labels.on, keys, whole.select(self._outcome_columns))
                )
        return self._joined[0]

    def take(self, reader: Reader, names: Sequence[str], as_written: list[str], parts: Parts) -> Taken:
        """One file's parts: last night's if nothing that made them has changed."""
        made_from = self.fingerprint(reader)
        taken: Taken = self._ledger.recall(
            made_from and ["parts", made_from, names, as_written],
            lambda: self._convert(reader, names, as_written, parts),
            lambda known: all(map(parts.is_sound, known["parts"])),
        )
        return taken

    def _convert(self, reader: Reader, names: Sequence[str], as_written: list[str], parts: Parts) -> Taken:
        taken = nothing_taken()
        if isinstance(reader, DataFile) and self._is_ready(reader, names):
            with reader.open() as stream:
                taken["parts"] = [parts.copy(stream, as_written)]
            reader.confirm_unchanged()
            taken["undated"] = self.surveys[reader]["undated"]
            return taken
        tables, size = self.rows(reader, names, taken), batch_rows(len(names))
        if isinstance(reader, DataFile):
            pieces = in_file_order(tables, size, lambda: taken["read"])
        else:
            pieces = by_days(tables, size, self.roles.time)
        # Unlike a loop, `map` lets go of each piece before the next is read.
        taken["parts"] = list(map(partial(parts.write, as_written=as_written), pieces))
        return taken

    def _is_ready(self, file: DataFile, names: Sequence[str]) -> bool:
        """Whether a file is already the part that it would make."""
        found = self.surveys[file]
        if not file.is_plain_parquet or self._condition or self.source.labels or not found["native"]:
            return False
        if self.is_windowed and (
            found["undated"] or not found["spans"] or self.days_of(file) not in self._spans_in(file)
        ):
            return False
        return (
            file.columns == file.stored_columns and set(file.columns) <= set(names) and file.stored_rows > 0
        )


def _require(setting: str, names: Sequence[str], reader: Reader) -> list[str]:
    headers = match_columns(names, reader.columns)
    for name in names:
        if name not in headers:
            raise InputError(
                f"{setting}: {reader.name} has no column {name!r}.{suggest(name, reader.columns)}"
            )
    return [headers[name] for name in names]


def _as_dates(days: NDArray[np.int32]) -> pa.Array:
    return pa.array(days, mask=days == NO_DAY).cast(pa.date32())
