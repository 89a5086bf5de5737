import tomllib
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from support.inputs import day, loans
from support.monitors import driftline, run

from driftline.compute.errors import InputError
from driftline.flows.draft import draft_monitor
from driftline.flows.monitor_file import load_monitor
from driftline.storage.snapshots import Snapshots

BOOK = loans()


def drafted(frame, tmp_path, name="loans.csv", **writing):
    """The draft's text and settings, and the snapshots that it leads to."""
    frame.write_csv(tmp_path / name, **writing)
    file = tmp_path / "monitors" / "draft.toml"
    file.parent.mkdir()
    text = draft_monitor(tmp_path / name, file)
    file.write_text(text, encoding="utf-8")
    monitor = load_monitor(file)
    sources = (each.resolved(monitor.folder) for each in (monitor.current, monitor.benchmark))
    return text, tomllib.loads(text), Snapshots().take(*sources, monitor.job(date(2026, 6, 1)))


def test_a_draft_finds_the_roles_and_marks_them_as_guesses(tmp_path):
    random = np.random.default_rng(0)
    book = BOOK.with_columns(
        pl.Series("pd", random.random(300)),
        pl.Series("channel", random.choice(["web", "branch"], 300)),
        age=pl.when(pl.col("loan_id") % 10 == 0).then(-999).otherwise("age"),
    ).select(pl.col("applied").dt.offset_by("-30y").alias("birth_date"), pl.all())
    text, keys, pair = drafted(book, tmp_path)
    assert keys["columns"] == {
        "time": "applied",
        "target": "bad",
        "score": "pd",
        "segments": ["channel"],
        "missing_values": {"age": [-999]},
    }
    assert (keys["current"], keys["benchmark"]["end"]) == (
        {"source": "../loans.csv", "start": day(30)},
        day(29),
    )
    for line in text.splitlines():
        assert "GUESS" in line or not line.startswith((*keys["columns"], "start", "end"))
    assert (pair.current.rows, pair.benchmark.rows) == (150, 150)
    assert pair.job.columns.features == ["age", "income", "city", "pd"]


def test_doubtful_dates_get_a_marked_format(tmp_path):
    text, _, pair = drafted(BOOK[:50], tmp_path, date_format="%m/%d/%Y")
    assert 'date_format = "%m/%d/%Y"  # GUESS' in text
    assert (pair.current.rows, pair.benchmark.rows) == (25, 25)


def test_a_file_without_dates_meets_itself(tmp_path):
    book = BOOK.select(
        "age", outcome=pl.when(pl.col("bad") == 1).then(pl.lit("Bad")).otherwise(pl.lit("Good"))
    )
    _, keys, pair = drafted(book, tmp_path)
    assert keys["columns"] == {"target": "outcome", "bad_value": "Bad"}
    assert pair.current.rows == pair.benchmark.rows == 300


def test_a_file_in_another_tree_keeps_its_full_path(tmp_path):
    BOOK.write_csv(data := tmp_path / "loans.csv")
    keys = tomllib.loads(draft_monitor(data, Path("/monitors/loans.toml")))
    assert keys["current"]["source"] == str(data)


def test_names_stay_text(tmp_path):
    name = 'when"\n[budget]\x1b\x7f 日'
    text, keys, _ = drafted(BOOK.rename({"applied": name}), tmp_path, 'a "b" #1.csv')
    assert (keys["name"], keys["columns"]["time"]) == ("a-b-1", name)
    assert "\x1b" not in text


def test_an_empty_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="has no rows"):
        drafted(BOOK.clear(), tmp_path)


@pytest.mark.parametrize(("key", "value"), [("encoding", "cp1252"), ("decimal", ","), ("sheet", "2")])
def test_init_asks_for_what_a_file_does_not_show_and_keeps_the_answer(tmp_path, key, value):
    data, file = tmp_path / ("loans.xlsx" if key == "sheet" else "loans.csv"), tmp_path / "loans.toml"
    if key == "sheet":
        with xlsxwriter.Workbook(data) as book:
            BOOK.write_excel(book, "Old")
            BOOK.write_excel(book, "New")
    else:
        text = BOOK.with_columns(income=pl.format("{}.250", "age")).write_csv(separator=";")
        data.write_text(
            text if key == "decimal" else BOOK.write_csv(), "utf-8" if key == "decimal" else value
        )
    refused = driftline("init", data, "--out", file)
    assert (refused.status, f"--{key}" in refused.err, file.exists()) == (2, True, False)
    assert driftline("init", data, "--out", file, f"--{key}", value).status == 0
    assert run(file).status == 0
