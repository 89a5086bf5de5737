"""One tool on one pair of Parquet samples: 10 quantile bins, by month, with a label. Imports are not timed.

The peers run this in environments of their own, so each function imports what it needs.
"""

import json
import sys
import time


def features(columns) -> list[str]:
    return [name for name in columns if name.startswith("x")]


def driftline(current, benchmark, frames=None, **options):
    import pandas  # noqa: F401  (PyArrow imports it on first use wherever it is installed)
    import polars as pl

    from driftline.compute import monitor

    if frames:
        current, benchmark = (pl.read_parquet(path) for path in (current, benchmark))
    if frames == "pandas":
        current, benchmark = current.to_pandas(), benchmark.to_pandas()
    yield
    monitor(current, benchmark, **{"features": "x*", "time": "day", "target": "bad"} | options)


def mars(current, benchmark):
    import polars as pl
    from mars import MarsMonitor

    yield
    current, benchmark = pl.read_parquet(current), pl.read_parquet(benchmark)
    MarsMonitor(binner_params={"method": "quantile", "n_bins": 10}).monitor(
        current,
        features=features(current.columns),
        target="bad",
        benchmark_df=benchmark,
        time_col="day",
        time_grain="month",
    )


def nannyml(current, benchmark):
    import pandas as pd
    from nannyml import UnivariateDriftCalculator

    yield
    current, benchmark = pd.read_parquet(current), pd.read_parquet(benchmark)
    calculator = UnivariateDriftCalculator(features(current), timestamp_column_name="day", chunk_period="M")
    calculator.fit(benchmark).calculate(current)


if __name__ == "__main__":
    tool, current, benchmark, options = sys.argv[1:]
    steps = globals()[tool](current, benchmark, **json.loads(options))
    next(steps)
    started = time.perf_counter()
    next(steps, None)
    print(json.dumps({"seconds": time.perf_counter() - started}))
