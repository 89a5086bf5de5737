"""Starting runs, and announcing those that fail before their first stage."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..compute.errors import InputError
from ..storage.environment import scrub
from .monitor_file import Monitor, load_monitor, read_keys
from .notify import Notify, announce_failure
from .server import own_server_unless_set

if TYPE_CHECKING:
    from ..compute.background import Progress
    from .stages import Run


def load_for_run(given: str | Path | dict[str, Any], as_of: date | None, *, announce: bool = True) -> Monitor:
    """The monitor of a run. A mistake in its file fails the run, so it is announced."""
    try:
        return load_monitor(given)
    except InputError as error:
        reason = scrub(str(error))
    if announce:
        announce_unstarted(given, as_of, reason)
    raise InputError(reason)  # outside the handler, as Prefect stores an error's context too


def announce_unstarted(given: str | Path | dict[str, Any], as_of: date | None, reason: str) -> None:
    """Tell whom the file names, even if another part of it is broken."""
    with suppress(InputError):
        keys = given if isinstance(given, dict) else read_keys(given)
        announce_failure(Notify.parse(keys.get("notify", {})), str(keys.get("name")), as_of, reason)


def run_dates(
    monitor: Monitor,
    dates: Sequence[date],
    *,
    tracked: bool = True,
    announce: bool = True,
    progress: Progress | None = None,
) -> Iterator[Run]:
    """Run a monitor for each date in turn, as flow runs on one server unless they are not `tracked`.

    The order of the steps makes the wait for Prefect shortest.
    """
    with ExitStack() as stack:
        starting = stack.enter_context(own_server_unless_set()) if tracked else None
        from .stages import Run

        for day in dates:
            run = Run(monitor, day, announce=announce, progress=progress)
            if tracked:
                run.start_snapshot()
                # The command reports the outcome itself, and Prefect's server still gets the whole log.
                os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
                from .flow import track

                try:
                    if starting:
                        stack.enter_context(starting.connected())
                        starting = None
                    track(run)
                except Exception as error:
                    run.give_up(error)
                    raise
            else:
                run.execute()
            yield run
