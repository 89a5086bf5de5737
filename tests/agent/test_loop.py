"""One turn, through the real SDK and a server that plays scripts."""

import json
import logging
import threading
import traceback

import pytest
from support.model_server import HANG, KEY, ModelServer, Reply, Script, calls, fails, says

from driftline.agent import (
    Arguments,
    OpenAIProvider,
    Output,
    ProviderError,
    RiskAgent,
    Session,
    tool,
)


@tool(Arguments)
def measure(arguments, context):
    """Measure."""
    return {"feature": "x_12", "psi": 0.31472, "missing_rate": 0.084, "since": "2026-08-03"}


@tool(Arguments)
def draw(arguments, context):
    return Output({"figures": 1}, (b"png",))


MEASURE = ("measure", {})


def run(provider, prompt="What drifted?", session=None, **limits):
    return RiskAgent(provider, toolset=[measure, draw], **limits).run(prompt, session=session or Session())


def assert_calls_have_results(messages):
    asked = [call.id for message in messages for call in message.tool_calls]
    assert asked == [message.tool_call_id for message in messages if message.role == "tool"]


def test_a_good_turn_and_a_follow_up_that_sees_it():
    session, answer = Session(), "x_12 has PSI 0.31 and 8.4% missing, since 3 August."
    with ModelServer(calls(MEASURE), says(answer), says("For x 12 it is 0.315.")) as server:
        result = run(server.provider(), session=session)
        follow_up = run(server.provider(), "More exactly?", session)
    assert (result.status, result.text, result.iterations) == ("completed", answer, 2)
    assert (result.input_tokens, result.output_tokens) == (20, 10)
    assert follow_up.text == "For x 12 it is 0.315."
    sent = server.requests[-1]["messages"]
    assert [message["role"] for message in sent] == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]
    assert sent[3]["tool_call_id"] == sent[2]["tool_calls"][0]["id"]
    assert json.loads(sent[3]["content"])["data"]["psi"] == 0.31472


def test_invented_figures_are_marked_even_if_the_question_held_them():
    answer = "PSI is 0.45, not 0.31; 31% are missing since 4 August, in seven features."
    with ModelServer(calls(MEASURE), says(answer)) as server:
        result = run(server.provider(), "Is the PSI 0.45?")
    assert result.unverified == ("0.45", "31%", "4 August", "seven")
    assert result.text.startswith("PSI is 0.45 [unverified], not 0.31; 31% [unverified] are")


REPEATED = calls(MEASURE, MEASURE)
for repeated in REPEATED.body["choices"][0]["message"]["tool_calls"]:
    repeated["id"] = "same"


@pytest.mark.parametrize(
    "reply",
    [
        calls(("measure", '{"a": ')),
        calls(("measure", "[1]")),
        calls(("measure", '{"a": NaN}')),
        REPEATED,
        Reply("<html>Sign in</html>"),
        Reply({"choices": None}),
        says(["not", "text"]),
    ],
)
def test_a_reply_that_breaks_the_protocol_raises_and_commits_nothing(reply):
    session = Session()
    with ModelServer(calls(MEASURE), reply) as server, pytest.raises(ValueError):
        run(server.provider(), session=session)
    assert session.messages == ()
    assert len(session.audit) == 1


def test_a_rate_limit_is_retried():
    with ModelServer(fails(429), says("Fine.")) as server:
        assert run(server.provider()).text == "Fine."
    assert len(server.requests) == 2


def test_a_cut_off_reply_is_incomplete_and_its_calls_do_not_run():
    with ModelServer(calls(("measure", '{"a'), finish_reason="length")) as server:
        result = run(server.provider())
    assert (result.status, result.tool_results) == ("incomplete", ())


def test_a_hang_ends_with_the_turns_time_and_is_not_retried():
    with ModelServer(HANG, forever=True) as server:
        before = set(threading.enumerate())
        assert run(server.provider(max_retries=1), time_budget_s=0.3).status == "time_budget_s"
        for thread in set(threading.enumerate()) - before:
            if "attempt" in thread.name:
                thread.join(20)
                assert not thread.is_alive()
        assert len(server.requests) <= 1


@pytest.mark.parametrize(
    ("limits", "requests", "ran"),
    [
        ({"max_iterations": 3}, 3, 6),
        ({"max_tool_calls": 3}, 2, 3),
        ({"max_total_tokens": 30}, 2, 4),
        ({"max_context_chars": 1200}, 1, 2),
    ],
)
def test_an_endless_loop_stops_at_each_limit(limits, requests, ran):
    session = Session()
    with ModelServer(lambda _: calls(MEASURE, ("nothing", {})), forever=True) as server:
        result = run(server.provider(), session=session, **limits)
    [limit] = limits
    assert (result.status, len(server.requests), len(result.tool_results)) == (limit, requests, ran)
    assert limit in result.text
    assert_calls_have_results(session.messages)


def test_tokens_are_estimated_for_a_server_that_reports_none():
    result = run(Script(calls(MEASURE, tokens=None), forever=True), max_total_tokens=100)
    assert (result.status, result.iterations, result.input_tokens) == ("max_total_tokens", 1, 0)


def test_a_prompt_over_the_context_limit_is_not_sent_and_does_not_block_the_session():
    session, model = Session(), Script(says("Yes."))
    assert run(model, "x" * 5000, session, max_context_chars=3000).status == "max_context_chars"
    assert run(model, "Short?", session, max_context_chars=3000).text == "Yes."


def test_the_key_shows_nowhere_even_if_the_server_echoes_it(caplog):
    caplog.set_level(logging.DEBUG)
    with ModelServer(fails(401, f"Bad key {KEY}"), says(f"Your key is {KEY}")) as server:
        provider = server.provider()
        with pytest.raises(ProviderError) as raised:
            run(provider)
        shown = [run(provider).text, repr(provider), *traceback.format_exception(raised.value), caplog.text]
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"
    assert KEY not in "".join(shown)


def test_a_provider_without_a_key_does_not_borrow_the_environments(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ModelServer(says("Hello.")) as server, OpenAIProvider("local", None, server.url) as provider:
        run(provider)
    assert KEY not in str(server.headers[0])
    assert OpenAIProvider.from_environment() is None


@pytest.mark.parametrize(("sees_images", "last_role"), [(True, "user"), (False, "tool")])
def test_images_follow_the_results_and_go_only_to_a_model_that_sees(sees_images, last_role):
    with ModelServer(calls(("draw", {}), MEASURE), says("Seen.")) as server:
        result = run(server.provider(sees_images=sees_images))
    assert result.tool_results[0].images == (b"png",)
    assert server.requests[1]["messages"][-1]["role"] == last_role
    assert ("base64,cG5n" in json.dumps(server.requests[1])) == sees_images


@pytest.mark.parametrize(
    "limits",
    [
        {"max_iterations": 0},
        {"max_tool_calls": True},
        {"max_result_chars": 1.5},
        {"time_budget_s": float("nan")},
        {"tool_timeout_s": -1},
        {"role": "root"},
        {"compute_budget": {}},
    ],
)
def test_invalid_limits(limits):
    with pytest.raises(ValueError, match=next(iter(limits))):
        RiskAgent(**limits)


def test_a_turn_needs_a_provider_and_a_prompt():
    with pytest.raises(ValueError, match="provider"):
        run(None)
    with pytest.raises(ValueError, match="empty"):
        run(Script(), " ")
