"""Small loan books, and snapshots of them read back without the code under test."""

from datetime import date, timedelta

import numpy as np
import polars as pl

from driftline.compute.files import filesystem
from driftline.compute.settings import Columns, Job
from driftline.storage.snapshots import Snapshots
from driftline.storage.sources import Source

FIRST_DAY = date(2026, 1, 1)


def day(number):
    return FIRST_DAY + timedelta(number)


def loans(days=range(60), per_day=5, seed=0):
    """`per_day` applications on each of these days. A day's rows do not depend on the other days."""

    def one_day(number):
        random = np.random.default_rng([seed, number])
        return pl.DataFrame(
            {
                "loan_id": number * per_day + np.arange(per_day),
                "applied": pl.repeat(day(number), per_day, eager=True),
                "age": random.integers(18, 80, per_day),
                "income": random.lognormal(9, 1, per_day).round(2),
                "city": random.choice(["Kraków", "New York", "São Paulo, SP"], per_day),
                "bad": (random.random(per_day) < 0.3).astype(int),
            }
        )

    return pl.concat(map(one_day, days))


def source(given):
    given = given if isinstance(given, dict) else {"source": given}
    return Source.parse({key: str(value) if key == "source" else value for key, value in given.items()})


def take(current, benchmark=None, *, as_of=date(2026, 3, 2), url=None, outcome_window=None, **columns):
    current, benchmark = source(current), source(benchmark or current)
    job = Job(
        columns=Columns.parse(columns),
        as_of=as_of,
        window=current.window(as_of),
        outcome_window=outcome_window,
    )
    return Snapshots(url).take(current, benchmark, job)


def part_urls(snapshot):
    return [f"{snapshot.folder}/parts/{part['digest']}.parquet" for part in snapshot.manifest["parts"]]


def rows_of(snapshot):
    contents = [files.cat_file(path) for files, path in map(filesystem, part_urls(snapshot))]
    return pl.concat(map(pl.read_parquet, contents), how="diagonal_relaxed")
