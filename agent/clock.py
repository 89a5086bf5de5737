"""Time limits that can be paused, and work that is abandoned when they run out."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from time import monotonic

from ..compute.background import Result, in_background

_POLL_S = 0.02


class OutOfTime(Exception):
    """A clock ran out before the work was done."""


class Clock:
    """A countdown that also ends with the clock that it runs `within`."""

    def __init__(self, seconds: float, within: "Clock | None" = None) -> None:
        self.stopped = threading.Event()
        self._seconds, self._within = seconds, within
        self._lock = threading.Lock()
        self._banked, self._since, self._pauses = 0.0, monotonic(), 0

    @property
    def elapsed(self) -> float:
        """Seconds counted so far, without the pauses."""
        with self._lock:
            return self._banked + (0.0 if self._pauses else monotonic() - self._since)

    @property
    def left(self) -> float:
        own = 0.0 if self.stopped.is_set() else max(0.0, self._seconds - self.elapsed)
        return min(own, self._within.left) if self._within else own

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            if not self._pauses:
                self._banked += monotonic() - self._since
            self._pauses += 1
        try:
            yield
        finally:
            with self._lock:
                self._pauses -= 1
                self._since = monotonic()

    @contextmanager
    def all_paused(self) -> Iterator[None]:
        """Pause this clock and each one around it."""
        with self.paused(), self._within.all_paused() if self._within else self.paused():
            yield

    def run(self, work: Callable[[], Result]) -> Result:
        """The result of `work`, or `OutOfTime`. Work that is given up on finds `stopped` set."""
        if not self.left:
            raise OutOfTime
        context = copy_context()
        context.run(running_clock.set, self)
        outcome = in_background(lambda: context.run(work))
        try:
            while not wait([outcome], min(self.left, _POLL_S)).done:
                if not self.left:
                    raise OutOfTime
        except BaseException:
            self.stopped.set()
            raise
        return outcome.result()


# How a provider learns the time that is left, which `Provider.chat` has no argument for.
running_clock: ContextVar[Clock | None] = ContextVar("running_clock", default=None)
