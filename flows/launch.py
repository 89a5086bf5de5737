"""Runs that start from the command line, in the order that makes the wait for Prefect shortest."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from datetime import date
from typing import TYPE_CHECKING

from .server import own_server_unless_set

if TYPE_CHECKING:
    from .monitor_file import Monitor
    from .stages import Progress, Run


def run_dates(
    monitor: Monitor,
    dates: Sequence[date],
    *,
    tracked: bool = True,
    announce: bool = True,
    progress: Progress | None = None,
) -> Iterator[Run]:
    """Run a monitor for each date in turn, as flow runs on one server unless they are not `tracked`."""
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

                if starting:
                    stack.enter_context(starting.connected())
                    starting = None
                track(run)
            else:
                run.execute()
            yield run
