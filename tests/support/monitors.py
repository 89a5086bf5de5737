"""A small monitor with one planted fault, and the `driftline` command called in this process."""

import io
import json
import os
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import date
from unittest import mock

import numpy as np
import polars as pl

from driftline.cli import main

AS_OF = date(2026, 4, 1)
SHIFTED_SINCE = date(2026, 3, 20)
ROWS_A_DAY = 100

_MONITOR = """
name = "loans"
{top}
[current]
source = "loans.parquet"
last_days = 14

[benchmark]
source = "loans.parquet"
start = 2026-01-01
end = 2026-01-31

[columns]
time = "day"
target = "bad"
{more}
"""


def loans(seed=0):
    """The first quarter of 2026. `income` moves by two standard deviations, and `age` stays."""
    random = np.random.default_rng(seed)
    days = np.repeat(np.arange("2026-01-01", AS_OF, dtype="datetime64[D]"), ROWS_A_DAY)
    return pl.DataFrame(
        {
            "day": days,
            "age": random.integers(18, 80, len(days)),
            "income": random.normal(3000, 500, len(days)) + 1000 * (days >= np.datetime64(SHIFTED_SINCE)),
            "bad": (random.random(len(days)) < 0.1).astype(int),
        }
    )


def write_monitor(folder, more="", *, top="", data=None):
    """Write loans.toml and its data. `more` goes on from the `[columns]` section."""
    (loans() if data is None else data).write_parquet(folder / "loans.parquet")
    (folder / "loans.toml").write_text(_MONITOR.format(top=top, more=more), encoding="utf-8")
    return folder / "loans.toml"


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def driftline(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), mock.patch.dict(os.environ):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            return Outcome(stop.code, out.getvalue(), err.getvalue())
    raise AssertionError("the command gave no exit status")


def run(monitor, *options, as_of=AS_OF):
    return driftline("run", monitor, "--as-of", as_of, "--no-prefect", *options)
