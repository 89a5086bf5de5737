"""Running a graph of pure steps with Dask: on threads, a local cluster or a remote one."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import dask.config
import dask.threaded
import polars as pl
from dask.system import CPU_COUNT
from dask.task_spec import Task, TaskRef

from .background import Progress, Result, in_background, silent
from .digests import code_version
from .errors import Cancelled, InputError
from .files import filesystem
from .sample import CANCEL

if TYPE_CHECKING:
    from distributed import Client

# How long a cluster may go without a worker, or its scheduler without answering.
PATIENCE_SECONDS = 20
# NumPy and Arrow let go of the interpreter's lock, but not enough for more threads than this.
_THREADS_PER_PROCESS = 4
# Under so many input cells, starting worker processes takes longer than the scan.
_WORTH_PROCESSES = 500_000_000


@dataclass(frozen=True, eq=False)
class Step:
    """A call that takes the results of other steps as its arguments."""

    call: Callable[..., Any]
    inputs: Sequence["Step"] = ()


class Engine:
    """Runs steps on threads of this process."""

    def __init__(self, *, cancel: Event | None = None, progress: Progress | None = None) -> None:
        self.cancel = cancel
        self.progress = progress or silent

    @property
    def threads(self) -> int:
        return int(min(CPU_COUNT, 2 * _THREADS_PER_PROCESS))

    def run(self, stage: str, steps: Sequence[Step]) -> list[Any]:
        graph, keys = _graph(stage, steps, self.cancel)
        finished: list[str] = []

        def report(key: str, *_: Any) -> None:
            finished.append(key)
            self.progress(stage, len(finished), len(graph))

        callbacks = [(None, None, None, report, None)]
        return list(dask.threaded.get(graph, keys, num_workers=self.threads, callbacks=callbacks))


class ClusterEngine(Engine):
    """Runs steps on the workers of a `dask.distributed` cluster, and gives up on one that falls silent."""

    def __init__(self, client: "Client", progress: Progress | None = None) -> None:
        super().__init__(progress=progress)
        self.client, self.address = client, client.scheduler_info(n_workers=0)["address"]

    @property
    def threads(self) -> int:
        return self._await_workers()

    def _await_workers(self) -> int:
        """The number of the workers' threads, once there is a worker."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                threads: int = sum(self.client.nthreads(callback_timeout=PATIENCE_SECONDS).values())
            except Exception:  # a closed client fails in many ways
                raise ConnectionError(f"Lost the Dask scheduler at {self.address}.") from None
            if threads:
                return threads
            if time.monotonic() > deadline:
                raise ConnectionError(
                    f"The Dask scheduler at {self.address} has had no worker for {PATIENCE_SECONDS} s."
                )
            time.sleep(0.1)

    def run(self, stage: str, steps: Sequence[Step]) -> list[Any]:
        from distributed import KilledWorker, as_completed

        graph, keys = _graph(stage, steps, None, _software())

        def compute() -> list[Any]:
            futures = self.client.get(graph, keys, sync=False) if keys else []
            try:
                for done, future in enumerate(as_completed(futures, loop=self.client.loop), 1):
                    future.result()
                    self.progress(stage, done, len(futures))
                return list(self.client.gather(futures))
            finally:
                for future in futures:
                    future.release()

        try:
            return self._watch(compute)
        except KilledWorker:
            raise RuntimeError(f"Dask workers keep dying in the {stage}: give them more memory.") from None

    def check_workers(self, shared: str | None) -> None:
        """Refuse workers that run other software, or that do not see the file `shared`."""
        self._await_workers()
        answers = self._watch(lambda: self.client.run(_inspect, shared, on_error="return"))
        for worker, answer in answers.items():
            if isinstance(answer, OSError):
                continue  # it is leaving the cluster
            if isinstance(answer, Exception):
                raise InputError(f"The Dask worker {worker} cannot run this version of Driftline: {answer}")
            software, sees = answer
            if software != _software():
                raise _other_software(f"The Dask worker {worker}", software, _software())
            if not sees:
                raise InputError(
                    f"The Dask worker {worker} cannot see {shared}. Set DRIFTLINE_SNAPSHOT_URL to an s3:// "
                    "URL that it may use, or to a folder that every worker has at the same path."
                )

    def _watch(self, work: Callable[[], Result]) -> Result:
        """Dask waits for ever for workers, and for a frozen scheduler, so another thread does the waiting."""
        outcome = in_background(work)
        while not wait([outcome], timeout=1).done:
            self._await_workers()
        if isinstance(outcome.exception(), CancelledError | OSError):
            self._await_workers()  # says more than the error does, if the scheduler is its cause
        return outcome.result()


