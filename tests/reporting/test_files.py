"""Excel, Markdown, and how files get written."""

import re
from datetime import datetime

import openpyxl
import polars as pl
import pytest
from markdown_it import MarkdownIt
from support.exported import SHOWN_TEXTS, benchmark, book, compared, current, drifted, full_of_markup
from support.made_report import made_report
from support.monitors import driftline, run, write_monitor

from driftline.compute import InputError, Report, monitor
from driftline.compute.overview import verdict
from driftline.reporting import export, workbook


def sheets(report, folder):
    return openpyxl.load_workbook(export(report, folder / "report.xlsx"))


def as_saved(value):
    return float(f"{value:.16g}") if isinstance(value, float) else value


def text_of(report, file):
    return export(report, file).read_text(encoding="utf-8")


def test_a_workbook_holds_every_value_of_every_table(tmp_path):
    report = drifted()
    saved = sheets(report, tmp_path)
    for name, table in report.tables.items():
        header, *rows = saved[name].values
        assert list(header) == table.columns
        for row, expected in zip(rows, table.rows(), strict=True):
            cells = [cell.date() if isinstance(cell, datetime) else cell for cell in row]
            assert cells == [as_saved(cell) for cell in expected]
    summary = saved["summary"]
    formats = {head.value: cell.number_format for head, cell in zip(summary[1], summary[2], strict=True)}
    assert (formats["missing_rate"], formats["row_count"]) == ("0.00%", "#,##0")
    assert summary.freeze_panes == "B2"
    assert {rule.type for each in summary.conditional_formatting for rule in each.rules} == {"colorScale"}
    assert ("Parameters", "analysis.grain", "week") in saved["audit"].values


def test_a_long_table_continues_on_the_next_sheet(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "SHEET_ROWS", 15)
    report = made_report()
    saved = sheets(report, tmp_path)
    parts = [list(saved[name].values) for name in saved.sheetnames if name.startswith("trend")]
    assert [(part[0][0], len(part) - 1) for part in parts] == [
        ("feature", 15),
        ("feature", 15),
        ("feature", 10),
    ]
    assert [row[:3] for part in parts for row in part[1:]] == [
        row[:3] for row in report.tables["trend"].rows()
    ]


def test_data_stays_text_in_a_workbook(tmp_path):
    saved = sheets(full_of_markup(), tmp_path)
    assert {cell.value for cell in saved["summary"]["A"]} >= set(SHOWN_TEXTS)
    cells = [cell for sheet in saved for row in sheet for cell in row]
    assert not any(cell.data_type == "f" or cell.hyperlink for cell in cells)
    assert all(cell.quotePrefix for cell in cells if str(cell.value).startswith("="))


def test_markdown_leads_with_the_verdict(tmp_path):
    lines = text_of(drifted(), tmp_path / "report.md").splitlines()
    assert lines[:3] == [
        "# Drift report: 2 critical alerts",
        "",
        "2 new. Began between 2026-03-21 and 2026-04-01.",
    ]
    assert any(line.startswith("| critical | income | drift | 2026-03-21 | new |") for line in lines)
    assert not any("| ok |" in line for line in lines)


def test_markdown_stays_short_and_says_what_it_left(tmp_path):
    report = made_report(features=[f"x{at}" for at in range(300)], drifted=299)
    text = text_of(report, tmp_path / "report.md")
    assert len(text) < 20_000
    assert "…and 250 more in the table `alerts`." in text


def test_data_stays_text_in_markdown(tmp_path):
    tokens = MarkdownIt().enable("table").parse(text_of(full_of_markup(), tmp_path / "report.md"))
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {parts[0].content for parts in inline if len(parts) == 1} >= set(SHOWN_TEXTS)
    kinds = {token.type for token in tokens} | {part.type for parts in inline for part in parts}
    assert not kinds & {"html_block", "html_inline", "link_open", "image", "em_open"}


