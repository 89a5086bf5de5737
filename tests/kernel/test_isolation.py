"""What a cell can reach: nothing of the host in the sandbox, and raw rows only once they are attached."""

# ruff: noqa: F811

import json
import os
import site
import socket
import subprocess
import sys
import venv
from importlib.util import find_spec
from pathlib import Path
from zipfile import ZipFile

import polars as pl
import pytest
from support.kernels import mode, need_sandbox, session, value, warm  # noqa: F401
from support.made_report import made_report
from support.model_server import Script, calls, says

import driftline
from driftline.agent import RiskAgent, Session
from driftline.agent.datasets import Dataset
from driftline.compute import InputError
from driftline.compute.settings import Job
from driftline.storage import Store
from driftline.storage.snapshots import Snapshots
from driftline.storage.sources import Source

pytestmark = pytest.mark.filterwarnings("ignore:Cells can read every row")


def wheel(folder, version):
    path, info = folder / f"tally-{version}-py3-none-any.whl", f"tally-{version}.dist-info"
    with ZipFile(path, "w") as archive:
        archive.writestr("tally/__init__.py", "from .inner import VERSION")
        archive.writestr("tally/inner.py", f"VERSION = {version}")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: tally\nVersion: {version}\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    return path


def test_the_environment_is_emptied(session, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up")
    monkeypatch.setenv("ANYTHING_ELSE", "sk-made-up")
    shown = session.eval("import os; print(os.environ)\n!env").output
    assert "PATH=" in shown and "sk-made-up" not in shown and "DRIFTLINE" not in shown


def test_files_and_loopback_are_reached_from_the_host_only(session, mode, home, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with Store() as store:
        store.save(made_report())
    paths = [home / "driftline.db", home / "snapshots" / "part.parquet", tmp_path / "notes.txt"]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    reached = mode == "host"
    seen = value(session, f"import os, socket\n[os.path.exists(path) for path in {list(map(str, paths))}]")
    assert seen == str([reached] * 3)
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert value(session, f"socket.socket().connect_ex({server.getsockname()}) == 0") == str(reached)
    assert value(session, "open('mine', 'w').write('scratch')") == "7"
    assert not (tmp_path / "mine").exists()


def test_a_project_folder_around_the_environment_stays_out_of_sight(tmp_path):
    """The layout that uv makes, and the harder one in which the environment is the project's folder."""
    need_sandbox()
    venv.create(tmp_path, symlinks=True)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    known = [*site.getsitepackages(), str(Path(driftline.__path__[0]).parent)]
    (packages / "outer.pth").write_text("\n".join(known))
    (packages / "marker.py").touch()
    (tmp_path / ".driftline").mkdir()
    (tmp_path / ".env").touch()
    code = f"import json, marker, os; print(json.dumps(os.listdir({str(tmp_path)!r})))"
    script = f"from driftline.agent import Session; print(Session().eval({code!r}))"
    environment = os.environ | {"DRIFTLINE_KERNEL_SANDBOX": "true"}
    shown = subprocess.check_output(
        [tmp_path / "bin" / "python", "-c", script], cwd=tmp_path, env=environment
    )
    assert sorted(json.loads(shown)) == ["bin", "lib", "pyvenv.cfg"]


@pytest.mark.parametrize(
    ("program", "why"), [(None, "not installed"), ("echo no rights >&2; exit 1", "no rights")]
)
def test_without_a_working_bubblewrap_a_person_is_asked(program, why, tmp_path, monkeypatch):
    monkeypatch.setenv("DRIFTLINE_KERNEL_SANDBOX", "true")
    monkeypatch.setenv("PATH", str(tmp_path))
    if program:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{program}\n")
        (tmp_path / "bwrap").chmod(0o700)
    asked = []
    agent = RiskAgent(approver=lambda request: asked.append(request.reason) or len(asked) == 1)
    with Session() as own:
        first, second = (agent.execute_tool("eval", {"code": "6 * 7"}, session=own) for _ in range(2))
    assert (first.data["result"], second.error_code) == ("42", "DENIED")
    assert "on the host" in asked[1] and why in asked[1]


def test_a_file_is_attached_to_a_running_kernel_and_loaded_once(warm, mode, tmp_path):
    path = tmp_path / "my loans.csv"
    path.write_text("amount\n120\n3000\n")
    assert value(warm, "import polars as pl; list(files)") == "[]"
    with pytest.warns(UserWarning, match="output goes to the model"):
        assert warm.attach(path) == "my loans.csv"
    cells = ["loans = pl.read_csv(files['my loans.csv'])", "loans['amount'].sum()"]
    model = Script(*(calls(("eval", {"code": code})) for code in cells), says("They add up to 3,120."))
    result = RiskAgent(model, approver=lambda call: True).run(
        "Load this file once and add it up.", session=warm
    )
    assert "my loans.csv" in model.requests[0]["messages"][0]["content"]
    assert (result.tool_results[1].data["result"], result.unverified) == ("3120", ())

    value(warm, "reports['report_1'].tables['summary'];\ncopy = files['my loans.csv']")
    for target in ("copy", "next(copy.parents[1].glob('*.arrow'))"):
        cell = warm.eval(f"{target}.chmod(0o600); {target}.write_text('changed')")
        assert ("Read-only file system" in cell.error) == (mode == "sandbox")
    assert path.read_text() == "amount\n120\n3000\n"
    for refused, why in [(path, "attached already"), (tmp_path, "neither a file"), ("absent.csv", "neither")]:
        with pytest.raises(InputError, match=why):
            warm.attach(refused)


def test_a_snapshot_is_attached_without_its_neighbours(warm, tmp_path):
    for name, amounts in {"now_1": [1, 2], "now_2": [3], "before": [1000, 2000]}.items():
        pl.DataFrame({"amount": amounts}).write_parquet(tmp_path / f"{name}.parquet")
    current, benchmark = (Source(source=str(tmp_path / name)) for name in ("now_*.parquet", "before.parquet"))
    pair = Snapshots().take(current, benchmark, Job.parse({"columns": {"features": ["amount"]}}))
    warm.datasets["r_current"] = Dataset(pair.job, [], 3, snapshot_id=pair.current.id)
    warm.attach("r_current")
    assert (
        value(warm, "import polars as pl; pl.read_parquet(files['r_current'])['amount'].to_list()")
        == "[1, 2, 3]"
    )


def test_pip_installs_into_the_kernel_and_the_new_version_is_imported(warm, mode, tmp_path):
    for version in (1, 2):
        name = warm.attach(wheel(tmp_path, version))
        code = f"%pip install --no-index {{files[{name!r}]}}\nimport tally\ntally.VERSION"
        assert value(warm, code) == str(version)
    assert warm.eval("import tally; tally.VERSION", reset=True).result == "2"
    assert find_spec("tally") is None and "tally" not in sys.modules
    if mode == "sandbox":
        assert "no network" in warm.eval("%pip install tally==3").error
