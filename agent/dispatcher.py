"""The one path of every tool call, whether a model, a program or another tool makes it."""

import json
import logging
import math
import threading
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self
from uuid import uuid4

from pydantic import ValidationError

from ..compute.errors import BudgetExceeded, Cancelled, InputError
from .clock import Clock, OutOfTime
from .messages import ApprovalRequest, Result, ToolCall, ToolResult, to_json
from .registry import Arguments, Output, ToolError, ToolSpec
from .trace import Span

if TYPE_CHECKING:
    from .loop import RiskAgent
    from .session import Session

log = logging.getLogger(__name__)

_ENVELOPE_CHARS = len(to_json(ToolResult("", "", True, "").as_json()))
_LONGEST_ERROR = 1500


@dataclass
class Context:
    """What a handler may use while its call runs."""

    dispatcher: "Dispatcher"
    request: ToolCall
    span: Span  # `span.child(kind, name)` checkpoints a step of the tool's own
    clock: Clock
    callers: tuple[str, ...] = ()  # the tools that this call was made from

    @property
    def session(self) -> "Session":
        return self.dispatcher.session

    @property
    def agent(self) -> "RiskAgent":
        return self.dispatcher.agent

    @property
    def cancel(self) -> threading.Event:
        """Set once the call has timed out or been interrupted: the handler should stop."""
        return self.clock.stopped

    @property
    def max_chars(self) -> int:
        """How long the handler's result may be, as JSON."""
        return self.agent.max_result_chars - _ENVELOPE_CHARS

    def raise_if_cancelled(self) -> None:
        if not self.clock.left:
            raise Cancelled

    def call(self, name: str, arguments: Any) -> ToolResult:
        """Call another tool as the model would. This call's own timeout waits meanwhile."""
        self.raise_if_cancelled()
        with self.clock.paused():
            return self.dispatcher.dispatch(new_call(name, arguments), self.span, caller=self)

    def run(self, agent: "RiskAgent", prompt: str) -> Result:
        """A turn of another agent, with a history of its own, inside this call's time, tokens and trace.

        Several threads may each run one at once.
        """
        self.raise_if_cancelled()
        return agent.converse(prompt, [], Dispatcher(agent, self.session, within=self), self.span)

    def require_approval(self, reason: str, arguments: dict[str, Any] | None = None) -> None:
        """Ask the approver about the call, or about `arguments`, with the clocks paused. A no raises."""
        shown = deepcopy(self.request.arguments if arguments is None else arguments)
        request = ApprovalRequest(self.request.id, self.request.name, shown, reason)
        try:
            with self.clock.all_paused():
                approved = self.agent.approver is not None and self.agent.approver(request) is True
        except Exception:
            approved = False
        self.audit("approved" if approved else "denied", arguments)
        if not approved:
            raise ToolError("This call was not approved. Do not repeat it.", "DENIED")
        self.raise_if_cancelled()

    def audit(self, decision: str, arguments: Any = None) -> None:
        """Write to the audit table: a decision about the call, or about `arguments`, such as a query."""
        call = self.request if arguments is None else replace(self.request, arguments=arguments)
        self.span.audit(self.agent.role, call, decision)


