"""How quickly the kernel answers, and what keeping it saves: python benchmarks/kernel.py"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from generate import pair

from driftline.agent import RiskAgent, Session
from driftline.agent.kernel.sandbox import why_no_sandbox
from driftline.compute import monitor
from driftline.storage import Store

QUESTIONS = [
    ("summary", "t.sort('psi', 'feature')['feature'][-1]"),
    ("summary", "t.filter(pl.col('missing_rate') > 0.1).height"),
    ("trend", "t.filter(segment='all').sort('psi', 'feature', 'period')['period'][-1]"),
    ("trend", "t.group_by('segment').agg(pl.col('psi').max()).sort('segment').rows()"),
    ("daily", "t.group_by('day').agg(pl.col('missing').sum()).sort('missing', 'day')['day'][-1].isoformat()"),
    ("daily", "t.filter(pl.col('psi') > 0.1)['feature'].n_unique()"),
    ("bins", "t.filter(kind='missing', period='all', segment='all')['row_count'].sum()"),
    ("bins", "t.filter(sample='current')['psi_part'].max()"),
    ("bins", "t.group_by('feature').agg(pl.col('bin').n_unique())['bin'].max()"),
    ("labels", "t.filter(period='all', segment='all')['bad_rate'][0]"),
]


def timed(work: Callable[[], object]) -> tuple[float, object]:
    began = perf_counter()
    result = work()
    return perf_counter() - began, result


def ask(session: Session, code: str) -> str:
    result = RiskAgent(approver=lambda call: True).execute_tool("eval", {"code": code}, session=session)
    assert result.success and result.data["status"] == "ok", result
    return result.data.get("output", "")


def program(load: str, table: str, question: str) -> str:
    return f"import polars as pl\n{load.format(table=table)}\nprint({question})"


def in_one_kernel(session: Session, report_id: str) -> list[str]:
    """Includes the kernel's start, its import of Polars and the hand-over of each table."""
    load = f"t = reports['{report_id}'].tables['{{table}}']"
    return [ask(session, program(load, *question)) for question in QUESTIONS]


def in_scripts(load: str) -> list[str]:
    programs = [program(load, *question) for question in QUESTIONS]
    return [subprocess.check_output([sys.executable, "-c", each], text=True) for each in programs]


def first_cell() -> float:
    """In a new process, so that it includes the check that the sandbox works."""
    script = """from time import perf_counter; from driftline.agent import RiskAgent, Session
began = perf_counter(); session = Session(); assert session.eval('1').result; print(perf_counter() - began)"""
    return float(subprocess.check_output([sys.executable, "-c", script]))


def trivial_cell(session: Session) -> float:
    with session:
        return median(timed(partial(ask, session, "1 + 1"))[0] for _ in range(200))


def compare(folder: Path, features: int, repeats: int) -> None:
    samples = pair(folder, 50_000, 20_000, features)
    report = monitor(*samples, time="day", target="bad", segments=["channel"], grain="week")
    for name, table in report.tables.items():
        table.write_parquet(folder / f"{name}.parquet")
    with Store() as store:
        store.save(report)
    print(f"Report: {features} features, {sum(table.height for table in report.tables.values()):,} rows")

    from_store = (
        "from driftline.storage import Store\nt = Store().load('latest', ['{table}']).tables['{table}']"
    )
    rivals = {
        "the store": (from_store, lambda session: session.load_report("latest")),
        "Parquet": (
            f"t = pl.read_parquet('{folder}/{{table}}.parquet')",
            lambda s: s.register_report(report),
        ),
    }
    for source, (load, give) in rivals.items():
        kernel, scripts = [], []
        for _ in range(repeats):
            with Session(record=source == "the store") as session:
                kernel.append(timed(lambda give=give: in_one_kernel(session, give(session))))
            scripts.append(timed(partial(in_scripts, load)))
            assert kernel[-1][1] == scripts[-1][1], "the answers differ"
        one, ten = (median(seconds for seconds, _ in runs) for runs in (kernel, scripts))
        print(f"Ten questions: kernel {one:.2f} s, scripts that read {source} {ten:.2f} s: {ten / one:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        for name in [name for name in os.environ if name.startswith("DRIFTLINE_")]:
            del os.environ[name]  # never the user's own store
        os.environ["DRIFTLINE_HOME"] = folder
        print(f"Sandbox: {why_no_sandbox() or 'bubblewrap'}")
        print(f"First cell: {median(first_cell() for _ in range(options.repeats)):.3f} s")
        print(f"Trivial cell: {trivial_cell(Session(record=False)) * 1000:.2f} ms")
        print(f"Trivial cell, recorded in SQLite: {trivial_cell(Session(record=True)) * 1000:.2f} ms")
        compare(Path(folder), options.features, options.repeats)


if __name__ == "__main__":
    main()
