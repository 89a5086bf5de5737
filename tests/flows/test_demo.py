import shutil
from datetime import date, timedelta
from pathlib import Path

from support.monitors import driftline, run

from driftline.flows.demo import BUREAU_FIELDS, FAULTS
from driftline.storage import Store

AS_OF = date(2026, 10, 1)
PLANTED = {
    "age": "channel_mix",
    "loan_amount": "broker_amounts",
    "employment": "new_category",
    "monthly_income": "income_units",
    **dict.fromkeys(BUREAU_FIELDS, "bureau_outage"),
}


def test_the_demo_and_the_example_monitor_find_what_was_planted(tmp_path, monkeypatch):
    monkeypatch.setenv("DRIFTLINE_HOME", str(tmp_path / ".driftline"))
    assert driftline("demo", "--as-of", AS_OF, "--no-prefect", "--json").json["status"] == "critical"
    tables = Store().load("demo").tables
    alerts = [alert for alert in tables["alerts"].to_dicts() if alert["feature"] != "channel"]
    assert {alert["feature"] for alert in alerts} == set(PLANTED)
    for alert in alerts:
        began = AS_OF - timedelta(FAULTS[PLANTED[alert["feature"]]])
        assert abs((alert["since"] - began).days) <= 2, alert
    causes = set(tables["causes"].select("feature", "cause").rows())
    assert {("age", "mix"), ("loan_amount", "segment"), ("bureau_score", "source")} <= causes

    (tmp_path / "deployments").mkdir()
    example = shutil.copy(Path(__file__).parents[2] / "deployments" / "loans.toml", tmp_path / "deployments")
    assert run(example, "--json", as_of=AS_OF).json["status"] == "critical"
    tables = Store().load("loans").tables
    assert "monthly_income" in tables["alerts"]["feature"]
    [whole] = tables["performance"].filter(period="all", segment="all").to_dicts()
    assert whole["observed"] > 15_000
    assert 0.65 < whole["auc"] < 0.8
    assert 0.85 < tables["labels"].filter(period="all", segment="all")["approval_rate"].item() < 0.95
