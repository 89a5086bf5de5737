"""Break runs on purpose, and check that nothing is lost.

    python benchmarks/faults.py             # 30 kills, and each other fault once
    python benchmarks/faults.py --kills 4   # a short version

After each fault the store must hold whole reports only, and the next run must succeed with the tables of an
undisturbed run and no duplicate. It needs the development dependencies and PostgreSQL's server programs.
"""

import argparse
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import date
from functools import partial
from itertools import product
from pathlib import Path

import psutil
import psycopg
from distributed import Client
from polars.testing import assert_frame_equal

from driftline.flows.demo import write_demo
from driftline.storage import Store

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.postgres import running_postgres
from support.processes import alive, command, dask_cluster, family, wait_for

AS_OF = date(2026, 10, 1)


class Trial:
    """One fault, in a home of its own."""

    def __init__(self, monitor, folder):
        self.monitor, self.folder = monitor, Path(tempfile.mkdtemp(dir=folder))
        self.variables = {
            "DRIFTLINE_HOME": str(self.folder / "home"),
            "DRIFTLINE_DB_URL": f"sqlite:///{self.folder}/store.db",
        }
        self.options = ["--no-prefect"]

    def start(self, **how):
        inherited = {
            key: value for key, value in os.environ.items() if not key.startswith(("DRIFTLINE_", "PREFECT_"))
        }
        arguments = command("driftline", "run", self.monitor, "--as-of", AS_OF, *self.options)
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(arguments, env=inherited | self.variables, **pipes, **how)

    def reports(self):
        with Store(self.variables["DRIFTLINE_DB_URL"]) as store:
            return [store.load(entry.report_id) for entry in store.reports()]

    def check(self, expected):
        """How many reports the store holds, each of which must equal the undisturbed one."""
        reports = self.reports()
        for report in reports:
            assert report.tables.keys() == expected.tables.keys()
            for name, table in expected.tables.items():
                assert_frame_equal(report.tables[name], table, rel_tol=1e-9)
        return len(reports)


def finish(process, *statuses):
    """The run's last words, once it has ended with one of these statuses and no traceback."""
    errors = process.communicate(timeout=300)[1]
    assert process.returncode in statuses and "Traceback" not in errors, (process.returncode, errors)
    return errors.strip().rpartition("\n")[2]


def let_work(process, seconds=float("inf")):
    """Let a run use so much more CPU time, or end. A busy machine would stretch any other clock."""
    watched = psutil.Process(process.pid)
    began, used = sum(watched.cpu_times()[:2]), 0.0
    while used < seconds and process.poll() is None:
        used = sum(watched.cpu_times()[:2]) - began
        time.sleep(0.005)
    return used


def reach(process, stage):
    next(line for line in process.stderr if line.startswith(stage))


@contextmanager
def kill_the_run(trial, *, stage, seconds, options):
    trial.options = options
    process = trial.start()
    reach(process, stage)
    let_work(process, seconds)
    members = family(process)
    process.kill()
    killed = process.wait() < 0
    yield f"{seconds:.2f} s of CPU after the {stage} began {' '.join(options)}" + (
        "" if killed else " (it had finished)"
    )
    wait_for(lambda: not any(map(alive, members)), 30)  # no orphan stays


@contextmanager
def kill_a_worker(trial):
    with dask_cluster(trial.folder) as (address, _, workers), Client(address) as client:
        client.wait_for_workers(2)
        pids = client.run(os.getpid)
        trial.variables["DRIFTLINE_DASK_ADDRESS"] = address
        process = trial.start()

        def scanning():
            assert process.poll() is None, process.stderr.read()
            return [name for name, keys in client.processing().items() if "scan-" in str(keys)]

        busy = wait_for(scanning, pause=0.002)
        next(worker for worker in workers if worker.pid == pids[busy[0]]).kill()
        finish(process, 0)
        yield "the other worker finished the scan"


@contextmanager
def stop_postgresql(trial):
    with running_postgres() as postgres:
        url = trial.variables["DRIFTLINE_DB_URL"] = postgres.new_database()
        trial.reports()  # creates the schema
        # The lock halts the save at its last table, with the others written.
        blocker = psycopg.connect(url)
        blocker.execute("LOCK TABLE findings IN SHARE MODE")
        process = trial.start()
        wait_for(lambda: blocker.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone())
        postgres.stop()
        message = finish(process, 1)
        postgres.start()
        yield message


@contextmanager
def fill_the_disk(trial):
    disk = trial.folder / "disk"
    disk.mkdir()
    trial.variables["DRIFTLINE_SNAPSHOT_URL"] = str(disk)
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=300k", "tmpfs", disk], capture_output=True
    ).returncode:
        limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (4096, 4096))
        yield f"by a file size limit (no right to mount): {finish(trial.start(preexec_fn=limit), 1)}"
        return
    try:
        message = finish(trial.start(), 1)
        subprocess.run(["mount", "-o", "remount,size=200m", disk], check=True)
        yield message
    finally:
        subprocess.run(["umount", disk], check=True)


@contextmanager
def run_twice_at_once(trial):
    trial.options = []
    for process in [trial.start(), trial.start()]:
        finish(process, 0)
    yield "both succeeded"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=30, help="how many runs to kill at a random moment")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    moments = random.Random(given.seed)
    with tempfile.TemporaryDirectory(prefix="driftline-faults-") as folder:
        monitor = write_demo(Path(folder) / "book", AS_OF, rows_per_day=100)
        # The save and what follows it are brief, so half of the kills are timed from there.
        modes = []
        for options, stage in product([["--no-prefect"], []], ["snapshot", "save"]):
            calm = Trial(monitor, folder)
            calm.options = options
            process = calm.start()
            reach(process, stage)
            modes.append((options, stage, let_work(process)))
            finish(process, 0)
        [expected] = calm.reports()

        faults = [
            partial(fault) for fault in (kill_a_worker, stop_postgresql, fill_the_disk, run_twice_at_once)
        ]
        for kill in range(given.kills):
            options, stage, seconds = modes[kill % len(modes)]
            seconds *= moments.uniform(0, 0.9)
            faults.append(partial(kill_the_run, stage=stage, seconds=seconds, options=options))
        for fault in faults:
            trial = Trial(monitor, folder)
            with fault(trial) as what_happened:
                left = trial.check(expected)
                finish(trial.start(), 0)
                assert left <= 1 and trial.check(expected) == 1, "a duplicate report"
            print(f"ok  {fault.func.__name__.replace('_', ' ')}, {left} stored: {what_happened}", flush=True)
    print(f"All {len(faults)} faults left whole reports only, and each next run matched an undisturbed one.")


if __name__ == "__main__":
    main()
