import io
import json
import subprocess
import sys

import pytest
from support.model_server import ModelServer, calls, says
from support.questions import fill

from driftline.agent.questions.evaluation import Baseline, Figures
from driftline.cli import main
from driftline.storage import Store


@pytest.fixture
def run(capsys, monkeypatch):
    with Store() as store:
        fill(store)

    def command(*arguments, typed="", status=0):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert ended.value.code == status, printed
        return json.loads(printed.out) if "--json" in arguments else printed.out + printed.err

    return command


def test_an_answer_shows_its_rows_sql_source_and_scores(run, monkeypatch):
    shown = run("ask", "Which feature drifted most?")
    assert all(part in shown for part in ("income", "0.4000", "FROM latest_summary", "Source: compiled"))
    scored = run("ask", "PSI of age", "--json")
    assert (scored["rows"][0]["psi"], scored["sql_confidence"], scored["confidence"]) == (0.2, 0.785, 0.785)
    unknown = run("ask", "Will it rain?", "--json")
    assert (unknown["rows"], unknown["confidence"], "'rain'" in unknown["text"]) == ([], 0, True)
    monkeypatch.setenv("DRIFTLINE_CONFIDENCE", "off")
    assert run("ask", "PSI of age", "--json") == scored | {
        "sql_confidence": None,
        "confidence": None,
        "reasons": [],
    }


def test_bad_input_is_exit_2(run):
    assert "no report or monitor" in run("ask", "PSI of age", "--report", "nothing", status=2)
    assert "1,000 characters" in run("ask", "psi " * 300, status=2)
    assert "Only SELECT" in run("memory", "add", "Tidy up", "--sql", "DELETE FROM summary", status=2)
    assert "no memory 7" in run("memory", "approve", 7, status=2)


@pytest.mark.parametrize(("typed", "rows"), [("y\n", 1), ("n\n", 0), ("", 0)])
def test_confirm_asks_first(run, typed, rows):
    assert len(run("ask", "PSI of age", "--confirm", "--json", typed=typed)["rows"]) == rows


def test_a_saved_query_comes_before_the_compiler(run):
    run("memory", "add", "What drifted most?", "--sql", "SELECT max(psi) AS psi FROM latest_summary")
    assert run("ask", "what drifted most", "--json")["source"] == "reused"
    run("memory", "certify", 1, "--who", "model risk")
    run("memory", "add", "What drifted most?", "--sql", "SELECT max(psi) AS psi FROM latest_summary")
    assert run("ask", "what drifted most", "--json")["rows"] == [{"psi": 0.4}]
    assert [(row["status"], row["decided_by"]) for row in run("memory", "list", "--json")] == [
        ("certified", "model risk")
    ]
    run("memory", "reject", 1)
    assert run("ask", "what drifted most", "--json")["source"] == "compiled"


def test_chat_has_it_as_a_command_and_as_a_tool(run, monkeypatch):
    assert "0.2000" in run("chat", typed="/ask PSI of age\n")
    with ModelServer(calls(("ask", {"question": "PSI of age"})), says("It is 0.2, not 0.77.")) as server:
        server.use(monkeypatch)
        assert "It is 0.2, not 0.77 [unverified]" in run("chat", typed="How is age?\n")


def test_a_compiled_answer_loads_no_heavy_library(run, monkeypatch):
    monkeypatch.setenv("DRIFTLINE_MODEL", "unused")
    monkeypatch.setenv("OPENAI_BASE_URL", "unused")
    command = [sys.executable, "-X", "importtime", "-c", "from driftline.cli import main; main()"]
    done = subprocess.run([*command, "ask", "history of age"], capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "duckdb" in loaded
    assert not loaded & {"numpy", "pyarrow", "pandas", "scipy", "openai", "dask", "prefect"}


def test_the_built_in_set_is_all_right_in_replay(run, tmp_path):
    baseline = tmp_path / "untimed.json"
    baseline.write_text(json.dumps({"accuracy": 1, "wrong": 0, "tokens": 10**6, "seconds": 10**6}))
    found = run("eval", "--baseline", baseline, "--json")
    assert (found["accuracy"], found["wrong"]) == (1, 0)
    assert sum(each["source"] == "compiled" for each in found["questions"]) >= 60


def test_a_live_run_is_recorded_and_replayed(run, tmp_path, monkeypatch):
    questions, tape, baseline = (tmp_path / f"{name}.json" for name in ("questions", "tape", "baseline"))
    questions.write_text(json.dumps([{"question": "What wobbles?", "rows": [{"feature": "income"}]}]))
    sql = "SELECT feature FROM latest_summary WHERE psi > 0.3"
    with ModelServer(calls(("finish", {"plan": "", "sql": sql}))) as server:
        server.use(monkeypatch)
        run("eval", "--questions", questions, "--live", "--record", tape, "--save-baseline", baseline)
        assert run("eval", "--questions", tape, "--json")["accuracy"] == 1
    assert "accuracy went from 1 to 0" in run(
        "eval", "--questions", questions, "--baseline", baseline, status=1
    )


def test_each_figure_has_a_tolerance_in_its_bad_direction_only():
    baseline = Baseline(accuracy=0.9, wrong=1, tokens=100, seconds=1)
    assert baseline.regressions(Figures(accuracy=1, wrong=0, tokens=1, seconds=0.01)) == []
    assert baseline.regressions(Figures(accuracy=0.9, wrong=1, tokens=109, seconds=4.9)) == []
    assert len(baseline.regressions(Figures(accuracy=0.89, wrong=2, tokens=111, seconds=5.1))) == 4
