from datetime import date, timedelta

import polars as pl
import pytest
from support.endpoints import webhook_server
from support.model_server import KEY, ModelServer, fails
from support.monitors import AS_OF, ROWS_A_DAY, SHIFTED_SINCE, driftline, loans, run, write_monitor
from support.postgres import free_port
from support.processes import background, command

from driftline.flows import load_monitor
from driftline.flows.stages import STAGES, Run
from driftline.storage import Store

YESTERDAY = AS_OF - timedelta(1)
NOTIFY = '[notify]\nwebhook_url_env = "HOOK"'


@pytest.fixture
def hook(monkeypatch):
    with webhook_server() as server:
        monkeypatch.setenv("HOOK", server.url)
        yield server


def alerts(report):
    return report.tables["alerts"].select("feature", "state").rows()


def test_a_run_stores_its_report_with_where_it_came_from(tmp_path):
    outcome = run(write_monitor(tmp_path, top='model_version = "v3"'), "--json").json
    report = Store().load(outcome["report_id"])
    assert (outcome["status"], report.monitor, report.as_of) == ("critical", "loans", AS_OF)
    assert report.tables["alerts"].select("feature", "since").rows() == [("income", SHIFTED_SINCE)]
    assert report.metadata["model_version"] == "v3"
    assert report.metadata["snapshots"]["current"]["rows"] == 14 * ROWS_A_DAY
    assert report.metadata["snapshots"]["benchmark"]["id"] == report.benchmark_id


def test_a_repeat_is_the_same_report_and_changed_data_supersedes_it(tmp_path):
    first = run(write_monitor(tmp_path), "--json").json
    again = run(write_monitor(tmp_path, '[schedule]\ncron = "0 3 * * *"'), "--json").json
    assert (again["report_id"], again["repeated"]) == (first["report_id"], True)
    changed = run(write_monitor(tmp_path, data=loans(seed=1)), "--json").json
    listed = [(entry["report_id"], entry["superseded"]) for entry in driftline("reports", "--json").json]
    assert listed == [(changed["report_id"], False), (first["report_id"], True)]


@pytest.mark.parametrize("crash_before", STAGES[1:])
def test_the_next_run_finishes_what_a_crash_left(tmp_path, hook, crash_before):
    def perform(crashing, stage):
        if stage == crash_before:
            raise KeyboardInterrupt
        crashing.perform(stage)

    file = write_monitor(tmp_path, NOTIFY)
    with pytest.raises(KeyboardInterrupt):
        Run(load_monitor(file), AS_OF).execute(perform)
    assert [run(file).status, run(file).status] == [0, 0]
    assert len(Store().reports()) == len(hook.received) == 1


def test_the_model_is_asked_once_and_its_failure_loses_nothing(tmp_path, monkeypatch):
    file = write_monitor(tmp_path)
    with ModelServer(fails(400), forever=True) as model:
        for name, value in {
            "DRIFTLINE_MODEL": "m",
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": KEY,
        }.items():
            monkeypatch.setenv(name, value)
        assert [run(file).status, run(file).status] == [0, 0]
        assert len(model.requests) == 1
    assert set(Store().load("latest").tables["findings"]["author"]) == {"rules"}
    assert driftline("show").out.count(Store().load("latest").metadata["narration"]["reason"]) == 1


def test_an_alert_goes_on_until_a_new_model_version_rebaselines_it(tmp_path):
    file = write_monitor(tmp_path)
    first = run(file, "--json", as_of=YESTERDAY).json
    run(file)
    report = Store().load("latest")
    assert report.metadata["previous_report_id"] == first["report_id"]
    assert alerts(report) in ([("income", "ongoing")], [("income", "worse")])

    run(write_monitor(tmp_path, top='model_version = "2"'))
    report = Store().load("latest")
    assert alerts(report) == [("income", "new")]
    assert [ended["feature"] for ended in report.metadata["rebaselined"]] == ["income"]
    assert report.metadata["cleared"] == []


def test_an_acknowledged_alert_leaves_the_status_of_a_rerun(tmp_path):
    file = write_monitor(tmp_path)
    assert run(file, "--fail-on", "warning").status == 3
    accepted = driftline("ack", file, "income", "--reason", "a pay rise", "--until", AS_OF, "--who", "risk")
    assert accepted.status == 0, accepted.err
    assert run(file, "--fail-on", "warning").status == 0
    assert alerts(Store().load("latest")) == [("income", "acknowledged")]


