"""One question's way to an answer, by the most certain route that can take it."""

from collections.abc import Sequence
from dataclasses import replace

from ...storage.memories import Memory, accepted
from ..dispatcher import Context
from . import memory, rules
from .answer import Answer, describe
from .compiler import compile_question
from .confidence import Provenance, score
from .guard import Refused
from .packing import Briefing
from .queries import Queries
from .reading import Declined, NeedsComputing, Plan, Unanswerable
from .sandbox import Limits, Rows
from .scope import Scope
from .voting import generate

_EARLIER_QUESTIONS = 3


def route(question: str, context: Context, refs: Sequence[str], *, confirm: bool) -> Answer:
    scope = Scope(context.session.store, refs)
    if not scope.reports:
        return Answer("The store has no reports yet. Make one with `driftline run` or `driftline demo`.")
    queries = Queries(scope, context, Limits(), confirm=confirm)
    memories = accepted(scope.store, (report["monitor"] for report in scope.reports))
    try:
        if saved := memory.saved_query(question, memories):
            source = "certified" if saved.status == "certified" else "reused"
            title = f"saved query {saved.id}, {saved.status} by {saved.decided_by}"
            return _run(Plan(str(saved.sql), title), Provenance(source), queries)
        return _run(compile_question(question, scope), Provenance("compiled"), queries)
    except NeedsComputing as need:
        advice = "In `driftline chat`, load_report and monitor_data compute new slices from the snapshots."
        return Answer(f"{need} {advice}", source="tools")
    except (Unanswerable, Refused) as refusal:
        return Answer(f"No answer. {refusal}")
    except Declined as declined:
        if context.agent.provider is None:
            return Answer(f"No answer. {declined} With DRIFTLINE_MODEL set, a model would try this question.")
        return _generated(question, declined, memories, queries)


def _run(plan: Plan, how: Provenance, queries: Queries) -> Answer:
    result = queries.run(plan.sql)
    return _answer(plan, result, rules.check(plan.sql, result.rows, queries.scope), how, queries)


def _generated(question: str, declined: Declined, memories: list[Memory], queries: Queries) -> Answer:
    context = queries.context
    asked = [each.content for each in context.session.trace.messages if each.role == "user"]
    briefing = Briefing(question, queries.scope, memories, asked[::-1][:_EARLIER_QUESTIONS])
    winner = generate(briefing, queries, context)
    attempt = winner.attempt
    if queries.denied:
        return Answer("No answer. The query was not approved.")
    if attempt.result is None:
        return Answer(f"No answer. {declined} {winner.failure or ' '.join(attempt.problems)}")
    how = replace(
        winner.how,
        filled_in=declined.parts,
        close_example=briefing.has_close_example,
        timed_out=winner.how.timed_out or queries.timed_out,
    )
    plan = Plan(attempt.sql, "the result of SQL that the model wrote", "It gave no rows.")
    if attempt.result.rows and not attempt.problems and not memory.has_expired(question, attempt.sql):
        author = str(getattr(context.agent.provider, "model", "model"))
        memory.propose(queries.scope.store, "query", question, sql=attempt.sql, author=author)
    return replace(_answer(plan, attempt.result, attempt.problems, how, queries), plan=winner.plan)


def _answer(plan: Plan, result: Rows, problems: list[str], how: Provenance, queries: Queries) -> Answer:
    how = replace(how, rules_failed=bool(problems), no_rows=not result.rows, capped=result.capped)
    warnings = problems + [f"Only the first {len(result.rows):,} rows are given."] * result.capped
    warnings += queries.scope.gaps
    older = any(not each["superseded"] and not each["recency"] for each in queries.scope.reports)
    if older and ("_history" in plan.sql or "recency IS NOT NULL" in plan.sql):
        warnings.append("Reports with an earlier benchmark or model version are left out.")
    text = "\n".join(
        [describe(plan.reading, result.rows, plan.if_empty), *(f"Note: {each}" for each in warnings)]
    )
    return Answer(text, result.rows, plan.sql, how.source, *score(how), warnings, result.capped)
