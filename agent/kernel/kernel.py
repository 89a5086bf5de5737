"""One interpreter, started on first use and replaced when it must be."""

import shutil
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any, Self

from pydantic import Field
from pydantic_settings import SettingsConfigDict

from ...compute.errors import Cancelled
from ...compute.report import Report
from ...storage.environment import Variables
from ..clock import Clock
from .cell import CUT, Cell
from .process import Ended, Process
from .sandbox import why_no_sandbox
from .shelf import Shelf

GRACE_S = 2.0  # for an interrupted cell to stop
_START_S = 30.0
_POLL_S = 0.02
_GONE = "The state is gone: the next cell starts with no variables or imports."


class KernelSettings(Variables):
    """The `DRIFTLINE_KERNEL_*` variables."""

    model_config = SettingsConfigDict(env_prefix="DRIFTLINE_KERNEL_")

    sandbox: bool = True
    memory_mb: int = Field(default=4096, ge=64, le=1 << 30)
    timeout_s: float | None = Field(default=None, gt=0, allow_inf_nan=False)  # else `tool_timeout_s`


@dataclass(frozen=True)
class Request:
    """A cell, and what it may use."""

    code: str
    clock: Clock  # the cell is interrupted when it runs out
    max_chars: int
    call: Callable[[str, Any], dict[str, Any]]
    reports: Mapping[str, Report] = field(default_factory=dict)
    reset: bool = False
    abandoned: threading.Event = field(default_factory=threading.Event)  # nobody waits for the result


class Kernel:
    def __init__(self) -> None:
        self.settings = KernelSettings()
        # Settled once: a cell that was let in unapproved must never fall back to the host.
        self.why_on_host = why_no_sandbox() if self.settings.sandbox else "the sandbox is turned off"
        self._folder = TemporaryDirectory(prefix="driftline-kernel-", ignore_cleanup_errors=True)
        self.shelf = Shelf(Path(self._folder.name, "shelf"))
        self._process: Process | None = None
        self._lock = threading.Lock()
        self._closed = self._loss_untold = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        if process := self._process:
            process.stop()
        if self._lock.acquire(timeout=GRACE_S):  # else a cell waits on a bridged call
            self._discard()
            self._lock.release()
        self._folder.cleanup()

    def run(self, request: Request) -> Cell:
        with self._lock:  # an abandoned cell may still be stopping
            if self._closed or request.abandoned.is_set():
                raise Cancelled
            if request.reset:
                self._discard()
                shutil.rmtree(Path(self._folder.name, "scratch"), ignore_errors=True)
            cell = self._attempt(request)
            if self._loss_untold and not request.reset:
                cell.notes.append("An earlier cell would not stop, so the state from before it is gone.")
            self._loss_untold = request.abandoned.is_set() and (cell.status == "lost" or self._loss_untold)
            return cell

    def _attempt(self, request: Request) -> Cell:
        try:
            with request.clock.paused():
                process = self._process or self._start(request.max_chars)
            process.output_cap = 4 * (request.max_chars + 1)  # the most that UTF-8 needs
            cell = self._converse(process, request)
        except (Ended, ValueError, LookupError, TypeError) as error:
            why = error if isinstance(error, Ended) else "it broke the protocol"
            cell = Cell(status="lost", notes=[f"The kernel was replaced because {why}. {_GONE}"])
        except BaseException:
            self._loss_untold = True
            self._discard()
            raise
        cell.output = self._process.take_output() if self._process else ""
        if cell.status == "lost":
            self._discard()
        for part in ("output", "result", "error"):
            if len(text := getattr(cell, part)) > request.max_chars:
                setattr(cell, part, text[: request.max_chars] + CUT)
        return cell

    def _start(self, max_chars: int) -> Process:
        folder = Path(self._folder.name)
        for name in ("scratch", "packages"):
            (folder / name).mkdir(exist_ok=True)
        self._process = Process(folder, self.settings.memory_mb << 20, sandboxed=not self.why_on_host)
        self._process.output_cap = max_chars
        deadline = monotonic() + _START_S
        while self._process.receive(_POLL_S) is None:
            if monotonic() > deadline:
                raise Ended("it did not start")
        return self._process

    def _converse(self, process: Process, request: Request) -> Cell:
        process.send({"code": request.code, "cap": request.max_chars})
        give_up_at = None
        while "done" not in (message := process.receive(_POLL_S) or {}):
            if give_up_at is None and not request.clock.left:
                process.interrupt()
                give_up_at = monotonic() + GRACE_S
            elif give_up_at and monotonic() > give_up_at:
                raise Ended("the cell ran out of time and would not stop")
            if message:
                process.send(self._answer(request, message["ask"], message["arguments"]))
        cell = Cell.model_validate(message["done"])
        cell.status = "timeout" if give_up_at else "error" if cell.error else "ok"
        if give_up_at:
            cell.notes.append("The cell ran out of time and was interrupted. The state is kept.")
        return cell

    def _answer(self, request: Request, question: str, arguments: list[Any]) -> Any:
        if question != "tool":
            return self.shelf.answer(question, arguments, request.reports)
        name, given = arguments
        if not request.clock.left:
            return {"success": False, "error_code": "TIMEOUT", "error_message": "The cell is out of time."}
        with request.clock.paused():
            return request.call(str(name), given)

    def _discard(self) -> None:
        process, self._process = self._process, None
        if process:
            process.close()
