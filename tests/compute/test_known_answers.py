"""Inputs on which other monitors have gone wrong, and values that others have published."""

import math

import numpy as np
import polars as pl
import pytest
from support.frames import EARLIER, LOANS, loans, raised, repeated, row, rows, where

from driftline.compute import monitor
from driftline.compute.statistics import chi_square_tail


@pytest.mark.parametrize(
    ("benchmark", "current", "psi", "status"),
    [
        ({1: 25, 2: 25, 3: 25, 4: 25}, {1: 50, 2: 25, 3: 25}, 2.1285, "critical"),
        ({0: 800, 1: 100, 2: 100}, {0: 600, 1: 200, 2: 200}, 0.1962, "warning"),
        (dict.fromkeys(range(1, 101), 1), dict.fromkeys(range(201, 301), 1), 8.2831, "critical"),
        ({0: 100}, {1: 100}, 18.4188, "critical"),
        ({"a": 50}, {"a": 50}, 0, "ok"),
        ({"a": 45, "b": 45, None: 10}, {"a": 35, "b": 35, None: 30}, 0.2700, "critical"),
        ({"a": 500, "b": 500}, {"a": 450, "b": 450, "c": 100}, 0.7006, "critical"),
        ({True: 50, False: 50}, {True: 20, False: 80}, 0.4159, "critical"),
        ({1: 40, 2: 40, None: 20}, {1.0: 40, 2.0: 40, math.nan: 20}, 0, "ok"),
        ({True: 30, False: 70}, {1: 30, 0: 70}, 0, "ok"),
    ],
)
def test_psi(benchmark, current, psi, status):
    report = monitor(repeated(current), repeated(benchmark))
    assert row(report, "summary")["psi"] == pytest.approx(psi, abs=5e-5)
    assert report.status == status
    assert report.tables["alerts"].height == (status != "ok")
    for table in report.tables.values():
        assert all(
            table[name].drop_nulls().is_finite().all() for name in table.select(pl.col(pl.Float64)).columns
        )


def test_the_values_1_to_100_give_ten_bins_of_ten():
    report = monitor(pl.DataFrame({"x": range(201, 301)}), pl.DataFrame({"x": range(1, 101)}))
    assert rows(report, "bins", sample="benchmark", kind="range")["row_count"].to_list() == [10] * 10
    assert rows(report, "bins", sample="current", kind="range")["row_count"].to_list() == [0] * 9 + [100]


def test_a_change_of_units_in_the_latest_week():
    current = loans(1).with_columns(where(pl.col("offset") >= 49, bureau=pl.col("bureau") * 100))
    report = monitor(current, loans(2, EARLIER), **LOANS)
    assert row(report, "trend", feature="bureau", period="2026-W35")["psi"] > 8
    assert "units" in row(report, "alerts")["message"]


def test_a_frequent_value_has_a_bin_to_itself():
    def zeros(count):
        return pl.DataFrame({"x": np.append(np.zeros(count), np.linspace(1, 50, 1000 - count))})

    assert row(monitor(zeros(700), zeros(960)), "summary")["psi"] >= 0.6
    near = pl.DataFrame({"x": [-0.001, 0, 0, 0, 0.001]})
    assert row(monitor(near, zeros(960)), "bins", sample="current", label="0")["row_count"] == 3


@pytest.mark.parametrize("types", [(pl.Float32, pl.Float64), (pl.Float64, pl.Float32)])
@pytest.mark.parametrize("values", [{0.1: 100}, {0.7: 60} | {step / 10 + 1: 1 for step in range(40)}])
def test_precision_is_not_drift(types, values):
    assert row(monitor(*(repeated(values, dtype=kind) for kind in types)), "summary")["psi"] == 0


def test_the_alert_names_a_new_category():
    report = monitor(repeated({"a": 450, "b": 450, "c": 100}), repeated({"a": 500, "b": 500}))
    assert '"c"' in row(report, "alerts")["message"]


@pytest.mark.parametrize(("low", "high", "special"), [(1, 2, -999), ("low", "high", "-999")])
def test_special_and_missing_values_have_bins(low, high, special):
    samples = (
        repeated({low: 30, high: 40, None: 20, special: 10}),
        repeated({low: 40, high: 40, None: 10, special: 10}),
    )
    report = monitor(*samples, special_values=[-999])
    assert row(report, "summary")["psi"] == pytest.approx(0.0981, abs=5e-5)
    assert row(report, "bins", sample="current", kind="special")["row_count"] == 10
    without = monitor(*samples, special_values=[-999], psi_include_missing=False, psi_include_special=False)
    assert row(without, "summary")["psi"] == pytest.approx((0.5 - 3 / 7) * math.log(4 / 3))


def test_infinity_is_in_the_top_bin_and_in_no_mean():
    sample = pl.DataFrame({"x": [*map(float, range(100)), math.inf]})
    report = monitor(sample, sample)
    top = rows(report, "bins", sample="current", kind="range").row(-1, named=True)
    assert (top["lower"], top["upper"], top["row_count"], top["mean"]) == (89.5, None, 11, 94.5)
    assert (row(report, "trend")["mean"], row(report, "trend")["max"]) == (49.5, 99)


@pytest.mark.parametrize(
    ("broken", "rule", "status"),
    [
        (lambda frame: frame.with_columns(bureau=None), "missing_rate", "ok"),
        (lambda frame: frame.drop("bureau"), "column_absent", "absent"),
        (lambda frame: frame.with_columns(bureau=pl.col("job")), "column_retyped", "retyped"),
        (lambda frame: frame.with_columns(bureau=pl.col("day")), "column_retyped", "retyped"),
    ],
)
def test_a_broken_column_is_one_critical_alert(broken, rule, status):
    report = monitor(broken(loans(1)), loans(2, EARLIER), **LOANS)
    assert (raised(report), report.status) == ({(rule, "bureau")}, "critical")
    assert row(report, "summary", feature="bureau")["status"] == status
    assert row(report, "summary", feature="income")["psi"] < 0.01


