"""Immutable Parquet files, named by their content."""

import hashlib
import io
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...compute.files import filesystem
from ...compute.values import TRAILING_ZEROS, fits, is_text, match_columns, plain
from ..readers.files import stamp
from ..readers.reader import batch_rows
from .spellings import NOTED_ROWS, noted

# Numbers that read back as the same label: no leading zero or plus, and no more digits than a float holds.
_PLAIN_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]\d\d?)?$"


class StoredPart(TypedDict):
    digest: str
    rows: int
    spellings: dict[str, str]  # by column: see `spellings.noted`
    stamp: str | None  # of the file, when its content was last known to be right


class Parts:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._is_local = "://" not in folder

    def url(self, digest: str) -> str:
        return f"{self._folder}/{digest}.parquet"

    def write(self, table: pa.Table, as_written: Collection[str]) -> StoredPart:
        """Store one row group. Text that is plainly numbers is typed, except in the columns `as_written`."""
        names = table.column_names
        columns = [
            _typed(plain(c)) if pa.types.is_string(c.type) and name not in as_written else c
            for name, c in zip(names, table.columns, strict=True)
        ]
        table = pa.table(columns, names)
        # Floats that do not repeat hardly shrink either, so they are written as they are.
        repetitive = [
            name
            for name, cells in zip(names, columns, strict=True)
            if cells.type not in (pa.float32(), pa.float64()) or _has_few_values(cells)
        ]

        def encode(sink: IO[bytes]) -> None:
            pq.write_table(
                table,
                sink,
                row_group_size=table.num_rows,
                compression=dict.fromkeys(repetitive, "lz4"),
                use_dictionary=repetitive,
                write_statistics=False,
                write_batch_size=2**14,
            )

        return self._store(encode, table.num_rows, noted(table, as_written))

    def copy(self, source: IO[bytes], as_written: Collection[str]) -> StoredPart:
        """Store a Parquet file as it is."""
        file = pq.ParquetFile(source, buffer_size=2**16, pre_buffer=False)
        telling = [f.name for f in file.schema_arrow if is_text(f.type) or f.name in as_written]
        head = next(file.iter_batches(NOTED_ROWS, columns=telling, use_threads=False))
        source.seek(0)
        fill = partial(shutil.copyfileobj, source, length=2**22)
        return self._store(fill, file.metadata.num_rows, noted(pa.table(head), as_written))

    def read(self, part: StoredPart, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Those of `columns` that it has or, by default, all."""
        files, path = filesystem(self.url(part["digest"]))
        with files.open(path, "rb") as stream:
            file = pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
            names = file.schema_arrow.names
            wanted = list(match_columns(columns, names).values()) if columns else names
            yield from map(pa.table, file.iter_batches(batch_rows(len(wanted)), columns=wanted))

    def is_sound(self, part: StoredPart) -> bool:
        """Whether the part is there and whole. It is read only if it was touched since the last check."""
        url = self.url(part["digest"])
        files, path = filesystem(url)
        try:
            now = stamp(url)
            if now is None or now != part["stamp"]:
                with files.open(path, "rb") as stream:
                    if _digest(stream) != part["digest"]:
                        return False
                part["stamp"] = now
        except FileNotFoundError:
            return False
        return True

    def _store(self, fill: Callable[[IO[bytes]], None], rows: int, spellings: dict[str, str]) -> StoredPart:
        if self._is_local:
            os.makedirs(self._folder, exist_ok=True)
        draft = os.path.join(
            self._folder if self._is_local else tempfile.gettempdir(), f"{os.urandom(16).hex()}.tmp"
        )
        try:
            # Among the snapshots, their folder decides who may read. Elsewhere only the owner may.
            Path(draft).touch(0o666 if self._is_local else 0o600, exist_ok=False)
            with pa.OSFile(draft, "wb") as sink:  # Arrow writes to its own files without a copy
                fill(sink)
            with open(draft, "rb") as stream:
                part = StoredPart(digest=_digest(stream), rows=rows, spellings=spellings, stamp=None)
            if not self.is_sound(part):
                url = self.url(part["digest"])
                files, path = filesystem(url)
                (os.replace if self._is_local else files.put_file)(draft, path)
                part["stamp"] = stamp(url)
            return part
        finally:
            with suppress(FileNotFoundError):
                os.remove(draft)


def _digest(stream: io.BufferedIOBase) -> str:
    return hashlib.file_digest(stream, "sha256").hexdigest()[:32]


def _has_few_values(cells: pa.Array) -> bool:
    return len(pc.unique(cells[:1_000])) <= 500


def _typed(cells: pa.Array) -> pa.Array:
    """Text as numbers, where compute would read every cell the same either way."""
    if cells.null_count == len(cells):
        return cells
    try:
        cells[:50].cast(pa.float64())  # Arrow goes on to the end after a failure
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return cells
    offsets = np.frombuffer(cells.buffers()[1], np.int32)[cells.offset : cells.offset + len(cells) + 1]
    text = np.frombuffer(cells.buffers()[2], np.uint8)[: offsets[-1]]
    if ord(".") in text and _has_few_values(cells) and fits(pc.unique(cells), TRAILING_ZEROS).true_count:
        return cells  # they may be labels, and 1.10 is then not 1.1
    if text.min() >= ord("-") and text.max() <= ord("9"):  # ten times as fast as the pattern
        starts = offsets[:-1][np.diff(offsets) > 1]
        padded = (text[starts] == ord("0")) & (text[starts + 1] != ord("."))
        is_plain = not padded.any() and pc.max(pc.abs(numbers)).as_py() < 1e15
    else:
        is_plain = fits(cells, _PLAIN_NUMBER).false_count == cells.null_count
    return numbers if is_plain else cells
