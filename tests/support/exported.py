"""Small real reports for the exports' tests."""

from datetime import date
from functools import cache

import numpy as np
import polars as pl

from driftline.compute import monitor

# Text that does something in a page, a spreadsheet, a ticket or a terminal, if it is not kept as text.
ACTIVE_TEXTS = [
    "</script><script>window.ran=1</script>",
    '"><img src=x onerror="window.ran=1">',
    "=cmd|' /C calc'!A0",
    "<r>&</r>",
    "[a](https://a.invalid) **b** | `c` _d_ @e",
    "\x1b[31mred\u202e",
]
SHOWN_TEXTS = [*ACTIVE_TEXTS[:-1], r"\x1b[31mred\u202e"]


def book(seed, start, days=40, rows_a_day=50):
    random, rows = np.random.default_rng(seed), days * rows_a_day
    score = random.uniform(0.02, 0.4, rows)
    return pl.DataFrame(
        {
            "day": np.datetime64(start) + np.arange(days).repeat(rows_a_day),
            "income": random.normal(3000, 500, rows),
            "housing": random.choice(["owner", "tenant"], rows),
            "channel": random.choice(["web", "branch"], rows),
            "pd": score,
            "bad": random.random(rows) < score,
        }
    )


def benchmark():
    return book(1, "2026-01-01")


def current():
    """From 21 March incomes are higher, and from 1 April `housing` is missing."""
    return book(2, "2026-03-01").with_columns(
        income=pl.col("income") + 1000 * (pl.col("day") >= date(2026, 3, 21)),
        housing=pl.when(pl.col("day") < date(2026, 4, 1)).then("housing"),
    )


def compared(now, then, **settings):
    return monitor(now, then, **{"time": "day", "target": "bad", "score": "pd", "grain": "week"} | settings)


@cache
def _drifted():
    return compared(current(), benchmark(), segments=["channel"])


def drifted():
    return _drifted().copy()


@cache
def full_of_markup():
    """Each active text is a feature's name, a category, a segment and a description."""
    then, now = (
        pl.DataFrame(dict.fromkeys([*ACTIVE_TEXTS, "shop"], ACTIVE_TEXTS[:kinds] * (600 // kinds)))
        for kinds in (6, 2)
    )
    described = {"shop": {"description": ACTIVE_TEXTS[1], "source": ACTIVE_TEXTS[0]}}
    report = monitor(now, then, features=then.columns, segments=["shop"], feature_settings=described)
    report.monitor = ACTIVE_TEXTS[0]
    return report