def test_ten_rows_are_too_few_to_judge():
    random = np.random.default_rng(0)
    report = monitor(*(pl.DataFrame({"x": random.standard_normal(size)}) for size in (10, 1000)))
    assert row(report, "summary")["status"] == "too_few_rows"
    assert row(report, "summary")["psi"] > 0.25
    assert not raised(report)


def test_a_million_rows_make_no_trivial_change_an_alert():
    report = monitor(*(pl.DataFrame({"x": np.arange(1_000_000) < share}) for share in (490_000, 500_000)))
    assert row(report, "summary")["psi"] == pytest.approx(0.0004, abs=5e-6)
    assert row(report, "summary")["p_value"] < 1e-20
    assert not raised(report)


def test_codes_seen_once_are_never_named():
    samples = (
        pl.DataFrame({"x": [f"code{n}" for n in range(start, start + 50_000)]}) for start in (50_000, 0)
    )
    report = monitor(*samples, features=["x"])
    assert rows(report, "bins", sample="current").height <= 52
    assert "code" not in str([table.rows() for table in report.tables.values()]) + str(report.metadata)


@pytest.mark.parametrize(
    "unlabel", [lambda frame: frame.drop("bad"), lambda frame: frame.with_columns(bad=None)]
)
def test_without_labels_drift_is_still_measured(unlabel):
    report = monitor(unlabel(loans(1)), loans(2, EARLIER), target="bad", **LOANS)
    summary = row(report, "summary", feature="bureau")
    assert summary["psi"] > 0
    assert (summary["iv"], summary["ks"], row(report, "labels")["bad_rate"]) == (None, None, None)
    assert (summary["risk_status"], report.status) == ("no_labels", "ok")
    assert "not assessed" in " ".join(report.tables["findings"]["text"])


def test_a_probability_of_good():
    current, benchmark = (loans(*at).with_columns(pd=1 - pl.col("pd")) for at in [(1,), (2, EARLIER)])
    report = monitor(current, benchmark, target="bad", score="pd", **LOANS)
    performance = row(report, "performance")
    assert report.metadata["score_kind"] == "p_good"
    assert performance["auc"] > 0.7
    assert performance["expected_bad_rate"] == pytest.approx(current["bad"].mean(), abs=0.015)
    assert not raised(report)


def test_no_rows_is_never_ok():
    report = monitor(
        loans(1).clear(), loans(2, EARLIER), target="bad", score="pd", segments="channel", **LOANS
    )
    assert (raised(report), report.status) == ({("no_data", None)}, "critical")
    assert set(report.tables["summary"]["status"]) == {"no_rows"}


def test_german_credit_as_the_r_package_scorecard_bins_it(public_data):
    credit = pl.read_csv(public_data / "germancredit.csv")
    cuts = {"credit_amount": [1400, 1800, 4000, 9200]}
    report = monitor(credit, credit, target="creditability", bad_value="bad", cuts=cuts)
    assert row(report, "summary", feature="credit_amount")["iv"] == pytest.approx(0.1812204, abs=1e-7)
    woe = rows(report, "bins", feature="credit_amount", sample="current", kind="range")["woe"]
    assert woe.to_list() == pytest.approx(
        [0.03366128, -0.7282385, -0.25830746, 0.39053946, 1.17007125], abs=1e-8
    )


def test_psi_of_the_optbinning_monitoring_tutorial():
    benchmark = repeated(dict(enumerate([565, 803, 807, 729, 1015, 565, 417, 752, 823, 845])))
    current = repeated(dict(enumerate([236, 334, 331, 310, 416, 269, 185, 298, 407, 352])))
    assert row(monitor(current, benchmark), "summary")["psi"] == pytest.approx(0.004776, abs=1e-6)


def test_iv_ks_and_gini_of_the_optbinning_fico_tutorial():
    counts = [2184, 858, 345, 137, 139, 333], [1232, 1157, 638, 359, 382, 603]
    sample = pl.concat(
        repeated(dict(enumerate(each))).with_columns(bad=bad) for bad, each in enumerate(counts)
    )
    summary = row(monitor(sample, sample, target="bad", special_values=[5]), "summary")
    measured = summary["iv"], summary["ks"], 2 * summary["auc"] - 1
    assert measured == pytest.approx((0.33485338, 0.26468885, 0.30840174), abs=1e-8)


@pytest.mark.parametrize(("size", "psi"), [(100, 0.338), (200, 0.169), (400, 0.085), (1000, 0.034)])
def test_the_psi_that_chance_exceeds_one_time_in_twenty(size, psi):
    """Yurdakul and Naranjo's values, for ten bins and two samples of one size."""
    assert chi_square_tail(np.array(psi * size / 2), np.array(9)) == pytest.approx(0.05, abs=0.002)
    # Five bins up and five down by one step give that PSI, and the report's test agrees with theirs.
    step = min(
        range(1, size // 10),
        key=lambda step: abs(step * 5 / size * math.log((size + 10 * step) / (size - 10 * step)) - psi),
    )
    current = repeated({value: size // 10 + step * (-1) ** value for value in range(10)})
    summary = row(monitor(current, repeated(dict.fromkeys(range(10), size // 10))), "summary")
    assert summary["p_value"] == pytest.approx(
        chi_square_tail(np.array(summary["psi"] * size / 2), np.array(9)), abs=0.03
    )
