"""Files that spell the same values differently show no drift, and different values stay different."""

import numpy as np
import polars as pl
import pytest
from support.inputs import rows_of, take

from driftline.compute.job import run_job
from driftline.storage.ingest.parts import Parts

TENTHS = np.random.default_rng(0).choice([0, 7, 70, 125, 145, 290, 1100], 400)
RATES = {
    "signed.csv": [f"{n / 10}%" for n in TENTHS],
    "signed.parquet": [f"{n / 10:.2f} %" for n in TENTHS],
    "points.csv": TENTHS / 10,
    "fractions.xlsx": TENTHS / 1000,
    "fractions.parquet": (TENTHS / 1000).astype(np.float32),
}


def saved(folder, name, values):
    frame = pl.DataFrame({"x": values})
    ending = name.rpartition(".")[2]
    getattr(frame, "write_excel" if ending == "xlsx" else f"write_{ending}")(folder / name)
    return folder / name


def compared(current, benchmark, **columns):
    pair = take(current, benchmark, features=["x"], **columns)
    return pair, run_job(pair.current.sample(), pair.benchmark.sample(), pair.job).tables


@pytest.mark.parametrize(
    ("current", "benchmark", "highest"),
    [
        ("signed.csv", "points.csv", 110),
        ("points.csv", "signed.csv", 110),
        ("signed.csv", "fractions.xlsx", 1.1),
        ("signed.parquet", "fractions.xlsx", 1.1),
        ("fractions.xlsx", "signed.csv", 110),
        ("fractions.parquet", "signed.parquet", 110),
    ],
)
def test_percentages_are_read_on_the_benchmark_s_scale(tmp_path, current, benchmark, highest):
    pair, tables = compared(*(saved(tmp_path, name, RATES[name]) for name in (current, benchmark)))
    assert tables["summary"]["psi"].to_list() == [0]
    assert tables["trend"]["max"].max() == highest
    assert bool(pair.notes) == ("fractions" in current + benchmark)


def test_a_change_of_scale_with_no_percent_sign_is_drift(tmp_path):
    _, tables = compared(*(saved(tmp_path, name, RATES[name]) for name in ("fractions.xlsx", "points.csv")))
    assert tables["summary"]["psi"][0] > 1


def test_rescaling_spares_codes_and_words_and_is_done_once(tmp_path, monkeypatch):
    current = saved(tmp_path, "new.csv", ["0.07", "-999", "refused", "12.5%"])
    benchmark = saved(tmp_path, "old.csv", ["7%", "-999", "12.5%"])
    first = take(current, benchmark, missing_values=[-999])
    assert rows_of(first.current)["x"].to_list() == ["7", "-999", "refused", "12.5%"]
    monkeypatch.setattr(Parts, "read", None)
    assert take(current, benchmark, missing_values=[-999]) == first


@pytest.mark.parametrize("declared", [[], ["x"]])
def test_versions_stay_apart(tmp_path, declared):
    current = saved(tmp_path, "new.csv", ["1.10"] * 60)
    _, tables = compared(
        current, saved(tmp_path, "old.csv", ["1.1", "1.2", "1.10"] * 20), categorical=declared
    )
    filled = tables["bins"].filter(pl.col("row_count") > 0, period="all")
    assert filled.filter(sample="current")["label"].to_list() == ["1.10"]
    assert set(filled.filter(sample="benchmark")["label"]) == {"1.1", "1.2", "1.10"}


@pytest.mark.parametrize(("text", "typed"), [(["2.50", "3.00"], [2.5, 3.0]), (["1", "0"], [True, False])])
def test_categories_agree_between_text_and_types(tmp_path, text, typed):
    files = saved(tmp_path, "a.csv", text * 30), saved(tmp_path, "b.parquet", typed * 30)
    for order in (files, files[::-1]):
        assert compared(*order, categorical=["x"])[1]["summary"]["psi"].to_list() == [0]
