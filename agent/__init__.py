"""Sessions, governed tools and the model loop."""

from typing import TYPE_CHECKING

from ..compute.lazy import exports

if TYPE_CHECKING:
    from .dispatcher import Context
    from .loop import RiskAgent
    from .messages import (
        ApprovalRequest,
        Message,
        ProtocolError,
        Provider,
        ProviderError,
        Response,
        Result,
        Tool,
        ToolCall,
        ToolResult,
    )
    from .provider import OpenAIProvider
    from .registry import Arguments, Output, ToolError, ToolSpec, tool
    from .session import Session
    from .tools import TOOLS

__all__ = [
    "TOOLS",
    "ApprovalRequest",
    "Arguments",
    "Context",
    "Message",
    "OpenAIProvider",
    "Output",
    "ProtocolError",
    "Provider",
    "ProviderError",
    "Response",
    "Result",
    "RiskAgent",
    "Session",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolResult",
    "ToolSpec",
    "tool",
]

__getattr__ = exports(
    __name__,
    dispatcher="Context",
    loop="RiskAgent",
    messages="""ApprovalRequest Message ProtocolError Provider ProviderError Response Result
        Tool ToolCall ToolResult""",
    provider="OpenAIProvider",
    registry="Arguments Output ToolError ToolSpec tool",
    session="Session",
    tools="TOOLS",
)