UNUSUAL = {
    "no benchmark": (lambda: monitor(current(), None, time="day"), "Not compared"),
    "ten rows": (
        lambda: monitor(current()[:10, "income":"housing"], benchmark()[:, 1:3]),
        "Too few rows to judge",
    ),
    "ten benchmark rows": (
        lambda: monitor(benchmark()[:, 1:3], benchmark()[:10, 1:3]),
        "So small a benchmark",
    ),
    "no rows": (lambda: compared(current().clear(), benchmark()), "critical alert"),
    "no dates": (
        lambda: compared(current().drop("day"), benchmark().drop("day"), time=None),
        "critical alert",
    ),
    "absent": (lambda: compared(current().drop("income", "pd"), benchmark()), "absent"),
    "no labels": (lambda: compared(current().drop("bad"), benchmark()), "cannot see a changed relationship"),
    "unripe": (lambda: compared(current(), benchmark(), maturity_days=60, as_of="2026-04-10"), "old enough"),
    "no bads": (lambda: compared(current().with_columns(bad=False), benchmark()), "all good or all bad"),
    "younger": (
        lambda: compared(current().with_columns(bad=pl.col("pd") > 0.38), benchmark()),
        "not comparable",
    ),
    "healthy": (lambda: compared(book(3, "2026-03-01"), benchmark()), "No alerts"),
    "few tables": (lambda: Report({"alerts": drifted().tables["alerts"]}), "2 critical alerts"),
}


@pytest.mark.parametrize(("make", "words"), UNUSUAL.values(), ids=UNUSUAL)
def test_every_format_says_what_is_unusual(make, words, tmp_path):
    report = make()
    for text in (
        text_of(report, tmp_path / "a.html"),
        text_of(report, tmp_path / "a.md"),
        report._repr_html_(),
    ):
        assert words in text
        assert not re.search(r"\b(None|nan|NaN)\b", text)
    assert export(report, tmp_path / "a.xlsx").read_bytes().startswith(b"PK")


def test_an_acknowledged_fault_is_not_shown_as_health():
    for report, headline in [
        (drifted(), "No open alerts"),
        (monitor(current()[:0, 1:3], benchmark()[:, 1:3]), "No data arrived"),
    ]:
        report.tables["alerts"] = report.tables["alerts"].with_columns(state=pl.lit("acknowledged"))
        assert (report.status, verdict(report).tone, verdict(report).headline) == ("ok", "info", headline)


def test_a_change_that_fills_the_window_is_given_no_start():
    doubled = current().select("day", pl.col("income") * 2)
    said = verdict(monitor(doubled, benchmark().select("day", "income"), time="day"))
    assert said.detail == "1 new. Began on 2026-03-01 or earlier."


def test_a_failed_export_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def fill_the_disk(self, path, data):
        with open(path, "wb") as file:
            file.write(data[:10])
        raise OSError(28, "No space left on device")

    file = tmp_path / "report.md"
    file.write_text("yesterday")
    monkeypatch.setattr("fsspec.implementations.local.LocalFileSystem.pipe_file", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        export(made_report(), file)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["yesterday"]


def test_a_run_writes_its_page_and_prune_removes_it(tmp_path, home):
    file = write_monitor(tmp_path)
    old, new = (run(file, "--json", as_of=day).json for day in ("2026-03-31", "2026-04-01"))
    page = home / "reports" / f"{new['report_id']}.html"
    assert new["html"] == str(page)
    assert 'data-columns="2026-03-31|2026-04-01"' in page.read_text(encoding="utf-8")

    assert driftline("export", "loans", tmp_path / "new folder" / "A.HTML").status == 0
    assert (tmp_path / "new folder" / "A.HTML").read_bytes() == page.read_bytes()
    driftline("export", old["report_id"], tmp_path / "old.html")
    assert "Past nights" not in (tmp_path / "old.html").read_text(encoding="utf-8")

    (tmp_path / "folder.md").mkdir()
    for name, cause in {
        "a.pdf": ".html, .xlsx or .md",
        "folder.md": "folder",
        "loans.toml/a.md": "Cannot write",
    }.items():
        refused = driftline("export", "latest", tmp_path / name)
        assert (refused.status, cause in refused.err) == (2, True)

    driftline("prune", "--older-than", 0)
    assert len(list(page.parent.iterdir())) == 2
    driftline("prune", "--older-than", 0, "--yes")
    assert list(page.parent.iterdir()) == [page]
