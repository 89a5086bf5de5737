"""Timeouts, memory, resets, the bridge, and the end of a kernel's life."""

# ruff: noqa: F811

import gc
import sys
import threading
import time
from datetime import date
from pathlib import Path
from uuid import uuid4

import psutil
import pytest
from support.kernels import mode, session, value, warm  # noqa: F401
from support.model_server import Script, calls, says
from support.processes import alive, background, family, wait_for

from driftline.agent import TOOLS, Arguments, RiskAgent, Session, tool
from driftline.compute import InputError

HASTY = RiskAgent(tool_timeout_s=0.15)
STUBBORN = "import signal, time; signal.signal(signal.SIGINT, signal.SIG_IGN); time.sleep(60)"


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setattr("driftline.agent.kernel.kernel.GRACE_S", 0.4)


@tool(Arguments, timeout_s=5)
def slow(arguments, context):
    time.sleep(0.5)
    return "slept"


@tool(Arguments, approval=lambda arguments, context: "It pays.")
def pay(arguments, context):
    return "paid"


@tool(Arguments, roles=["admin"])
def secret(arguments, context):
    return "told"


class Days(Arguments):
    days: list[date]
    most: int


@tool(Days)
def pick(arguments, context):
    return [day.day for day in arguments.days[: arguments.most]]


def bridged(session, code, **options):
    return session.eval(code, agent=RiskAgent(toolset=[*TOOLS, slow, pay, secret, pick], **options))


def daemon():
    """A cell that starts a process in a session of its own, and a function that finds it."""
    mark = uuid4().hex
    return f"!setsid bash -c 'exec -a {mark} sleep 60' &", lambda parent: [
        member for member in family(parent) if member.as_dict(["cmdline"])["cmdline"] == [mark, "60"]
    ]


@pytest.mark.parametrize("code", ["while True: pass", "!sleep 60", "while True: print(list(reports))"])
def test_a_timeout_interrupts_the_cell_and_keeps_the_state(warm, code):
    value(warm, "kept = 1")
    cell = warm.eval(code, agent=HASTY)
    assert cell.status == "timeout" and "state is kept" in cell.notes[0]
    assert value(warm, "kept") == "1"


@pytest.mark.parametrize("code", [STUBBORN, "import os; os._exit(3)"])
def test_a_kernel_that_will_not_stop_or_dies_is_replaced(warm, code):
    cell = warm.eval(f"kept = 1\nprint('so far')\n{code}", agent=HASTY)
    assert (cell.status, cell.output) == ("lost", "so far\n") and "state is gone" in cell.notes[0]
    assert value(warm, "'kept' in dir(), len(reports)") == "(False, 1)"


def test_a_garbled_message_replaces_the_kernel(warm):
    cell = warm.eval("__habit__.__self__.channel.exchange({'done': {'images': ['bm90IGEgUE5H']}})")
    assert (cell.status, cell.images) == ("lost", []) and "broke the protocol" in cell.notes[0]


def test_a_loss_after_the_turn_has_ended_is_told_with_the_next_cell(warm):
    value(warm, "1")
    assert warm.eval(STUBBORN, agent=RiskAgent(time_budget_s=0.2)).status == "timeout"
    assert "is gone" in warm.eval("1").notes[0]
    assert warm.eval("1").notes == []


def test_reset_starts_clean(warm):
    value(warm, "kept = open('note', 'w').write('a')")
    assert warm.eval("import os; 'kept' in dir(), os.listdir()", reset=True).result == "(False, [])"


def test_one_cell_at_a_time(warm):
    started, release = threading.Event(), threading.Event()
    agent = RiskAgent(observer=lambda event: started.set() or release.wait(10))
    first = threading.Thread(target=lambda: warm.eval("1", agent=agent))
    first.start()
    started.wait(10)
    with pytest.raises(RuntimeError, match="busy"):
        warm.eval("2")
    release.set()
    first.join()


def test_memory_is_capped(session, monkeypatch):
    monkeypatch.setenv("DRIFTLINE_KERNEL_MEMORY_MB", "100")
    assert "MemoryError" in session.eval("kept = 1\nbytearray(200 << 20)").error
    assert "File too large" in session.eval("open('large', 'w').truncate(200 << 20)").error
    assert value(session, "kept") == "1"
    children = "import os, time\nfor _ in 1, 2: os.fork()\nheld = b'x' * (40 << 20)\ntime.sleep(15)"
    cell = session.eval(children)
    assert cell.status == "lost" and "more than its 100 MB" in cell.notes[0]


def test_memory_that_polars_has_freed_does_not_count(monkeypatch):
    monkeypatch.setenv("DRIFTLINE_KERNEL_MEMORY_MB", "500")
    with Session() as own:
        value(
            own,
            "import polars as pl\nfor mb in 120, 200, 240, 280: pl.int_range(mb << 17, eager=True)",
        )
        cell = own.eval("pl.int_range(2000 << 17, eager=True)")
    assert cell.status == "lost" and "500 MB" in cell.notes[0]