@dataclass
class Dispatcher:
    """Runs the calls of one turn, and keeps count of what the turn has spent."""

    agent: "RiskAgent"
    session: "Session"
    within: Context | None = None  # the call that this turn is part of
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    charged_tokens: int = 0  # as reported, or estimated where a server reports none
    finished: bool = False
    payload: Any = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        self.clock: Clock = Clock(self.agent.time_budget_s, self.within.clock if self.within else None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clock.stopped.set()  # after an interrupt, calls made from other calls may still be running

    def spend(self, input_tokens: int, output_tokens: int, estimate: int) -> None:
        with self._lock:
            self.input_tokens += input_tokens
            self.output_tokens += output_tokens
            self.charged_tokens += input_tokens + output_tokens or estimate
        if self.within:
            self.within.dispatcher.spend(input_tokens, output_tokens, estimate)

    @property
    def out_of_tokens(self) -> bool:
        outer = self.within is not None and self.within.dispatcher.out_of_tokens
        return outer or self.charged_tokens >= self.agent.max_total_tokens

    @property
    def limit_on_calls(self) -> str | None:
        """The limit, if any, that forbids another call."""
        if not self.clock.left:
            return "time_budget_s"
        return "max_tool_calls" if self.calls >= self.agent.max_tool_calls else None

    def dispatch(self, call: ToolCall, parent: Span, caller: Context | None = None) -> ToolResult:
        """Check, approve, run and record one call. Whatever goes wrong with it is a failed result."""
        spec = self.agent.toolset.get(call.name)
        callers = (*caller.callers, caller.request.name) if caller else ()
        self.agent.observer(deepcopy(call))
        with parent.child("tool", call.name, sent=call.arguments) as span:
            clock = Clock((spec and spec.timeout_s) or self.agent.tool_timeout_s, self.clock)
            try:
                result = self._attempt(spec, Context(self, call, span, clock, callers))
            except Exception as error:
                result = ToolResult.failure(call, *_explain(error))
            span.status, span.received = result.error_code or "ok", result.as_json()
            if not caller:
                span.follow(result.as_message())
        self.agent.observer(deepcopy(result))
        return result

    def _attempt(self, spec: ToolSpec | None, context: Context) -> ToolResult:
        call = context.request
        try:
            spec, arguments = self._admit(spec, context)
            reason = spec.approval(arguments, context) if spec.approval else None
        except Exception:
            context.audit("refused")
            raise
        if reason is None:
            context.audit("allowed")
        else:
            context.require_approval(reason)
        handler = spec.handler
        returned = context.clock.run(lambda: handler(arguments, context))
        if spec.ends_turn:
            self.finished, self.payload = True, returned
            return ToolResult(call.id, call.name, True, {"accepted": True})
        output = returned if isinstance(returned, Output) else Output(returned)
        data = plain(output.data)
        if len(to_json(data)) > context.max_chars:
            raise too_large(context)
        return ToolResult(call.id, call.name, True, data, images=output.images)

    def _admit(self, spec: ToolSpec | None, context: Context) -> tuple[ToolSpec, Arguments]:
        with self._lock:
            if limit := self.limit_on_calls:
                raise ToolError(f"The turn has reached its limit {limit}.", "NOT_RUN")
            self.calls += 1
        if spec is None:
            raise ToolError(f"No such tool. The tools are: {', '.join(self.agent.toolset)}.", "UNKNOWN_TOOL")
        if spec.name in context.callers:
            raise ToolError("A tool cannot call itself.", "DENIED")
        try:
            return spec, spec.arguments.model_validate_json(to_json(context.request.arguments))
        except ValidationError as error:
            problems = [
                f"{'.'.join(map(str, problem['loc'])) or 'arguments'}: {problem['msg']}"
                for problem in error.errors()[:5]
            ]
            known = ", ".join(spec.arguments.model_fields) or "none"
            raise ToolError(f"{'; '.join(problems)}. The arguments are: {known}.") from None
        except (TypeError, ValueError):
            raise ToolError("The arguments must be a JSON object.") from None


def new_call(name: str, arguments: Any) -> ToolCall:
    return ToolCall(f"call_{uuid4().hex[:12]}", name, arguments)


def too_large(context: Context) -> ToolError:
    limit = context.agent.max_result_chars
    return ToolError(f"The result is over {limit:,} characters: ask for less.", "RESULT_TOO_LARGE")


def plain(value: Any) -> Any:
    """JSON values only: dates as text, NaN and infinity as null."""
    if isinstance(value, Mapping):
        return {str(key): plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [plain(member) for member in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return json.loads(json.dumps(value, default=str))


def _explain(error: Exception) -> tuple[str, str]:
    message = str(error)[:_LONGEST_ERROR]
    match error:
        case ToolError():
            return error.code, message
        case OutOfTime() | Cancelled():
            return "TIMEOUT", "The call ran out of time and was cancelled: ask for less."
        case BudgetExceeded():
            return "COMPUTE_BUDGET_EXCEEDED", message
        case InputError():
            return "INVALID_ARGUMENTS", message
    # A library's message may quote a cell, so only its type leaves this function.
    log.debug("A tool failed", exc_info=error)
    return "COMPUTATION_FAILED", f"The tool failed with {type(error).__name__}."
