"""Whole processes with nothing set up, each with its temporary Prefect server."""

import ipaddress
import json
import os
import sqlite3
import subprocess
import sys
from base64 import b64decode
from contextlib import closing

from support.endpoints import webhook_server
from support.model_server import ModelServer, fails
from support.monitors import AS_OF, write_monitor
from support.processes import alive, background, command, family, wait_for

from driftline.storage import Store

SECRETS = {"OPENAI_API_KEY": "sk-planted-0001", "AWS_SECRET_ACCESS_KEY": "planted-0002"}

# Python loads this into every process of a run, children included.
WATCHER = """
import json, os, sys

def watch(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    with open(os.environ["SOCKET_LOG"], "a") as log:
        log.write(json.dumps([event, host if isinstance(host, str) else host.decode()]) + "\\n")

sys.addaudithook(watch)
"""


def is_loopback(host):
    return host == "localhost" or ipaddress.ip_address(host).is_loopback


def test_runs_at_once_share_a_home_stay_on_loopback_and_leak_no_secret(tmp_path, home):
    (tmp_path / "sitecustomize.py").write_text(WATCHER)
    good = write_monitor(tmp_path, '[notify]\nwebhook_url_env = "HOOK"')
    bad = tmp_path / "warehouse.toml"
    bad.write_text(
        good.read_text().replace('source = "loans.parquet"', 'url_env = "DWH"\ntable = "loans"', 1)
    )
    from_python = (
        f"from driftline.flows import run_monitor; print(run_monitor({str(good)!r}, {str(AS_OF)!r}))"
    )

    with (
        ModelServer(fails(401, f"Wrong key {SECRETS['OPENAI_API_KEY']}"), forever=True) as model,
        webhook_server() as hook,
    ):
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("PREFECT_", "DO_NOT"))
        } | SECRETS
        environment |= {
            "HOME": str(tmp_path),
            "PYTHONPATH": str(tmp_path),
            "SOCKET_LOG": str(tmp_path / "sockets"),
            "DRIFTLINE_MODEL": "m",
            "OPENAI_BASE_URL": model.url,
            "HOOK": hook.url,
            "DWH": "nosuchdriver://risk:planted-0003@127.0.0.1/dwh",
        }
        environment.pop("CI", None)  # Prefect keeps quiet in CI, whatever we tell it
        started = [
            subprocess.Popen(
                arguments, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
            )
            for arguments in (
                command("driftline", "run", good, "--as-of", AS_OF, "--json"),
                [sys.executable, "-c", from_python],
                command("driftline", "run", bad, "--as-of", AS_OF),
            )
        ]
        outputs = [process.communicate(timeout=240) for process in started]

    assert [process.returncode for process in started] == [0, 0, 2], outputs
    [entry] = Store().reports()
    assert json.loads(outputs[0][0])["report_id"] == outputs[1][0].strip() == entry.report_id
    assert "Traceback" not in outputs[2][1]
    assert len(hook.received) == 2  # the alert once, and the failure

    assert not list(home.rglob("*.js"))  # a temporary server has no UI to unpack
    [database] = home.rglob("prefect.db")
    with closing(sqlite3.connect(database)) as prefect:
        states = sorted(state for (state,) in prefect.execute("select state_type from flow_run"))
    assert states == ["COMPLETED", "COMPLETED", "FAILED"]

    events = [json.loads(line) for line in (tmp_path / "sockets").read_text().splitlines()]
    assert {"socket.bind", "socket.connect"} <= {event for event, _ in events}
    assert [event for event in events if not is_loopback(event[1])] == []

    written = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    failures = [b64decode(file.read_bytes()) for file in tmp_path.rglob("storage/*")]  # pickled exceptions
    assert failures
    written += failures
    written.append(str([outputs, hook.received]).encode())
    for secret in (*SECRETS.values(), "planted-0003", hook.url):
        assert not any(secret.encode() in content for content in written), secret


def test_the_server_does_not_outlive_a_killed_run(tmp_path):
    with background(command("driftline", "run", write_monitor(tmp_path)), tmp_path / "log") as run:
        [server] = wait_for(lambda: family(run)[1:2])
        wait_for(server.net_connections)
        run.kill()
        assert wait_for(lambda: not alive(server))
