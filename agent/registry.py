"""How a tool is declared: its arguments, handler, roles, timeout and need for approval."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from inspect import cleandoc
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ConfigDict

from .messages import Tool

if TYPE_CHECKING:
    from .dispatcher import Context

ROLES = ("viewer", "analyst", "admin", "scheduled")
ANALYSTS = ("analyst", "admin")


class Arguments(BaseModel):
    """A tool's arguments. Nothing is coerced, and an unknown one is an error."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False, defer_build=True)


A = TypeVar("A", bound=Arguments)


class ToolError(Exception):
    """A failure that the model is told about. The message must hold no value from the data."""

    def __init__(self, message: str, code: str = "INVALID_ARGUMENTS") -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Output:
    """What a handler returns when it has PNG images as well as data."""

    data: Any
    images: tuple[bytes, ...] = ()


@dataclass(frozen=True)
class ToolSpec:
    """The handler takes `(arguments, context)`, runs in a thread of its own and returns JSON values."""

    name: str
    description: str
    arguments: type[Arguments]
    handler: Callable[[Any, "Context"], Any]
    roles: Collection[str] = ANALYSTS
    # In place of the agent's `tool_timeout_s`.
    timeout_s: float | None = None
    # Asked at each call: why this one needs approval, or None if it needs none.
    approval: Callable[[Any, "Context"], str | None] | None = None
    # A call that succeeds ends the turn, and what the handler returned, of any type, is `Result.payload`.
    ends_turn: bool = False

    def as_tool(self) -> Tool:
        schema = self.arguments.model_json_schema()
        definitions = schema.pop("$defs", {})
        return Tool(self.name, self.description, _compact(schema, definitions))


def tool(arguments: type[A], **options: Any) -> Callable[[Callable[[A, "Context"], Any]], ToolSpec]:
    """Make a `ToolSpec` of a handler, from its name and docstring. `options` are the other fields."""

    def declare(handler: Callable[[A, "Context"], Any]) -> ToolSpec:
        description = " ".join(cleandoc(handler.__doc__ or "").split())
        return ToolSpec(handler.__name__, description, arguments, handler, **options)

    return declare


def _compact(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """A schema without references, titles and null options: each request pays for every token of it."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]] | schema
    small = {key: value for key, value in schema.items() if key not in ("$ref", "title", "anyOf")}
    if small.get("default") in (None, [], {}, ""):
        small.pop("default", None)
    if "properties" in small:
        small.pop("description", None)  # a class's docstring is for programmers
        small["properties"] = {
            name: _compact(part, definitions) for name, part in small["properties"].items()
        }
    for key in ("items", "additionalProperties"):
        if isinstance(small.get(key), dict):
            small[key] = _compact(small[key], definitions)
    options = [_compact(part, definitions) for part in schema.get("anyOf", []) if part != {"type": "null"}]
    return (options[0] if len(options) == 1 else {"anyOf": options} if options else {}) | small
