"""Roles, approvals, timeouts, and tools that call tools."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from support.model_server import ModelServer, Script, calls, says

from driftline.agent import Arguments, RiskAgent, Session, ToolCall, ToolError, tool


class Amount(Arguments):
    amount: int = 0


class Relayed(Arguments):
    names: list[str]


@tool(Amount, approval=lambda arguments, _: "It is large." if arguments.amount > 10 else None)
def pay(arguments, context):
    return {"paid": arguments.amount}


@tool(Arguments, roles=["admin"])
def secret(arguments, context):
    return {}


@tool(Relayed)
def relay(arguments, context):
    given = {"relay": {"names": []}, "pay": {"amount": 99}}
    return [context.call(name, given.get(name, {})).error_code for name in arguments.names]


@tool(Amount, ends_turn=True)
def finish(arguments, context):
    if arguments.amount != 7:
        raise ToolError("Wrong.", "REJECTED")
    return {arguments.amount}


def call(name, arguments, tools=(pay, secret, relay), session=None, **options):
    return RiskAgent(toolset=tools, **options).execute_tool(name, arguments, session=session or Session())


def test_a_hidden_tool_is_not_offered_and_answers_like_one_that_does_not_exist():
    with ModelServer(calls(("secret", {"bad": 1}), ("absent", {})), says("No.")) as server:
        result = RiskAgent(server.provider(), toolset=[pay, secret]).run("Go", session=Session())
    hidden, absent = server.requests[1]["messages"][-2:]
    assert [offered["function"]["name"] for offered in server.requests[0]["tools"]] == ["pay"]
    assert hidden["content"] == absent["content"]
    assert result.tool_results[0].error_code == "UNKNOWN_TOOL"
    assert call("secret", {}, role="admin").success


def test_viewers_cannot_compute_and_nothing_scheduled_needs_approval():
    assert not {"monitor_data", "profile_data", "evaluate_risk", "eval"} & set(
        RiskAgent(role="viewer").toolset
    )
    assert not any(spec.approval for spec in RiskAgent(role="scheduled").toolset.values())


def test_the_tool_list_is_a_copy():
    agent = RiskAgent(toolset=[pay])
    agent.tools[0].parameters["properties"].clear()
    assert agent.tools[0].parameters["properties"] == {"amount": {"default": 0, "type": "integer"}}


@pytest.mark.parametrize("answer", [None, lambda _: False, lambda _: "yes", lambda _: 1, lambda _: 1 / 0])
def test_anything_but_true_means_no(answer):
    session = Session()
    assert call("pay", {"amount": 11}, session=session, approver=answer).error_code == "DENIED"
    assert [entry["decision"] for entry in session.audit] == ["denied"]


def test_the_approver_is_asked_only_about_valid_calls_that_need_it_and_cannot_change_them():
    asked, session = [], Session()

    def approver(request):
        asked.append((isinstance(request, ToolCall), request.reason))
        request.arguments["amount"] = 1000
        return True

    results = [call("pay", {"amount": n}, session=session, approver=approver) for n in (1, "11", 11)]
    assert [result.data for result in results] == [{"paid": 1}, {}, {"paid": 11}]
    assert asked == [(True, "It is large.")]
    assert [entry["decision"] for entry in session.audit] == ["allowed", "refused", "approved"]


@pytest.mark.parametrize("arguments", [{"amount": True}, {"other": 1}, [1], None, {"amount": object}])
def test_invalid_arguments(arguments):
    assert call("pay", arguments).error_code == "INVALID_ARGUMENTS"


def test_every_clock_waits_for_the_person():
    seen = []

    @tool(Arguments)
    def outer(arguments, context):
        seen.extend([context.clock, context.dispatcher.clock])
        return context.call("pay", {"amount": 99}).data

    def approver(_):
        before = [clock.elapsed for clock in seen]
        threading.Event().wait(0.01)
        return before == [clock.elapsed for clock in seen]

    assert call("outer", {}, [outer, pay], approver=approver).data == {"paid": 99}


def test_a_timeout_cancels_the_call_and_the_loop_goes_on():
    cancelled = threading.Event()

    @tool(Arguments, timeout_s=0.05)
    def slow(arguments, context):
        context.cancel.wait()
        cancelled.set()

    model = Script(calls(("slow", {}), ("pay", {})), says("Done."))
    result = RiskAgent(model, toolset=[slow, pay]).run("Go", session=Session())
    assert [outcome.error_code for outcome in result.tool_results] == ["TIMEOUT", None]
    assert result.status == "completed"
    assert cancelled.wait(10)


def test_a_failure_quotes_no_data_and_a_large_result_is_refused():
    @tool(Amount)
    def leaky(arguments, context):
        return "x" * arguments.amount if arguments.amount else float("Jane Roe")

    failed = call("leaky", {}, [leaky])
    assert failed.error_code == "COMPUTATION_FAILED"
    assert "Jane" not in repr(failed)
    assert call("leaky", {"amount": 600}, [leaky], max_result_chars=500).error_code == "RESULT_TOO_LARGE"


def test_a_call_from_a_tool_is_governed_like_any_other():
    session = Session()
    result = call("relay", {"names": ["secret", "relay", "pay", "pay"]}, session=session, max_tool_calls=4)
    assert result.data == ["UNKNOWN_TOOL", "DENIED", "DENIED", "NOT_RUN"]
    assert [entry["tool"] for entry in session.audit] == ["relay", "secret", "relay", "pay", "pay"]


def test_a_turn_with_a_finishing_tool_ends_only_when_that_accepts():
    model = Script(
        says("Done."), calls(("finish", {"amount": 1})), calls(("finish", {"amount": 7}), ("pay", {}))
    )
    result = RiskAgent(model, toolset=[finish, pay], system_prompt="Own.").run("Go", session=Session())
    assert (result.status, result.payload) == ("completed", {7})
    assert [outcome.error_code for outcome in result.tool_results] == ["REJECTED", None]
    assert model.requests[0]["messages"][0]["content"] == "Own."
    assert "finish" in model.requests[1]["messages"][-1]["content"]


def test_a_tool_runs_turns_of_its_own_in_parallel_and_pays_for_them():
    @tool(Arguments)
    def vote(arguments, context):
        voter = RiskAgent(Script(calls(("finish", {"amount": 7})), forever=True), toolset=[finish])
        with ThreadPoolExecutor() as pool:
            return [list(result.payload) for result in pool.map(lambda p: context.run(voter, p), "abc")]

    session = Session()
    result = RiskAgent(Script(calls(("vote", {})), says("7")), toolset=[vote]).run("Go", session=session)
    assert result.tool_results[0].data == [[7]] * 3
    assert result.input_tokens == 50
    assert len(session.messages) == 4


def test_a_busy_session_refuses_other_callers():
    session, refused = Session(), []

    def intrude(_):
        for use in (session.clear_history, lambda: call("pay", {}, session=session)):
            with pytest.raises(RuntimeError, match="busy"):
                use()
            refused.append(use)
        return says("Done.")

    RiskAgent(Script(intrude)).run("Go", session=session)
    session.clear_history()
    assert (len(refused), session.messages) == (2, ())


def test_a_resource_is_opened_once_and_closed_with_its_session():
    events = []

    @contextmanager
    def kernel():
        events.append("open")
        yield object()
        events.append("close")

    with Session() as session:
        assert session.resource("kernel", kernel) is session.resource("kernel", kernel)
    Session().resource("kernel", kernel)
    assert events == ["open", "close"] * 2
