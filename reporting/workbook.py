"""A report as an Excel workbook: a sheet for each table, with its values unrounded."""

from collections.abc import Callable
from io import BytesIO
from typing import Any

import polars as pl
from xlsxwriter import Workbook

from ..compute.legible import visible
from ..compute.overview import ESTIMATE_CAVEAT, figures, title, verdict
from ..compute.report import Report
from ..compute.tables import TABLES
from .audit import audit, windows
from .heat import psi_thresholds

SHEET_ROWS = 1_048_575  # Excel's limit, less the header

_CELL_CHARACTERS = 32_767
_NUMBER_FORMATS = {"integer": "#,##0", "float": "#,##0.0000", "rate": "0.00%", "date": "yyyy-mm-dd"}
_WHITE, _AMBER, _RED, _BLUE = "#FFFFFF", "#FDE3A7", "#F2A49B", "#9CC2E8"
_PROSE_WIDTH = 80
_FIRST = ("findings", "alerts", "causes")


def workbook(report: Report) -> bytes:
    content = BytesIO()
    # Rows go to a temporary file as they are written, so a long table takes no more memory than a short one.
    with Workbook(content, {"constant_memory": True, "use_zip64": True}) as book:
        sheets = _Sheets(book, psi_thresholds(report))
        sheets.add("overview", _overview(report))
        names = [name for name in dict.fromkeys([*_FIRST, *TABLES]) if name in report.tables]
        for name in names:
            sheets.add(name, report.tables[name])
        pairs = [(heading, *pair) for heading, group in audit(report).items() for pair in group]
        sheets.add("audit", pl.DataFrame(pairs, ["part", "name", "value"], orient="row"))
        meanings = [(name, key, each.meaning) for name in names for key, each in TABLES[name].columns.items()]
        sheets.add("columns", pl.DataFrame(meanings, ["sheet", "column", "meaning"], orient="row"))
    return content.getvalue()


def _overview(report: Report) -> pl.DataFrame:
    said = verdict(report)
    rows = [
        ("Report", title(report), "; ".join(windows(report))),
        ("Verdict", said.headline, said.detail),
        *((each.name, each.value, each.note) for each in figures(report)),
    ]
    if report.table("performance").height:
        rows.append(("Estimates", "expected_bad_rate, estimated_auc", ESTIMATE_CAVEAT))
    return pl.DataFrame(rows, ["item", "value", "note"], orient="row")


class _Sheets:
    def __init__(self, book: Any, thresholds: tuple[float, float]) -> None:
        self.book, self.thresholds = book, thresholds
        self.header = book.add_format({"bold": True, "font_color": _WHITE, "bg_color": "#18212F"})

    def add(self, name: str, frame: pl.DataFrame) -> None:
        """One sheet, or as many as the rows need: `bins`, `bins 2`, …"""
        for number, start in enumerate(range(0, frame.height or 1, SHEET_ROWS), 1):
            sheet = self.book.add_worksheet(name if number == 1 else f"{name} {number}")
            rows = frame.slice(start, SHEET_ROWS)
            writers = [self._column(sheet, name, at, column) for at, column in enumerate(rows)]
            sheet.freeze_panes(1, int(frame.columns[0] == "feature"))
            sheet.repeat_rows(0)
            if name in TABLES:
                sheet.autofilter(0, 0, rows.height, rows.width - 1)
            for line, row in enumerate(rows.iter_rows(), 1):
                for at, value in enumerate(row):
                    if value is not None:
                        write, style = writers[at]
                        write(line, at, value, style)

    def _column(self, sheet: Any, table: str, at: int, values: pl.Series) -> tuple[Callable[..., Any], Any]:
        """Lay a column out, and return what writes its cells and in which format."""
        kind = TABLES[table].columns[values.name].type if table in TABLES else "text"
        style: dict[str, Any] = {"valign": "top"}
        longest: Any = 10
        if kind == "text":
            longest = values.cast(pl.String).str.len_chars().max() or 0
            # With the prefix, "=cmd|…" stays text even after someone edits its cell.
            style |= {"quote_prefix": True, "text_wrap": longest > _PROSE_WIDTH}
        elif kind in _NUMBER_FORMATS:
            style["num_format"] = "0.00E+00" if values.name.endswith("p_value") else _NUMBER_FORMATS[kind]
        sheet.set_column(at, at, min(max(longest, len(values.name) + 2), _PROSE_WIDTH) + 2)
        sheet.write_string(0, at, values.name, self.header)
        for rule in self._colours(values.name) if len(values) else []:
            sheet.conditional_format(1, at, len(values), at, rule)
        writers = {"text": _text_writer(sheet), "date": sheet.write_datetime, "boolean": sheet.write_boolean}
        return writers.get(kind, sheet.write_number), self.book.add_format(style)

    def _colours(self, column: str) -> list[dict[str, Any]]:
        """Scales with fixed ends, so that a healthy report stays white."""
        if column in ("psi", "psi_latest", "psi_part"):
            return [_scale(min=(0, _WHITE), mid=(self.thresholds[0], _AMBER), max=(self.thresholds[1], _RED))]
        if column in ("missing_rate", "bad_rate", "iv"):
            return [_scale(min=(0, _WHITE), max=(0.5, _BLUE))]
        if column == "woe":
            return [_scale(min=(-1, _BLUE), mid=(0, _WHITE), max=(1, _RED))]
        fills = {"critical": _RED, "warning": _AMBER} if column == "severity" else {}
        return [
            {
                "type": "cell",
                "criteria": "==",
                "value": f'"{word}"',
                "format": self.book.add_format({"bg_color": fill}),
            }
            for word, fill in fills.items()
        ]


def _scale(**stops: tuple[float, str]) -> dict[str, Any]:
    rule: dict[str, Any] = {"type": f"{len(stops)}_color_scale"}
    for stop, (value, colour) in stops.items():
        rule |= {f"{stop}_type": "num", f"{stop}_value": value, f"{stop}_color": colour}
    return rule


def _text_writer(sheet: Any) -> Callable[[int, int, str, Any], None]:
    def write(line: int, at: int, text: str, style: Any) -> None:
        text = visible(text)
        if len(text) > _CELL_CHARACTERS:
            text = text[: _CELL_CHARACTERS - 1] + "…"
        if text.startswith("<r>"):  # XlsxWriter would take it for its own rich text, and not escape it
            sheet.write_rich_string(line, at, text[0], text[1], text[2:], style)
        else:
            sheet.write_string(line, at, text, style)

    return write
