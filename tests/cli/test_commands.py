import json
import math
import subprocess
import sys
from datetime import date
from pathlib import Path

import polars as pl
import pytest
from support.monitors import AS_OF, driftline, loans, run, write_monitor

from driftline.cli.reference import reference
from driftline.cli.terminal import print_json, print_table, sparkline
from driftline.storage import Store


def test_the_command_reference_is_current():
    page = Path(__file__).parents[2] / "docs" / "commands.md"
    assert page.read_text(encoding="utf-8") == reference(), (
        "python -m driftline.cli.reference > docs/commands.md"
    )


def test_two_files_need_no_monitor_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"band": [0] * 800 + [1] * 100 + [2] * 100}).write_csv("then.csv")
    pl.DataFrame({"band": [0] * 600 + [1] * 200 + [2] * 200}).write_csv("now.csv")
    files = ["run", "--current", "now.csv", "--benchmark", "then.csv", "--no-prefect"]
    assert driftline(*files, "--fail-on", "critical", "--json").json["status"] == "warning"
    assert driftline(*files, "--fail-on", "warning").status == 3
    [row] = driftline("show", "adhoc-now", "--table", "summary", "--json").json
    assert row["psi"] == pytest.approx(-0.2 * math.log(0.75) + 0.2 * math.log(2))


def test_two_files_may_have_worded_outcomes(tmp_path):
    rows = [f"{age},{status}" for age in range(20, 60) for status in ("paid", "paid", "late", "lost")]
    (file := tmp_path / "loans.csv").write_text("\n".join(["age,status", *rows]))
    files = ["run", "--current", file, "--benchmark", file, "--no-prefect", "--target", "status"]
    assert driftline(*files, "--bad-value", "late", "--bad-value", "lost").status == 0
    assert driftline("show", "--table", "labels", "--json").json[0]["bad_rate"] == 0.5


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["run"], "--benchmark"),
        (["run", "--current", "a.csv"], "--benchmark"),
        (["run", "a.toml", "--time", "day"], "not both"),
        (["run", "absent.toml"], "absent.toml"),
        (["run", "loans.csv"], "driftline init loans.csv"),
        (["run", "a.toml", "--as-of", "1/2/2026"], "2026-08-31"),
        (["show", "latest"], "no reports"),
        (["show", "latest", "--table", "sumary"], "Did you mean 'summary'?"),
        (["ack", "loans", "age", "--reason", "known", "--until", "2026-01-01"], "loans"),
        (["init", "absent.csv"], "absent.csv"),
    ],
)
def test_misuse_is_exit_2_and_says_what_to_mend(arguments, named):
    outcome = driftline(*arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert named in outcome.err


@pytest.mark.parametrize(
    ("name", "value"),
    [("DB_URL", "sqlite://"), ("DB_URL", "sqlite:///:memory:"), ("CONFIDENCE", "maybe")],
)
def test_an_unusable_variable_is_exit_2_and_named(monkeypatch, name, value):
    monkeypatch.setenv(f"DRIFTLINE_{name}", value)
    outcome = driftline("reports")
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert f"DRIFTLINE_{name}" in outcome.err


def test_show_gives_the_findings_and_the_figures_behind_them(tmp_path):
    run(write_monitor(tmp_path))
    text = driftline("show", "latest").out
    bads = loans().filter(pl.col("day") >= date(2026, 3, 18))["bad"].sum()
    assert f"loans on {AS_OF}: critical" in text
    assert "1,400 rows against 3,100" in text
    assert f"{bads} bads in 1,400" in text
    report = Store().load("latest")
    assert report.tables["findings"]["title"][0] in text
    assert all(f"{psi:.4f}" in text for psi in report.tables["summary"]["psi"])
    assert driftline("show", report.id[:6], "--json").json["alerts"][0]["feature"] == "income"
    assert report.id in driftline("reports").out


def test_markup_and_escape_codes_in_a_name_do_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    name = "[/red]:smile:\x1b]0;title\x07\x9b2J"
    text = run(write_monitor(tmp_path, data=loans().rename({"income": name}))).out
    text += driftline("show", "--table", "alerts").out
    assert r"[/red]:smile:\x1b]0;title\x07\x9b2J" in text
    assert not {"\x07", "\x9b"} & set(text)
    assert "\x1b]" not in text


def test_init_drafts_a_file_that_runs_and_overwrites_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loans().write_csv("book.csv")
    assert driftline("init", "book.csv").status == 0
    assert run("book.toml").status == 0
    Path("book.toml").write_text("# mine")
    assert driftline("init", "book.csv").status == 2
    assert Path("book.toml").read_text() == "# mine"


def test_prune_only_lists_until_it_is_confirmed(tmp_path):
    file = write_monitor(tmp_path)
    run(file, as_of=date(2026, 3, 1))
    run(file)
    newest = Store().load("latest")
    assert "Would remove reports: 1" in driftline("prune", "--older-than", 0).out
    assert len(Store().reports()) == 2
    assert "Removed reports: 1" in driftline("prune", "--older-than", 0, "--yes").out
    assert [Store().load(entry.report_id) for entry in Store().reports()] == [newest]
    assert run(file, "--json").json["report_id"] == newest.id


def test_quick_commands_load_no_heavy_library():
    script = """
import contextlib, sys
from driftline.cli import main
for arguments in (["--help"], ["reports"]):
    with contextlib.suppress(SystemExit):
        main(arguments)
sys.exit(str({"prefect", "dask", "distributed", "polars", "numpy", "pyarrow", "openai"} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == "set()\n"


def test_json_is_strict(capsys):
    print_json([{"psi": math.nan, "max": (math.inf,), "day": AS_OF}])
    assert json.loads(capsys.readouterr().out) == [{"psi": None, "max": [None], "day": "2026-04-01"}]


def test_a_table_wider_than_the_terminal_cuts_no_number(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "20")
    print_table([{f"column_{index}": 1_234_567 for index in range(9)} | {"share": 0.125}], rates=["share"])
    text = capsys.readouterr().out
    assert (text.count("1,234,567"), text.count("12.5%")) == (9, 1)


def test_a_sparkline_keeps_noise_flat_and_gaps_visible():
    assert sparkline([0.001, 0.003, None, 0.25], least_top=0.25) == "▁▁·█"
    assert sparkline([0, 0]) == "▁▁"
