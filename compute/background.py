"""Work that goes on while its caller does something else, and how long work tells of its progress."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

Progress = Callable[[str, int, int], None]  # a stage, its steps done, and all its steps
Result = TypeVar("Result")


def silent(stage: str, done: int, total: int) -> None:
    """The `Progress` of work that nobody watches."""


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """Start work on a thread that, unlike a pool's, does not keep the process from ending."""
    outcome: Future[Result] = Future()

    def perform() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=perform, daemon=True).start()
    return outcome
