"""A Chat Completions server on loopback that plays a script, for tests that run the real SDK.

    with ModelServer(calls(("list_reports", {})), says("None.")) as server:
        RiskAgent(server.provider()).run("Which reports are there?", session=Session())
        server.requests  # the JSON bodies that it was sent

A step is a `Reply`, or a function from the request's body to one. `Script` plays the same steps with no HTTP.
"""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from driftline.agent import OpenAIProvider, Response, ToolCall

KEY = "sk-test-not-a-real-key"
_ids = count(1)


@dataclass
class Reply:
    body: dict | str
    status: int = 200
    headers: dict = field(default_factory=dict)


HANG = Reply("")  # no answer until the server closes


def says(text, finish_reason="stop", *, tool_calls=None, tokens=(10, 5)):
    message = {"role": "assistant", "content": text, "tool_calls": tool_calls}
    usage = tokens and {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]}
    return Reply(
        {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}], "usage": usage}
    )


def calls(*requests, finish_reason="tool_calls", tokens=(10, 5)):
    """A reply of `(name, arguments)` calls. Arguments given as text are sent as they are."""
    tool_calls = [
        {
            "id": f"call_{next(_ids)}",
            "type": "function",
            "function": {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)},
        }
        for name, given in requests
    ]
    return says(None, finish_reason, tool_calls=tool_calls, tokens=tokens)


def fails(status, message="no"):
    return Reply({"error": {"message": message}}, status, {"retry-after-ms": "1"})


class Script:
    """A provider that plays steps in order. With `forever`, the last one repeats."""

    model = "scripted"

    def __init__(self, *steps, forever=False):
        self.steps, self.forever, self.requests = list(steps), forever, []
        self._lock = threading.Lock()

    def reply_to(self, request):
        with self._lock:
            self.requests.append(request)
            if not self.steps:
                return fails(400, "the script has ended")
            step = self.steps[0] if self.forever and len(self.steps) == 1 else self.steps.pop(0)
        return step(request) if callable(step) else step

    def chat(self, messages, *, system, tools):
        request = {
            "messages": [{"role": "system", "content": system}, *(message.as_json() for message in messages)],
            "tools": [{"type": "function", "function": vars(tool)} for tool in tools],
        }
        body = self.reply_to(request).body
        choice, usage = body["choices"][0], body["usage"] or {}
        made = tuple(
            ToolCall(call["id"], call["function"]["name"], json.loads(call["function"]["arguments"]))
            for call in choice["message"]["tool_calls"] or ()
        )
        return Response(choice["message"]["content"] or "", made, choice["finish_reason"], *usage.values())


class ModelServer(Script):
    def __enter__(self):
        script, self.headers, self._closing, self._providers = self, [], threading.Event(), []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                script.headers.append(self.headers)
                reply = script.reply_to(json.loads(self.rfile.read(int(self.headers["content-length"]))))
                if reply is HANG:
                    script._closing.wait()
                    return
                is_page = isinstance(reply.body, str)
                content = (reply.body if is_page else json.dumps(reply.body)).encode()
                self.send_response(reply.status)
                kind = "text/html" if is_page else "application/json"
                for name, value in {
                    "content-type": kind,
                    "content-length": len(content),
                    **reply.headers,
                }.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
        for provider in self._providers:
            provider.close()

    def provider(self, **options):
        self._providers.append(OpenAIProvider(self.model, KEY, self.url, **options))
        return self._providers[-1]

    @property
    def environment(self):
        """The variables that make this server the model of a command or a flow."""
        return {"DRIFTLINE_MODEL": self.model, "OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": KEY}

    def use(self, monkeypatch):
        for name, value in self.environment.items():
            monkeypatch.setenv(name, value)
        return self
