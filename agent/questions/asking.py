"""Asking from a program or the command line, by the same dispatcher as a model's call."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ...compute.errors import InputError
from ...storage import Settings, Store
from ..dispatcher import Context
from ..loop import RiskAgent
from ..messages import ApprovalRequest, Message, Provider, Response, Tool
from ..provider import OpenAIProvider
from ..registry import ToolSpec
from ..session import Session
from ..tools import TOOLS, questions
from .answer import Answer


class _OnDemand:
    """The SDK takes longer to import than a compiled answer takes, so it waits for the first request."""

    def __init__(self, model: str, options: dict[str, Any]) -> None:
        self.model, self._options = model, options

    def chat(self, messages: Sequence[Message], *, system: str, tools: Sequence[Tool]) -> Response:
        provider = OpenAIProvider.from_environment(**self._options)
        assert provider, "the model was set when this was made"
        with provider:
            return provider.chat(messages, system=system, tools=tools)


def model_on_demand(**options: Any) -> Provider | None:
    """The environment's model, if it names one."""
    model = Settings().model
    return _OnDemand(model, options) if model else None


def ask(
    question: str,
    store: Store,
    *,
    reports: Sequence[str] = (),
    provider: Provider | None = None,
    approver: Callable[[ApprovalRequest], object] | None = None,
    **limits: Any,
) -> Answer:
    """Answer from the stored reports, or from those named. Given an `approver`, each query waits for it.

    `limits` are those of `RiskAgent`, and `role`.
    """

    def keep_whole(arguments: questions.Question, context: Context) -> dict[str, Any]:
        """A program gets every row, where a model gets the page that fits its context."""
        answers.append(found := questions.answer(arguments, context, confirm=approver is not None))
        return {"source": found.source, "sql": found.sql, "rows": len(found.rows)}

    answers: list[Answer] = []
    spec = replace(questions.ask, handler=keep_whole)
    agent = RiskAgent(provider, approver=approver, toolset=[spec], **limits)
    with Session(store, title=f"ask {question[:80]}") as session:
        result = agent.execute_tool("ask", {"question": question, "reports": list(reports)}, session=session)
        if result.error_code == "TIMEOUT":
            return Answer(f"No answer within {agent.time_budget_s:g} seconds.")
        if not result.success:
            raise (InputError if result.error_code == "INVALID_ARGUMENTS" else RuntimeError)(
                result.error_message
            )
        if answers[0].source != "tools" or provider is None:
            return answers[0]
        for ref in reports or ["latest"]:
            session.load_report(ref)
        computing: list[ToolSpec] = [each for each in TOOLS if each is not questions.ask]
        turn = RiskAgent(provider, approver=approver, toolset=computing, **limits).run(
            question, session=session
        )
        return replace(answers[0], text=turn.text)
