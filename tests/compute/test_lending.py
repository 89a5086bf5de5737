"""Late labels, declines, scorecards and the score, each against a calculation from the raw rows."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from support.frames import EARLIER, LOANS, START, loans, raised, repeated, row, rows, where

from driftline.compute import InputError, graph, monitor
from driftline.compute.job import run_job
from driftline.compute.sample import as_sample
from driftline.compute.settings import Job

NOW, THEN = loans(1), loans(2, EARLIER)
AS_OF = START + timedelta(56)
x = pl.col


@pytest.mark.parametrize(
    ("values", "options", "observed", "bad"),
    [
        ({1: 30, 0: 60, None: 10}, {}, 90, 30),
        ({"TRUE": 30, "false": 60, "NA": 10}, {}, 90, 30),
        ({1.0: 30, 0.0: 70}, {"bad_value": 0}, 100, 70),
        ({1: 30, 0: 60, 2: 10}, {"ignore_values": [2]}, 90, 30),
        (
            {"Lost": 20, "Late": 10, "Paid": 50, "Grace": 20},
            {"bad_value": ["Lost", "Late"], "ignore_values": "Grace"},
            80,
            30,
        ),
    ],
)
def test_labels(values, options, observed, bad):
    sample = repeated(values, "y").with_columns(x=pl.int_range(100) % 3)
    labels = row(monitor(sample, sample, target="y", **options), "labels")
    assert (labels["observed"], labels["bad"], labels["bad_rate"]) == (observed, bad, bad / observed)


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        ({1: 5, 0: 5, 2: 5}, {}, "'y' holds '2'"),
        ({1: 5, 0: 5, -1: 5}, {"bad_value": 1}, "'y' holds '-1'"),
        ({"good": 5, "bad": 10}, {}, "bad_value"),
        ({"good": 5, "bad": 10}, {"bad_value": "bda"}, "No row of 'y' holds"),
    ],
)
def test_labels_that_are_not_understood_are_refused(values, options, cause):
    sample = repeated(values, "y").with_columns(x=1)
    with pytest.raises(InputError, match=cause):
        monitor(sample, sample, target="y", **options)


def test_young_labels_count_as_unknown_in_both_samples():
    report = monitor(NOW, THEN, target="bad", maturity_days=20, as_of=AS_OF, **LOANS)
    ripe = NOW.filter(x("day") <= AS_OF - timedelta(20))
    labels = row(report, "labels")
    assert (labels["row_count"], labels["observed"], labels["bad"]) == (
        NOW.height,
        ripe.height,
        ripe["bad"].sum(),
    )
    assert row(report, "labels", period="2026-W35")["status"] == "unripe"

    report = monitor(NOW, THEN, target="bad", maturity_days=70, as_of=AS_OF, **LOANS)
    ripe = THEN.filter(x("day") <= AS_OF - timedelta(70))
    assert rows(report, "bins", feature="job", sample="benchmark")["observed"].sum() == ripe.height
    assert "not assessed" in report.metadata["notes"][0]


def test_drift_is_fresh_and_outcomes_are_ripe():
    window, outcomes = (
        {"start": START + timedelta(at), "end": START + timedelta(at + 13)} for at in (42, 12)
    )
    columns = {"features": ["bureau"], "time": "day", "target": "bad", "maturity_days": 30}
    job = Job.parse({"columns": columns, "as_of": AS_OF, "window": window, "outcome_window": outcomes})
    report = run_job(as_sample(NOW), as_sample(THEN), job)
    fresh, ripe = (NOW.filter(x("day").is_between(*each.values())) for each in (window, outcomes))
    assert row(report, "trend")["mean"] == pytest.approx(fresh["bureau"].mean())
    assert row(report, "labels")["bad"] == ripe["bad"].sum()
    assert row(report, "trend", period="2026-07")["status"] == "outcomes_only"
    assert row(report, "trend", period="2026-08")["status"] == "partial"


def test_a_horizon_judges_both_samples_over_the_same_time_and_sees_no_later_outcome():
    turned = pl.when(x("bad") == 1).then(x("day") + pl.duration(days=(x("draw") * 60).cast(int)))
    now, then = (frame.with_columns(turned=turned) for frame in (NOW, THEN))
    options = {"bad_date": "turned", "horizon_days": 20, "as_of": AS_OF} | LOANS
    report = monitor(now, then, **options)
    ripe, soon = now.filter(x("day") <= AS_OF - timedelta(20)), (x("turned") - x("day")).dt.total_days() <= 20
    assert row(report, "labels")["bad_rate"] == ripe.filter(soon).height / ripe.height
    assert row(report, "labels")["benchmark_bad_rate"] == then.filter(soon).height / then.height
    as_known = now.with_columns(where(x("turned") > AS_OF, turned=None))
    assert monitor(as_known, then, **options).tables["labels"].equals(report.tables["labels"])


def test_a_lower_bad_rate_of_younger_loans_is_no_improvement():
    report = monitor(NOW.with_columns(where(x("draw") < 0.6, bad=0)), THEN, target="bad", score="pd", **LOANS)
    assert not raised(report)
    assert "cannot be compared" in " ".join(report.tables["findings"]["text"])


def test_declined_rows_count_for_drift_and_not_for_risk():
    now, then = (
        frame.with_columns(ok=pl.when(x("pd") < 0.2).then(pl.lit("yes")).otherwise(pl.lit("no")))
        for frame in (NOW, THEN)
    )
    options = {
        "target": "bad",
        "score": "pd",
        "amount": "bureau",
        "decision": "ok",
        "segments": "channel",
    } | LOANS
    report = monitor(now, then, approved_value="yes", **options)
    web = now.filter(channel="web")
    approved = web.filter(ok="yes")
    labels, performance = (row(report, table, segment="channel=web") for table in ("labels", "performance"))
    assert row(report, "trend", feature="job", segment="channel=web")["row_count"] == web.height
    assert (labels["approval_rate"], labels["observed_rate"]) == (approved.height / web.height, 1)
    assert labels["bad_rate_amount"] == pytest.approx(np.average(approved["bad"], weights=approved["bureau"]))
    assert performance["predicted_bad_rate"] == pytest.approx(approved["pd"].mean())
    assert performance["expected_bad_rate"] == pytest.approx(approved["pd"].mean(), abs=0.01)
    with pytest.raises(InputError, match="approved_value"):
        monitor(now, then, approved_value="accept", **options)


def test_a_scorecards_own_bins_and_points():
    scorecard = {
        "bureau": {"cuts": [600, 700], "points": [10, 25, 60]},
        "job": {"groups": [["salaried", "retired"], ["self"]], "points": [5, -5]},
    }
    now = NOW.with_columns(x("bureau") - 15)
    report = monitor(now, THEN, feature_settings=scorecard, target="bad", **LOANS)
    points = {
        "bureau": pl.when(x("bureau") < 600).then(10).when(x("bureau") < 700).then(25).otherwise(60),
        "job": pl.when(x("job") == "self").then(-5).otherwise(5),
    }
    for name, scored in points.items():
        shift = now.select(scored.mean()).item() - THEN.select(scored.mean()).item()
        assert row(report, "summary", feature=name)["points_shift"] == pytest.approx(shift)
    labels = rows(report, "bins", feature="bureau", sample="current")["label"].to_list()
    assert labels == ["(-inf, 600)", "[600, 700)", "[700, inf)", "(missing)"]
    assert row(report, "summary", feature="bureau")["monotone"] is True
    with pytest.raises(InputError, match="'bureau' has 2 points for 3 bins"):
        monitor(now, THEN, feature_settings={"bureau": {"cuts": [600, 700], "points": [1, 2]}}, **LOANS)


def test_rank_correlation_and_top_value_share():
    report = monitor(NOW, THEN, target="bad", **LOANS)
    rates = [
        rows(report, "bins", feature="income", sample=sample)["bad_rate"]
        for sample in ("current", "benchmark")
    ]
    income = row(report, "summary", feature="income")
    assert income["rank_correlation"] == pytest.approx(stats.spearmanr(*rates).statistic)
    assert income["monotone"] is False
    assert row(report, "summary", feature="job")["top_value_share"] == (NOW["job"] == "salaried").mean()


def test_uniform_and_optimal_bins():
    uniform = rows(
        monitor(NOW, THEN, method="uniform", n_bins=4, **LOANS), "bins", feature="bureau", sample="benchmark"
    )
    assert uniform["lower"].drop_nulls().to_list() == pytest.approx(
        np.histogram_bin_edges(THEN["bureau"], 4)[1:-1]
    )

    report = monitor(THEN, THEN, method="optimal", n_bins=6, target="bad", **LOANS)
    optimal = rows(report, "bins", feature="bureau", sample="benchmark", kind="range")
    assert optimal["bad_rate"].is_sorted(descending=True)
    assert (optimal.height, optimal["share"].min() >= 0.05) == (6, True)
    quantile = monitor(THEN, THEN, n_bins=6, target="bad", **LOANS)
    assert row(report, "summary", feature="bureau")["iv"] > row(quantile, "summary", feature="bureau")["iv"]
    assert rows(report, "bins", feature="income", sample="benchmark", kind="range").height >= 2
    with pytest.raises(InputError, match="optimal"):
        monitor(NOW, THEN, method="optimal", **LOANS)


def test_no_value_of_a_sensitive_feature_appears():
    now = NOW.with_columns(where(x("offset") > 30, job="astronaut", bureau=987654.0, channel="kiosk"))
    settings = {"bureau": {"cuts": [612.25]}}
    report = monitor(
        now,
        THEN,
        sensitive=["job", "bureau", "channel"],
        segments="channel",
        feature_settings=settings,
        **LOANS,
    )
    assert {"job", "bureau", "channel"} <= {feature for _, feature in raised(report)}
    everything = str([table.rows() for table in report.tables.values()]) + str(report.metadata)
    assert not [
        word
        for word in ("astronaut", "salaried", "987654", "987,654", "612.2", "kiosk", "web")
        if word in everything
    ]
    assert rows(report, "trend", feature="bureau").select("mean", "min", "max").row(0) == (None, None, None)


def test_no_one_person_shows():
    def with_loner(frame):
        return frame.with_columns(where(pl.int_range(pl.len()) < 4, job="astronaut", channel="kiosk"))

    report = monitor(with_loner(NOW), with_loner(THEN), target="bad", segments="channel", **LOANS)
    everything = str([table.rows() for table in report.tables.values()])
    assert "astronaut" not in everything
    assert "kiosk" not in everything
    small = row(report, "trend", feature="bureau", segment="channel=(small segments)")
    assert [small[name] for name in ("row_count", "mean", "min", "max")] == [4, None, None, None]
    assert row(report, "labels", segment="channel=(small segments)")["bad_rate"] is None


def test_a_thin_segment_is_compared_with_the_whole_benchmark():
    then = THEN.filter((x("channel") != "broker") | (x("draw") < 0.01))
    report = monitor(NOW, then, segments="channel", **LOANS)
    broker = row(report, "trend", feature="bureau", segment="channel=broker")
    assert broker["status"] == "whole_benchmark"
    assert (
        broker["psi"]
        == row(monitor(NOW.filter(channel="broker"), then, **LOANS), "summary", feature="bureau")["psi"]
    )


@pytest.mark.parametrize("banded", [False, True])
@pytest.mark.parametrize(
    ("kind", "score"),
    [("p_bad", x("pd")), ("p_good", 1 - x("pd")), ("points", (500 - 30 * x("pd").log()).round())],
)
def test_the_scores_auc_and_ks(monkeypatch, kind, score, banded):
    if banded:
        monkeypatch.setattr(graph, "EXACT_SCORES", 0)
    # The current scores lie almost wholly outside the benchmark's range.
    now, then = NOW.with_columns(x("pd") / 200).with_columns(pd=score), THEN.with_columns(pd=score)
    report = monitor(now, then, target="bad", score="pd", segments="channel", **LOANS)
    assert report.metadata["score_kind"] == kind
    for place, part in [
        ({}, now),
        ({"period": "2026-W28"}, now.filter(x("offset") < 7)),
        ({"segment": "channel=web"}, now.filter(channel="web")),
    ]:
        measured = row(report, "performance", **place)
        auc = roc_auc_score(part["bad"], part["pd"] * (1 if kind == "p_bad" else -1))
        ks = stats.ks_2samp(*(part.filter(bad=bad)["pd"] for bad in (0, 1))).statistic
        assert (measured["auc"], measured["ks"]) == pytest.approx((auc, ks), abs=1e-3 if banded else 1e-12)
        assert measured["gini"] == pytest.approx(2 * measured["auc"] - 1)


def test_the_aucs_interval_is_delongs_and_calibration_is_jeffreys():
    now = NOW.filter(x("offset") < 5)
    report = monitor(now, THEN, target="bad", score="pd", **LOANS)
    wins = now.filter(bad=1)["pd"].to_numpy()[:, None] > now.filter(bad=0)["pd"].to_numpy()
    margin = 1.96 * np.sqrt(sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)))
    overall = row(report, "performance")
    assert (overall["auc_low"], overall["auc_high"]) == pytest.approx(
        (wins.mean() - margin, wins.mean() + margin), abs=1e-5
    )
    top = row(report, "bins", feature="pd", sample="current", bin=9)
    for measured, part in [
        (overall, now),
        (row(report, "calibration", bin=9), now.filter(x("pd") >= top["lower"])),
    ]:
        bad = part["bad"].sum()
        assert measured["calibration_p_value"] == pytest.approx(
            stats.beta.cdf(part["pd"].mean(), bad + 0.5, part.height - bad + 0.5)
        )


def test_estimates_follow_a_changed_population_before_labels_arrive():
    now = loans(3, rows_a_day=600).filter((x("pd") > 0.1) | (x("draw") < 0.3))
    estimate = row(
        monitor(now.drop("bad"), loans(2, EARLIER, rows_a_day=600), target="bad", score="pd", **LOANS),
        "performance",
    )
    assert (estimate["status"], estimate["auc"]) == ("no_labels", None)
    assert estimate["expected_bad_rate"] == pytest.approx(now["bad"].mean(), abs=0.01)
    assert estimate["estimated_auc"] == pytest.approx(roc_auc_score(now["bad"], now["pd"]), abs=0.015)


def test_car_loans_by_month(public_data):
    now, then, late = (
        pl.read_csv(public_data / f"car_loan_{name}.csv.gz")
        for name in ("analysis", "reference", "analysis_target")
    )
    options = {"time": "timestamp", "target": "repaid", "bad_value": 0, "score": "y_pred_proba"}
    realised, estimated = monitor(now.join(late, on="id"), then, **options), monitor(now, then, **options)
    misses = []
    for (month,), part in now.join(late, on="id").group_by(x("timestamp").str.head(7)):
        exact = roc_auc_score(part["repaid"], part["y_pred_proba"])
        assert row(realised, "performance", period=month)["auc"] == pytest.approx(exact, abs=1e-9)
        if date.fromisoformat(f"{month}-01") >= date(2018, 11, 1):
            misses.append(abs(row(estimated, "performance", period=month)["estimated_auc"] - exact))
    print("mean error of the estimated AUC:", np.mean(misses))
    assert len(misses) == 10
    assert np.mean(misses) <= 0.003
