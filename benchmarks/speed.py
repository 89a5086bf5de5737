"""Driftline against its peers on the same files, as a call and as a whole process."""

import argparse
import subprocess
import tempfile
from pathlib import Path

from generate import pair
from timing import DRIFTLINE, WORK, Timing, call, heading, line, median, once

PEERS = {
    "mars-risk": ("mars", ["mars-risk==0.0.28"]),
    "nannyml": ("nannyml", ["nannyml==0.13.1", "pandas<3", "statsmodels", "pyarrow"]),
}
SIZES = {"large": (1_000_000, 500_000, 100), "small": (20_000, 10_000, 20)}


def peer(name: str, files: tuple[Path, Path]) -> Timing:
    tool, packages = PEERS[name]
    python = WORK / name / "bin" / "python"
    if not python.exists():
        subprocess.run(["uv", "venv", "-q", "--no-project", "--python", "3.11", WORK / name], check=True)
        subprocess.run(
            ["uv", "pip", "install", "-q", "--compile-bytecode", "-p", python, *packages], check=True
        )
    return call(tool, *files, python)


def run(files: tuple[Path, Path], home: Path, *flags: str) -> Timing:
    arguments = "--current", files[0], "--benchmark", files[1], "--time", "day", "--target", "bad"
    return once(DRIFTLINE, "run", *arguments, *flags, DRIFTLINE_HOME=home)


def first_run(files: tuple[Path, Path], *flags: str, used_home: bool = False) -> Timing:
    """Nothing of these files is cached. A used home has had one run on other data."""
    with tempfile.TemporaryDirectory(dir=WORK) as home:
        if used_home:
            run(pair(WORK, 200, 200, 2), Path(home), *flags)
        return run(files, Path(home), *flags)


def compare(size: str, repeats: int) -> None:
    files = pair(WORK, *SIZES[size])
    peers = {
        name: median(lambda name=name: peer(name, files), 1 if size == "large" else repeats) for name in PEERS
    }
    ours = median(lambda: call("driftline", *files), repeats)
    heading("{:,} + {:,} rows × {}".format(*SIZES[size]), "Seconds", "Peak MB", "Driftline is faster by")
    line("`monitor()`", ours.call, round(ours.megabytes), "")
    for name, theirs in peers.items():
        line(f"{name}, its call", theirs.call, round(theirs.megabytes), f"{theirs.call / ours.call:.1f}×")
    mars = peers["mars-risk"].process
    line("mars-risk, its process", mars, "", "")
    for label, flags, used_home in [
        ("`driftline run --no-prefect`", ["--no-prefect"], False),
        ("`driftline run`", [], True),
        ("`driftline run`, first in its home", [], False),
    ]:
        whole = median(lambda flags=flags, used=used_home: first_run(files, *flags, used_home=used), repeats)
        line(label, whole.process, round(whole.megabytes), f"{mars / whole.process:.1f}×")


def quick_commands(repeats: int) -> None:
    heading("Command, on the large report", "Seconds")
    with tempfile.TemporaryDirectory(dir=WORK) as home:
        run(pair(WORK, *SIZES["large"]), Path(home), "--no-prefect")
        for words in (["--help"], ["reports"], ["show", "latest"]):
            timing = median(lambda words=words: once(DRIFTLINE, *words, DRIFTLINE_HOME=home), repeats)
            line(f"`driftline {' '.join(words)}`", timing.process)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="the median is reported")
    repeats = parser.parse_args().repeats
    for size in SIZES:
        compare(size, repeats)
    quick_commands(repeats)
