"""Real HTTP and SMTP servers on loopback that keep what they receive."""

import json
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from aiosmtpd.controller import Controller
from support.postgres import free_port


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.headers.append(self.headers)
        status = self.server.answer(payload)
        if status == 200:
            self.server.received.append(payload)
        self.send_response(status)
        self.send_header("Location", "/login")
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def webhook_server():
    """It has a `url`, the `received` payloads, all `headers`, and an `answer(payload)` to replace."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Hook) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/hooks/t0ps3cret"
        server.received, server.headers, server.answer = [], [], lambda payload: 200
        Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Mailbox:
    def __init__(self):
        self.port, self.received, self.recipients, self.answer = free_port(), [], [], "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.answer.startswith("250"):
            self.received.append(message_from_bytes(envelope.content, policy=policy.default))
            self.recipients.append(envelope.rcpt_tos)
        return self.answer


@contextmanager
def mail_server(**options):
    mailbox = _Mailbox()
    controller = Controller(
        mailbox, hostname="127.0.0.1", port=mailbox.port, server_hostname="test", **options
    )
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()
