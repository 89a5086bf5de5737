"""The fast path against plain Python over the raw rows, whatever the order, files and types."""

import math
import statistics
from collections import Counter
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import stats
from scipy.spatial.distance import jensenshannon
from sklearn.metrics import roc_auc_score
from support.frames import EARLIER, LOANS, START, loans, row, rows, where

from driftline.compute import edges, monitor
from driftline.compute.job import run_job
from driftline.compute.sample import as_sample
from driftline.compute.settings import Job
from driftline.compute.statistics import fisher, g_statistic

SEEDS = st.integers(0, 2**32)
SHAPES = {
    "smooth": lambda random, size: random.normal(5, 3, size),
    "whole": lambda random, size: random.integers(-40, 40, size).astype(float),
    "few": lambda random, size: random.integers(0, 4, size).astype(float),
    "spiked": lambda random, size: (
        random.choice([0, 1, 7], size, p=[0.3, 0.2, 0.5])
        * np.where(random.random(size) < 0.5, 1, random.random(size))
    ),
}


def draw(random, shape, size, dtype):
    values = SHAPES[shape](random, size)
    return pl.DataFrame(
        {
            "x": pl.Series(values).set(pl.Series(random.random(size) < 0.1), None).cast(dtype),
            "bad": pl.Series(random.random(size) < stats.norm.cdf(values / 9 - 1)).set(
                pl.Series(random.random(size) < 0.2), None
            ),
            "day": [START + timedelta(int(day)) for day in random.integers(0, 50, size)],
            "shop": random.choice(["a", "b"], size),
        }
    )


def in_files(frame, folder, random):
    folder.mkdir()
    shuffled = frame.sample(fraction=1, shuffle=True, seed=int(random.integers(99)))
    bounds = [0, *sorted(random.integers(0, frame.height, random.integers(0, 7))), frame.height]
    for index in range(len(bounds) - 1):
        part = shuffled[bounds[index] : bounds[index + 1]]
        part.write_parquet(folder / f"{index}.parquet", row_group_size=int(random.integers(20, 500)))
    return folder


def naive_psi(now, then):
    shares = [[max(count / sum(counts), 1e-4) for count in counts] for counts in (now, then)]
    return sum((c - b) * math.log(c / b) for c, b in zip(*shares, strict=True))


@settings(max_examples=15)
@given(SEEDS, st.sampled_from(list(SHAPES)), st.sampled_from([pl.Float64, pl.Float32, pl.Int16, pl.String]))
def test_every_slice_agrees_with_the_raw_rows(tmp_path_factory, seed, shape, dtype):
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("naive")
    current, benchmark = draw(random, shape, 700, dtype), draw(random, shape, 500, dtype)
    paths = [
        in_files(frame, folder / name, random) for frame, name in ((current, "now"), (benchmark, "then"))
    ]
    report = monitor(*paths, time="day", target="bad", segments=["shop"])
    lowers = rows(report, "bins", sample="benchmark", kind="range")["lower"].to_list()[1:]

    def binned(records):
        return [
            len(lowers) + 1 if r["x"] is None else sum(float(r["x"]) >= e for e in lowers) for r in records
        ]

    def counts(records):
        found = Counter(binned(records))
        return [found[at] for at in range(len(lowers) + 2)]

    def by_label(records, bad):
        return counts([r for r in records if r["bad"] is bad])

    now, then = current.to_dicts(), benchmark.to_dicts()
    average = statistics.mean(r["bad"] for r in then if r["bad"] is not None)
    risk = [
        b / (g + b) if g + b else average
        for g, b in zip(by_label(then, False), by_label(then, True), strict=True)
    ]
    last = max(r["day"] for r in now) + timedelta(1)
    for period, segment, wanted in [
        ("all", "all", lambda r: True),
        ("2026-07", "all", lambda r: r["day"].month == 7),
        ("latest", "shop=b", lambda r: r["shop"] == "b" and r["day"] >= last.replace(month=last.month - 1)),
    ]:
        records = [r for r in now if wanted(r)]
        usual = counts([r for r in then if segment == "all" or r["shop"] == "b"])
        values = [float(r["x"]) for r in records if r["x"] is not None]
        known = [r for r in records if r["bad"] is not None]
        good, bad = np.array(by_label(records, False)), np.array(by_label(records, True))
        expected = {
            "row_count": len(records),
            "psi": naive_psi(counts(records), usual),
            "js_distance": jensenshannon(counts(records), usual, base=2),
            "missing_rate": 1 - len(values) / len(records),
            "zero_rate": values.count(0) / len(records),
            "mean": statistics.mean(values),
            "std": statistics.stdev(values),
            "min": min(values),
            "max": max(values),
            "iv": naive_psi(bad, good),
            "ks": max(abs(np.cumsum(bad / bad.sum() - good / good.sum()))),
            "auc": roc_auc_score([r["bad"] for r in known], [risk[at] for at in binned(known)]),
        }
        measured = row(report, "trend", period=period, segment=segment)
        assert {name: measured[name] for name in expected} == pytest.approx(expected, rel=1e-6, abs=1e-9)
        bins = rows(report, "bins", sample="current", period=period, segment=segment)
        assert (bins["row_count"].to_list(), bins["bad"].to_list()) == (counts(records), bad.tolist())
        rates = [b / (g + b) if g + b >= 5 else None for g, b in zip(good, bad, strict=True)]
        assert bins["bad_rate"].to_list() == pytest.approx(rates)
        assert bins["lift"].to_list() == pytest.approx(
            [r if r is None else r * len(known) / bad.sum() for r in rates]
        )
    days = current.group_by("day").agg(row_count=pl.len(), missing=pl.col("x").null_count()).sort("day")
    assert report.tables["daily"].select(days.columns).rows() == days.rows()


