"""A sample of rows, in Parquet files or in memory, and how to stream some of its columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import lru_cache
from glob import glob
from itertools import accumulate
from os import PathLike, fspath
from pathlib import Path
from threading import Event
from typing import Any, Self
from uuid import uuid4

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from .errors import Cancelled, InputError
from .files import filesystem
from .values import is_text, match_columns

# Large enough that NumPy's call overhead vanishes, small enough that a column stays in the CPU's cache.
CHUNK_ROWS = 131_072
CANCEL: ContextVar[Event | None] = ContextVar("cancel", default=None)


@dataclass(frozen=True)
class Part:
    """A Parquet file. With a digest of its content, its counts can be cached."""

    url: str
    digest: str | None = None


@dataclass(frozen=True)
class Piece:
    """The least that one task reads: some row groups of a file, or a slice of a table in memory."""

    source: Any  # a URL or an Arrow table
    rows: int
    headers: tuple[str, ...]
    row_groups: tuple[int, ...] = ()
    repetitive_text: frozenset[str] = frozenset()  # columns that are cheapest to read as dictionaries
    digest: str | None = None
    footer_key: str | None = None  # set where several pieces share a file, so that its footer is parsed once
    as_digits: frozenset[str] = frozenset()  # columns whose booleans are read as 0 and 1


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows. A column that their file lacks is not in `columns`."""

    rows: int
    columns: Mapping[str, pa.Array]

    def get(self, name: str) -> pa.Array:
        return self.columns[name] if name in self.columns else pa.nulls(self.rows)


