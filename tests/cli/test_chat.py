"""`driftline chat` and `driftline trace`."""

import json
import subprocess
import sys

import pytest
from support.made_report import made_report
from support.model_server import ModelServer, calls, fails, says
from typer.testing import CliRunner

from driftline.agent import ApprovalRequest
from driftline.cli.app import app
from driftline.cli.chat import ask_approval
from driftline.compute import InputError
from driftline.storage import Store


def driftline(*arguments, typed=""):
    return CliRunner().invoke(app, arguments, input=typed, catch_exceptions=False)


@pytest.fixture
def report_id():
    with Store() as store:
        return store.save(made_report())


def test_a_chat_is_traced_and_resumes_in_a_new_process(report_id, monkeypatch):
    script = [fails(400), calls(("get_report_context", {"report_id": report_id})), says("\x1b[2J[b]PSI 9.87")]
    with ModelServer(*script, says("As I said.")) as server:
        server.use(monkeypatch)
        first = driftline("chat", typed="Hello?\nWhat drifted?\n")
        command = [
            sys.executable,
            "-c",
            "from driftline.cli import main; main()",
            "chat",
            "--resume",
            "latest",
        ]
        second = subprocess.run(
            command, input="Sure?\n/reports\n", text=True, capture_output=True, check=True
        )
    assert first.stdout == "\\x1b[2J[b]PSI 9.87 [unverified]\n"
    assert "request to the model failed" in first.stderr
    assert "→ get_report_context" in first.stderr
    assert "As I said." in second.stdout and report_id in second.stdout
    questions = [
        message["content"] for message in server.requests[-1]["messages"] if message["role"] == "user"
    ]
    assert questions == ["What drifted?", "Sure?"]

    tree = driftline("trace").stdout.splitlines()
    assert "turn analyst  aborted" in tree[0]
    assert "  tool get_report_context  ok" in tree[4]
    assert "10 in, 5 out" in tree[5]
    assert json.loads(driftline("trace", "--step", "5", "--json").stdout)[0]["sent"] == {
        "report_id": report_id
    }
    assert "allowed" in driftline("trace", "--audit").stdout
    driftline("chat", "--resume", "latest", "--fork", "5")
    assert len(json.loads(driftline("trace", "--list", "--json").stdout)) == 2


def test_commands_work_without_a_model(report_id):
    call = json.dumps({"report_id": report_id, "query": "dti"})
    typed = f"Hello?\n/lod\n/load nothing\n/call search_report_features {call}\n/help\n/quit\n/tools\n"
    result = driftline("chat", typed=typed)
    assert all(
        words in result.stderr for words in ("No model is set", "Did you mean 'load'", "no report or monitor")
    )
    assert "dti_12m" in result.stdout and "/clear" in result.stdout
    assert "get_report_table" not in result.stdout


@pytest.mark.parametrize(
    "arguments", ["trace", "chat --resume abc", "chat --fork 1", "chat --role scheduled"]
)
def test_bad_input(arguments):
    with pytest.raises(InputError):
        driftline(*arguments.split())


@pytest.mark.parametrize(
    ("terminal", "typed", "approved"), [(True, "y", True), (True, "", False), (False, "y", False)]
)
def test_only_a_person_at_a_terminal_approves(terminal, typed, approved, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin.isatty", lambda: terminal)
    monkeypatch.setattr("builtins.input", lambda: typed)
    assert ask_approval(ApprovalRequest("1", "eval", {"code": "a\n\rb"}, "It runs on the host.")) is approved
    assert "It runs on the host.\ncode: a\n    \\rb" in capsys.readouterr().err
