"""The session's data and the built-in tools."""

import json
from datetime import date, timedelta

import polars as pl
import pytest
from support.made_report import made_report
from support.model_server import Script, calls, says

from driftline.agent import RiskAgent, Session
from driftline.compute import ComputeBudget
from driftline.flows.monitor_file import load_monitor
from driftline.flows.stages import Run


def loans(zeros, start=date(2026, 1, 1)):
    return pl.DataFrame(
        {
            "late": [0] * zeros + [1] * (1000 - zeros),
            "income": [float(n % 100) or -999.0 for n in range(1000)],
            "home": ["own", "own", "rent", "rent"] * 250,
            "channel": ["web", "branch"] * 500,
            "day": [start + timedelta(n % 28) for n in range(1000)],
            "bad": [int(n % 10 == 0) for n in range(1000)],
            "name": "Jane Roe",
        }
    )


ROLES = {"features": ["late", "income"], "target": "bad", "group_columns": ["channel"], "time_col": "day"}
BOTH = {"dataset_id": "now", "benchmark_id": "then"}


def test_a_declared_target_that_neither_dataset_has_does_not_stop_monitoring(session):
    session.register_dataset("unlabelled", loans(500), features=["late", "income"])
    computed(session, "monitor_data", dataset_id="now", benchmark_id="unlabelled")
    refused = RiskAgent().execute_tool("evaluate_risk", {"dataset_id": "now"}, session=session)
    assert "no target" in refused.error_message


def test_a_report_has_the_descriptions_that_its_benchmark_declares(session):
    summary = computed(session, "monitor_data", **BOTH).tables["summary"]
    assert summary.filter(feature="income")["description"].item() == "Yearly pay"


def test_a_computation_gives_its_report_id_however_little_fits(session):
    result = RiskAgent(max_result_chars=100).execute_tool("monitor_data", BOTH, session=session)
    assert result.data == {"report_id": "report_1"}


@pytest.fixture
def session():
    session = Session()
    metadata = {"income": {"description": "Yearly pay", "unit": "EUR"}, "name": {"description": "Undeclared"}}
    session.register_dataset("then", loans(500), **ROLES, missing_values=[-999], feature_metadata=metadata)
    session.register_dataset("now", loans(200, date(2026, 3, 2)).drop("bad").to_pandas(), **ROLES)
    session.register_report(made_report(), report_id="made")
    return session


def call(session, name, agent=None, **arguments):
    return (agent or RiskAgent()).execute_tool(name, arguments, session=session)


def computed(session, name, **arguments):
    result = call(session, name, **arguments)
    assert result.success, result.error_message
    return session.get_report(result.data["report_id"])


@pytest.mark.parametrize(
    ("dataset_id", "changes"),
    [
        ("then", {}),
        ("a b", {}),
        ("a" * 65, {}),
        ("a", {"features": []}),
        ("a", {"features": ["absent"]}),
        ("a", {"features": ["bad"]}),
        ("a", {"group_columns": ["late"]}),
        ("a", {"description": "x" * 1001}),
        ("a", {"business_context": object()}),
    ],
)
def test_a_bad_registration_is_refused(session, dataset_id, changes):
    with pytest.raises(ValueError):
        session.register_dataset(dataset_id, loans(1), **ROLES | changes)


def test_only_what_was_declared_is_kept(session):
    described = call(session, "describe_dataset", dataset_id="then").data
    assert described["features"] == [
        {"name": "late"},
        {"name": "income", "description": "Yearly pay", "unit": "EUR"},
    ]
    assert "name" not in session.datasets["then"].frame.columns
    assert [entry["rows"] for entry in call(session, "list_datasets").data["datasets"]] == [1000, 1000]
    for undeclared in ({"group_col": "name"}, {"group_col": "late"}, {"features": ["name"]}):
        assert (
            call(session, "profile_data", dataset_id="then", **undeclared).error_code == "INVALID_ARGUMENTS"
        )


def test_reports_are_copies_and_sessions_are_apart(session):
    original = made_report()
    report_id = session.register_report(original)
    original.tables.clear()
    session.get_report(report_id).tables.clear()
    assert session.get_report(report_id).tables["summary"].height == 8
    assert original.id is None
    with pytest.raises(KeyError):
        Session().get_report(report_id)


def test_the_model_is_told_the_sessions_ids_and_may_say_latest(session):
    model = Script(calls(("get_report_context", {"report_id": "latest"})), says("Read."))
    assert RiskAgent(model).run("What drifted?", session=session).report_ids == ("made",)
    system = model.requests[0]["messages"][0]["content"]
    assert ": made." in system and ": then, now." in system


def test_monitor_data(session):
    report = computed(session, "monitor_data", **BOTH, group_col="channel", grain="week")
    summary = report.tables["summary"].rows_by_key("feature", named=True, unique=True)
    assert (report.kind, report.dataset_id, report.benchmark_id) == ("monitor", "now", "then")
    assert summary["late"]["psi"] == pytest.approx(0.4159, abs=1e-4)
    assert (summary["income"]["missing_rate"], summary["income"]["iv"]) == (0.01, None)
    assert {"channel=web", "2026-W10"} <= {
        *report.tables["trend"]["segment"],
        *report.tables["trend"]["period"],
    }


def test_profile_and_risk_need_no_benchmark(session):
    profile = computed(session, "profile_data", dataset_id="then", features=["income"])
    [whole] = profile.tables["trend"].filter(period="all").select("mean", "min", "max", "psi").rows()
    assert whole == (50, 1, 99, None)
    risk = computed(session, "evaluate_risk", dataset_id="then", features=["late"])
    assert risk.tables["summary"].select("iv", "auc").rows() == [(0, 0.5)]


