"""The flow on a real Prefect server, which one `driftline serve` starts for all these tests."""

import os
import subprocess
from datetime import UTC, date, datetime
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest
from support.endpoints import webhook_server
from support.monitors import AS_OF, driftline, write_monitor
from support.postgres import free_port, programs, running_postgres
from support.processes import QUIET, alive, background, command, dask_cluster, family, wait_for

from driftline.compute import InputError
from driftline.flows import RunFailed, flow, run_monitor
from driftline.flows.stages import STAGES, Run
from driftline.storage import Store

pytestmark = pytest.mark.xdist_group("served")

PASSWORD = "planted-Pa55word"


class Api(httpx.Client):
    def find(self, kind, **filters):
        return self.post(f"/{kind}/filter", json=filters).raise_for_status().json()

    def runs_of(self, deployment, *states):
        return self.find(
            "flow_runs",
            deployments={"name": {"any_": [deployment]}},
            flow_runs={"state": {"type": {"any_": states}}},
        )


def named_monitor(folder, name, more=""):
    (folder / name).mkdir()
    file = write_monitor(folder / name, more)
    file.write_text(file.read_text().replace('"loans"', f'"{name}"'))
    return file


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """`driftline serve` with PostgreSQL, a Dask cluster and a webhook."""
    if not programs():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "PostgreSQL's server is not installed"
        )
    folder, port = tmp_path_factory.mktemp("site"), free_port()
    with running_postgres() as postgres, dask_cluster(folder) as (address, _, _), webhook_server() as hook:
        variables = {
            "DRIFTLINE_HOME": str(folder / "home"),
            "DRIFTLINE_DB_URL": postgres.new_database().replace("@", f":{PASSWORD}@"),
            "DRIFTLINE_DASK_ADDRESS": address,
            "PREFECT_RUNNER_POLL_FREQUENCY": "1",
            "PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS": "1",
            "HOOK": hook.url,
        }
        files = [
            named_monitor(folder, "scheduled", '[schedule]\ncron = "* * * * * */10"'),  # seconds come last
            named_monitor(folder, "killed", '[notify]\nwebhook_url_env = "HOOK"'),
        ]
        log, url = folder / "serve.log", f"http://127.0.0.1:{port}/api"
        with background(command("driftline", "serve", *files, "--port", port), log, **variables) as serve:
            wait_for(lambda: "Prefect's UI" in log.read_text() or serve.poll() is not None)
            assert serve.poll() is None, log.read_text()
            with Api(base_url=url, timeout=60, trust_env=False) as api:
                yield SimpleNamespace(
                    folder=folder, variables=variables, serve=serve, api=api, url=url, hook=hook
                )


@pytest.fixture
def connected(site):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with temporary_settings({PREFECT_API_URL: site.url}):
        yield site.api


def last_flow_run(api, file):
    [found] = [run for run in api.find("flow_runs") if run["parameters"].get("monitor") == str(file)]
    return found, {"flow_runs": {"id": {"any_": [found["id"]]}}}


def test_a_schedule_fires_and_separate_workers_compute_its_report_into_postgresql(site):
    from distributed import Client

    deployment = site.api.get("/deployments/name/run-monitor/scheduled").json()
    fired = wait_for(lambda: site.api.runs_of("scheduled", "RUNNING", "COMPLETED", "FAILED"))[0]
    site.api.post(f"/deployments/{deployment['id']}/pause_deployment")
    ended = wait_for(lambda: site.api.runs_of("scheduled", "COMPLETED", "FAILED", "CRASHED"))[0]
    assert (ended["state_type"], fired["auto_scheduled"]) == ("COMPLETED", True), ended["state"]["message"]
    assert deployment["global_concurrency_limit"]["limit"] == 1
    assert deployment["schedules"][0]["schedule"]["timezone"] == "UTC"
    with Store(site.variables["DRIFTLINE_DB_URL"]) as store:
        assert store.load("scheduled").as_of == datetime.fromisoformat(ended["expected_start_time"]).date()
    with Client(site.variables["DRIFTLINE_DASK_ADDRESS"], set_as_default=False) as client:
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0


def test_each_stage_is_a_task_and_the_findings_are_an_artifact(connected, tmp_path):
    file = write_monitor(tmp_path)
    report = Store().load(run_monitor(file, AS_OF))
    _, of_this_run = last_flow_run(connected, file)
    done = {"state": {"type": {"any_": ["COMPLETED"]}}}

    def tasks():
        found = connected.find("task_runs", task_runs=done, sort="EXPECTED_START_TIME_ASC", **of_this_run)
        return len(found) == len(STAGES) and [task["name"].partition("-")[0] for task in found]

    assert wait_for(tasks) == list(STAGES)
    [artifact] = connected.find("artifacts", **of_this_run)
    assert report.id in artifact["data"]
    assert "income" in artifact["data"]


def test_the_lending_club_figures_reach_a_new_process(connected, public_data):
    source = str(public_data / "lending_club_2018.csv.gz")
    run_monitor(
        {
            "name": "club",
            "current": {"source": source, "start": "2018-07-01"},
            "benchmark": {"source": source, "end": "2018-06-30"},
            "columns": {"time": "issue_d", "target": "loan_status", "features": ["grade", "term"]},
        }
    )
    shown = subprocess.check_output(command("driftline", "show", "latest"), text=True)
    for figure in ("8,904 rows", "22,862", "1,862 bads", "0.0138", "0.0004"):
        assert figure in shown


