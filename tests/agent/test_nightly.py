"""The nightly turn stores checked findings, or keeps the rule-based ones and says why."""

import json
import socket

import pytest
from support.made_report import made_report
from support.model_server import HANG, KEY, ModelServer, Reply, Script, calls, fails, says

from driftline.agent.nightly import AgentSettings, narrate
from driftline.storage import Store
from driftline.storage.conversations import Conversation


@pytest.fixture
def store():
    with Store() as store:
        yield store


@pytest.fixture
def report(store):
    report = made_report()
    store.save(report)
    return report


def finish(psi):
    text = f"income has PSI {psi:.2f}; age has drifted too."
    finding = {
        "severity": "critical",
        "title": "Two features drifted",
        "text": text,
        "evidence": ["alerts[0-1]"],
    }
    return calls(("finish", {"findings": [finding]}))


def test_a_rejection_goes_back_and_only_the_corrected_findings_are_stored(store, report, monkeypatch):
    before = report.copy()
    drill = calls(
        ("get_report_table", {"report_id": report.id, "table": "trend", "filters": {"feature": "age"}})
    )
    with ModelServer(drill, finish(9.87), finish(report.tables["alerts"]["value"][0])) as server:
        server.use(monkeypatch)
        narrate(report, store, AgentSettings(language="Polish", business_context="Cards only."))
    system, *_, rows, _, rejection = (message["content"] for message in server.requests[2]["messages"])
    assert "Polish" in system and "Cards only." in system
    assert json.loads(rows)["data"]["rows"][0]["ref"] == "trend[5]"
    assert "'9.87' is not in the rows" in rejection
    stored = store.load(report.id)
    # The warning that the model passed over keeps its rule-based finding.
    assert stored.tables["findings"].select("author", "evidence").rows() == [
        ("scripted", "alerts[0], alerts[1]"),
        ("rules", "alerts[2]"),
    ]
    assert all(
        stored.tables[name].equals(before.tables[name]) for name in before.tables if name != "findings"
    )
    record = Conversation.find(store, stored.metadata["narration"]["session_id"])
    assert [span["status"] for span in record.spans() if span["kind"] == "tool"] == ["ok", "REJECTED", "ok"]
    assert {entry["role"] for entry in record.audit()} == {"scheduled"}


@pytest.mark.parametrize(
    ("reply", "settings", "reason"),
    [
        (lambda _: finish(9.87), {"max_iterations": 2}, "did not pass the check: 2"),
        (says("All is well, PSI 9.87."), {"max_total_tokens": 20}, "max_total_tokens"),
        (says("PSI 9.87 and", "length"), {}, "cut off"),
        (calls(("finish", "{")), {}, "not JSON"),
        (Reply("<html></html>"), {}, "not a chat completion"),
        (fails(500, f"bad key {KEY}"), {}, "500"),
        (HANG, {"time_budget_s": 0.2}, "time_budget_s"),
    ],
)
def test_the_rule_based_findings_stay_with_the_reason(
    store, report, home, monkeypatch, reply, settings, reason
):
    by_rules = report.tables["findings"]
    with ModelServer(reply, forever=True) as server:
        server.use(monkeypatch)
        narrate(report, store, AgentSettings(**settings))
    stored = store.load(report.id)
    assert stored.tables["findings"].equals(by_rules)
    assert reason in stored.metadata["narration"]["reason"]
    assert "9.87" not in json.dumps(stored.metadata)
    assert not any(KEY.encode() in path.read_bytes() for path in home.glob("driftline.db*"))


def test_with_no_model_or_a_dead_server(store, report, monkeypatch):
    narrate(report, store, AgentSettings())
    assert store.load(report.id).metadata["narration"]["reason"] == "No model is set."
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DRIFTLINE_MODEL", "absent")
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{unserved.getsockname()[1]}/v1")
        monkeypatch.setattr("time.sleep", lambda _: None)  # the SDK's pauses between retries
        narrate(report, store, AgentSettings())
    assert "APIConnectionError" in store.load(report.id).metadata["narration"]["reason"]


def test_a_wide_report_makes_a_small_first_request_and_can_be_covered(store):
    report = made_report(features=[f"bureau_attribute_{n}" for n in range(500)], drifted=300)
    store.save(report)
    finding = {"severity": "critical", "title": "Wide drift", "text": "300 of 500 features drifted."}
    model = Script(calls(("finish", {"findings": [finding | {"evidence": ["alerts[0-299]"]}]})))
    narrate(report, store, AgentSettings(), provider=model)
    first = model.requests[0]
    assert "alerts[0-299]" in first["messages"][1]["content"]
    assert (
        len(json.dumps(first["tools"])) + sum(len(message["content"]) for message in first["messages"]) < 6500
    )
    assert report.metadata["narration"]["author"] == "scripted"
    # It names none of the features, so the rule-based findings on them stay.
    assert report.tables["findings"].filter(author="rules", severity="critical").height


def test_the_digest_gives_way_to_a_long_background(store):
    report = made_report(features=[f"x_{n:012}" for n in range(500)], drifted=300)
    store.save(report)
    model = Script(says("", "length"), forever=True)
    for background in ("", "1234567890" * 100):
        narrate(report, store, AgentSettings(business_context=background), provider=model)
    plain, crowded = (len(request["messages"][1]["content"]) for request in model.requests)
    assert crowded < plain - 1000