@dataclass(frozen=True)
class Sample:
    pieces: tuple[Piece, ...]
    types: Mapping[str, frozenset[pa.DataType]] = field(default_factory=dict)  # by header, over all files
    undated_rows: int = 0  # rows that were dropped for having no date

    @classmethod
    def from_parts(cls, parts: Iterable[Part], *, columns: Sequence[str] = (), undated_rows: int = 0) -> Self:
        pieces: list[Piece] = []
        schemas: list[pa.Schema] = []
        for part in parts:
            with _opened(part.url) as file:
                if not schemas or not file.schema_arrow.equals(schemas[-1]):
                    schemas.append(schema := file.schema_arrow)
                    headers, text = tuple(schema.names), [is_text(kind) for kind in schema.types]
                pieces += _pieces_of(part, file.metadata, headers, text)
        return cls(tuple(pieces), dict.fromkeys(columns, frozenset()) | _types(schemas), undated_rows)

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        headers = tuple(table.column_names)
        for name in {name for name in headers if headers.count(name) > 1}:
            raise InputError(f"Two columns are named {name!r}.")
        slices = (table.slice(start, CHUNK_ROWS) for start in range(0, table.num_rows, CHUNK_ROWS))
        return cls(tuple(Piece(rows, rows.num_rows, headers) for rows in slices), _types([table.schema]))

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)

    @property
    def columns(self) -> list[str]:
        """Each column once, though files may spell its header differently."""
        names: list[str] = []
        for headers in dict.fromkeys([*(piece.headers for piece in self.pieces), tuple(self.types)]):
            known = set(match_columns(headers, names)) if names else set()
            names += [header for header in headers if header not in known]
        return names if self.pieces else list(self.types)

    def has(self, name: str) -> bool:
        return bool(match_columns([name], self.types))

    def types_of(self, name: str) -> frozenset[pa.DataType]:
        header = name if name in self.types else match_columns([name], self.types).get(name, name)
        return self.types.get(header, frozenset())

    def with_digits(self, names: Iterable[str]) -> Self:
        return replace(self, pieces=tuple(replace(each, as_digits=frozenset(names)) for each in self.pieces))

    def runs(self, rows: int) -> list[tuple[int, tuple[Piece, ...]]]:
        """The pieces in runs of about so many rows, each with the position of its first row."""
        runs: dict[int, tuple[int, list[Piece]]] = {}
        for first, piece in zip(
            accumulate((p.rows for p in self.pieces), initial=0), self.pieces, strict=False
        ):
            runs.setdefault((first + piece.rows // 2) // rows, (first, []))[1].append(piece)
        return [(first, tuple(pieces)) for first, pieces in runs.values()]


def as_sample(data: Any) -> Sample:
    """A sample from a Polars, pandas or Arrow table, or from Parquet files, folders or globs."""
    if isinstance(data, Sample):
        return data
    if isinstance(data, str | PathLike):
        data = [data]
    if isinstance(data, list | tuple) and all(isinstance(path, str | PathLike) for path in data):
        return Sample.from_parts(Part(url) for path in data for url in _parquet_files(fspath(path)))
    if isinstance(data, pl.DataFrame):
        return Sample.from_table(data.to_arrow())
    if isinstance(data, pa.Table | pa.RecordBatch):
        return Sample.from_table(pa.table(data))
    if type(data).__module__.partition(".")[0] == "pandas" and hasattr(data, "columns"):
        arrays = [_from_pandas(column) for _, column in data.items()]
        return Sample.from_table(pa.table(arrays, names=[str(name) for name in data.columns]))
    raise InputError(f"Give a Polars, pandas or Arrow table, or Parquet paths, not {type(data).__name__}.")


def read(pieces: Sequence[Piece], names: Sequence[str]) -> Iterator[Chunk]:
    """The named columns, a chunk at a time. Small files are joined, since each chunk has a fixed cost."""
    names = list(dict.fromkeys(names))
    waiting: list[pa.RecordBatch] = []
    rows = 0
    for piece in pieces:
        for batch in _batches(piece, names):
            if (cancel := CANCEL.get()) and cancel.is_set():
                raise Cancelled("The scan was cancelled.")
            for at, name in enumerate(batch.schema.names) if piece.as_digits else ():
                if batch.column(at).type == pa.bool_() and match_columns([name], piece.as_digits):
                    batch = batch.set_column(at, name, batch.column(at).cast(pa.int8()))
            if waiting and (rows + batch.num_rows > CHUNK_ROWS or batch.schema != waiting[0].schema):
                yield _joined(waiting, rows)
                waiting, rows = [], 0
            waiting.append(batch)
            rows += batch.num_rows
            if rows > CHUNK_ROWS // 2:
                yield _joined(waiting, rows)
                waiting, rows = [], 0
    if rows:
        yield _joined(waiting, rows)


def _joined(batches: list[pa.RecordBatch], rows: int) -> Chunk:
    batch = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
    return Chunk(rows, dict(zip(batch.schema.names, batch.columns, strict=True)))


def _batches(piece: Piece, names: list[str]) -> Iterator[pa.RecordBatch]:
    found = match_columns(names, piece.headers)
    headers = list(found.values())
    if not found:
        for start in range(0, piece.rows, CHUNK_ROWS):
            yield pa.record_batch({"": pa.nulls(min(CHUNK_ROWS, piece.rows - start))})
    elif isinstance(piece.source, pa.Table):
        yield from piece.source.select(headers).rename_columns(list(found)).combine_chunks().to_batches()
    else:
        footer = _footer(piece.source, piece.footer_key) if piece.footer_key else None
        with _opened(piece.source, piece.repetitive_text.intersection(headers), footer) as file:
            size = -(-piece.rows // -(-piece.rows // CHUNK_ROWS))  # equal chunks, with no small last one
            for batch in file.iter_batches(size, list(piece.row_groups), headers, use_threads=False):
                yield batch.select(headers).rename_columns(list(found))


@contextmanager
def _opened(
    url: str, dictionaries: Iterable[str] = (), footer: pq.FileMetaData | None = None
) -> Iterator[pq.ParquetFile]:
    try:
        with filesystem(url)[0].open(url) if "://" in url else pa.OSFile(url) as raw:
            # With a buffer, a huge row group is streamed page by page instead of being read whole.
            yield pq.ParquetFile(
                raw,
                metadata=footer,
                read_dictionary=list(dictionaries),
                buffer_size=1 << 18,
                pre_buffer=False,
            )
    except (pa.ArrowInvalid, OSError) as error:
        if "://" in url and not isinstance(error, pa.ArrowInvalid | FileNotFoundError):
            raise  # the network may be back on the next try
        raise InputError(f"{url} cannot be read as Parquet: {error}") from None


@lru_cache(4)
def _footer(url: str, key: str) -> pq.FileMetaData:
    """A footer grows with its file, so parsing it for each piece would take quadratic time."""
    with _opened(url) as file:
        return file.metadata


def _pieces_of(
    part: Part, footer: pq.FileMetaData, headers: tuple[str, ...], text: list[bool]
) -> Iterator[Piece]:
    repetitive = _repetitive_text(footer, headers, text)
    key = (part.digest or uuid4().hex) if footer.num_row_groups > 1 else None
    groups: list[int] = []
    rows = 0
    for index in range(footer.num_row_groups):
        groups.append(index)
        rows += footer.row_group(index).num_rows
        if rows > CHUNK_ROWS // 2 or (rows and index == footer.num_row_groups - 1):
            digest = part.digest and f"{part.digest}:{groups[0]}-{index}"
            yield Piece(part.url, rows, headers, tuple(groups), repetitive, digest, key)
            groups, rows = [], 0


def _repetitive_text(footer: pq.FileMetaData, headers: tuple[str, ...], text: list[bool]) -> frozenset[str]:
    """Arrow repeats a growing dictionary in every chunk, so text with many values is read plain."""
    if not footer.num_row_groups or footer.num_columns != len(headers):
        return frozenset()
    group = footer.row_group(0)
    return frozenset(
        header
        for index, header in enumerate(headers)
        if text[index] and group.column(index).total_uncompressed_size < 2 * group.num_rows + 4096
    )


def _types(schemas: Iterable[pa.Schema]) -> dict[str, frozenset[pa.DataType]]:
    types: dict[str, frozenset[pa.DataType]] = {}
    for schema in schemas:
        for name, kind in zip(schema.names, schema.types, strict=True):
            types[name] = types.get(name, frozenset()) | {kind}
    return types


def _parquet_files(location: str) -> list[str]:
    if "://" in location:
        files, path = filesystem(location)
        found = [files.unstrip_protocol(name) for name in files.expand_path(path, recursive=True)]
        found = [url for url in found if url == location or url.endswith((".parquet", ".pq"))]
    elif Path(location).is_dir():
        inside = (path.relative_to(location) for path in Path(location).rglob("*"))
        visible = (path for path in inside if not any(step.startswith((".", "_")) for step in path.parts))
        found = [str(location / path) for path in visible if path.suffix in (".parquet", ".pq")]
        found = [path for path in found if Path(path).is_file()]
    else:
        found = [location] if Path(location).exists() else glob(location, recursive=True)
    if not found:
        raise InputError(f"There is no Parquet file at {location}.")
    return sorted(found)


def _from_pandas(column: Any) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # numbers and words in one column of objects
        return pa.array(column.astype("string"), from_pandas=True)
