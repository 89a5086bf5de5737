"""Small tables for the tests of `compute`, and ways to pick rows out of a report."""

from datetime import date, timedelta

import numpy as np
import polars as pl

START = date(2026, 7, 6)  # a Monday
EARLIER = START - timedelta(56)


def repeated(counts, name="x", dtype=None):
    return pl.DataFrame([pl.Series(name, [v for v, count in counts.items() for _ in range(count)], dtype)])


def loans(seed, start=START, days=56, rows_a_day=150):
    """A healthy book. `offset` and `draw` are there to plant faults with."""
    random = np.random.default_rng(seed)
    rows = days * rows_a_day
    risk = random.standard_normal(rows)
    pd = 1 / (1 + np.exp(2 - risk))
    return pl.DataFrame(
        {
            "offset": np.arange(rows) // rows_a_day,
            "draw": random.random(rows),
            "channel": random.choice(["web", "branch", "broker"], rows, p=[0.5, 0.3, 0.2]),
            "income": pl.Series(np.exp(8 + 0.4 * random.standard_normal(rows))).set(
                pl.Series(random.random(rows) < 0.05), None
            ),
            "bureau": np.round(650 - 40 * risk + 20 * random.standard_normal(rows)),
            "job": random.choice(["salaried", "self", "retired"], rows, p=[0.6, 0.3, 0.1]),
            "pd": pd,
            "bad": (random.random(rows) < pd).astype(np.int8),
        }
    ).with_columns(day=pl.lit(start) + pl.duration(days="offset"))


LOANS = {"features": ["income", "bureau", "job"], "time": "day", "grain": "week"}


def where(condition, **values):
    """Expressions that change columns in some rows."""
    changed = {name: value if isinstance(value, pl.Expr) else pl.lit(value) for name, value in values.items()}
    return [pl.when(condition).then(value).otherwise(name).alias(name) for name, value in changed.items()]


def rows(report, table, **equal):
    """A table's rows, for the whole window and table unless a period or segment is given."""
    frame = report.tables[table]
    if table not in ("alerts", "causes"):
        equal = {key: "all" for key in ("period", "segment") if key in frame.columns} | equal
    return frame.filter(True, **{key: value for key, value in equal.items() if value is not ...})


def row(report, table, **equal):
    (found,) = rows(report, table, **equal).to_dicts()
    return found


def raised(report):
    return set(report.tables["alerts"].select("rule", "feature").iter_rows())
