"""The process that is Driftline's own Prefect server: `python -m driftline.flows.server_process`."""

import asyncio
import gc
import os
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

_GRACE_SECONDS = 5
_serving: list[Any] = []  # the web server, once there is one to shut down in good order


def main(folder: Path, port: int, temporary: bool) -> None:
    # Listening comes first: the parent learns the port at once, and its requests wait in the queue.
    listener = socket.create_server(("127.0.0.1", port))
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    print(origin, flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    threading.Thread(target=_follow_parent, daemon=True).start()

    gc.disable()  # collecting during imports takes a third of the start-up, and frees nothing
    if temporary:
        from importlib.metadata import version

        folder = folder / f"runs-{version('prefect')}"
        folder.mkdir(exist_ok=True)
    os.environ.update(
        PREFECT_HOME=str(folder),
        PREFECT_API_URL=f"{origin}/api",
        PREFECT_SERVER_DATABASE_CONNECTION_URL=f"sqlite+aiosqlite:///{folder / 'prefect.db'}",
        PREFECT_SERVER_DATABASE_MIGRATE_ON_START="false",
        PREFECT_SERVER_REGISTER_BLOCKS_ON_START="false",
        PREFECT_SERVER_UI_ENABLED=str(not temporary),  # or it copies 11 MB of pages that nobody sees
        PREFECT_SERVER_UI_STATIC_DIRECTORY=str(folder / "ui"),
        PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
        # By default any web page that the user opens may call the API, and so start processes.
        PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS=f"{origin},{origin.replace('127.0.0.1', 'localhost')}",
    )
    asyncio.run(_serve(listener, folder, temporary))
    os._exit(0)  # everything is committed, and the parent is waiting


def _follow_parent() -> None:
    """Stop when the parent closes our input, as the system does for it after `kill -9`."""
    os.read(sys.stdin.fileno(), 1)
    for server in _serving:
        server.should_exit = True
        time.sleep(_GRACE_SECONDS)
    os._exit(0)


async def _serve(listener: socket.socket, folder: Path, temporary: bool) -> None:
    import uvicorn
    from locket import lock_file
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=temporary)
    with lock_file(folder / "schema.lock"):
        await _create_database(temporary)
    gc.freeze()
    gc.enable()
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1))
    _serving.append(server)
    await server.serve([listener])


async def _create_database(temporary: bool) -> None:
    from prefect.server.database import provide_database_interface

    database = provide_database_interface()
    if temporary:
        # Replaying Prefect's migrations takes longer than most runs. This database belongs to one version
        # of Prefect and is never upgraded, so its tables can come straight from that version's models.
        models = database.Base.metadata
        for table in models.tables.values():  # they declare some indexes twice
            table.indexes = set({index.name: index for index in table.indexes}.values())
        with suppress(Exception):  # rolled back: the migrations always work
            async with database.session_context(begin_transaction=True) as session:
                await (await session.connection()).run_sync(models.create_all)
            return
    await database.create_db()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "temporary")
