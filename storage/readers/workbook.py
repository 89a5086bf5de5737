"""Excel and OpenDocument sheets, which are small enough by nature to be read whole."""

import logging
from collections.abc import Iterator

import fastexcel
import pyarrow as pa

from ...compute.errors import InputError, suggest
from .delimited import Opener
from .grid import HEAD_ROWS, data_rows, find_header

# It warns of every empty column.
logging.getLogger("fastexcel.types.dtype").setLevel(logging.ERROR)


class Workbook:
    usual_decimal = "."

    def __init__(self, name: str, opener: Opener, sheet: str | int | None) -> None:
        with opener() as stream:
            content = stream.read()
        try:
            book = fastexcel.read_excel(content)
            sheet = _data_sheet(name, book) if sheet is None else _named_sheet(name, book, sheet)
            head = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=HEAD_ROWS, dtypes="string")
            header = find_header(name, [list(row.values()) for row in head.to_arrow().to_pylist()])
            self.names = header.names
            self._tables = []
            if header.names and header.first_row < head.total_height:
                body = book.load_sheet(
                    sheet, header_row=None, skip_rows=header.first_row, schema_sample_rows=None
                )
                self._tables = list(data_rows([pa.table(body.to_arrow().columns, self.names)]))
        except fastexcel.FastExcelError:
            raise InputError(f"{name} is damaged, protected by a password, or not a workbook.") from None

    def tables(self) -> Iterator[pa.Table]:
        return iter(self._tables)


def _named_sheet(name: str, book: fastexcel.ExcelReader, sheet: str | int) -> str:
    names = book.sheet_names
    for title in names:
        if title.strip().casefold() == str(sheet).strip().casefold():
            return title
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise InputError(f"{name} has no sheet {sheet!r}.{suggest(str(sheet), names)}")


def _data_sheet(name: str, book: fastexcel.ExcelReader) -> str:
    """The one sheet that holds a table, beside any that hold notes."""
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    sheets = [
        book.load_sheet(title, header_row=None, n_rows=1, dtypes="string") for title in book.sheet_names
    ]
    cells = {s.name: s.total_height * s.width for s in sheets if s.visible == "visible"}
    tables = [title for title, count in cells.items() if count * 10 > max(cells.values())]
    if len(tables) > 1:
        raise InputError(
            f'{name} has tables on the sheets {", ".join(map(repr, tables))}. Choose one with sheet = "…".'
        )
    return tables[0] if tables else book.sheet_names[0]
