"""Timing a command in a process of its own, so that its peak memory is its own too."""

import json
import os
import resource
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
WORK = HERE / ".work"
DRIFTLINE = str(Path(sys.executable).with_name("driftline"))
QUIET = {"DO_NOT_TRACK": "1", "NML_DISABLE_USAGE_LOGGING": "1"}


@dataclass(frozen=True)
class Timing:
    process: float  # seconds
    megabytes: float  # the peak of the largest process
    printed: dict  # the JSON object on the last line of its output, if there is one

    @property
    def call(self) -> float:
        return self.printed["seconds"]


def once(*command: object, **environment: object) -> Timing:
    # A child starts with its parent's peak memory, so a small process in between does the measuring.
    variables = os.environ | QUIET | {name: str(value) for name, value in environment.items()}
    words = [sys.executable, __file__, *map(str, command)]
    done = subprocess.run(words, capture_output=True, text=True, env=variables)
    if done.returncode:
        sys.exit(f"{' '.join(words[2:])} failed:\n{done.stderr[-2000:]}")
    *_, last, measured = ["", *done.stdout.splitlines()]
    return Timing(*json.loads(measured), json.loads(last) if last.startswith('{"') else {})


def median(measure, repeats: int) -> Timing:
    timings = sorted((measure() for _ in range(repeats)), key=lambda t: t.printed.get("seconds", t.process))
    return timings[len(timings) // 2]


def call(tool: str, current: Path, benchmark: Path, python: object = sys.executable, **options) -> Timing:
    return once(python, HERE / "calls.py", tool, current, benchmark, json.dumps(options))


def heading(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def line(*cells: object) -> None:
    print("|", " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells), "|", flush=True)


if __name__ == "__main__":
    started = time.perf_counter()
    status = subprocess.call(sys.argv[1:])
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(json.dumps([time.perf_counter() - started, peak]))
    sys.exit(status)