def test_a_stored_report_is_recomputed_by_another_segment_after_a_resume(tmp_path):
    loans(500).write_parquet(tmp_path / "then.parquet")
    loans(200, date(2026, 3, 2)).write_parquet(tmp_path / "now.parquet")
    (tmp_path / "loans.toml").write_text(
        """name = "loans"
        current.source = "now.parquet"
        benchmark.source = "then.parquet"
        columns = { features = ["late", "home", "channel"], time = "day", sensitive = ["channel"] }"""
    )
    report_id = Run(load_monitor(tmp_path / "loans.toml"), date(2026, 3, 30)).execute().id
    (tmp_path / "now.parquet").unlink()
    with Session(record=True) as first:
        assert call(first, "list_reports").data["reports"][0]["report_id"] == report_id
        current, benchmark = call(first, "load_report", report_id="loans").data["datasets"]
    with Session.resume(first.id) as session:
        both = {"dataset_id": current, "benchmark_id": benchmark}
        report = computed(session, "monitor_data", **both, features=["late"], group_col="home")
        assert call(session, "monitor_data", **both, group_col="channel").error_code == "INVALID_ARGUMENTS"
    [psi] = report.tables["trend"].filter(period="all", segment="home=own")["psi"]
    assert psi == pytest.approx(0.4159, abs=1e-4)


def test_a_job_over_the_budget_makes_no_report(session):
    agent = RiskAgent(compute_budget=ComputeBudget(max_current_rows=999))
    assert call(session, "monitor_data", agent, **BOTH).error_code == "COMPUTE_BUDGET_EXCEEDED"
    assert session.report_ids == ("made",)


def test_a_failed_computation_quotes_no_cell(session):
    session.register_dataset("odd", loans(1), features=["late"], target="name")
    session.register_dataset("undated", loans(1), features=["late"], time_col="name")
    for dataset_id in ("odd", "undated"):
        result = call(
            session, "evaluate_risk" if dataset_id == "odd" else "profile_data", dataset_id=dataset_id
        )
        assert result.error_code == "COMPUTATION_FAILED"
        assert "Jane" not in result.error_message


def test_a_table_is_filtered_and_sorted(session):
    filters = {"feature": ["age", "income"], "psi": {"gte": 0.7}, "segment": {"ne": "channel=branch"}}
    query = {"filters": filters, "columns": ["segment"], "sort_by": "psi", "descending": True}
    rows = call(session, "get_report_table", report_id="made", table="trend", **query).data["rows"]
    assert rows == [{"segment": "channel=broker"}] * 2 + [{"segment": "channel=web"}] * 2
    since = {"since": {"lt": "2026-07-01"}, "benchmark_value": None}
    assert (
        call(session, "get_report_table", report_id="made", table="alerts", filters=since).data["total"] == 1
    )


@pytest.mark.parametrize(
    "query",
    [
        {"table": "rows"},
        {"columns": ["^.*$"]},
        {"sort_by": "pis"},
        {"filters": {"value": "high"}},
        {"filters": {"value": {"like": 1}}},
        {"filters": {"since": "May"}},
        {"limit": 0},
        {"report_id": "other"},
    ],
)
def test_a_bad_query_is_explained(session, query):
    result = call(session, "get_report_table", **{"report_id": "made", "table": "alerts"} | query)
    assert result.error_code == "INVALID_ARGUMENTS"


def test_pages_shrink_to_fit_and_lose_no_row(session):
    query, rows, offset = {"report_id": "made", "table": "trend", "limit": 100}, [], 0
    while offset is not None:
        result = call(session, "get_report_table", RiskAgent(max_result_chars=2000), **query, offset=offset)
        rows += result.data["rows"]
        offset = result.data["next_offset"]
        assert len(result.as_message().content) <= 2000
        assert result.data["remaining"] == 40 - len(rows)
    assert rows == made_report().tables["trend"].to_dicts()
    assert (
        call(session, "get_report_table", RiskAgent(max_result_chars=200), **query).error_code
        == "RESULT_TOO_LARGE"
    )


def test_a_digest_keeps_to_its_budget_and_counts_what_it_left_out(session):
    session.register_report(made_report(features=[f"f{n}" for n in range(500)], drifted=40), report_id="wide")
    digest = call(session, "get_report_context", report_id="wide", max_chars=2000).data
    assert len(json.dumps(digest, separators=(",", ":"))) <= 2000
    assert len(digest["alerts"]) + digest["rows_left_out"]["alerts"] == 41
    assert digest["summary"][0]["psi"] > 1.4


def test_search_describe_and_compare(session):
    found = call(session, "search_report_features", report_id="made", query="BUREAU dti").data["features"]
    assert [entry["feature"] for entry in found] == ["dti_12m"]
    assert call(session, "describe_report", report_id="made").data["tables"]["trend"]["rows"] == 40
    units = call(session, "describe_report", report_id="made", table="summary").data["columns"]
    assert units["missing_rate"].startswith("rate")
    session.register_report(made_report(drifted=1), report_id="before")
    changes = call(session, "compare_reports", report_id="made", earlier_id="before").data
    assert changes["features"][0]["feature"] == "age"
    assert {"rule": "missing_rate", "feature": "age", "before": "warning", "after": None} in changes["alerts"]
    assert changes["alerts_changed"] == 3
    assert not call(session, "compare_reports", report_id="latest", earlier_id="before").success
