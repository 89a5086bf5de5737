import json
import threading

import pytest
from support.model_server import HANG, ModelServer, Script, calls, fails, says
from support.questions import night

from driftline.agent import RiskAgent, Session
from driftline.agent.nightly import AgentSettings, narrate
from driftline.agent.questions import ask, memory
from driftline.agent.questions.packing import BUDGETS, Block, Briefing, pack, tokens
from driftline.agent.questions.scope import Scope
from driftline.agent.questions.voting import fingerprint
from driftline.compute import InputError
from driftline.storage.conversations import Conversation
from driftline.storage.memories import accepted, list_memories

SIMPLE, HARDER = "Which features are wobbly?", "Which features are wobbly but important?"
GOOD = "SELECT feature FROM latest_summary WHERE psi > 0.3"
AVERAGE = "SELECT avg(psi) AS psi FROM latest_summary"


def finish(sql):
    return calls(("finish", {"plan": "Read the summary.", "sql": sql}))


def by_candidate(**steps):
    """A model whose candidates a, b and c each play their own steps."""
    lanes = {f"Candidate {number}.": list(steps[name]) for number, name in enumerate("abc", 1)}
    return Script(lambda request: lanes[request["messages"][0]["content"][-12:]].pop(0), forever=True)


def tool_names(request):
    return [each["function"]["name"] for each in request.get("tools", [])]


def statuses(store):
    return [
        span["status"] for span in Conversation.find(store, "latest").spans() if span["kind"] == "revision"
    ]


def test_a_simple_question_through_the_real_sdk(store):
    steps = finish("SELECT wobble FROM latest_summary"), calls(("validate_sql", {"sql": GOOD})), finish(GOOD)
    with ModelServer(*steps) as server:
        answer = ask(SIMPLE, store, provider=server.provider())
    assert (answer.rows, answer.sql, answer.source) == ([{"feature": "income"}], GOOD, "generated")
    assert (answer.sql_confidence, answer.confidence, answer.plan) == (0.32, 0.32, "Read the summary.")
    assert tool_names(server.requests[0]) == ["validate_sql", "finish"]
    assert "wobble" in server.requests[1]["messages"][-1]["content"]


def test_a_compiled_question_reaches_no_model(shared_store):
    model = Script()
    assert (ask("PSI of age", shared_store, provider=model).source, model.requests) == ("compiled", [])


@pytest.mark.parametrize(("role", "more"), [("viewer", []), ("analyst", ["get_schema", "explain"])])
def test_harder_questions_get_more_tools_by_role_and_run_at_once(store, role, more):
    together = threading.Barrier(3, timeout=10)
    model = Script(lambda _: (together.wait(), finish(GOOD))[1], forever=True)
    assert ask(HARDER, store, provider=model, role=role).rows == [{"feature": "income"}]
    assert tool_names(model.requests[0]) == ["validate_sql", "finish", "probe", "check_rules", *more]
    assert len({request["messages"][0]["content"][:-12] for request in model.requests}) == 3


def test_candidates_vote_by_result_and_not_by_text(store):
    other = "SELECT feature AS name FROM latest_summary ORDER BY psi DESC LIMIT 1"
    probing = calls(("probe", {"sql": GOOD}), ("explain", {"sql": GOOD}), ("get_schema", {"table": "alerts"}))
    checked = [probing, calls(("check_rules", {"sql": GOOD})), finish(GOOD)]
    model = by_candidate(a=[finish("SELECT feature FROM latest_summary")], b=checked, c=[finish(other)])
    answer = ask(HARDER, store, provider=model)
    assert answer.sql == GOOD
    assert answer.sql_confidence == pytest.approx(0.37 - 3 * 0.05 + 0.10)
    assert answer.confidence == pytest.approx(answer.sql_confidence * 2 / 3, abs=1e-6)
    results = [m["content"] for m in model.requests[-1]["messages"] if m["role"] == "tool"]
    assert all(json.loads(each)["success"] for each in results)
    assert fingerprint([{"a": 1, "b": 2}, {"a": 2, "b": 1}]) != fingerprint(
        [{"a": 1, "b": 1}, {"a": 2, "b": 2}]
    )


def test_a_split_goes_back_once_with_the_disagreement(store):
    steps = [[finish(f"SELECT feature FROM latest_summary LIMIT {n}")] * 2 for n in (1, 2, 3)]
    model = by_candidate(**dict(zip("abc", steps, strict=True)))
    answer = ask(HARDER, store, provider=model)
    assert len(model.requests) == 6
    assert "LIMIT 2\ngave 2 rows" in model.requests[-1]["messages"][1]["content"]
    assert answer.confidence == pytest.approx(answer.sql_confidence / 3, abs=1e-6)


def test_the_fallback_takes_over_at_a_limit_and_retries(store):
    endless = [calls(("validate_sql", {"sql": GOOD})) for _ in range(4)]
    answer = ask(SIMPLE, store, provider=Script(*endless, says("SELEC"), says(f"```sql\n{GOOD}\n```")))
    assert (answer.sql, answer.sql_confidence, answer.confidence) == (GOOD, 0.22, 0.198)


def test_a_revision_of_meaning_costs_twice(store):
    model = Script(finish(AVERAGE), says(GOOD))
    assert ask(SIMPLE, store, provider=model).confidence == pytest.approx(0.32 * 0.81)
    assert "cannot be averaged" in model.requests[1]["messages"][1]["content"]
    assert statuses(store) == ["problems", "ok"]