@contextmanager
def cluster(
    address: str | None,
    *,
    scratch: Path,
    cells: int = 0,
    shared: str | None = None,
    progress: Progress | None = None,
) -> Iterator[Engine]:
    """The cluster at `address`, whose workers must see the file `shared`, or a local one for `cells`."""
    from distributed import Client

    with ExitStack() as stack:
        target = address or _local_cluster(stack, scratch, cells)
        try:
            client = Client(target, set_as_default=False, timeout=PATIENCE_SECONDS)
        except ValueError as error:
            raise InputError(f"DRIFTLINE_DASK_ADDRESS is not like tcp://host:8786: {error}") from None
        except OSError:
            raise ConnectionError(
                f"No Dask scheduler answered at {address} in {PATIENCE_SECONDS} s."
            ) from None
        stack.callback(_close, client)
        engine = ClusterEngine(client, progress)
        if address:
            engine.check_workers(shared)
        yield engine


def _local_cluster(stack: ExitStack, scratch: Path, cells: int) -> Any:
    from distributed import LocalCluster

    workers = -(-CPU_COUNT // _THREADS_PER_PROCESS) if cells >= _WORTH_PROCESSES else 1
    threads = min(CPU_COUNT, _THREADS_PER_PROCESS)
    stack.enter_context(dask.config.set({"distributed.nanny.pre-spawn-environ.POLARS_MAX_THREADS": threads}))
    log = logging.getLogger("distributed")  # silence_logs misses the handlers that Prefect adds
    stack.callback(log.setLevel, log.level)
    log.setLevel(logging.ERROR)
    local = LocalCluster(
        n_workers=workers,
        threads_per_worker=threads,
        processes=workers > 1,
        protocol="tcp://",
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=str(scratch),
        silence_logs=logging.CRITICAL,
    )
    return stack.enter_context(local)


def _close(client: "Client") -> None:
    with suppress(OSError):  # a lost scheduler cannot say goodbye
        client.close(timeout=2)


@cache
def _software() -> str:
    """What must agree for steps and their results to mean the same on two machines."""
    python = ".".join(map(str, sys.version_info[:2]))
    return (
        f"Driftline {code_version()[:12]}, Python {python}, Dask {version('dask')}, Polars {pl.__version__}"
    )


def _other_software(who: str, theirs: str, ours: str) -> InputError:
    return InputError(f"{who} runs another version: {theirs}, not {ours}. Install the same, and restart it.")


def _inspect(shared: str | None) -> tuple[str, bool]:
    try:
        files, path = filesystem(shared or "/")
        return _software(), bool(files.info(path))
    except Exception:  # absent, forbidden, or no driver or credentials
        return _software(), False


def _graph(
    stage: str, steps: Sequence[Step], cancel: Event | None, software: str | None = None
) -> tuple[dict[str, Task], list[str]]:
    run = uuid4().hex
    keys: dict[Step, str] = {}
    graph: dict[str, Task] = {}

    def add(step: Step) -> str:
        if step not in keys:
            inputs = [TaskRef(add(source)) for source in step.inputs]
            key = keys[step] = f"{stage}-{run}{len(keys):08d}"
            graph[key] = Task(key, _perform, step.call, cancel, software, *inputs)
        return keys[step]

    return graph, [add(step) for step in steps]


def _perform(call: Callable[..., Any], cancel: Event | None, software: str | None, *inputs: Any) -> Any:
    if software and software != _software():
        raise _other_software("A Dask worker that joined later", _software(), software)
    if cancel and cancel.is_set():
        raise Cancelled("The scan was cancelled.")
    token = CANCEL.set(cancel)
    try:
        return call(*inputs)
    finally:
        CANCEL.reset(token)