def test_a_late_run_covers_the_days_of_its_scheduled_time(connected, tmp_path):
    from prefect import get_client
    from prefect.flow_engine import run_flow
    from prefect.states import Scheduled

    parameters = {"monitor": str(write_monitor(tmp_path, 'timezone = "Europe/Warsaw"'))}
    due = Scheduled(scheduled_time=datetime(2026, 3, 29, 22, 30, tzinfo=UTC))  # 00:30, on summer time
    with get_client(sync_client=True) as client:
        late = client.create_flow_run(run_monitor, parameters=parameters, state=due)
    assert Store().load(run_flow(run_monitor, late, parameters)).as_of == date(2026, 3, 30)


def test_a_fault_is_retried_and_bad_input_is_not(connected, tmp_path, monkeypatch):
    monkeypatch.setattr(flow._stage, "retry_delay_seconds", 0)
    monkeypatch.setenv("WAREHOUSE_PASSWORD", PASSWORD)
    faults, calls, save = [OSError("a blip")], [], Run.save

    def shaky_save(run):
        calls.append(run)
        if faults:
            raise faults.pop()
        save(run)

    monkeypatch.setattr(Run, "save", shaky_save)
    file = write_monitor(tmp_path)
    assert (run_monitor(file, AS_OF), len(calls)) == (Store().resolve("latest"), 2)
    for fault, raised, tries in [(OSError, RunFailed, 3), (InputError, InputError, 1)]:
        faults[:], calls[:] = [fault(f"refused {PASSWORD}")] * 3, []
        with pytest.raises(raised, match=r"refused \*\*\*") as failure:
            run_monitor(file, AS_OF)
        assert PASSWORD not in repr(failure.value.__context__)  # Prefect writes the whole chain to a file
        assert len(calls) == tries


def test_a_run_whose_file_broke_or_whose_process_died_is_announced(site, connected, tmp_path, monkeypatch):
    monkeypatch.setenv("HOOK", site.hook.url)
    with pytest.raises(InputError):
        run_monitor(write_monitor(tmp_path, 'scor = "pd"\n[notify]\nwebhook_url_env = "HOOK"'))
    assert "'scor'" in str(site.hook.received.pop())

    deployment = site.api.get("/deployments/name/run-monitor/killed").json()
    created = site.api.post(f"/deployments/{deployment['id']}/create_flow_run", json={}).json()

    def process():
        members = [member for member in family(site.serve) if alive(member)]
        return [member for member in members if member.environ().get("PREFECT__FLOW_RUN_ID") == created["id"]]

    wait_for(process)[0].kill()
    assert "crashed" in str(wait_for(lambda: site.hook.received))


def test_prefect_yaml_deploys_to_a_real_worker_that_runs_on_demand(site, tmp_path):
    variables = QUIET | {
        "PREFECT_API_URL": site.url,
        "PREFECT_HOME": str(tmp_path / "prefect"),
        "PREFECT_WORKER_QUERY_SECONDS": "1",
    }
    store = Store()
    worker = command("prefect", "worker", "start", "--pool", "driftline", "--type", "process")
    yaml = Path(__file__).parents[2] / "deployments" / "prefect.yaml"
    elsewhere = {"DRIFTLINE_HOME": str(tmp_path / "not the deployment's")}
    with background([*worker, "--install-policy", "never"], tmp_path / "log", **variables, **elsewhere):
        wait_for(lambda: site.api.get("/work_pools/driftline").is_success)
        for arguments in (
            ["deploy", "--prefect-file", yaml, "--all"],
            ["deployment", "run", "run-monitor/loans", "--param", f"as_of={AS_OF}"],
        ):
            environment = os.environ | variables | {"MONITOR_FILE": str(write_monitor(tmp_path))}
            subprocess.run(
                command("prefect", "--no-prompt", *arguments), env=environment, cwd=tmp_path, check=True
            )
        [ended] = wait_for(lambda: site.api.runs_of("loans", "COMPLETED", "FAILED", "CRASHED"))
    assert ended["state_type"] == "COMPLETED", (tmp_path / "log").read_text()
    assert store.load("loans").as_of == AS_OF


def test_serve_refuses_what_it_cannot_serve(site, tmp_path, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)  # this process keeps its own handlers
    file = write_monitor(tmp_path)
    assert "same name" in driftline("serve", file, file).err
    assert "--port" in driftline("serve", file, "--port", httpx.URL(site.url).port).err
    assert "schedule.cron" in driftline("serve", write_monitor(tmp_path, '[schedule]\ncron = "nightly"')).err


def test_it_listens_on_loopback_keeps_no_secret_and_stops_cleanly_on_sigterm(site):
    """This one stops the shared server, so it comes last."""
    members = family(site.serve)
    sockets = [each for member in members if alive(member) for each in member.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    foreign = site.api.get("/health", headers={"Origin": "https://example.com"})
    assert "access-control-allow-origin" not in foreign.headers

    site.serve.terminate()
    assert site.serve.wait(60) == 0
    wait_for(lambda: not any(map(alive, members)))
    files = [file for file in site.folder.rglob("*") if file.is_file()]
    assert "prefect.db" in {file.name for file in files}
    for secret in (PASSWORD, site.hook.url):
        assert [file for file in files if secret.encode() in file.read_bytes()] == []
