"""`/py` and `/attach` in `driftline chat`."""

# ruff: noqa: F811

import pytest
from support.kernels import mode  # noqa: F401
from typer.testing import CliRunner

from driftline.agent import RiskAgent, Session, ToolResult
from driftline.cli.app import app
from driftline.cli.cells import attach_rows
from driftline.cli.chat import Chat, show_event


def test_a_person_runs_cells_and_attaches_a_file(mode, tmp_path):
    (tmp_path / "rows.txt").write_text("\x1b[2Jrow")
    typed = [
        "/py x = 20",
        "/py",
        "def more():",
        "    return x + 1",
        "",
        "more() * 2",
        "/end",
        "/attach",
        f"/attach {tmp_path / 'rows.txt'}",
        "/py print(files['rows.txt'].read_text())",
        "/py --reset x",
    ]
    result = CliRunner().invoke(app, ["chat"], input="\n".join(typed) + "\n", catch_exceptions=False)
    assert result.stdout == "42\n\\x1b[2Jrow\n"
    assert result.stderr.index("goes to the model") < result.stderr.index("Attached, read-only")
    assert "Name a file" in result.stderr and "NameError" in result.stderr


def test_a_viewer_can_do_neither():
    result = CliRunner().invoke(app, ["chat", "--role", "viewer"], input=f"/py 1\n/attach {__file__}\n")
    assert result.stderr.count("cannot run code") == 2


@pytest.mark.parametrize(("typed", "attached"), [("y", 1), ("", 0)])
def test_a_person_at_a_terminal_may_think_again(typed, attached, monkeypatch):
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda: typed)
    with Session() as session:
        attach_rows(Chat(RiskAgent(), session), __file__)
        assert len(session.attached) == attached


def test_a_chart_is_saved_and_its_path_is_shown(home, capsys):
    show_event(ToolResult("1", "eval", True, images=(b"chart",)))
    (saved,) = (home / "charts").iterdir()
    assert saved.read_bytes() == b"chart" and str(saved) in capsys.readouterr().err
