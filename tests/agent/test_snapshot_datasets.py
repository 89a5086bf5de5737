"""Computing on the snapshots of a stored report."""

from datetime import date

import polars as pl
import pytest
from support.monitors import loans, run, write_monitor

from driftline.agent import RiskAgent, Session


def loaded(folder, more=""):
    run(write_monitor(folder, more))
    session = Session()
    return session, session.load_report("latest")


def computed(session, tool, **arguments):
    result = RiskAgent().execute_tool(tool, arguments, session=session)
    assert result.success, result.error_message
    return session.get_report(result.data["report_id"])


@pytest.mark.parametrize("more", ["", "maturity_days = 20"])
def test_the_benchmark_is_not_cut_to_the_current_window(tmp_path, more):
    session, report_id = loaded(tmp_path, more)
    report = computed(session, "evaluate_risk", dataset_id=f"{report_id}_benchmark")
    january = loans().filter(pl.col("day") < date(2026, 2, 1))
    whole = report.tables["labels"].filter(period="all", segment="all")
    assert whole.select("row_count", "bad").row(0) == (january.height, january["bad"].sum())


def test_a_sensitive_feature_may_have_points(tmp_path):
    scorecard = 'sensitive = ["age"]\n[features.age]\ncuts = [30, 50]\npoints = [5, 10, 20]'
    session, report_id = loaded(tmp_path, scorecard)
    assert RiskAgent().execute_tool("describe_report", {"report_id": report_id}, session=session).success
    assert computed(session, "profile_data", dataset_id=f"{report_id}_current").tables["summary"].height == 2


def test_a_feature_whose_missing_values_are_withheld_is_not_computed_without_them(tmp_path):
    session, report_id = loaded(tmp_path, 'sensitive = ["age"]\nmissing_values = { age = [18, 19] }')
    report = computed(session, "profile_data", dataset_id=f"{report_id}_current")
    assert report.tables["summary"]["feature"].to_list() == ["income"]
