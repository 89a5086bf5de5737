"""Tools that answer from all stored reports, and that propose something to remember."""

import math
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from ...storage.environment import Settings
from ..dispatcher import Context
from ..registry import Arguments, ToolError, tool
from .pages import fit

if TYPE_CHECKING:
    from ..questions.answer import Answer

_LONGEST_QUESTION = 1_000


class Question(Arguments):
    question: str
    reports: list[str] = []  # noqa: RUF012


class Proposal(Arguments):
    kind: Literal["fact", "skill", "preference"]
    text: str
    name: str | None = None
    monitor: str | None = None


def answer(arguments: Question, context: Context, *, confirm: bool = False) -> "Answer":
    from ..questions.routing import route  # DuckDB and sqlglot load only for a question

    if not 0 < len(arguments.question.strip()) <= _LONGEST_QUESTION:
        raise ToolError(f"A question has 1 to {_LONGEST_QUESTION:,} characters.")
    if not context.session.has_store:
        raise ToolError("There are no stored reports.")
    scored = context.session.resource("confidence", lambda: nullcontext(Settings().confidence))
    found = route(arguments.question, context, arguments.reports, confirm=confirm)
    return found if scored else replace(found, sql_confidence=None, confidence=None, reasons=[])


# It runs turns of its own, so only the time of the turn around it limits it.
@tool(Question, roles=("viewer", "analyst", "admin"), timeout_s=math.inf)
def ask(arguments: Question, context: Context) -> dict[str, Any]:
    """Answer a plain question from the stored reports, across nights and monitors, with rows and SQL."""
    found = answer(arguments, context)
    rows = fit(found.rows, context.max_chars // 2)
    cut = [f"Only {len(rows)} of the {len(found.rows)} rows fit here."] * (len(rows) < len(found.rows))
    return vars(found) | {"rows": rows, "warnings": found.warnings + cut}


@tool(Proposal)
def remember(arguments: Proposal, context: Context) -> dict[str, Any]:
    """Propose a fact, a named skill or a preference. It stays pending until a person accepts it."""
    from ..questions.memory import propose

    author = str(getattr(context.agent.provider, "model", "agent"))
    kept = propose(context.session.store, author=author, **arguments.model_dump())
    return {"id": kept.id, "status": kept.status, "to_accept": f"driftline memory approve {kept.id}"}
