"""Recorded sessions: spans, audit, resume, fork and retention."""

from datetime import timedelta

import polars as pl
import pytest
from support.made_report import made_report
from support.model_server import Script, calls, says
from support.postgres import database_url, postgres  # noqa: F401

from driftline.agent import RiskAgent, Session
from driftline.compute import InputError
from driftline.storage import Store
from driftline.storage.conversations import Conversation, conversations, list_conversations
from driftline.storage.schema import now

READ = ("get_report_table", {"report_id": "mine", "table": "alerts"})


@pytest.fixture
def store():
    with Store() as store:
        yield store


def recorded(store):
    """Steps: 1 turn, 2 model, 3 and 4 tools, 5 model."""
    store.save(made_report(1))
    session = Session(store)
    session.register_report(made_report(), report_id="mine")
    model = Script(calls(READ, ("load_report", {"report_id": "loans"})), says("Read\0."))
    RiskAgent(model).run("Look.", session=session)
    return session


def test_a_plain_session_records_in_the_store_that_exists(store):
    store.reports()
    with Session() as session, Session(record=False) as unrecorded:
        RiskAgent(Script(says("Hello."))).run("Hello?", session=session)
        assert unrecorded.id is None
    assert Session.resume(session.id).messages == session.messages


def test_a_plain_session_creates_no_store(home):
    session = Session()
    session.register_report(made_report(), report_id="mine")
    result = RiskAgent(Script(calls(READ, ("list_reports", {})), says("Read."))).run("Look.", session=session)
    assert [outcome.success for outcome in result.tool_results] == [True, True]
    assert session.id is None
    assert not home.exists()


def test_every_step_is_recorded_and_the_session_resumes(database_url):  # noqa: F811
    with Store(database_url) as store:
        session = recorded(store)
    with Store(database_url) as store:
        resumed = Session.resume(session.id[:6], store)
        record = Conversation.find(store, "latest")
        spans = record.spans()
        assert [(entry["tool"], entry["decision"]) for entry in record.audit()] == [
            ("get_report_table", "allowed"),
            ("load_report", "allowed"),
        ]
        assert len(store.reports()) == 1
        assert store.prune(timedelta(1), delete=True).others["conversations"] == 0
    assert [(span["kind"], span["parent"]) for span in spans] == [
        ("turn", None), ("model", 1), ("tool", 1), ("tool", 1), ("model", 1),
    ]  # fmt: skip
    assert [span["input_tokens"] for span in spans] == [20, 10, 0, 0, 10]
    assert len(spans[4]["sent"]["messages"]) == 4
    assert spans[4]["received"]["content"] == "Read\0."
    assert (resumed.messages, resumed.reports) == (session.messages, session.reports)


def test_a_fork_starts_after_its_step_and_leaves_its_origin_alone(store):
    session = recorded(store)
    fork = Session.fork(session.id, 3, store)
    assert fork.report_ids == ("mine",)
    assert [message.role for message in fork.messages] == ["user", "assistant", "tool", "tool"]
    assert ["NOT_RUN" in message.content for message in fork.messages[2:]] == [False, True]
    RiskAgent(Script(says("Other."))).run("And?", session=fork)
    assert Session.resume(session.id, store).messages == session.messages
    assert Session.resume(fork.id, store).get_report("mine") == session.get_report("mine")
    with pytest.raises(InputError, match="no step 9"):
        Session.fork(session.id, 9, store)


def test_an_aborted_turn_keeps_its_trace_and_reports_but_no_messages(store):
    store.save(made_report())
    session = Session(store)
    with pytest.raises(ZeroDivisionError):
        RiskAgent(Script(calls(("load_report", {"report_id": "latest"})), lambda _: 1 / 0)).run(
            "Go", session=session
        )
    resumed = Session.resume(session.id, store)
    assert (resumed.messages, len(resumed.report_ids)) == ((), 1)
    assert [span["status"] for span in resumed.trace.record.spans()] == ["aborted", "ok", "ok", "aborted"]


def test_frames_from_memory_are_never_stored(store, home):
    session = Session(store)
    session.register_dataset("people", pl.DataFrame({"name": ["Jane Roe"]}), features=["name"])
    assert RiskAgent().execute_tool("describe_dataset", {"dataset_id": "people"}, session=session).success
    assert not any(b"Jane Roe" in path.read_bytes() for path in home.glob("driftline.db*"))
    assert Session.resume(session.id, store).datasets == {}


def test_prune_keeps_the_reports_of_a_session_until_it_goes_itself(store):
    session = recorded(store)
    store.save(made_report(2))
    with store.database.writing() as connection:
        connection.execute(conversations.update().values(updated_at=now() + timedelta(1)))
    assert store.prune(timedelta(0), delete=True).reports == []
    session.clear_history()
    assert (
        store.prune(timedelta(0), delete=False).others["conversations"] == len(list_conversations(store)) == 1
    )
    assert store.prune(timedelta(0), delete=True).reports == [session.report_ids[1]]
    assert list_conversations(store) == []
