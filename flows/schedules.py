"""Serving monitors: one Prefect deployment each, run on its schedule or on demand."""

import asyncio
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from ..compute.errors import InputError
from ..storage.environment import Settings, scrub
from ..storage.store import Store
from .monitor_file import Monitor, load_monitor
from .server import own_server_unless_set

if TYPE_CHECKING:
    from prefect.deployments.runner import RunnerDeployment


def serve(files: Sequence[Path], *, port: int, tell: Callable[[str], None]) -> None:
    """Serve until SIGTERM or Ctrl-C. Each run reads its monitor file afresh, in a process of its own."""
    monitors: dict[str, Monitor] = {}
    for monitor in map(load_monitor, files):
        name = re.sub(r"[/%&<>]", "-", monitor.name)  # Prefect refuses these in a name
        if name in monitors:
            raise InputError(f"{monitors[name].file} and {monitor.file} have the same name, {name!r}.")
        monitors[name] = monitor
    os.environ["DRIFTLINE_HOME"] = str(Settings().prepare_home())
    with Store() as store:
        store.reports(limit=1)  # a wrong URL should show now, not at night
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # until the runner takes over

    with own_server_unless_set(port=port) as server:
        from prefect.runner import Runner

        deployments = [deployment(name, monitor) for name, monitor in monitors.items()]
        with server.connected() if server else nullcontext():
            # Schedules stay active, so that a run that falls due during a restart is late, not lost.
            runner = Runner(name="driftline", pause_on_shutdown=False, limit=len(monitors))
            for each, monitor in zip(deployments, monitors.values(), strict=True):
                runner.add_deployment(each)
                cron = monitor.schedule.cron
                when = (
                    f"at '{cron}' in {monitor.columns.timezone}" if cron else "on demand: no [schedule] cron"
                )
                tell(f"Serving {each.full_name} {when}")
            if server:
                tell(f"Prefect's UI is at {server.origin}, and its API at {server.origin}/api")
            else:
                tell(f"Prefect's API is at {scrub(os.environ['PREFECT_API_URL'])}")
            asyncio.run(runner.start())


def deployment(name: str, monitor: Monitor) -> "RunnerDeployment":
    from prefect.deployments.runner import RunnerDeployment
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType

    from .flow import run_monitor

    cron = monitor.schedule.cron
    try:
        schedules = [Cron(cron, timezone=monitor.columns.timezone)] if cron else []
    except ValueError:
        problem = f"{cron!r} is not a cron expression such as '0 2 * * *'"
        raise InputError(f"{monitor.file}: schedule.cron: {problem}") from None
    return RunnerDeployment.from_flow(
        run_monitor,
        name,
        schedules=schedules,
        concurrency_limit=1,
        parameters={"monitor": str(monitor.file)},
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
