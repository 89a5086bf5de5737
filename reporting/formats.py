"""Writing a report to a file, in the format that its name ends with."""

from os import PathLike
from pathlib import Path

import polars as pl

from ..compute.errors import InputError
from ..compute.files import write_atomically
from ..compute.report import Report


def export(report: Report, path: str | PathLike[str], *, history: pl.DataFrame | None = None) -> Path:
    """Write `.html`, `.xlsx` or `.md`, whole or not at all. The page also shows `load_history`'s nights."""
    if "://" in str(path):
        raise InputError("An export goes to a local file, not to a URL.")
    file = Path(path).expanduser()
    if file.is_dir():
        raise InputError(f"Cannot write {file}: it is a folder.")
    content = _render(report, file, history)
    try:
        write_atomically(str(file), content)
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror or error}.") from None
    return file


def _render(report: Report, file: Path, history: pl.DataFrame | None) -> bytes:
    match file.suffix.lower():
        case ".html":
            from .page import page

            return page(report, history).encode()
        case ".xlsx":
            from .workbook import workbook

            return workbook(report)
        case ".md":
            from .markdown import markdown

            return markdown(report).encode()
    raise InputError(f"Cannot tell the format of {file.name!r}: end the name with .html, .xlsx or .md.")
