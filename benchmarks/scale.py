"""How time and memory grow with the job, what a second night costs, and what more workers bring."""

import argparse
import gc
import json
import os
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import polars as pl
from generate import CURRENT_START, pair
from timing import DRIFTLINE, WORK, call, heading, line, median, once

BASE = 1_000_000, 500_000, 20


def rewritten(source: Path, name: str, write) -> Path:
    target = source.with_name(f"{source.stem}-{name}")
    if not target.exists():
        write(pl.read_parquet(source), target)
    return target


def in_files(rows: pl.DataFrame, folder: Path, files: int) -> None:
    folder.mkdir()
    for index, part in enumerate(rows.iter_slices(rows.height // files)):
        part.write_parquet(folder / f"{index:05d}.parquet")


def shapes() -> None:
    base, tall = pair(WORK, *BASE), pair(WORK, 10_000_000, 5_000_000, 20)
    codes = pl.format("code {}", pl.int_range(pl.len()).shuffle(1))
    one_group = [
        rewritten(f, "group", lambda rows, to: rows.write_parquet(to, row_group_size=rows.height))
        for f in (*base, *tall)
    ]
    cases = {
        "1,000,000 + 500,000 rows × 20": (base, {}),
        "10 times the rows": (tall, {}),
        "one row group": (one_group[:2], {}),
        "one row group, 10 times the rows": (one_group[2:], {}),
        "200 features, a tenth of the rows": (pair(WORK, 100_000, 50_000, 200), {}),
        "2,000 features, a tenth of the rows": (pair(WORK, 100_000, 50_000, 2000), {}),
        "700 days": (pair(WORK, *BASE, days=700), {}),
        "4 segments": (base, {"segments": "channel"}),
        "100 segments": (pair(WORK, *BASE, segments=100), {"segments": "channel"}),
        "200 files": ([rewritten(base[0], "200", lambda rows, to: in_files(rows, to, 200)), base[1]], {}),
        "2,000 files": ([rewritten(base[0], "2000", lambda rows, to: in_files(rows, to, 2000)), base[1]], {}),
        "a million distinct texts": (
            [
                rewritten(f, "codes", lambda rows, to: rows.with_columns(x0009=codes).write_parquet(to))
                for f in base
            ],
            {},
        ),
        "rows in no date order": (pair(WORK, *BASE, ordered=False), {}),
    }
    heading("`monitor()` on", "Seconds", "Peak MB", "Time ratio", "Memory ratio")
    first = None
    for name, (files, options) in cases.items():
        timing = median(lambda files=files, options=options: call("driftline", *files, **options), 3)
        first = first or timing
        line(
            name,
            timing.call,
            round(timing.megabytes),
            timing.call / first.call,
            timing.megabytes / first.megabytes,
        )


def stages(monitor_file: str, as_of: str) -> None:
    """Print the seconds at which each stage of a run began. This runs in a process of its own."""
    import distributed  # noqa: F401  (imports are not timed)
    import pandas  # noqa: F401  (PyArrow imports it on first use wherever it is installed)

    from driftline.flows.monitor_file import load_monitor
    from driftline.flows.stages import Run

    gc.freeze()  # as in the command, the collector does not walk all that was imported
    began: dict[str, float] = {}

    def note(stage: str, done: int, total: int) -> None:
        began.setdefault(stage, time.perf_counter())

    run = Run(load_monitor(monitor_file), CURRENT_START.fromisoformat(as_of), progress=note)
    report = run.execute()
    print(
        json.dumps(
            {
                "id": report.id,
                "snapshot": began["compute"] - began["snapshot"],
                "compute": began["save"] - began["compute"],
            }
        )
    )


def second_night() -> None:
    from polars.testing import assert_frame_equal

    from driftline.storage import Store

    current, benchmark = pair(WORK, 1_000_000, 500_000, 100)
    days = pl.read_parquet(current).partition_by("day")[:91]
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        folder = Path(name)
        (folder / "days").mkdir()
        (folder / "loans.toml").write_text(
            'name = "loans"\n[current]\nsource = "days"\nlast_days = 90\n'
            f'[benchmark]\nsource = "{benchmark}"\n'
            '[columns]\nfeatures = ["x*"]\ntime = "day"\ntarget = "bad"\n'
        )

        def night(number: int, home: str):
            for index in range(number):
                if not (path := folder / "days" / f"{index:02d}.parquet").exists():
                    days[index].write_parquet(path)
            as_of = CURRENT_START + timedelta(number)
            os.sync()  # a day passes between nights, so the last one's writes are on disk
            seconds = once(
                sys.executable, __file__, "stages", folder / "loans.toml", as_of, DRIFTLINE_HOME=folder / home
            ).printed
            files = [path for path in (folder / home / "snapshots").rglob("*") if path.is_file()]
            with Store(f"sqlite:///{next((folder / home).glob('*.db'))}") as store:
                return seconds, sum(path.stat().st_size for path in files) / 1e6, store.load(seconds["id"])

        first, second, fresh = night(90, "home"), night(91, "home"), night(91, "fresh")
    for table, rows in fresh[2].tables.items():
        assert_frame_equal(second[2].tables[table], rows)
    heading("90 daily files × 100 features", "Snapshot, s", "Compute, s", "Snapshots and caches, MB")
    for label, (seconds, megabytes, _) in (("First night", first), ("Second night", second)):
        line(label, seconds["snapshot"], seconds["compute"], round(megabytes))
    share = sum(second[0][stage] for stage in ("snapshot", "compute")) / sum(
        first[0][stage] for stage in ("snapshot", "compute")
    )
    print(f"\nThe second night takes {share:.1%} of the first's time, and its tables equal a fresh run's.")


@contextmanager
def workers(count: int, memory: str):
    from distributed import LocalCluster

    os.environ["OMP_NUM_THREADS"] = os.environ["POLARS_MAX_THREADS"] = "1"
    options = {
        "host": "127.0.0.1",
        "protocol": "tcp://",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": 50,
    }
    with LocalCluster(n_workers=count, threads_per_worker=1, memory_limit=memory, **options) as cluster:
        yield cluster.scheduler_address


def more_workers() -> None:
    from distributed import Client, get_task_stream

    from driftline.compute.engine import ClusterEngine
    from driftline.compute.job import run_job
    from driftline.compute.sample import as_sample
    from driftline.compute.settings import Job

    rows, features = 10_000_000, 20
    files = pair(WORK, rows, rows // 2, features)
    job = Job.parse({"columns": {"features": "x*", "time": "day", "target": "bad"}})
    heading("Worker processes of one thread and 600 MB", "Seconds", "Speed-up")
    alone = None
    for count in (1, 2):
        with workers(count, "600MB") as address, Client(address) as client:
            run_job(*map(as_sample, pair(WORK, *BASE)), job, engine=ClusterEngine(client))  # imports
            timings = []
            for _ in range(3):
                with get_task_stream(client) as stream:
                    started = time.perf_counter()
                    run_job(*map(as_sample, files), job, engine=ClusterEngine(client))
                    timings.append(time.perf_counter() - started)
        seconds = sorted(timings)[1]
        alone = alone or (seconds, stream.data)
        line(count, seconds, alone[0] / seconds)
    project(*alone, cells=1.5 * rows * features, benchmark_cells=rows * features / 2)

    with tempfile.TemporaryDirectory(dir=WORK) as home, workers(2, "600MB") as address:
        arguments = "--current", files[0], "--benchmark", files[1], "--time", "day", "--target", "bad"
        timing = once(
            DRIFTLINE, "run", *arguments, "--no-prefect", DRIFTLINE_HOME=home, DRIFTLINE_DASK_ADDRESS=address
        )
    size = sum(
        pl.scan_parquet(file).head(100_000).collect().estimated_size() * share
        for file, share in zip(files, (100, 50), strict=True)
    )
    print(f"`driftline run` on {size / 1e9:.1f} GB decoded, on two such workers: {timing.process:.0f} s.")


def project(seconds: float, tasks: list[dict], cells: float, benchmark_cells: float) -> None:
    """A billion rows × 500 features, against a benchmark of 10 million, on 64 workers of one thread."""
    spent: dict[str, list[float]] = {}
    for task in tasks:
        work = sum(step["stop"] - step["start"] for step in task["startstops"] if step["action"] == "compute")
        spent.setdefault(task["key"].split("-")[0], []).append(work)
    counting = [work for work in spent["scan"] if work > 0.02]
    merging = [work for work in spent["scan"] if work <= 0.02]
    overhead = max(seconds - sum(map(sum, spent.values())), 0) / len(tasks)
    scan_tasks = 1.01e9 / 2**20 * 500 / 62  # steps of a million rows × 62 features; a merge takes in four
    scan = sum(counting) / cells * 1.01e9 * 500 + sum(merging) / len(merging) * scan_tasks / 3
    fit = sum(spent["fit"]) / benchmark_cells * 1e7 * 500
    scheduling = overhead * scan_tasks * 4 / 3
    heading("On one worker", "Cost")
    line("Counting a cell, ns", sum(counting) / cells * 1e9)
    line("Fitting a cell, ns", sum(spent["fit"]) / benchmark_cells * 1e9)
    line("A merge, ms", sum(merging) / len(merging) * 1e3)
    line("A task's overhead, ms", overhead * 1e3)
    line("Projected work for each of 64 workers, s", (scan + fit) / 64)
    line("Projected scheduling, s", scheduling)


PARTS = {"shapes": shapes, "second-night": second_night, "workers": more_workers}

if __name__ == "__main__":
    if sys.argv[1:2] == ["stages"]:
        sys.exit(stages(*sys.argv[2:]))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[[], *PARTS], help="all by default")
    for part in parser.parse_args().parts or PARTS:
        PARTS[part]()
