"""Starting and stopping a Prefect server on loopback, for users who have none."""

import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..compute.errors import InputError
from ..storage.environment import Settings

_START_SECONDS = 180


@dataclass(frozen=True)
class Server:
    origin: str
    password: str | None
    log: Path

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Wait until the server answers, and point Prefect at it."""
        import httpx
        from prefect import settings
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        try:
            httpx.get(f"{self.origin}/api/health", timeout=_START_SECONDS, trust_env=False).raise_for_status()
        except httpx.HTTPError:
            raise ConnectionError(f"The Prefect server did not start: see {self.log}") from None
        with settings.temporary_settings(
            {
                settings.PREFECT_API_URL: f"{self.origin}/api",
                settings.PREFECT_API_AUTH_STRING: self.password,
            }
        ):
            try:
                yield
            finally:
                APILogWorker.drain_all()
                EventsWorker.drain_all()


@contextmanager
def own_server(*, port: int | None = None) -> Iterator[Server]:
    """Start a server without waiting for it, so that the caller can work meanwhile.

    With a port it runs schedules and the UI. Without, it is a temporary one that only records flow runs.
    """
    folder = Settings().prepare_home() / "prefect"
    folder.mkdir(exist_ok=True)
    # A company's proxy must not be asked for loopback.
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if "127.0.0.1" not in direct and direct != "*":
        os.environ["no_proxy"] = f"{direct},127.0.0.1".lstrip(",")
    temporary = port is None
    password = (
        f"driftline:{secrets.token_hex()}" if temporary else os.environ.get("PREFECT_SERVER_API_AUTH_STRING")
    )
    arguments = [str(folder), str(port or 0), "temporary" if temporary else "lasting"]
    with (folder / "server.log").open("ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.server_process", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=os.environ | ({"PREFECT_SERVER_API_AUTH_STRING": password} if password else {}),
            start_new_session=True,  # after Ctrl-C it still has to record how the run ended
        )
    with process:  # leaving closes its input, which stops it
        assert process.stdout
        origin = process.stdout.readline().strip()
        if not origin and port:
            raise InputError(
                f"Cannot listen on port {port}: choose another with --port, or set PREFECT_API_URL."
            )
        yield Server(origin, password, folder / "server.log")


@contextmanager
def own_server_unless_set(*, port: int | None = None) -> Iterator[Server | None]:
    """For commands: only `PREFECT_API_URL` names a server. Without it, Prefect keeps to the home."""
    if os.environ.get("PREFECT_API_URL"):
        yield None
        return
    with own_server(port=port) as server:
        os.environ["PREFECT_HOME"] = str(server.log.parent)
        yield server
