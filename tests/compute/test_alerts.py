"""The rules on healthy and faulty nights, across nights, and in words."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from lenders import FAULTS, Lender, night, outcome
from support.frames import EARLIER, LOANS, START, loans, raised, repeated, row, rows, where

from driftline.compute import Acknowledgement, monitor

NOW, THEN = loans(1), loans(2, EARLIER)
x, offset = pl.col, pl.col("offset")


def day(number):
    return START + timedelta(number)


def text(report):
    return " ".join(report.tables["findings"]["text"])


def test_healthy_nights_are_quiet():
    lenders = [Lender(rows, wobble, features=15) for rows in (20, 300) for wobble in (False, True)]
    assert sum(night(lender, seed)[0].status != "ok" for lender in lenders for seed in range(5)) <= 1


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_found_dated_and_explained(name):
    assert False not in outcome(Lender(400, wobble=True, features=16), 1, FAULTS[name]).values()


def test_one_problem_is_one_alert_and_shared_sources_are_one_finding():
    now = NOW.with_columns(where((offset >= 40) & (x("draw") < 0.6), income=None, bureau=None))
    sources = {"income": {"source": "vendor"}, "bureau": {"source": "vendor", "importance": 0.9}}
    report = monitor(now, THEN, segments="channel", feature_settings=sources, **LOANS)
    alerts = report.tables["alerts"].select("rule", "feature", "since", "state").rows()
    assert alerts == [("missing_rate", name, day(40), "new") for name in ("bureau", "income")]
    assert set(report.tables["causes"]["cause"]) == {"source", "same_day"}
    assert "vendor" in row(report, "findings")["title"]


def test_filled_gaps_are_one_alert():
    report = monitor(NOW.with_columns(where(offset >= 30, income=x("income").fill_null(-1))), THEN, **LOANS)
    alert = row(report, "alerts")
    assert (alert["rule"], alert["value"], alert["since"]) == ("missing_rate", 0, day(30))
    assert "-1" in alert["message"]


def test_an_old_storm_does_not_hide_a_newer_step():
    now = NOW.with_columns(where((offset == 5) | ((offset >= 45) & (x("draw") < 0.1)), income=None))
    alert = row(monitor(now, THEN, **LOANS), "alerts")
    assert abs((alert["since"] - day(45)).days) <= 2
    assert "1 earlier day" in alert["message"]


def test_a_storm_in_the_benchmark_hides_no_storm_and_makes_calm_no_fall():
    then = THEN.with_columns(where(offset.is_in([3, 20, 21]), income=None))
    assert not raised(monitor(NOW, then, **LOANS))
    stormy = NOW.with_columns(where((offset == 30) & (x("draw") < 0.4), income=None))
    assert row(monitor(stormy, then, **LOANS), "alerts")["since"] == day(30)


def test_a_weekly_habit_is_no_alert_but_an_outage_is():
    now, then = (frame.with_columns(where(x("day").dt.weekday() == 7, income=None)) for frame in (NOW, THEN))
    assert not raised(monitor(now, then, **LOANS))
    assert row(monitor(now.with_columns(where(offset == 30, income=None)), then, **LOANS), "alerts")[
        "since"
    ] == day(30)


@pytest.mark.parametrize(
    "rhythm",
    [
        lambda frame: frame.filter(x("day").dt.weekday() <= 5),
        lambda frame: frame.filter((x("day").dt.weekday() <= 5) | (x("draw") < 0.2)),
        lambda frame: frame.with_columns(x("day").dt.truncate("1w")),
        lambda frame: frame.with_columns(x("day").dt.truncate("1mo")),
        lambda frame: frame.filter(x("draw") < 0.01),
    ],
)
def test_the_datas_own_rhythm_is_normal(rhythm):
    now, then = loans(1, days=180, rows_a_day=80), loans(2, START - timedelta(182), days=180, rows_a_day=80)
    assert not raised(monitor(rhythm(now), rhythm(then), **LOANS))


def test_an_absent_month_among_monthly_dates():
    now, then = (
        loans(seed, start, 180, 20).with_columns(x("day").dt.truncate("1mo"))
        for seed, start in [(1, START), (2, date(2026, 1, 1))]
    )
    alert = row(monitor(now.filter(x("day").dt.month() != 9), then, **LOANS), "alerts")
    assert (alert["rule"], alert["since"]) == ("days_absent", date(2026, 9, 1))


def test_a_feature_that_is_constant_by_day_is_not_stuck():
    now, then = (frame.with_columns(rate=x("day").dt.weekday()) for frame in (NOW, THEN))
    assert not raised(monitor(now, then, features=["rate"], time="day"))


def test_unripe_periods_raise_no_risk_alert():
    now = NOW.with_columns(where(offset > 40, bad=pl.when(x("bad") == 1).then(1)))
    options = {"target": "bad", "score": "pd", "as_of": day(56)} | LOANS
    assert ("bad_rate", None) in raised(monitor(now, THEN, **options))
    assert not raised(monitor(now, THEN, maturity_days=16, **options))
    assert not raised(monitor(NOW.with_columns(where(offset > 40, bad=None)), THEN, **options))


def test_thresholds_for_the_monitor_and_by_feature():
    now = NOW.with_columns(x("bureau") + 9, x("income") * 1.1)
    assert not raised(monitor(now, THEN, features=LOANS["features"]))
    alerts = {"psi_warning": 0.02, "features": {"inc*": {"psi_warning": 0.2}}}
    assert raised(monitor(now, THEN, features=LOANS["features"], alerts=alerts)) == {("drift", "bureau")}


def tilted(share, size=10_000):
    """Against an even benchmark, PSI is 0.07 at 63%, 0.09 at 65%, 0.12 at 67% and 0.42 at 80%."""
    return repeated({0: round(share * size), 1: size - round(share * size)})


def test_states_across_nights_and_a_margin_for_clearing():
    report, states = None, []
    for share in (0.65, 0.67, 0.65, 0.8, 0.8, 0.63):
        report = monitor(tilted(share), tilted(0.5), previous=report)
        states.append(report.tables["alerts"]["state"].to_list())
    assert states == [[], ["new"], ["ongoing"], ["worse"], ["ongoing"], []]
    assert "No longer raised: drift of x" in text(report)


@pytest.mark.parametrize("current", [tilted(0.5, 10), tilted(0.5, 0).cast(pl.Int64), tilted(0.7, 40)])
def test_too_few_rows_never_clear_an_alert(current):
    report = monitor(current, tilted(0.5), previous=monitor(tilted(0.8), tilted(0.5)))
    assert row(report, "alerts", rule="drift")["state"] == "ongoing"
    assert not report.metadata["cleared"]


def test_an_acknowledged_alert_leaves_the_status_until_it_worsens_or_expires():
    accepted = [Acknowledgement("drift", "x", "warning", 0.12, "analyst", "new campaign", day(9))]

    def state(share, as_of, previous=None):
        report = monitor(
            tilted(share), tilted(0.5), acknowledgements=accepted, as_of=as_of, previous=previous
        )
        return report, (row(report, "alerts")["state"], report.status)

    first, seen = state(0.67, day(9))
    assert seen == ("acknowledged", "ok")
    assert "Accepted for now" in text(first)
    assert state(0.72, day(9), first)[1] == ("worse", "warning")
    assert state(0.67, day(10), first)[1] == ("ongoing", "warning")


def test_many_alerts_make_few_paragraphs_that_cite_them_all():
    random = np.random.default_rng(0)
    now, then = (
        pl.DataFrame({f"x{at}": random.normal(shift * (at + 9), 20, 2000) for at in range(40)})
        for shift in (1, 0)
    )
    report = monitor(now, then)
    findings = report.tables["findings"]
    assert (report.tables["alerts"].height, findings.height) == (40, 6)
    assert len(text(report)) < 2500
    assert {f"alerts[{at}]" for at in range(40)} <= set(", ".join(findings["evidence"]).split(", "))
    assert rows(report, "causes", cause="bins").height == 40
