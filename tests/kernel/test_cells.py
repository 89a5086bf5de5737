"""Cells behave as in a notebook."""

# ruff: noqa: F811

import ast
import struct
import sys
from pathlib import Path

import pytest
from support.kernels import mode, value, warm  # noqa: F401
from support.made_report import made_report
from support.model_server import ModelServer, calls, says

from driftline.agent import OpenAIProvider, RiskAgent, kernel
from driftline.agent.messages import to_json


def sizes(cell):
    return [struct.unpack(">II", image[16:24]) for image in cell.images]


def test_the_runner_needs_only_the_standard_library():
    tree = ast.parse(Path(kernel.__file__).with_name("runner.py").read_text())
    imported = [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    imported += [name.name for node in ast.walk(tree) if isinstance(node, ast.Import) for name in node.names]
    assert {name.partition(".")[0] for name in imported} <= sys.stdlib_module_names


def test_state_persists_and_the_last_expression_is_the_result(warm):
    assert value(warm, "import math, pickle\nclass Loan: amount = 16") == ""
    assert value(warm, "1\nmath.sqrt(pickle.loads(pickle.dumps(Loan())).amount)") == "4.0"
    assert value(warm, "_ + 1") == "5.0"
    assert value(warm, "'quiet';") == value(warm, "") == value(warm, "# nothing") == ""
    assert (value(warm, "'żółć';  # quiet"), value(warm, "1  # loud;")) == ("", "1")
    assert value(warm, "\n    pasted = 2\n    pasted") == "2"
    cell = warm.eval("print('żółć'); display('a', [1]); raise ValueError('half a pair: \\ud800')")
    assert cell.output == "żółć\n'a'\n[1]\n" and cell.error.endswith("half a pair: ?")


def test_an_exception_is_short_and_keeps_the_state(warm):
    cell = warm.eval("kept = 1\ndef deeper(): deeper()\nprint('before')\ndeeper()")
    assert (cell.status, cell.output) == ("error", "before\n")
    assert "line 2: def deeper" in cell.error and len(cell.error.splitlines()) <= 6
    assert "decoder.py" not in warm.eval("import json; json.loads('{')").error
    assert "SyntaxError" in warm.eval("kept = 2\nif").error
    assert "SystemExit: 3" in warm.eval("import sys; sys.exit(3)").error
    assert "ZeroDivisionError" in warm.eval("type('Odd', (), {'__repr__': lambda _: 1 / 0})()").error
    assert value(warm, "kept") == "1"


def test_nothing_that_is_printed_or_read_upsets_the_protocol(warm):
    code = r"""
import ctypes, os, subprocess, sys
print('{"done": {}}')
os.write(1, b'\xff raw\n')
ctypes.CDLL(None).puts(b'from C')
subprocess.run('echo child; echo warning >&2; cat', shell=True)
pid = os.fork()
if pid: os.waitpid(pid, 0)
sys.stdout.close(); sys.stdout = None
'whole'
"""
    cell = warm.eval(code)
    assert (cell.output, cell.result) == ('{"done": {}}\n\ufffd raw\nfrom C\nchild\nwarning\n', "'whole'")
    assert "EOFError" in warm.eval("input('Name? ')").error
    assert warm.eval("print(1)").output == "1\n"


def test_frames_come_back_as_tables(warm):
    code = """
import datetime, pandas as pd, polars as pl
display(pl.DataFrame({'day': [datetime.date(2026, 8, 3), None], 'psi': [0.25, float('nan')]}))
display(pd.DataFrame({'g': ['a', 'a', 'b'], 'n': [1, 2, None]}).groupby('g').n.max())
display(pd.DataFrame([[1, 2.5]], columns=['x', 'x']))
pl.int_range(1000, eager=True).alias('n')
"""
    dated, grouped, twins, long = warm.eval(code).tables
    assert dated.rows == [{"day": "2026-08-03", "psi": 0.25}, {"day": None, "psi": "nan"}]
    assert grouped.rows == [{"g": "a", "n": 2.0}, {"g": "b", "n": None}]
    assert twins.rows == [{"x": 1, "x (1)": 2.5}]
    assert (long.shape, long.rows[-1]) == ((1000, 1), {"n": 49})
    assert "1,000 rows × 1 columns, of which the first" in repr(warm.eval("_"))


def test_the_sessions_reports_are_there(warm):
    expected = made_report().tables["summary"].select("feature", "psi").to_dicts()
    value(warm, "reports['report_1'].tables['summary'].drop_in_place('psi');")
    assert warm.eval("reports['report_1'].tables['summary']['feature', 'psi']").tables[0].rows == expected
    warm.register_report(made_report(features=["age"]), report_id="later")
    code = "later = reports['later']\nlater.monitor, later.status, later.tables['summary'].height"
    assert value(warm, code) == "('loans', 'critical', 1)"
    assert value(warm, "later.as_of") == repr(made_report().as_of)
    assert "report_1" in warm.eval("reports['other']").error


@pytest.mark.parametrize(
    "code",
    ["print('é' * 30_000_000)", "'\\n' * 10**6", "raise ValueError('x' * 10**6)", "!yes | head -c 20000000"],
)
def test_output_is_cut_and_says_so(warm, code):
    agent = RiskAgent(max_result_chars=2000, approver=lambda call: True)
    result = agent.execute_tool("eval", {"code": code}, session=warm)
    assert result.success and "[cut" in to_json(result.data)
    assert 900 < len(result.as_message().content) <= 2000
    assert warm.eval("print('next')").output == "next\n"


def test_tables_shrink_to_fit(warm):
    code = "for _ in range(12): display(reports['report_1'].tables['trend'])"
    cell = warm.eval(code)
    assert len(cell.tables) == 10 and "first 10 tables" in cell.notes[0]
    assert all(0 < len(table.rows) < table.shape[0] == 40 for table in cell.tables)


def test_wide_tables_shrink_in_a_few_steps(monkeypatch):
    rows = [dict.fromkeys("abcdefgh", "x" * 20)] * 50
    cell, measured = kernel.Cell(tables=[{"shape": (50, 8), "rows": rows}] * 2), []
    monkeypatch.setattr(kernel.cell, "to_json", lambda data: measured.append(1) or to_json(data))
    fitted = cell.as_json(2000)
    assert 1500 < len(to_json(fitted)) <= 2000 and len(measured) < 50


def test_figures_are_sent_once_and_four_at_most(warm):
    value(
        warm,
        "%matplotlib inline\nimport matplotlib.pyplot as plt\nnew = lambda n: plt.figure(figsize=(n, 1))",
    )
    cell = warm.eval("for n in range(1, 7): new(n)")
    assert sizes(cell) == [(100, 100), (200, 100), (300, 100), (400, 100)] and "first 4" in cell.notes[0]
    assert warm.eval("plt.get_fignums()").model_dump(exclude_defaults=True) == {"result": "[]"}
    assert sizes(warm.eval("figure = new(2); display(figure); figure")) == [(200, 100)]
    assert len(warm.eval("plt.figtext(0, 0, 'a'); plt.show(); plt.figtext(0, 0, 'b');").images) == 2
    failed = warm.eval("new(160); 1 / 0")
    assert failed.status == "error" and sizes(failed) == [(1600, 10)]
    assert warm.eval("new(1).text(0, 0, r'$\\nonsense$');").status == "error"
    assert warm.eval("1").status == "ok"


@pytest.mark.parametrize("sees", ["True", ""])
def test_only_a_model_that_sees_gets_the_image(warm, sees, monkeypatch):
    monkeypatch.setenv("DRIFTLINE_MODEL_SEES_IMAGES", sees)
    warm.clear_history()
    draw = calls(("eval", {"code": "import matplotlib.pyplot as plt; plt.figure(figsize=(1, 1));"}))
    with ModelServer(draw, says("Drawn.")) as server:
        server.use(monkeypatch)
        with OpenAIProvider.from_environment() as provider:
            result = RiskAgent(provider, approver=lambda call: True).run("Draw it.", session=warm)
    assert len(result.tool_results[0].images) == 1
    assert ("data:image/png;base64,iVBOR" in to_json(server.requests[1])) == bool(sees)


def test_a_notebook_shows_the_image_inline(warm, monkeypatch, tmp_path):
    from IPython.core.interactiveshell import InteractiveShell
    from IPython.utils.capture import capture_output

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # which IPython replaces
    InteractiveShell.instance()
    try:
        with capture_output() as shown:
            cell = warm.eval("import matplotlib.pyplot as plt; plt.figure(figsize=(1, 1));")
    finally:
        InteractiveShell.clear_instance()
    assert [output.data["image/png"] for output in shown.outputs] == cell.images != []


def test_shell_commands_and_timing(warm):
    code = (
        "name = \"it's $HOME\"\nfor _ in range(2):\n    !echo {name} | awk '{print}'\n!mkdir 'a b'\n%cd a b"
    )
    assert warm.eval(code).output.startswith("it's $HOME\nit's $HOME\n")
    assert warm.eval("%%bash\nx=${PWD##*/}\necho $x").output == "a b\n"
    assert value(warm, "text = '''\n!kept\n'''\n(7\n% 4\n!= 0), text") == "(True, '\\n!kept\\n')"
    assert "status 4" in warm.eval("!exit 4").error
    assert "There is no %who" in warm.eval("%who").error
    value(warm, "runs = []")
    assert "ms per loop" in warm.eval("%%timeit -n 5 -r2\nruns.append(1)").output
    assert value(warm, "len(runs)") == "10"
