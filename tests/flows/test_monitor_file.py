import re
import tomllib
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
from support.monitors import AS_OF, write_monitor

from driftline.compute import ComputeBudget, InputError
from driftline.compute.settings import Analysis, Columns, FeatureSettings, Window
from driftline.flows import Monitor, load_monitor
from driftline.storage.sources import Source

MANUAL = (Path(__file__).parents[2] / "docs" / "monitor-file.md").read_text(encoding="utf-8")


def edited(folder, old, new):
    file = write_monitor(folder)
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1), encoding="utf-8")
    return file


def test_the_manuals_examples_load_and_it_names_every_key():
    for example in re.findall(r"```toml\n(.*?)```", MANUAL, re.S):
        assert load_monitor(tomllib.loads(example)).name == "loans"
    for section in (Monitor, Source, Columns, FeatureSettings, Analysis, ComputeBudget):
        keys = getattr(section, "model_fields", None) or section.__dataclass_fields__
        assert [key for key in keys if not re.search(rf"`\[?{key}\b", MANUAL)] == []


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("[columns]", "[colums]", "unknown key 'colums'. Did you mean 'columns'?"),
        ("last_days", "lastdays", "current: unknown key 'lastdays'. Did you mean 'last_days'?"),
        ('target = "bad"', "[budget]\nmax_feature = 3", "Did you mean 'max_features'?"),
        ('target = "bad"', "[budget]\nmax_bins = 0", "max_bins must be a positive integer"),
        ('target = "bad"', "[budget]\nmax_bins = true", "max_bins must be a positive integer"),
        ('target = "bad"', '[schedule]\ncorn = "0 2 * * *"', "Did you mean 'cron'?"),
        ('target = "bad"', "[features.age]\ncut = [1]", "features.age: unknown key 'cut'"),
        ('time = "day"', "", "current.last_days needs columns.time"),
        ('"loans"', '"latest"', "choose another name"),
        ('"loans"', '"a\\nb"', "name: give one line"),
        ('"loans.parquet"', '"C:\\Users\\loans.csv"', "'single quotes'"),
        ("= 14", "= ", "line 6"),
        ('"loans"', '"loans 👩\u200d💻"', "name: take out U+200D (zero width joiner)"),
        ("last_days =", "last_days\u00a0=", "U+00A0 (no-break space)"),
        ('"loans"', "“loans”", "U+201C (left double quotation mark)"),
        ('target = "bad"', "[features.dochód]", 'in "quotes"'),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, old, new, expected):
    with pytest.raises(InputError) as refusal:
        load_monitor(edited(tmp_path, old, new))
    assert "loans.toml" in str(refusal.value)
    assert expected in str(refusal.value)


def test_a_file_saved_on_windows_means_the_same(tmp_path):
    file = write_monitor(tmp_path, 'exclude = ["województwo"]')
    plain, text = load_monitor(file), file.read_text(encoding="utf-8")
    file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_monitor(file) == plain
    file.write_text(text, encoding="utf-16")
    with pytest.raises(InputError, match="not UTF-8"):
        load_monitor(file)


def test_the_budget_is_the_batch_one_with_the_files_overrides(tmp_path):
    limits = load_monitor(write_monitor(tmp_path, "[budget]\nmax_bins = 7")).limits
    assert (limits.max_bins, limits.max_features) == (7, 5_000)


def test_outcomes_get_an_earlier_window_of_the_same_length(tmp_path):
    assert load_monitor(write_monitor(tmp_path)).job(AS_OF).outcome_window is None
    job = load_monitor(write_monitor(tmp_path, "maturity_days = 30")).job(AS_OF)
    assert job.window == Window(start=date(2026, 3, 18), end=date(2026, 3, 31))
    assert job.outcome_window == Window(start=date(2026, 2, 16), end=date(2026, 3, 1))


@pytest.mark.parametrize(
    ("moment", "expected"),
    [("2026-03-28 22:30", "2026-03-28"), ("2026-03-29 22:30", "2026-03-30")],  # the clocks change between
)
def test_the_runs_date_is_that_of_the_monitors_zone(tmp_path, moment, expected):
    monitor = load_monitor(write_monitor(tmp_path, 'timezone = "Europe/Warsaw"'))
    assert str(monitor.run_date(datetime.fromisoformat(moment).replace(tzinfo=UTC))) == expected


def test_only_the_benchmark_and_the_model_version_decide_the_series(tmp_path):
    series = load_monitor(write_monitor(tmp_path)).series
    (tmp_path / "moved").mkdir()
    assert load_monitor(edited(tmp_path / "moved", "= 14", "= 28")).series == series
    assert load_monitor(edited(tmp_path, "01-31", "01-30")).series != series
    assert load_monitor(write_monitor(tmp_path, top="model_version = 2")).series != series
