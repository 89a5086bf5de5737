"""A session's steps as a tree of spans, each a checkpoint, and the audit of its tool calls."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from time import monotonic
from typing import TYPE_CHECKING, Any

from ..storage.environment import scrub
from .messages import Message, ToolCall, close_open_calls

if TYPE_CHECKING:
    from ..storage.conversations import Conversation


@dataclass
class Trace:
    """What a checkpoint holds of a session, and where it is written if the session is recorded."""

    record: "Conversation | None" = None
    messages: list[Message] = field(default_factory=list)  # of the turns that have finished
    reports: dict[str, dict[str, Any]] = field(default_factory=dict)  # where the record keeps each one
    audit: list[dict[str, Any]] = field(default_factory=list)
    _steps: Iterator[int] = field(default_factory=lambda: count(1))

    def commit(self) -> None:
        if self.record:
            self.record.commit(self._state(None))

    @contextmanager
    def span(self, kind: str, name: str, sent: Any = None, parent: "Span | None" = None) -> Iterator["Span"]:
        """One step. It is written as it starts, so that a killed process leaves it `running`."""
        if self.record:
            step = self.record.open_span(
                parent=parent and parent.step,
                kind=kind,
                name=name,
                status="running",
                sent=sent,
                state=self._state(parent),
            )
        else:
            step = next(self._steps)
        span, began = Span(self, step, parent), monotonic()
        try:
            yield span
        except BaseException as error:
            span.status, span.history = "aborted", None
            span.received = {"error": scrub(f"{type(error).__name__}: {error}")}
            raise
        finally:
            if self.record:
                outcome = {
                    name: getattr(span, name)
                    for name in ("status", "received", "input_tokens", "output_tokens")
                }
                self.record.close_span(step, seconds=monotonic() - began, state=self._state(span), **outcome)

    def _state(self, span: "Span | None") -> dict[str, Any]:
        while span and span.parent:
            span = span.parent
        history = close_open_calls(span.history) if span and span.history else self.messages
        return {"messages": [message.as_json() for message in history], "reports": dict(self.reports)}


@dataclass
class Span:
    """Set `status` and `received` before the step ends."""

    trace: Trace
    step: int
    parent: "Span | None"
    received: Any = None
    status: str = "ok"
    input_tokens: int = 0
    output_tokens: int = 0
    history: list[Message] | None = None  # of a turn: its messages so far

    @contextmanager
    def child(self, kind: str, name: str, sent: Any = None) -> Iterator["Span"]:
        with self.trace.span(kind, name, sent, self) as span:
            yield span

    def follow(self, message: Message) -> None:
        """Add this step's message to its turn, in time for the step's checkpoint."""
        if self.parent and self.parent.history is not None:
            self.parent.history.append(message)

    def audit(self, role: str, call: ToolCall, decision: str) -> None:
        """Written before the call runs, so that nothing runs unrecorded."""
        entry = {
            "step": self.step,
            "at": datetime.now(UTC),
            "role": role,
            "tool": call.name,
            "arguments": deepcopy(call.arguments),
            "decision": decision,
        }
        if self.trace.record:
            self.trace.record.add_to_audit(**entry)
        self.trace.audit.append(entry)