@given(SEEDS, st.sampled_from(list(SHAPES)), st.integers(2, 20), st.booleans())
def test_a_column_too_long_to_sort_gets_the_same_edges(seed, shape, n_bins, weighted):
    random = np.random.default_rng(seed)
    values = SHAPES[shape](random, 3000) + random.choice([0, 1e6])
    weights = random.integers(0, 4, 3000).astype(float)

    def passes():
        return [
            (values[at : at + 700].copy(), weights[at : at + 700] if weighted else None)
            for at in range(0, 3000, 700)
        ]

    every_row = np.repeat(values, weights.astype(int)) if weighted else values
    whole = edges.fit_edges(lambda: [(every_row.copy(), None)], len(every_row), n_bins)
    for claimed_rows in (3000, 10**7, 10**10):
        in_passes = edges.fit_edges(passes, claimed_rows, n_bins)
        assert (in_passes.edges, in_passes.top) == (whole.edges, whole.top)
    held = np.searchsorted(whole.edges, every_row, "right")
    for value, count in Counter(every_row).most_common(n_bins):
        if count > len(every_row) / n_bins:
            assert set(every_row[held == np.searchsorted(whole.edges, value, "right")]) == {value}
    if shape == "smooth" and not weighted:
        assert np.ptp(np.bincount(held)) <= 1


def assert_same_tables(first, second, skip=()):
    for name, table in first.tables.items():
        assert_frame_equal(
            table.drop(skip, strict=False), second.tables[name].drop(skip, strict=False), rel_tol=1e-7
        )


def test_order_files_and_workers_change_nothing(tmp_path):
    from distributed import LocalCluster

    from driftline.compute.engine import cluster

    faults = where(pl.col("offset") > 40, job="gig", income=None)
    frames, random = (loans(1).with_columns(faults), loans(2, EARLIER)), np.random.default_rng(0)
    report = monitor(*frames, target="bad", score="pd", segments=["channel"], **LOANS)
    assert report.tables["alerts"].height == 2
    samples = [as_sample(in_files(frame, tmp_path / str(at), random)) for at, frame in enumerate(frames)]
    job = Job.parse(report.metadata["parameters"])
    assert_same_tables(run_job(*samples, job), report)
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=3, threads_per_worker=1, local_directory=str(tmp_path), **options
        ) as processes,
        cluster(processes.scheduler_address, scratch=Path(tmp_path)) as engine,
    ):
        assert_same_tables(run_job(*samples, job, engine=engine), report)


def test_polars_pandas_and_arrow_tables_agree():
    frames = loans(1, days=10), loans(2, EARLIER, days=10)
    report = monitor(*frames, target="bad", **LOANS)
    for convert in (
        pl.DataFrame.to_pandas,
        lambda frame: frame.to_pandas().astype({"job": "category", "bureau": "Int32", "income": object}),
        lambda frame: pl.concat([frame[:3], frame]).to_arrow().slice(3),
        lambda frame: frame.cast({"job": pl.Categorical, "bureau": pl.Decimal(9, 2), "day": pl.String}),
    ):
        assert_same_tables(monitor(*map(convert, frames), target="bad", **LOANS), report)


@pytest.mark.parametrize("method", ["quantile", "uniform", "optimal"])
def test_weights_equal_repeated_rows(method):
    frames = [
        loans(*at).with_columns(w=(pl.col("draw") * 4).floor(), cash=pl.col("bureau"))
        for at in [(1,), (2, EARLIER)]
    ]
    options = {
        "target": "bad",
        "score": "pd",
        "amount": "cash",
        "segments": ["channel"],
        "method": method,
    } | LOANS
    weighted = monitor(*frames, weight="w", **options)
    repeated = monitor(
        *(frame[np.repeat(np.arange(frame.height), frame["w"].cast(int))] for frame in frames), **options
    )
    for name, measures in {
        "trend": "psi js_distance missing_rate mean std iv ks auc",
        "labels": "observed_rate bad_rate bad_rate_amount",
        "performance": "auc ks predicted_bad_rate expected_bad_rate estimated_auc",
    }.items():
        assert_frame_equal(*(report.tables[name].select(measures.split()) for report in (weighted, repeated)))
    assert_frame_equal(
        *(report.tables["bins"].select("label", "lower", "share") for report in (weighted, repeated))
    )


def test_tests_use_the_effective_sample_size():
    frames = [loans(*at, days=5).with_columns(w=1000.0) for at in [(1,), (2, EARLIER)]]
    plain, heavy = monitor(*frames, **LOANS), monitor(*frames, weight="w", **LOANS)
    assert heavy.tables["summary"]["p_value"].to_list() == pytest.approx(
        plain.tables["summary"]["p_value"].to_list()
    )


@given(st.lists(st.integers(0, 400), min_size=4, max_size=4))
def test_fishers_test_agrees_with_scipy(table):
    a, b, c, d = (count + 1 if at % 2 else count for at, count in enumerate(table))
    tails = [stats.fisher_exact([[a, b], [c, d]], side).pvalue for side in ("less", "greater")]
    assert fisher(np.array(a), np.array(a + b), c, c + d) == pytest.approx(min(1, 2 * min(tails)), rel=1e-6)


def test_the_g_test_agrees_with_scipy_and_williams():
    table = np.array([[30.0, 12, 58], [200, 150, 150]])
    plain = stats.chi2_contingency(table, lambda_="log-likelihood").statistic
    williams = 1 + (600 * (1 / table.sum(1)).sum() - 1) * (600 * (1 / table.sum(0)).sum() - 1) / (6 * 600 * 2)
    assert g_statistic(*table) == pytest.approx((plain / williams, 2))
