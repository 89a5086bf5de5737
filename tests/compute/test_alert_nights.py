"""Alerts as a window slides past their cause, and on inputs that could mislead them."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from support.frames import EARLIER, LOANS, START, loans, raised, repeated, row, rows, where

from driftline.compute import monitor
from driftline.compute.settings import Job

NOW, THEN = loans(1), loans(2, EARLIER)
x, offset = pl.col, pl.col("offset")


def day(number):
    return START + timedelta(number)


def nights(frame, ends, days=20):
    """Each night's alerts, for a window of so many days before it."""
    report, seen = None, []
    for end in ends:
        window = frame.filter(offset.is_between(end - days, end - 1))
        report = monitor(window, THEN, features=["bureau"], time="day", previous=report)
        seen.append(report.tables["alerts"].select("rule", "state", "since").rows())
    return seen


def test_a_fall_in_volume_stays_one_alert_after_its_onset_leaves_the_window():
    seen = nights(NOW.filter((offset < 20) | (x("draw") < 0.35)), [24, 30, 37, 42, 55])
    assert seen == [[("volume", state, day(20))] for state in ["new", *["ongoing"] * 4]]


def test_a_recovery_of_volume_is_no_news():
    seen = nights(NOW.filter(~offset.is_between(15, 29) | (x("draw") < 0.35)), [20, 28, 36, 44, 52])
    assert [[state for _, state, _ in night] for night in seen] == [["new"], *[["ongoing"]] * 3, []]


def test_an_old_spike_in_volume_does_not_hide_a_newer_fall():
    now = pl.concat([NOW.filter((offset < 50) | (x("draw") < 0.3)), *[NOW.filter(offset == 10)] * 30])
    assert row(monitor(now, THEN, **LOANS), "alerts", rule="volume")["since"] == day(50)


def test_another_absent_day_is_worse():
    seen = nights(NOW.filter(~offset.is_in([20, 26])), [24, 25, 30])
    assert seen == [[("days_absent", state, day(20))] for state in ("new", "ongoing", "worse")]


def test_an_effect_near_the_critical_threshold_is_worse_only_once():
    # Against an even benchmark, PSI is 0.229 at 73%, 0.275 at 75% and 0.119 at 67%.
    report, seen = None, []
    for share in (7300, 7500, 7300, 7500, 6700):
        now = repeated({0: share, 1: 10_000 - share})
        report = monitor(now, repeated({0: 5000, 1: 5000}), previous=report)
        seen.append((row(report, "alerts")["state"], report.status))
    lasting = ("ongoing", "critical")
    assert seen == [("new", "warning"), ("worse", "critical"), lasting, lasting, ("ongoing", "warning")]


def test_many_rare_categories_and_a_small_benchmark_are_no_drift():
    random = np.random.default_rng(0)

    def jobs(size):
        return pl.DataFrame({"job": np.char.add("j", np.minimum(random.zipf(1.6, size), 300).astype(str))})

    assert sum(bool(raised(monitor(jobs(10_000), jobs(400), features=["job"]))) for _ in range(12)) <= 1


@pytest.mark.parametrize("placeholder", [date(1900, 1, 1), date(9999, 12, 31)])
def test_a_placeholder_date_is_named_and_makes_no_days_absent(placeholder):
    report = monitor(NOW.with_columns(where(x("draw") < 0.002, day=pl.lit(placeholder))), THEN, **LOANS)
    assert raised(report) == {("undated_rows", None)}
    assert str(placeholder) in row(report, "alerts")["message"]


def test_a_fault_in_undated_rows_gets_no_invented_days():
    report = monitor(NOW.with_columns(where(x("draw") < 0.5, day=None, income=None)), THEN, **LOANS)
    alert = row(report, "alerts", rule="missing_rate")
    assert (alert["period"], alert["severity"]) == ("all", "critical")


@pytest.mark.parametrize("broken", [0.0, None])
def test_days_without_weight_are_an_alert_whatever_the_weights_scale(broken):
    now, then = (frame.with_columns(w=pl.lit(5000.0)) for frame in (NOW, THEN))
    report = monitor(now.with_columns(where(offset >= 50, w=pl.lit(broken))), then, weight="w", **LOANS)
    assert row(report, "alerts", rule="role_missing")["since"] == day(50)


def test_renamed_segments_do_not_explain_a_fault_in_all_rows():
    now = NOW.with_columns(where(offset >= 40, channel=x("channel") + "2", bureau=x("bureau") + 60))
    report = monitor(now, THEN, segments="channel", **LOANS)
    assert ("drift", "bureau") in raised(report)
    assert rows(report, "causes", cause="mix").is_empty()


def test_ripe_loans_with_no_bad_at_all_are_not_healthy():
    report = monitor(NOW.with_columns(bad=0), THEN, target="bad", maturity_days=10, as_of=day(56), **LOANS)
    assert raised(report) == {("bad_rate", None)}


def test_tiny_samples_do_not_reassure_or_give_a_label_away():
    assert monitor(NOW, THEN[:3], **LOANS).tables["findings"]["title"][0] == "The benchmark is too small"
    one = monitor(NOW.filter(bad=0)[:1], THEN, target="bad", **LOANS)
    assert "bad rate" not in " ".join(one.tables["findings"]["text"])


def test_a_fault_that_is_over_keeps_its_onset_while_it_leaves_the_window():
    seen = nights(NOW.with_columns(where(offset.is_between(20, 25), bureau=None)), [32, 38, 43])
    assert seen == [[("missing_rate", state, day(20))] for state in ("new", "ongoing", "ongoing")]


@pytest.mark.parametrize("role", ["categorical", "segments"])
@pytest.mark.parametrize("types", [(pl.Boolean, pl.Int64), (pl.Float64, pl.Boolean)])
def test_booleans_against_digits_are_no_new_values(role, types):
    now, then = (NOW.with_columns(owner=(x("draw") < 0.3).cast(kind)) for kind in types)
    report = monitor(now, then, features=["owner", "bureau"], **{role: "owner"})
    assert not raised(report)
    assert row(report, "summary", feature="owner")["psi"] == 0


def test_thresholds_in_the_wrong_order_are_refused():
    with pytest.raises(ValueError, match="psi_warning must not be above psi_critical"):
        monitor(NOW, THEN, alerts={"psi_warning": 0.25, "psi_critical": 0.1})


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"psi_warning": 0.3}, (0.3, 0.3)),
        ({"psi_critical": 0.05}, (0.05, 0.05)),
        ({"psi_warning": 0.15, "features": {"inc*": {"missing_warning": 0.01}}}, (0.15, 0.25)),
        ({"psi_critical": 0.5, "features": {"income": {"psi_warning": 0.3}}}, (0.3, 0.5)),
    ],
)
def test_a_reports_parameters_read_back_as_the_settings_that_it_ran_with(given, expected):
    described = {"inc*": {"source": "payroll"}, "income": {"description": "Monthly"}}
    report = monitor(NOW, THEN, alerts=given, feature_settings=described, **LOANS)
    job = Job.parse(report.metadata["parameters"])
    limits = job.alerts.for_feature("income")
    assert (limits.psi_warning, limits.psi_critical) == expected
    assert (job.feature("income").source, job.feature("income").description) == ("payroll", "Monthly")