@pytest.mark.parametrize("name", ["MEMORY_MB", "TIMEOUT_S", "SANDBOX"])
def test_a_bad_setting_is_named(name, monkeypatch):
    monkeypatch.setenv(f"DRIFTLINE_KERNEL_{name}", "-2")
    with pytest.raises(InputError, match=f"DRIFTLINE_KERNEL_{name}"):
        Session().eval("1")


def test_the_bridge_obeys_roles_approvals_and_the_audit(warm):
    before = len(warm.audit)
    assert bridged(warm, "tool('pay')", approver=lambda call: True).result == "'paid'"
    assert "DENIED" in bridged(warm, "tool('pay')").error
    hidden, absent = (bridged(warm, f"tool('{name}')").error.splitlines()[-1] for name in ("secret", "none"))
    assert hidden == absent and "UNKNOWN_TOOL" in hidden
    assert bridged(warm, "tool('secret')", role="admin").result == "'told'"
    assert "cannot call itself" in bridged(warm, "tool('eval', {'code': '1'})").error
    decisions = [(entry["tool"], entry["decision"]) for entry in warm.audit[before:]]
    assert decisions[:4] == [("eval", "allowed"), ("pay", "approved"), ("eval", "allowed"), ("pay", "denied")]
    assert decisions[-1] == ("eval", "refused")


def test_bridged_calls_count_and_may_come_from_threads(warm):
    code = """
from concurrent.futures import ThreadPoolExecutor
def attempt(_):
    try: return tool('describe_report', {'report_id': 'report_1'})['report_id']
    except ToolError as error: return error.code
sorted(ThreadPoolExecutor(4).map(attempt, range(4)))
"""
    assert bridged(warm, code, max_tool_calls=3).result == "['NOT_RUN', 'NOT_RUN', 'report_1', 'report_1']"


def test_a_bridged_call_takes_what_a_frame_gives(warm):
    code = """
import numpy as np
tool('pick', {'days': np.arange('2026-08-03', '2026-08-09', dtype='datetime64[D]'), 'most': np.int64(2)})
"""
    assert bridged(warm, code).result == "[3, 4]"


def test_the_timeout_pauses_for_a_bridged_call(warm):
    assert bridged(warm, "tool('slow')", tool_timeout_s=0.3).result == "'slept'"


def test_a_models_cell_needs_approval_on_the_host_only(warm, mode):
    asked = []
    model = Script(calls(("eval", {"code": "ran = True"})), says("Done."))
    result = RiskAgent(model, approver=asked.append).run("Go", session=warm).tool_results[0]
    on_host = mode == "host"
    assert result.error_code == ("DENIED" if on_host else None)
    assert ["will run on the host" in request.reason for request in asked] == [True] * on_host
    assert value(warm, "'ran' in dir()") == str(not on_host)


@pytest.mark.parametrize("role", ["viewer", "scheduled"])
def test_some_roles_never_see_eval(role):
    agent = RiskAgent(role=role, approver=lambda call: True)
    assert "eval" not in [each.name for each in agent.tools]
    assert agent.execute_tool("eval", {"code": "1"}, session=Session()).error_code == "UNKNOWN_TOOL"
    with pytest.raises(InputError, match="cannot run code"):
        Session().eval("1", agent=agent)


@pytest.mark.parametrize("ending", ["closed", "dropped"])
def test_the_kernel_and_its_children_end_with_the_session(mode, ending):
    others, (code, find) = family(psutil.Process()), daemon()
    own = Session()
    value(own, code)
    wait_for(lambda: find(psutil.Process()), 10, 0.01)
    started = set(family(psutil.Process())) - set(others)
    if ending == "closed":
        own.close()
    else:
        del own
        wait_for(lambda: gc.collect() >= 0 and not any(map(alive, started)), 10, 0.01)
    assert len(started) >= 3 and not any(map(alive, started))


def test_they_end_when_the_parent_is_killed_in_a_busy_cell(mode, tmp_path):
    code, find = daemon()
    script = f"from driftline.agent import Session; Session().eval({code + chr(10) + 'sum(range(10**14))'!r})"
    with background([sys.executable, "-c", script], tmp_path / "log", TMPDIR=str(tmp_path)) as parent:
        wait_for(lambda: find(parent), 30, 0.02)
        started = family(parent)
        assert list(Path(tmp_path).glob("driftline-kernel-*"))
        parent.kill()
        wait_for(lambda: not any(map(alive, started)), 10, 0.02)
    assert not list(Path(tmp_path).glob("driftline-kernel-*"))
