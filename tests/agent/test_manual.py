"""The examples in docs/agent.md run."""

import re
import tomllib
from pathlib import Path

from support.model_server import ModelServer, calls, says

from driftline.agent.nightly import AgentSettings

PAGE = (Path(__file__).parents[2] / "docs" / "agent.md").read_text()


def blocks(language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL))


def test_the_python_examples(monkeypatch, capsys):
    with ModelServer(
        calls(("get_report_context", {"report_id": "report_1"})), says("late: PSI 0.42.")
    ) as server:
        server.use(monkeypatch)
        exec(blocks("python"), {})
    assert capsys.readouterr().out == "late: PSI 0.42.\n"


def test_the_settings_example():
    assert AgentSettings.parse(tomllib.loads(blocks("toml"))["agent"]).time_budget_s == 600
