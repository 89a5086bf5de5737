"""What passes between a caller, the loop, a model and the tools."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol


class ProtocolError(ValueError):
    """A reply that breaks the Chat Completions protocol."""


class ProviderError(RuntimeError):
    """The model's server could not be reached, or refused the request."""


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)


@dataclass(frozen=True)
class Tool:
    """A tool as the model sees it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class ApprovalRequest(ToolCall):
    """The call that an approver is asked about, and why it needs approval."""

    reason: str = ""


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant", "tool"]
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    images: tuple[bytes, ...] = field(default=(), repr=False)  # PNG

    def as_json(self) -> dict[str, Any]:
        """The form that is stored and measured. It counts images and leaves them out."""
        return vars(self) | {
            "tool_calls": [vars(call) for call in self.tool_calls],
            "images": len(self.images),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Message":
        calls = tuple(ToolCall(**call) for call in stored["tool_calls"])
        return cls(stored["role"], stored["content"], calls, stored["tool_call_id"])


@dataclass(frozen=True)
class Response:
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    finish_reason: str = "stop"
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    name: str
    success: bool
    data: Any = field(default_factory=dict)
    error_code: str | None = None
    error_message: str | None = None
    images: tuple[bytes, ...] = field(default=(), repr=False)

    @classmethod
    def failure(cls, call: ToolCall, code: str, message: str) -> "ToolResult":
        return cls(call.id, call.name, False, {}, code, message)

    def as_json(self) -> dict[str, Any]:
        if self.success:
            return {"success": True, "data": self.data}
        return {"success": False, "error_code": self.error_code, "error_message": self.error_message}

    def as_message(self) -> Message:
        return Message("tool", to_json(self.as_json()), tool_call_id=self.call_id, images=self.images)


@dataclass(frozen=True)
class Result:
    """One turn. `status` is completed, incomplete, or the name of the limit that ended it."""

    text: str
    status: str
    iterations: int = 0
    tool_results: tuple[ToolResult, ...] = ()
    report_ids: tuple[str, ...] = ()
    input_tokens: int = 0
    output_tokens: int = 0
    unverified: tuple[str, ...] = ()  # the figures of `text` that no tool returned
    payload: Any = None  # what a tool that ends the turn accepted


class Provider(Protocol):
    def chat(self, messages: Sequence[Message], *, system: str, tools: Sequence[Tool]) -> Response: ...


def close_open_calls(messages: Sequence[Message]) -> list[Message]:
    """The history, with a result for each call that was never run: servers refuse a call without one."""
    answered = set()
    for message in reversed(messages):
        if message.role != "tool":
            unrun = [call for call in message.tool_calls if call.id not in answered]
            results = [
                ToolResult.failure(call, "NOT_RUN", "The turn ended before this call.") for call in unrun
            ]
            return [*messages, *(result.as_message() for result in results)]
        answered.add(message.tool_call_id)
    return list(messages)
