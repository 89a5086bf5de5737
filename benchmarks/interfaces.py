"""Everything else that users call, on a small and a large input. It needs PostgreSQL's server programs."""

import os
import sys
import tempfile
import time
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import polars as pl
from generate import pair
from sqlalchemy import create_engine
from timing import DRIFTLINE, HERE, WORK, heading, line, median, once

from driftline.agent import RiskAgent, Session
from driftline.compute import monitor
from driftline.compute.settings import Job
from driftline.flows.demo_nights import store_demo_nights
from driftline.reporting import export
from driftline.storage import Store
from driftline.storage.snapshots import Snapshots
from driftline.storage.sources import Source

sys.path.append(str(HERE.parent / "tests"))
from support.postgres import running_postgres

SIZES = (5_000, 2_000, 15), (300_000, 100_000, 60)
SHEET_ROWS = 30_000
COLUMNS = {"features": "x*", "time": "day", "target": "bad"}
SEGMENTED = COLUMNS | {"segments": "channel"}


def seconds(work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def computing(frames: list[pl.DataFrame]) -> dict[str, float]:
    extended = [
        rows.with_columns(w=pl.col("bad") + 0.5, pd=1 / (1 + pl.col("x0002").exp())) for rows in frames
    ]
    cases = {
        "Polars tables": (frames, {}),
        "pandas tables": ([rows.to_pandas() for rows in frames], {}),
        "weights": (extended, {"weight": "w"}),
        "optimal bins": (frames, {"method": "optimal"}),
        "a score and 4 segments": (extended, {"score": "pd", "segments": "channel"}),
    }
    return {
        f"`monitor()`, {name}": seconds(partial(monitor, *given, **COLUMNS, **more))
        for name, (given, more) in cases.items()
    }


def snapshots(frames: list[pl.DataFrame], folder: Path, database: str) -> dict[str, float]:
    os.environ["WAREHOUSE"] = database
    rows = frames[0]
    rows.write_parquet(folder / "rows.parquet")
    rows.write_csv(folder / "rows.csv")
    rows.head(SHEET_ROWS).write_excel(folder / "rows.xlsx")
    rows.head(0).to_pandas().astype({"day": "datetime64[s]"}).to_sql(
        "rows", engine := create_engine(database), index=False
    )
    with (
        engine.begin() as connection,
        connection.connection.cursor().copy("COPY rows FROM STDIN CSV HEADER") as copy,
    ):
        copy.write(rows.write_csv())
    frames[1].head(100).write_parquet(folder / "benchmark.parquet")
    sources = {
        "Parquet, one column dropped": {"source": "rows.parquet"},
        "CSV": {"source": "rows.csv"},
        f"Excel, up to {SHEET_ROWS:,} rows": {"source": "rows.xlsx"},
        "PostgreSQL": {"url_env": "WAREHOUSE", "table": "rows"},
    }
    job, found = Job.parse({"columns": COLUMNS, "as_of": date(2027, 1, 1)}), {}
    for name, source in sources.items():
        both = [Source.parse(each).resolved(folder) for each in (source, {"source": "benchmark.parquet"})]
        found[f"Snapshot of {name}"] = seconds(
            partial(Snapshots(tempfile.mkdtemp(dir=folder)).take, *both, job)
        )
    return found


def keeping(frames: list[pl.DataFrame], folder: Path, database: str) -> dict[str, float]:
    report, found = monitor(*frames, **SEGMENTED, grain="week"), {}
    for name, url in {"SQLite": f"sqlite:///{folder}/store.db", "PostgreSQL": database}.items():
        with Store(url) as store:
            store.reports()
            found[f"Save, {name}"] = seconds(partial(store.save, report.copy()))
            found[f"Load, {name}"] = seconds(partial(store.load, "latest"))
    for ending in ("html", "xlsx", "md"):
        found[f"Export, `.{ending}`"] = seconds(partial(export, report, folder / f"report.{ending}"))
    return found


def tools(frames: list[pl.DataFrame]) -> dict[str, float]:
    session, agent = Session(), RiskAgent()
    features = [name for name in frames[0].columns if name.startswith("x")]
    for name, rows in zip(("now", "then"), frames, strict=True):
        session.register_dataset(
            name, rows, features=features, target="bad", time_col="day", group_columns=["channel"]
        )
    for name in ("a", "b"):
        session.register_report(monitor(*frames, **SEGMENTED), report_id=name)
    both, report = {"dataset_id": "now", "benchmark_id": "then"}, {"report_id": "a"}
    calls = {
        "profile_data": both,
        "evaluate_risk": both,
        "monitor_data": both | {"group_col": "channel"},
        "list_datasets": {},
        "describe_dataset": {"dataset_id": "now"},
        "list_reports": {},
        "describe_report": report,
        "search_report_features": report | {"query": "x001"},
        "get_report_context": report,
        "compare_reports": report | {"earlier_id": "b"},
        "get_report_table": report | {"table": "bins", "sort_by": "psi_part"},
    }

    def execute(name: str) -> None:
        result = agent.execute_tool(name, calls[name], session=session)
        assert result.success, result.error_message

    found = {name: seconds(partial(execute, name)) for name in calls}
    return {f"Tool `{name}`": found.pop(name) for name in list(calls)[:3]} | {
        "The slowest of 8 other tools": max(found.values())
    }


def asking(folder: Path) -> None:
    """The demo's last night, stored again under earlier dates to make a year."""
    url, last = f"sqlite:///{folder}/year.db", date(2026, 12, 31)
    with Store(url) as store:
        store_demo_nights(store, folder, last, nights=5)
        entry = store.reports()[0]
        report = store.load(entry.report_id)
        for back in range(5, 365):
            earlier = report.copy()
            earlier.id, earlier.as_of = None, last - timedelta(back)
            store.save(earlier, series=entry.series)
    heading("`driftline ask`, over 365 nightly reports", "Seconds")
    for question in ("what drifted most?", "since when has age drifted?", "show the psi history of age"):
        line(question, median(partial(once, DRIFTLINE, "ask", question, DRIFTLINE_DB_URL=url), 3).process)


def main() -> None:
    with tempfile.TemporaryDirectory(dir=WORK) as name, running_postgres() as postgres:
        os.environ["DRIFTLINE_HOME"] = name
        results = []
        for size in (SIZES[0], *SIZES):  # the first round pays for the imports
            frames, folder = (
                [pl.read_parquet(path) for path in pair(WORK, *size)],
                Path(tempfile.mkdtemp(dir=name)),
            )
            found = computing(frames) | snapshots(frames, folder, postgres.new_database())
            results.append(found | keeping(frames, folder, postgres.new_database()) | tools(frames))
        heading("Seconds for", *("{:,} + {:,} rows × {}".format(*size) for size in SIZES))
        for label in results[0]:
            line(label, results[1][label], results[2][label])
        asking(Path(name))


if __name__ == "__main__":
    main()