@pytest.mark.parametrize(
    ("revision", "status"), [("SELECT avg(psi) FROM summary", "rolled back"), (AVERAGE, "problems")]
)
def test_a_worse_revision_is_rolled_back_and_no_progress_stops(store, revision, status):
    answer = ask(SIMPLE, store, provider=Script(finish(AVERAGE), says(revision)))
    assert (answer.sql, answer.confidence) == (AVERAGE, pytest.approx(0.32 * 0.5 * 0.8))
    assert "cannot be averaged" in answer.text
    assert (statuses(store), list_memories(store)) == (["problems", status], [])


def test_retries_run_out(store):
    tries = [f"SELECT psi FROM latest_summary WHERE feature = '{name}'" for name in "xyz"]
    answer = ask(SIMPLE, store, provider=Script(finish(tries[0]), *map(says, tries[1:])))
    assert (answer.sql, answer.confidence) == (tries[2], 0.32 * 0.25)


@pytest.mark.parametrize(
    "steps", [[finish(""), says("NONE")], [fails(400)], [says("DROP TABLE summary")], [HANG]]
)
def test_a_model_that_fails_gives_no_answer(shared_store, steps):
    with ModelServer(*steps, forever=True) as server:
        answer = ask(SIMPLE, shared_store, provider=server.provider(), time_budget_s=0.5)
    assert (answer.rows, answer.sql, answer.confidence) == ([], None, 0)


def test_a_turn_that_hangs_leaves_time_for_the_fallback(store):
    with ModelServer(HANG, says(GOOD)) as server:
        answer = ask(SIMPLE, store, provider=server.provider(), time_budget_s=4)
    assert answer.rows == [{"feature": "income"}]
    assert answer.confidence == pytest.approx((0.37 - 0.05 - 0.10) * 0.7)


def test_a_candidate_that_hangs_does_not_cost_the_others_their_answer(store):
    def reply(request):
        return HANG if request["messages"][0]["content"].endswith("3.") else finish(GOOD)

    with ModelServer(reply, forever=True) as server:
        answer = ask(HARDER, store, provider=server.provider(), time_budget_s=5)
    assert answer.rows == [{"feature": "income"}]
    assert answer.confidence == pytest.approx(answer.sql_confidence * 2 / 3, abs=1e-6)


def test_no_query_runs_without_approval(store):
    shown = []
    answer = ask(HARDER, store, provider=Script(finish(GOOD), forever=True), approver=shown.append)
    assert ([request.arguments for request in shown], answer.rows) == ([{"sql": GOOD}], [])
    assert "query run" not in [entry["decision"] for entry in Conversation.find(store, "latest").audit()]


def test_a_new_computation_goes_to_the_sessions_tools(store):
    model = Script(calls(("list_datasets", {})), says("There is no snapshot."))
    answer = ask("Recompute the PSI with 20 bins", store, provider=model)
    assert (answer.source, answer.text) == ("tools", "There is no snapshot.")
    assert "monitor_data" in tool_names(model.requests[0])


def test_a_generated_query_is_reused_only_once_a_person_accepts_it(store):
    ask(SIMPLE, store, provider=Script(finish(GOOD)), approver=lambda _: True)
    [proposal] = list_memories(store, "pending")
    assert ask(SIMPLE, store).sql is None
    for status, source, score in [("accepted", "reused", 0.91), ("certified", "certified", 0.97)]:
        memory.decide(store, proposal.id, status, "lead")
        answer = ask("which features are wobbly", store)
        assert (answer.source, answer.confidence, answer.rows) == (source, score, [{"feature": "income"}])
    assert "certified by lead" in answer.text
    assert ask("Which features are not wobbly?", store).sql is None
    memory.decide(store, proposal.id, "rejected", "lead")
    ask(SIMPLE, store, provider=Script(finish(GOOD)))
    assert [each.status for each in list_memories(store)] == ["rejected"]


def test_a_query_that_pins_a_moving_date_is_not_kept():
    sql = "SELECT psi FROM daily_history WHERE day = '2026-08-13'"
    assert memory.has_expired("wobble yesterday", sql)
    assert not memory.has_expired("wobble on 13 August 2026", sql)


def test_the_nightly_turn_gets_its_monitors_accepted_facts(store):
    agent, session = RiskAgent(approver=lambda _: True), Session(store)
    for text, monitor in [("The bureau rescaled.", "loans"), ("Cards moved.", "cards"), ("A guess.", None)]:
        proposed = agent.execute_tool(
            "remember", {"kind": "fact", "text": text, "monitor": monitor}, session=session
        )
        assert proposed.data["status"] == "pending"
    for number in (1, 2):
        memory.decide(store, number, "accepted", "lead")
    with pytest.raises(InputError, match="Only a query"):
        memory.decide(store, 1, "certified", "lead")
    model = Script(says("", "length"))
    narrate(store.load("latest"), store, AgentSettings(), provider=model)
    told = model.requests[0]["messages"][0]["content"]
    assert ["rescaled" in told, "Cards" in told, "guess" in told] == [True, False, False]


def test_context_keeps_to_its_budget_and_to_what_is_relevant(store):
    store.save(night(15, psi={f"feature_{n}": 0.1 for n in range(500)} | {"wobbly": 0.1}))
    texts = ["Wobbly features come from the app.", *(f"Note {n}. {'x' * 200}" for n in range(40))]
    for text in texts:
        memory.decide(store, memory.propose(store, "fact", text, author="lead").id, "accepted", "lead")
    hard = "Compare wobbly features before and after each change"
    for question, level in [(SIMPLE, "simple"), (HARDER, "medium"), (hard, "hard")]:
        text = Briefing(question, Scope(store), accepted(store, ["loans"])).text()
        assert tokens(text) <= BUDGETS[level]
        assert all(part in text for part in (texts[0], '["wobbly"', "latest_summary(", "Never average"))
    assert pack([Block("First", ["a" * 20]), Block("Last", ["b" * 20])], 12) == f"First:\n- {'a' * 20}"
