"""CSV and TSV. Every cell is read as text, so that no guess at a type can lose anything."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from itertools import islice, zip_longest
from typing import IO

import pyarrow as pa
import pyarrow.csv

from ...compute.errors import InputError
from .grid import HEAD_ROWS, data_rows, find_header

Opener = Callable[[], AbstractContextManager[IO[bytes]]]
_DELIMITERS = "\t;|,"  # the comma last: in a tie, it is the one that is more likely part of a value
_LONGEST_HEAD_LINE = 2**22


class Delimited:
    def __init__(self, name: str, opener: Opener, encoding: str) -> None:
        self._name, self._open, self._encoding = name, opener, encoding
        with self._open() as stream:
            text = io.TextIOWrapper(stream, encoding, newline="")
            lines = list(islice(iter(lambda: text.readline(_LONGEST_HEAD_LINE), ""), HEAD_ROWS))
        if lines and lines[0].count("\0") > len(lines[0]) / 4:
            raise UnicodeError
        lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
        self.delimiter = max(_DELIMITERS, key=lambda delimiter: _evenness(_records(lines, delimiter)))
        records = _records(lines, self.delimiter)
        header = find_header(name, [cells for cells, _ in records])
        self._skip = records[header.first_row - 1][1] if records else 0
        body = [cells for cells, _ in records[header.first_row :] if any(cell.strip() for cell in cells)]
        # A separator may trail the header alone, or the rows alone.
        named = max((at + 1 for at, column in enumerate(header.names) if column), default=0)
        width = len(body[0]) if body and not any(body[0][len(header.names) :]) else len(header.names)
        self.names = (header.names + [""] * width)[: max(width, named)]
        self._spaced = self.delimiter != "\t" and any(
            f'{self.delimiter} "' in line for line in lines[self._skip :]
        )
        self._spaced |= (
            len(self.names) > 1 and lines[self._skip - 1].count(f"{self.delimiter} ") >= named - 1 > 0
        )
        self._block = max(2**22, 4 * max(map(len, lines), default=0), 2**13 * min(len(self.names), 1_024))
        self._has_rows = len(records) > header.first_row or len(lines) == HEAD_ROWS

    @property
    def usual_decimal(self) -> str | None:
        """Spreadsheets that write decimal commas put semicolons or tabs between cells."""
        return None if self.delimiter in ";\t" and len(self.names) > 1 else "."

    def tables(self) -> Iterator[pa.Table]:
        if self._has_rows and self.names:
            with self._open() as stream:
                last = ""
                for table in data_rows(self._after_spaces(stream) if self._spaced else self._strict(stream)):
                    last = table.column(-1)[-1].as_py() if table.num_rows else last
                    yield table
            # Both parsers let a quote in the last column run to the end of the file, with every row after it.
            if (last or "").partition("\n")[2].count(self.delimiter) >= len(
                self.names
            ) - 1 > 0 and last.endswith("\n"):
                raise InputError(f"{self._name}: a quote in its last column is never closed.")

    def _strict(self, stream: IO[bytes]) -> Iterator[pa.Table]:
        ragged: list[InputError] = []

        def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
            if not row.text.strip(f' \t\x1a"{self.delimiter}'):
                return "skip"
            ragged.append(self._ragged(row.number, row.actual_columns))
            return "error"

        positions = [str(at) for at in range(len(self.names))]
        try:
            for batch in pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    use_threads=False,  # with threads, a bad row has no number
                    block_size=self._block,
                    skip_rows=self._skip,
                    column_names=positions,
                    encoding=self._encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=len(positions) > 1,
                    invalid_row_handler=on_ragged,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(positions, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            ):
                yield pa.table(batch.columns, self.names)
        except pa.ArrowInvalid as error:
            if ragged:
                raise ragged[0] from None
            raise UnicodeError if "UTF8" in str(error) else error from None

    def _after_spaces(self, stream: IO[bytes]) -> Iterator[pa.Table]:
        """Arrow takes a quote after a space for text, and would split `a, "b, c"` in three."""
        lines = islice(io.TextIOWrapper(stream, self._encoding, newline=""), self._skip, None)
        records = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        done = self._skip
        while rows := list(islice(records, 2**20 // len(self.names) + 1)):
            if set(map(len, rows)) != {len(self.names)}:
                for number, row in enumerate(rows, done + 1):
                    if len(row) != len(self.names) and any(map(str.strip, row)):
                        raise self._ragged(number, len(row))
            done += len(rows)
            columns = list(zip_longest(self.names, *rows))[: len(self.names)]
            yield pa.table([pa.array(column[1:], pa.string()) for column in columns], self.names)

    def _ragged(self, row: int, cells: int) -> InputError:
        return InputError(
            f"{self._name}: row {row} has {cells} cells, but the header has {len(self.names)}. "
            "Is the file cut short, is a quote missing, or is there a note below the table?"
        )


def _records(lines: list[str], delimiter: str) -> list[tuple[list[str], int]]:
    """Each record's cells, and the number of lines up to its end."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    records = []
    with suppress(csv.Error):  # a wrong delimiter can leave a quote open for good
        for cells in reader:
            records.append((cells, reader.line_num))
    return records


def _evenness(records: list[tuple[list[str], int]]) -> int:
    """How many records share the commonest width, among those that the delimiter splits at all."""
    return max(Counter(len(cells) for cells, _ in records if len(cells) > 1).values(), default=0)
