"""A script between the session and the runner, out of reach of a cell that hangs or holds the interpreter.

It ends the runner and all that it started when told to, when the session's process dies, or when together
they use too much memory. Being a process, it also outlives the thread that started it, whose end
bubblewrap's --die-with-parent would take for the parent's death.
"""

import ctypes
import json
import os
import select
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

OUT_OF_MEMORY = 99  # exit status

_PR_SET_CHILD_SUBREAPER = 36
_PATROL_S = 0.25


def descendants(pid: int | None = None) -> "list[psutil.Process]":
    import psutil  # late, so that it loads while the runner starts

    with suppress(psutil.Error):
        return psutil.Process(pid).children(recursive=True)
    return []


def memory_in_use(*, exact: bool) -> int:
    """Bytes. The quick figure counts a page once for each process that shares it."""
    total = 0
    for process in descendants():
        with suppress(Exception):  # it has just ended
            used = process.memory_full_info() if exact else process.memory_info()
            total += getattr(used, "pss", used.rss)
    return total


def end_all(runner: "subprocess.Popen[bytes]") -> None:
    if runner.returncode is None:
        with suppress(OSError):
            os.killpg(runner.pid, signal.SIGKILL)
    runner.wait()
    with suppress(ChildProcessError):
        while True:
            for process in descendants():
                with suppress(Exception):  # it has just ended
                    process.kill()
            os.wait()


def main(command: list[str], env: dict[str, str], cwd: str, folder: str, memory: int, lifeline: int) -> int:
    parent = os.getppid()
    if sys.platform == "linux":  # orphans come to this process, so that a daemon is found too
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    runner = subprocess.Popen(command, env=env, cwd=cwd, start_new_session=True)
    for pipe in (0, 1):  # the session must see them close when the runner ends
        os.dup2(os.open(os.devnull, os.O_RDWR), pipe)
    too_large = False
    while not (called := select.select([lifeline], [], [], _PATROL_S)[0]) and os.getppid() == parent:
        if not too_large and memory_in_use(exact=False) > memory and memory_in_use(exact=True) > memory:
            too_large = True
            end_all(runner)
    end_all(runner)
    if not (called and os.read(lifeline, 1)):  # the session died, and cannot remove its copies of data
        shutil.rmtree(folder, ignore_errors=True)
    if too_large:
        return OUT_OF_MEMORY
    return 128 - runner.returncode if runner.returncode < 0 else runner.returncode


if __name__ == "__main__":
    sys.exit(main(**json.loads(sys.argv[1])))
