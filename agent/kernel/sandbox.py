"""The command that starts the runner: inside bubblewrap where that works, and else on the host."""

import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Any

_RUNNER = Path(__file__).with_name("runner.py").resolve()
_INSIDE = Path("/kernel")
# Not all of /usr or /etc: projects live under /usr/src and /usr/local, and keys under /etc.
_SYSTEM = """/bin /lib /lib64 /usr/bin /usr/lib /usr/lib64 /usr/share/zoneinfo
    /etc/alternatives /etc/ld.so.cache""".split()  # noqa: SIM905


def why_no_sandbox() -> str | None:
    """None if bubblewrap works here."""
    bwrap = shutil.which("bwrap")
    return _try(bwrap) if bwrap else "bubblewrap is not installed"


@cache
def _try(bwrap: str) -> str | None:
    try:
        command = [bwrap, *_isolation(), sys.executable, "-ISc", ""]
        tried = subprocess.run(command, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not work here: {type(error).__name__}"
    said = tried.stderr.decode(errors="replace").strip()[-200:]
    return f"bubblewrap does not work here: {said}" if tried.returncode else None


def launch(folder: Path, tmp: str, memory: int, *, sandboxed: bool) -> dict[str, Any]:
    """The runner's command, environment and working folder. `folder` is the kernel's own."""
    seen = _INSIDE if sandboxed else folder
    options = {
        "shelf": str(seen / "shelf"),
        "packages": str(seen / "packages"),
        "sites": _site_folders(),
        "memory": memory,
        "sandboxed": sandboxed,
    }
    runner = _INSIDE / "runner.py" if sandboxed else _RUNNER
    command = [sys.executable, "-u", "-I", "-X", "utf8", str(runner), json.dumps(options)]
    if sandboxed:
        mounts = [
            *("--bind", tmp, "/tmp"),  # first, since the environment may be under /tmp
            *_isolation(),
            *("--bind", tmp, "/dev/shm"),
            *("--bind", folder / "scratch", seen / "scratch"),
            *("--bind", folder / "packages", seen / "packages"),
            *("--ro-bind", folder / "shelf", seen / "shelf"),
            *("--ro-bind", _RUNNER, runner),
            *("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", seen / "scratch"),
        ]
        command = [str(shutil.which("bwrap")), *map(str, mounts), *command]
    environment = {
        "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
        "HOME": str(seen / "scratch"),
        "TMPDIR": "/tmp" if sandboxed else tmp,
        "LANG": "C.UTF-8",
        "MPL_IGNORE_SYSTEM_FONTS": "1",  # each kernel would index them anew
        "OPENBLAS_NUM_THREADS": "1",  # each thread's buffer would count against the memory cap
        # And so would what Polars has freed, until a background thread came to give it back.
        "_RJEM_MALLOC_CONF": "retain:false,background_thread:false",
    }
    return {"command": command, "env": environment, "cwd": str(folder / "scratch")}


def _site_folders() -> list[str]:
    return [path for path in sys.path if Path(path).name in ("site-packages", "dist-packages")]


def _isolation() -> list[str]:
    """No network, and of the host only programs and libraries.

    An environment's own folder is never bound: it may be a project's, and its interpreter is often a link
    into the home folder.
    """
    program = os.path.realpath(sys.executable)
    prefixes = (sys.base_prefix, os.path.realpath(sys.base_prefix))
    libraries = [f"{prefix}/{name}" for prefix in prefixes for name in ("lib", sys.platlibdir)]
    bound = dict.fromkeys([*_SYSTEM, program, *libraries, *_site_folders(), f"{sys.prefix}/pyvenv.cfg"])
    options = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    options += ["--hostname", "kernel", "--proc", "/proc", "--dev", "/dev"]
    for path in bound:
        if not any(Path(path).parent.is_relative_to(other) for other in bound):
            options += ["--ro-bind-try", path, path]
    if not any(Path(sys.executable).is_relative_to(path) for path in bound):
        options += ["--symlink", program, sys.executable]
    return options
