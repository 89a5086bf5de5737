"""Real services as processes on loopback, and waiting for what they do."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from .postgres import free_port

# Prefect's own commands report usage unless they are told not to.
QUIET = {"PREFECT_SERVER_ANALYTICS_ENABLED": "false", "DO_NOT_TRACK": "1"}


def command(program, *arguments):
    return [str(Path(sys.executable).with_name(program)), *map(str, arguments)]


def wait_for(condition, seconds=120, pause=0.1):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {seconds} s: {condition}")
        time.sleep(pause)
    return value


def family(process):
    """A process and its descendants."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        return [parent, *parent.children(recursive=True)]
    return []


def alive(member):
    with suppress(psutil.NoSuchProcess):
        return member.is_running() and member.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def background(arguments, log, *, cwd=None, **variables):
    """A process that is killed on leaving, with all that it started."""
    with open(log, "ab") as output:
        process = subprocess.Popen(
            arguments, stdout=output, stderr=output, cwd=cwd, env=os.environ | QUIET | variables
        )
    try:
        yield process
    finally:
        for member in family(process) if process.poll() is None else []:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


@contextmanager
def dask_cluster(folder, workers=2):
    """`dask scheduler` and `dask worker` processes: the address, the scheduler and the workers."""
    port, log = free_port(), folder / "dask.log"
    address = f"tcp://127.0.0.1:{port}"
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = command("dask", "worker", address, *loopback, "--nthreads", 1, "--no-nanny")
    with ExitStack() as stack:
        started = [
            stack.enter_context(background(arguments, log, cwd=folder))
            for arguments in [command("dask", "scheduler", "--port", port, *loopback), *[worker] * workers]
        ]
        yield address, started[0], started[1:]
