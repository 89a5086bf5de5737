"""One data file of any format, on disk or in S3."""

import csv
import io
import lzma
import os
import time
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.compression import compr
from fsspec.implementations.local import LocalFileSystem

from ...compute.errors import InputError
from ...compute.files import filesystem
from ...compute.values import plain
from ..sources import Location
from .delimited import Delimited
from .notation import Notation
from .reader import DayRanges, batch_rows

if TYPE_CHECKING:
    from .workbook import Workbook

FORMATS = {
    **dict.fromkeys(("csv", "tsv", "tab", "psv", "txt", "dat"), "CSV"),
    **dict.fromkeys(("parquet", "pq", "parq"), "Parquet"),
    **dict.fromkeys(("xlsx", "xlsm", "xlsb", "xls", "ods"), "Excel"),
    **dict.fromkeys(("jsonl", "ndjson", "json"), "JSON Lines"),
    **dict.fromkeys(("arrow", "arrows", "feather", "ipc"), "Arrow"),
    "zip": "zip",
}
_COMPRESSIONS = {"gz": "gzip", "gzip": "gzip", "bz2": "bz2", "xz": "xz"}
_DAMAGE = (pa.ArrowException, OSError, EOFError, csv.Error, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


def extension(path: str) -> str:
    """The ending that tells the format, behind any that tells the compression."""
    *_, inner, outer = ["", *path.rpartition("/")[2].lower().split(".")]
    return inner if outer in _COMPRESSIONS else outer


def is_hidden(path: str) -> bool:
    """Markers, checksums and locks that writers leave beside the data, and work in progress."""
    return any(step.startswith((".", "_", "~$")) and "=" not in step for step in path.split("/"))


def stamp(url: str, info: dict[str, Any] | None = None) -> str | None:
    """What changes whenever a file does, or None if it is too fresh for that to hold."""
    if "://" in url:
        files, path = filesystem(url)
        info = info or files.info(path)
        return f"{info['size']}:{info['ETag']}"
    found = os.stat(url)
    # On a disk that keeps whole seconds, a second write within one leaves no trace.
    if found.st_ctime_ns % 10**9 == 0 and abs(time.time() - found.st_ctime) < 3:
        return None
    # Copying tools restore the time of modification, but cannot set the time of change.
    return f"{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}:{found.st_ino}"


class DataFile:
    def __init__(
        self, url: str, location: Location, version: str | None, partitions: dict[str, str | None]
    ) -> None:
        self.name, self.version, self._location, self._partitions = url, version, location, partitions
        self._kept: Delimited | Workbook | None = None

    @cached_property
    def format(self) -> str:
        found = FORMATS.get(extension(self.name))
        if found == "zip":
            with self._reading("zip"), self._raw() as stream, zipfile.ZipFile(stream) as archive:
                found = FORMATS[extension(self._member(archive))]
        if found is None:
            raise InputError(f"{self.name}: the ending of a data file is one of .{', .'.join(FORMATS)}.")
        return found

    @cached_property
    def stored_columns(self) -> list[str]:
        """The file's own header, unnamed columns and all."""
        with self._reading(self.format):
            if self.format in ("CSV", "Excel"):
                return self._grid().names
            if self.format == "JSON Lines":
                return list(dict.fromkeys(name for table in self._json() for name in table.column_names))
            with self.open() as stream:
                schema = pq.read_schema(stream) if self.format == "Parquet" else _arrow(stream)[0]
                return list(schema.names)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*filter(None, self.stored_columns), *self._partitions]))

    @property
    def is_plain_parquet(self) -> bool:
        return FORMATS.get(self.name.rpartition(".")[2].lower()) == "Parquet"

    @cached_property
    def stored_rows(self) -> int:
        """Of a Parquet file."""
        with self._reading(self.format), self.open() as stream:
            return int(pq.read_metadata(stream).num_rows)

    def batches(self, columns: Sequence[str], days: DayRanges | None = None) -> Iterator[pa.Table]:
        times = Counter(self.stored_columns)
        if repeated := [name for name in columns if times[name] > 1]:
            raise InputError(f"{self.name} has two columns named {repeated[0]!r}. Rename one.")
        # With none of its own columns wanted, any one of them gives the number of rows.
        stored = [name for name in columns if times[name]] or self.stored_columns[:1]
        with self._reading(self.format):
            for arrays in self._arrays(stored):
                found, rows = dict(zip(stored, arrays, strict=True)), len(arrays[0])
                for name in set(columns) - set(found):
                    found[name] = pa.repeat(pa.scalar(self._partitions[name], pa.string()), rows)
                table, size = (
                    pa.table([found[name] for name in columns], list(columns)),
                    batch_rows(len(columns)),
                )
                for start in range(0, rows, size):
                    yield pa.table(
                        [plain(cells) for cells in table.slice(start, size).columns], list(columns)
                    )
            self.confirm_unchanged()

    def confirm_unchanged(self) -> None:
        if self.version is not None and stamp(self.name) != self.version:
            raise InterruptedError(f"{self.name} changed while it was being read. Run again.")

    def release(self) -> None:
        """Let go of a loaded sheet."""
        if not isinstance(self._kept, Delimited):
            self._kept = None

    def _arrays(self, stored: list[str]) -> Iterator[list[pa.Array]]:
        if not stored:
            return
        if self.format in ("CSV", "Excel"):
            grid = self._grid()
            notation = Notation(self.name, self._location.decimal, grid.usual_decimal)
            positions = {name: at for at, name in enumerate(grid.names)}
            for table in grid.tables():
                yield notation.normalise(table, [positions[name] for name in stored])
        elif self.format == "JSON Lines":
            for table in self._json():
                present = set(table.column_names)
                yield [table[name] if name in present else pa.nulls(table.num_rows) for name in stored]
        else:
            with self.open() as stream:
                if self.format == "Arrow":
                    batches = _arrow(stream)[1]
                else:
                    # Buffered, so that one huge row group is read a page at a time.
                    file = pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
                    # Small batches, so that a part is never in memory beside the whole of the next one.
                    batches = file.iter_batches(max(batch_rows(len(stored)) // 8, 1), columns=stored)
                for batch in batches:
                    yield batch.select(stored).columns

    def _grid(self) -> "Delimited | Workbook":
        if self._kept is None and self.format == "CSV":
            self._kept = Delimited(self.name, self.open, self._location.encoding)
        elif self._kept is None:
            from .workbook import Workbook

            self._kept = Workbook(self.name, self.open, self._location.sheet)
        return self._kept

    def _json(self) -> Iterator[pa.Table]:
        import polars as pl

        with self.open() as stream:
            text = io.TextIOWrapper(stream, self._location.encoding)
            while lines := text.readlines(2**23):
                if chunk := "".join(lines).lstrip("\ufeff").strip():
                    try:
                        yield pl.read_ndjson(chunk.encode(), infer_schema_length=None).to_arrow()
                    except pl.exceptions.PolarsError:
                        raise InputError(
                            f"{self.name} is not JSON Lines: one whole object on each line, and no NaN."
                        ) from None

    def _raw(self) -> IO[bytes]:
        files, path = filesystem(self.name)
        opened: IO[bytes] = pa.OSFile(path) if isinstance(files, LocalFileSystem) else files.open(path, "rb")
        return opened

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The file's bytes, uncompressed."""
        ending = self.name.rpartition(".")[2].lower()
        with ExitStack() as stack:
            stream = stack.enter_context(self._raw())
            if ending == "zip":
                archive = stack.enter_context(zipfile.ZipFile(stream))
                stream = stack.enter_context(archive.open(self._member(archive)))
            elif ending in _COMPRESSIONS:
                stream = stack.enter_context(compr[_COMPRESSIONS[ending]](stream, mode="rb"))
            yield stream

    def _member(self, archive: zipfile.ZipFile) -> str:
        members = [name for name in archive.namelist() if extension(name) in FORMATS and not is_hidden(name)]
        members = [name for name in members if extension(name) != "txt"] or members
        if len(members) != 1 or extension(members[0]) == "zip" or archive.getinfo(members[0]).flag_bits & 1:
            raise InputError(f"{self.name} must hold exactly one data file, with no password. Unpack it.")
        return members[0]

    @contextmanager
    def _reading(self, kind: str) -> Iterator[None]:
        """Name the file in place of a library's message, which may quote a cell."""
        try:
            yield
        except (ConnectionError, TimeoutError, InterruptedError, MemoryError):
            raise
        except UnicodeError:
            raise InputError(
                f"{self.name} is not {self._location.encoding} text. Save it as UTF-8, or set encoding "
                'for this source, such as encoding = "cp1252" or "utf-16".'
            ) from None
        except (PermissionError, FileNotFoundError):
            raise InputError(f"{self.name} cannot be read: it is gone, or access is denied.") from None
        except _DAMAGE:
            raise InputError(f"{self.name} cannot be read as {kind}: it is damaged or cut short.") from None


def _arrow(stream: IO[bytes]) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """The schema and batches of either of Arrow's layouts."""
    is_file = stream.read(6) == b"ARROW1"
    stream.seek(0)
    if not is_file:
        reader = pa.ipc.open_stream(stream)
        return reader.schema, iter(reader)
    file = pa.ipc.open_file(stream)
    return file.schema, map(file.get_batch, range(file.num_record_batches))
