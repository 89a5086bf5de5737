"""A model behind any OpenAI-compatible Chat Completions server."""

import json
import math
import os
from base64 import b64encode
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, Self

from ..storage.environment import SHORTEST_SECRET, Settings
from .clock import OutOfTime, running_clock
from .messages import Message, ProtocolError, ProviderError, Response, Tool, ToolCall, to_json


class OpenAIProvider:
    """`api_key` is the only key that is sent. Images go only to a model that `sees_images`."""

    def __init__(
        self,
        model: str,
        api_key: str | None,
        base_url: str | None = None,
        timeout: float = 60,
        max_retries: int = 2,
        max_tokens: int = 4096,
        *,
        sees_images: bool = False,
    ) -> None:
        if not model.strip():
            raise ValueError("model must name a model")
        if not 0 < timeout < math.inf or max_retries < 0 or max_tokens < 1:
            raise ValueError("timeout and max_tokens must be positive, and max_retries at least 0")
        import openai

        self.model, self.max_tokens, self.sees_images = model, max_tokens, sees_images
        self._client = openai.OpenAI(
            # Given no key, the SDK would send OPENAI_API_KEY to whichever server this is.
            api_key=(api_key or "").strip() or "none",
            base_url=base_url,
            timeout=timeout,
            max_retries=max_retries,
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False, event_hooks={"request": [_keep_to_the_clock]}
            ),
        )

    @classmethod
    def from_environment(cls, **options: Any) -> Self | None:
        """The model that DRIFTLINE_MODEL names, or None: then nothing is sent anywhere."""
        settings = Settings()
        key, url = os.environ.get("OPENAI_API_KEY"), os.environ.get("OPENAI_BASE_URL")
        options.setdefault("sees_images", settings.model_sees_images)
        return cls(settings.model, key, url or None, **options) if settings.model else None

    def chat(self, messages: Sequence[Message], *, system: str, tools: Sequence[Tool]) -> Response:
        import openai

        request: dict[str, Any] = {
            "model": self.model,
            "messages": [{"role": "system", "content": system}, *self._wire(messages)],
            "max_completion_tokens": self.max_tokens,
        }
        if tools:
            request["tools"] = [{"type": "function", "function": vars(tool)} for tool in tools]
        try:
            body = self._client.chat.completions.with_raw_response.create(**request).text
        except openai.OpenAIError as error:
            problem = f"{type(error).__name__}: {self._without_key(str(error))[:300]}"
        else:
            return _read_reply(self._without_key(body))
        # Raised out here, so that the SDK's exception, which may quote the key, is not chained to it.
        raise ProviderError(f"The request to the model failed. {problem}")

    def close(self) -> None:
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"OpenAIProvider({self.model!r})"

    def _without_key(self, text: str) -> str:
        key = self._client.api_key
        return text.replace(key, "***") if len(key) >= SHORTEST_SECRET else text

    def _wire(self, messages: Sequence[Message]) -> Iterator[dict[str, Any]]:
        # Only a user's message can hold images, and nothing may come between the results of one reply.
        for _, run in groupby(messages, key=lambda message: message.role):
            images: list[bytes] = []
            for message in run:
                yield _wire_message(message)
                images += message.images
            if images and self.sees_images:
                urls = [f"data:image/png;base64,{b64encode(image).decode()}" for image in images]
                yield {
                    "role": "user",
                    "content": [{"type": "image_url", "image_url": {"url": u}} for u in urls],
                }


def _keep_to_the_clock(request: Any) -> None:
    """Give each attempt only the time that its turn has left, and send no retry after that."""
    if clock := running_clock.get():
        if not (left := clock.left):
            raise OutOfTime
        timeouts = request.extensions["timeout"]
        request.extensions["timeout"] = {phase: min(limit or left, left) for phase, limit in timeouts.items()}


def _wire_message(message: Message) -> dict[str, Any]:
    wire: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.tool_call_id:
        wire["tool_call_id"] = message.tool_call_id
    if message.tool_calls:
        wire["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": to_json(call.arguments)},
            }
            for call in message.tool_calls
        ]
    return wire


def _read_reply(body: str) -> Response:
    """The SDK does not validate replies, so this reads the body itself."""
    try:
        reply = json.loads(body)
        choice, usage = reply["choices"][0], reply.get("usage") or {}
        reason = str(choice.get("finish_reason") or "unknown")
        # The calls of a reply that was cut off are half written.
        calls = choice["message"].get("tool_calls") if reason in ("stop", "tool_calls") else None
        return Response(
            choice["message"].get("content") or choice["message"].get("refusal") or "",
            tuple(_read_call(call) for call in calls or ()),
            reason,
            max(0, int(usage.get("prompt_tokens") or 0)),
            max(0, int(usage.get("completion_tokens") or 0)),
        )
    except ProtocolError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise ProtocolError("The server's reply is not a chat completion: check the base URL.") from None


def _read_call(call: dict[str, Any]) -> ToolCall:
    given = call["function"].get("arguments") or "{}"
    try:
        arguments = json.loads(given) if isinstance(given, str) else given  # some servers send the object
    except ValueError:
        raise ProtocolError("The model sent tool arguments that are not JSON.") from None
    return ToolCall(call["id"], call["function"]["name"], arguments)