def test_a_mistyped_year_does_not_hide_later_runs(tmp_path):
    file = write_monitor(tmp_path)
    mistake = run(file, "--json", as_of=date(2206, 4, 1)).json["report_id"]
    assert Store().resolve("loans") == mistake
    real = run(file, "--json").json["report_id"]
    assert Store().resolve("loans") == real
    assert driftline("ack", "loans", "income", "--reason", "known", "--until", AS_OF).status == 0


def test_a_backfill_resumes_and_tells_nobody_until_the_next_run(tmp_path, hook):
    file = write_monitor(tmp_path, NOTIFY)

    def backfill(last):
        return driftline("backfill", file, "--from", "2026-03-29", "--to", last, "--no-prefect", "--json")

    backfill("2026-03-30")
    assert [(night["as_of"], night["repeated"]) for night in backfill("2026-03-31").json] == [
        ("2026-03-29", True),
        ("2026-03-30", True),
        ("2026-03-31", False),
    ]
    assert len({Store().load(entry.report_id).benchmark_id for entry in Store().reports()}) == 1
    assert hook.received == []
    assert backfill("2026-03-28").status == backfill(date.today() + timedelta(2)).status == 2
    run(file)
    assert len(hook.received) == 1


def test_a_failed_run_is_announced_even_when_the_store_is_what_failed(tmp_path, hook, monkeypatch):
    file = write_monitor(tmp_path, NOTIFY)
    monkeypatch.setenv("DRIFTLINE_DB_URL", "no-such-database://")
    assert run(file).status == 2
    monkeypatch.delenv("DRIFTLINE_DB_URL")
    (tmp_path / "loans.parquet").unlink()
    assert run(file).status == 2
    assert len(hook.received) == 2
    assert "loans.parquet" in str(hook.received[1])


@pytest.mark.parametrize(
    ("more", "change", "named"),
    [
        ('features = ["age", "incme"]', {}, "incme"),
        ('[features.incme]\nsource = "payroll"', {}, "no column 'incme'. Did you mean 'income'?"),
        ("[alerts.features.agee]\npsi_warning = 0.2", {}, "no column 'agee'. Did you mean 'age'?"),
        ("", {"bad": pl.int_range(pl.len()) % 3}, "bad"),
        ("", {"day": pl.col("day") + timedelta(45)}, "benchmark"),
        ("[budget]\nmax_features = 1", {}, "max_features"),
        ("[budget]\nmax_current_rows = 1000", {}, "1,400"),
    ],
)
def test_bad_input_is_one_message_and_stores_nothing(tmp_path, more, change, named):
    outcome = run(write_monitor(tmp_path, more, data=loans().with_columns(**change)), "--json")
    assert (outcome.status, outcome.out) == (2, "")
    assert named in outcome.err.splitlines()[-1]
    assert "Traceback" not in outcome.err
    assert Store().reports() == []


def test_a_column_that_is_not_monitored_may_keep_its_settings(tmp_path):
    file = write_monitor(tmp_path, 'features = ["age"]\n[features.income]\nsource = "payroll"')
    assert run(file, "--json").json["status"] == "ok"


def test_a_run_that_fails_before_its_first_stage_is_announced(tmp_path, hook):
    assert run(write_monitor(tmp_path, f'scor = "pd"\n{NOTIFY}'), as_of=YESTERDAY).status == 2
    absent = f"http://127.0.0.1:{free_port()}/api"
    variables = {"PREFECT_API_URL": absent, "PREFECT_HOME": str(tmp_path), "PREFECT_CLIENT_MAX_RETRIES": "0"}
    arguments = command("driftline", "run", write_monitor(tmp_path, NOTIFY), "--as-of", AS_OF)
    with background(arguments, tmp_path / "log", **variables) as process:
        assert process.wait(120) == 1
    typo, no_server = (message["body"] for message in hook.received)
    assert "'scor'" in typo
    assert absent in no_server


def test_listed_features_over_the_budget_are_refused_before_any_data_is_read(tmp_path):
    file = write_monitor(tmp_path, 'features = ["age", "income"]\n[budget]\nmax_features = 1')
    (tmp_path / "loans.parquet").unlink()
    assert "max_features" in run(file).err


def test_no_rows_in_the_window_is_a_critical_report(tmp_path):
    assert run(write_monitor(tmp_path), "--json", as_of=date(2026, 9, 1)).json["status"] == "critical"
