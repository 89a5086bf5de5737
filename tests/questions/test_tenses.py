"""Questions about now, about the past and about every night, which one report's whole window would miss."""

import polars as pl
import pytest
from support.questions import night
from support.stored import alert

from driftline.agent.questions import ask

SCORED = {"income": 0.4, "fico_score": 0.2, "loan_amount": 0.1, "loan_term": 0.05, "pd": 0.01}


def column(question, store, name="feature"):
    answer = ask(question, store)
    assert answer.sql, answer.text
    return [row[name] for row in answer.rows]


def with_summary(report, **columns):
    report.tables["summary"] = report.tables["summary"].with_columns(
        pl.Series(name, values) for name, values in columns.items()
    )
    return report


def scored(*alerts):
    report = night(15, *alerts, psi=SCORED)
    report.metadata["parameters"] = {"columns": {"score": "pd"}}
    return report


def test_the_present_is_ranked_and_filtered_by_the_latest_period(store):
    store.save(with_summary(night(15), psi_latest=[0.02, 0.3, 0.9]))  # income, age, region
    for words in ("right now", "currently", "at the moment", "today"):
        assert column(f"which feature is drifting worst {words}?", store) == ["region"]
    assert column("top 2 features by current PSI", store) == ["region", "age"]
    assert sorted(column("features still above 0.25 PSI", store)) == ["age", "region"]
    for words in ("in the latest report", "last night", "in the whole window right now"):
        assert column(f"which feature drifted most {words}?", store) == ["income"]


def test_whether_a_figure_is_over_a_bar_is_answered_by_the_figure(shared_store):
    assert column("is the PSI of age above 0.25?", shared_store, "psi") == [0.2]


@pytest.mark.parametrize("words", ["across all the nightly runs", "for every nightly run", "in the reports"])
def test_reports_in_the_plural_are_all_of_them(shared_store, words):
    assert column(f"PSI of age {words}", shared_store, "as_of") == [f"2026-08-{n}" for n in range(10, 15)]


def test_an_alert_that_cleared_nights_ago_is_still_found(store):
    for number in (15, 16, 17):
        store.save(night(number, alert("age", "critical")))
    for question in ("did income have any alerts?", "was there a problem with income?", "did income drift?"):
        assert column(question, store, "last_night") == ["2026-08-14"]
    assert column("why was income flagged?", store, "as_of") == ["2026-08-14"]
    assert sorted(column("what alerts have we had?", store)) == ["age", "income"]
    for question in ("which alerts have cleared?", "has income recovered?", "when did income stop drifting?"):
        assert column(question, store, "cleared_on") == ["2026-08-15"]
    assert column("has age recovered?", store, "cleared") == [False]
    assert column("is everything fixed?", store, "cleared") == [True, False]
    assert column("which alerts were open a week ago?", store) == ["age"]  # the 10th
    assert column("which alerts cleared last night?", store) == []
    assert column("does income have any alerts?", store) == []


def test_what_has_drifted_since_a_day_is_told_by_the_alerts_since_then(store):
    for number in (15, 16):
        store.save(night(number, alert("region", rule="missing_rate"), alert(None, rule="volume")))
    assert sorted(column("what has drifted since 1 July?", store)) == ["age", "income", "region"]
    assert column("what has drifted since 15 August?", store) == ["region"]


def test_alerts_about_the_model_are_those_on_its_score(store):
    store.save(scored(alert("income"), alert("pd", rule="score_auc")))
    for question in ("alerts about the model", "any model alerts?"):
        assert column(question, store) == ["pd"]
    for question in ("alerts about the model inputs", "is anything wrong with the model?"):
        assert "income" in column(question, store)


def test_top_alerts_go_by_severity_and_then_importance(store):
    report = night(15, alert("income"), alert("age", "critical"), alert("region"))
    store.save(with_summary(report, importance=[0.1, 0.0, 0.5]))
    assert column("top 2 alerts", store) == ["age", "region"]
    assert column("the biggest problem", store) == ["age"]


def test_a_ranking_does_not_claim_more_rows_than_it_has(shared_store):
    answer = ask("what drifted most?", shared_store)
    assert len(answer.rows) == 3
    assert "highest first, at most 5" in answer.text


def test_everyday_names_for_rows_and_scores(store):
    store.save(scored())
    assert column("PSI for web loans", store) == list(SCORED)
    assert column("fico PSI", store) == ["fico_score"]


@pytest.mark.parametrize(
    ("question", "reading"),
    [
        ("latest report vs previous", "PSI from the report of 2026-08-14"),
        ("summarize what changed since the prior run", "PSI from the report of 2026-08-14"),
        ("how did PSI change from 11 August to 13 August?", "PSI from the report of 2026-08-11"),
        ("has performance changed since 11 August?", "AUC from the report of 2026-08-11"),
        ("how well does the score rank in web?", "Performance of the score in channel=web"),
        ("worst channel for the model", "Performance of the score by segment"),
        ("PSI of income yesterday vs today", "from the report of 2026-08-14 to that of 2026-08-15"),
        ("which alerts were there on 11 August that are gone now?", "2026-08-11 to that of 2026-08-15"),
        ("is income improving?", "PSI of income by day"),
    ],
)
def test_how_a_question_is_read(store, question, reading):
    store.save(scored())
    assert reading in ask(question, store).text


@pytest.mark.parametrize(
    "question",
    [
        "when was age ok?",
        "top 3 most recent alerts",
        "how many alerts in the reports?",
        "history of the most drifted feature",
        "PSI of the critical features",
        "PSI of age on the day it started drifting",
        "last day income was missing",
        "PSI of age now and on 11 August",
        "PSI of age today and yesterday",
        "change in mean age between 11 August and 13 August",
    ],
)
def test_what_a_near_answer_would_get_wrong_is_declined(shared_store, question):
    assert ask(question, shared_store).sql is None
