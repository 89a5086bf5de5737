"""Work that goes on while its caller does something else, and how long work tells of its progress."""

import atexit
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from time import monotonic
from typing import TypeVar
from weakref import WeakSet

Progress = Callable[[str, int, int], None]  # a stage, its steps done, and all its steps
Result = TypeVar("Result")

_GRACE_SECONDS = 2
_threads: WeakSet[Thread] = WeakSet()


def silent(stage: str, done: int, total: int) -> None:
    """The `Progress` of work that nobody watches."""


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """Start work on a thread that, unlike a pool's, holds up the process's end only briefly."""
    outcome: Future[Result] = Future()

    def perform() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    thread = Thread(target=perform, daemon=True)
    thread.start()
    _threads.add(thread)
    return outcome


@atexit.register
def _let_finish() -> None:
    """Abandoned work that is still inside DuckDB or Arrow when Python ends would abort the process."""
    deadline = monotonic() + _GRACE_SECONDS
    for thread in list(_threads):
        thread.join(max(0, deadline - monotonic()))
