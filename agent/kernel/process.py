"""The parent's end of a runner's pipes. Nothing here blocks on the runner, or trusts what it sends."""

import json
import os
import selectors
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic_core import from_json

from . import sandbox, warden

_LONGEST_LINE = 64 << 20  # four full-size PNGs of noise
_READ_BYTES = 1 << 20  # at least what a pipe holds


class Ended(Exception):
    """The runner is gone, or can no longer be used. The message says why."""


class Process:
    def __init__(self, folder: Path, memory: int, *, sandboxed: bool) -> None:
        lifeline, held = os.pipe()
        self._lifeline = os.fdopen(held, "wb", buffering=0)
        # New each time: bubblewrap may make mount points in it, and must find nothing that a cell left.
        self._tmp = TemporaryDirectory(dir=folder, ignore_cleanup_errors=True)
        orders = sandbox.launch(folder, self._tmp.name, memory, sandboxed=sandboxed)
        orders |= {"folder": str(folder), "memory": memory, "lifeline": lifeline}
        try:
            self._warden = subprocess.Popen(
                [sys.executable, "-P", warden.__file__, json.dumps(orders)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[lifeline],
                start_new_session=True,  # Ctrl-C reaches a cell through `interrupt` alone
            )
        finally:
            os.close(lifeline)
        pipes = [pipe for pipe in (self._warden.stdin, self._warden.stdout, self._warden.stderr) if pipe]
        self._requests, self._replies, self._prints = (pipe.fileno() for pipe in pipes)
        self._selector = selectors.PollSelector()
        for pipe in pipes:
            os.set_blocking(pipe.fileno(), False)
        for readable in (self._replies, self._prints):
            self._selector.register(readable, selectors.EVENT_READ)
        self._memory = memory
        self._unsent, self._unread, self._output = bytearray(), bytearray(), bytearray()
        self.output_cap = 0  # bytes; the rest is read and dropped

    def send(self, message: Any) -> None:
        if not self._unsent:
            self._selector.register(self._requests, selectors.EVENT_WRITE)
        self._unsent += json.dumps(message, default=str).encode() + b"\n"

    def receive(self, seconds: float) -> Any:
        """The next message, or None if there is none yet. The runner sends one and then waits."""
        for key, _ in self._selector.select(seconds):
            if key.fd == self._prints:
                self._read_output()
            elif key.fd == self._requests:
                self._write()
            elif chunk := os.read(self._replies, _READ_BYTES):
                self._unread += chunk
            else:
                raise Ended(self._cause_of_death())
        if len(self._unread) > _LONGEST_LINE:
            raise Ended("it sent too large a message")
        if not self._unread.endswith(b"\n"):
            return None
        line, self._unread = self._unread, bytearray()
        return from_json(line, allow_inf_nan=False)

    def take_output(self) -> str:
        """What has been printed since the last time, up to the cap."""
        self._read_output()
        output, self._output = self._output, bytearray()
        return output.decode(errors="replace")

    def interrupt(self) -> None:
        """Ctrl-C to the runner's process group. bubblewrap's outer process must not get it."""
        for process in warden.descendants(self._warden.pid):  # parents come before their children
            with suppress(Exception):  # it has just ended
                if process.name() != "bwrap":
                    return os.killpg(os.getpgid(process.pid), signal.SIGINT)
        return None

    def stop(self) -> int:
        """End the runner and all that it started. Any thread may call this."""
        with suppress(OSError, ValueError):
            self._lifeline.write(b".")
        return self._warden.wait()

    def close(self) -> None:
        self.stop()
        with self._tmp, self._warden, self._lifeline:
            self._selector.close()

    def _write(self) -> None:
        try:
            del self._unsent[: os.write(self._requests, self._unsent)]
        except BrokenPipeError:
            raise Ended(self._cause_of_death()) from None
        if not self._unsent:
            self._selector.unregister(self._requests)

    def _read_output(self) -> None:
        with suppress(BlockingIOError):
            self._output += os.read(self._prints, _READ_BYTES)[: max(0, self.output_cap - len(self._output))]

    def _cause_of_death(self) -> str:
        status, cap = self.stop(), f"{self._memory >> 20:,} MB"
        if status == warden.OUT_OF_MEMORY:
            return f"it used more than its {cap} of memory"
        if status == 128 + signal.SIGABRT:
            return f"it aborted, as Polars does when it needs more than the {cap} of memory"
        return f"it ended with status {status}"
