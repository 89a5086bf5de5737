"""Public files, as published, through a whole run. The expected values were counted from them directly."""

from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from driftline.flows.draft import draft_monitor
from driftline.flows.monitor_file import load_monitor
from driftline.flows.stages import Run


def run(current, benchmark, **columns):
    sections = {
        name: given | {"source": str(given["source"])} if isinstance(given, dict) else {"source": str(given)}
        for name, given in (("current", current), ("benchmark", benchmark))
    }
    return (
        Run(load_monitor({"name": "public", "columns": columns, **sections}), date(2026, 1, 1))
        .execute()
        .tables
    )


def whole(table, **cells):
    return table.filter(period="all", segment="all", **cells)


def missing(tables, feature):
    """In both samples."""
    return whole(tables["bins"], feature=feature, kind="missing")["row_count"].sum()


def summary(tables, feature):
    return tables["summary"].row(by_predicate=pl.col("feature") == feature, named=True)


def test_lending_club(public_data):
    file = public_data / "lending_club_2018.csv.gz"
    current, benchmark = (
        {"source": file, "start": date(2018, 7, 1)},
        {"source": file, "end": date(2018, 6, 30)},
    )
    tables = run(
        current, benchmark, time="issue_d", target="loan_status", features=["grade", "term", "dti_joint"]
    )
    counts = whole(tables["bins"], feature="grade").group_by("sample").agg(pl.sum("row_count", "bad"))
    assert sorted(counts.rows()) == [("benchmark", 22_862, 6_220), ("current", 8_904, 1_862)]
    assert summary(tables, "grade")["psi"] == pytest.approx(0.0138, abs=5e-5)
    assert summary(tables, "term")["psi"] == pytest.approx(0.0004, abs=5e-5)
    assert summary(tables, "dti_joint")["kind"] == "numeric"
    assert missing(tables, "dti_joint") == 27_567
    assert not [rule for rule in tables["alerts"]["rule"] if "absent" in rule]


def test_air_quality(public_data):
    file = public_data / "AirQualityUCI.csv"
    tables = run(file, file, time="Date", missing_values=[-200], features=["CO(GT)", "NMHC(GT)"])
    assert summary(tables, "CO(GT)")["kind"] == "numeric"
    assert whole(tables["trend"], feature="CO(GT)")["row_count"].item() == 9_357
    assert missing(tables, "CO(GT)") == 2 * 1_683
    readings = tables["daily"].filter(pl.col("missing_rate") < 1, feature="NMHC(GT)")["day"]
    assert (readings.min(), readings.max()) == (date(2004, 3, 10), date(2004, 5, 1))


def test_bike_hire_with_either_kind_of_date(public_data):
    iso, american = (
        run(
            {"source": file, "start": date(2012, 1, 1)},
            {"source": file, "end": date(2011, 12, 31)},
            time="dteday",
        )
        for file in (public_data / "bike_hour.csv", public_data / "bike_hour_us_dates.csv")
    )
    assert {"temp", "hum", "cnt"} <= set(iso["summary"]["feature"])
    assert not {"instant", "yr", "mnth"} & set(iso["summary"]["feature"])
    for name in iso:
        assert_frame_equal(iso[name], american[name])


def test_quoted_and_padded_numbers(public_data):
    tables = run(public_data / "HMEQPERF_4_Q4.csv", public_data / "hmeq.csv", target="BAD")
    assert set(tables["summary"].filter(pl.col("kind") != "numeric")["feature"]) == {"REASON", "JOB"}
    assert tables["summary"]["unreadable"].sum() == 0
    loan = (
        pl.read_csv(public_data / "HMEQPERF_4_Q4.csv", infer_schema=False)["LOAN"]
        .str.strip_chars()
        .cast(float)
    )
    assert whole(tables["trend"], feature="LOAN")["mean"].item() == pytest.approx(loan.mean())


def test_none_is_a_category_and_a_draft_runs_as_it_is(public_data, tmp_path):
    file = tmp_path / "german.toml"
    file.write_text(draft_monitor(public_data / "germancredit.csv", file), encoding="utf-8")
    tables = Run(load_monitor(file), date(2026, 1, 1)).execute().tables
    bins = whole(tables["bins"], feature="other_installment_plans", sample="current")
    assert bins.filter(label="none")["row_count"].item() == 814
    assert missing(tables, "other_installment_plans") == 0
    assert whole(tables["labels"])["bad"].item() == 300
