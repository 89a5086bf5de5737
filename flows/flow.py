"""The Prefect flow: one task for each stage of a run."""

from contextvars import ContextVar
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from prefect import Flow, get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import FlowRun, State
from prefect.runtime import flow_run
from prefect.settings import get_current_settings

from ..reporting.markdown import markdown
from .launch import announce_unstarted, load_for_run
from .server import own_server
from .stages import Run, RunFailed

RETRY_SECONDS = [2.0, 10.0]

# A run that its caller has begun already. It cannot be a parameter, as Prefect stores those.
_begun: ContextVar[Run | None] = ContextVar("begun", default=None)


def _may_pass(task: object, task_run: object, state: State[Any]) -> bool:
    return isinstance(state.data, RunFailed)


@task(
    cache_policy=NO_CACHE,
    retries=len(RETRY_SECONDS),
    retry_delay_seconds=RETRY_SECONDS,
    retry_condition_fn=_may_pass,
)
def _stage(run: Run, stage: str) -> None:
    run.perform(stage)


def _announce_crash(flow: object, flow_run: FlowRun, state: State[Any]) -> None:
    """A killed process cannot speak for itself, so whatever started it calls this."""
    given = flow_run.parameters
    if flow_run.deployment_id and given.get("notify", True):
        as_of = date.fromisoformat(str(given["as_of"])) if given.get("as_of") else None
        announce_unstarted(given["monitor"], as_of, f"The run's process crashed. {state.message or ''}")


class _SelfServingFlow(Flow[..., str]):
    """A flow that starts Driftline's temporary server when it is called with none set."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if get_current_settings().api.url or flow_run.id:  # a subflow stays with its parent's server
            return super().__call__(*args, **kwargs)
        with own_server() as server, server.connected():
            return super().__call__(*args, **kwargs)


@partial(_SelfServingFlow, name="run-monitor", persist_result=False, on_crashed=[_announce_crash])
def run_monitor(monitor: str | Path | dict[str, Any], as_of: date | None = None, notify: bool = True) -> str:
    """Compare a monitor's current data with its benchmark, store the report, and return its id.

    Args:
        monitor: The path of the monitor file.
        as_of: The run's date. By default, that of the scheduled time in the monitor's zone.
        notify: Whether to send notifications.
    """
    run = _begun.get()
    if run is None:
        settings = load_for_run(monitor, as_of, announce=notify)
        run = Run(settings, as_of or settings.run_date(flow_run.scheduled_start_time), announce=notify)
    report = run.execute(lambda run, stage: _stage.with_options(name=stage)(run, stage))
    for problem in run.undelivered:
        get_run_logger().warning(problem)
    create_markdown_artifact(markdown(report), description="Findings")
    return run.report_id


def track(run: Run) -> None:
    """Carry out a run as a flow run."""
    monitor = run.monitor
    given = str(monitor.file) if monitor.file else monitor.model_dump(mode="json", exclude_unset=True)
    token = _begun.set(run)
    try:
        run_monitor(given, run.as_of, run.announce)
    finally:
        _begun.reset(token)
