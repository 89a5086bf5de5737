"""The chat's commands for the Python kernel."""

import sys
from collections.abc import Iterable
from hashlib import sha256
from typing import TYPE_CHECKING

from ..compute.errors import InputError
from .terminal import print_table, say

if TYPE_CHECKING:
    from .chat import Chat


def run_python(chat: "Chat", code: str) -> None:
    """[--reset] [CODE]  run Python; with no code, read lines up to /end"""
    from ..agent.kernel import run_own_cell

    reset = code.split()[:1] == ["--reset"]
    if reset:
        code = code.removeprefix("--reset").strip()
    elif not code:
        say("End the cell with /end.", "dim", stderr=True)
        code = "\n".join(iter(lambda: input("… " if sys.stdin.isatty() else ""), "/end"))
    cell = run_own_cell(chat.agent, chat.session, code, reset=reset)
    if cell.output:
        say(cell.output.removesuffix("\n"))
    for table in cell.tables:
        print_table(table.rows)
        say(table.caption, "dim")
    if cell.result:
        say(cell.result)
    for problem in filter(None, [cell.error, *cell.notes]):
        say(problem, "yellow", stderr=True)


def attach_rows(chat: "Chat", source: str) -> None:
    """FILE|SNAPSHOT  let Python cells read raw rows"""
    from ..agent.kernel import ATTACH_NOTICE, EVAL, attach

    if EVAL.name not in chat.agent.toolset:
        raise InputError(f"The role {chat.agent.role} cannot run code.")
    if not source:
        snapshots = [name for name, dataset in chat.session.datasets.items() if dataset.snapshot_id]
        raise InputError(f"Name a file, or a snapshot: {', '.join(snapshots) or 'none is loaded'}.")
    say(ATTACH_NOTICE, "bold", stderr=True)
    if sys.stdin.isatty():
        say("Attach it? [y/N]", "bold", stderr=True)
        if input().strip().lower() not in ("y", "yes"):
            return
    name = attach(chat.session, source.strip("'\""))
    say(f"Attached, read-only, as files[{name!r}].", stderr=True)


def save_images(images: Iterable[bytes]) -> None:
    from ..storage.environment import Settings

    for image in images:
        path = Settings().prepare_home() / "charts" / f"{sha256(image).hexdigest()[:12]}.png"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(image)
        say(f"Chart saved to {path}", stderr=True)
