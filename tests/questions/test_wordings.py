"""Wordings that have the same words as another question, and so could be given its answer."""

import pytest
from support.questions import night
from support.stored import alert

from driftline.agent.questions import ask
from driftline.agent.questions.compiler import compile_question
from driftline.agent.questions.reading import Declined
from driftline.agent.questions.scope import Scope

AWKWARD = {"annual_inc": 0.3, "new_customer": 0.1, "status": 0.05, "rate": 0.02}


def cells(answer, *columns):
    return [tuple(row[name] for name in columns) for row in answer.rows]


@pytest.mark.parametrize(
    "question",
    [
        "what is the age of the oldest alert?",
        "which alerts went from warning to critical?",
        "bad rate when income is missing",
        "PSI of age with missing values",
        "PSI of age yesterday and of income today",
        "PSI of age at the start of August",
        "PSI of age on the first day",
        "what should the PSI of age be?",
        "is only age drifting?",
        "are all alerts critical?",
        "which features drifted in all segments?",
        "which features drifted with age?",
        "which alerts from 11 August are still open?",
        "how many alerts are open, and which are critical?",
        "which alerts are open, and are any critical?",
        "what is the missing rate, and what is the PSI of age?",
        "what changed between the previous report and 11 August?",
        "is the PSI of age better in web than in branch?",
        "did the last run fail?",
        "show the PSI of age and the open alerts",
    ],
)
def test_grammar_that_changes_the_question_declines_it(shared_store, question):
    with pytest.raises(Declined):
        compile_question(question, Scope(shared_store))


@pytest.mark.parametrize(
    ("question", "first", "last"),
    [
        ("difference between the first and the last report", 10, 14),
        ("what changed between 11 August and the latest report?", 11, 14),
        ("compare 11 August to the last report", 11, 14),
        ("compare today to the last report", 13, 14),
        ("what changed from the last run?", 13, 14),
        ("what changed in the previous report?", 12, 13),
        ("compare tonight's report to the one from 11 August", 11, 14),
        ("PSI of age vs last run", 13, 14),
        ("is age worse than yesterday?", 13, 14),
        ("which alerts are gone since 11 August?", 11, 14),
    ],
)
def test_the_sides_of_a_comparison(shared_store, question, first, last):
    reading = compile_question(question, Scope(shared_store)).reading
    assert reading.endswith(f"from the report of 2026-08-{first} to that of 2026-08-{last}")


def test_the_last_report_alone_is_the_newest(store):
    store.save(night(15, alert("region", "warning")))
    for question in ("alerts from last night", "alerts from the last report"):
        assert cells(ask(question, store), "feature") == [("region",)]


def test_reports_are_counted_and_ranked_as_reports(store):
    assert cells(ask("how many reports had alerts on income?", store), "reports") == [(4,)]
    store.save(night(12, mark=1))
    assert cells(ask("which report had the highest PSI for age?", store), "as_of") == [("2026-08-12",)]


def test_both_parts_of_a_question_are_answered(shared_store):
    answer = ask("What is the PSI of age, and since when has it drifted?", shared_store)
    assert cells(answer, "psi", "since") == [(0.2, "2026-08-01")]
    answer = ask("PSI of age overall and in web", shared_store)
    assert cells(answer, "segment") == [("all",), ("channel=web",)]


@pytest.mark.parametrize(
    ("question", "features"),
    [
        ("features by PSI, lowest first", ["region", "age", "income"]),
        ("are all features stable?", ["income", "age", "region"]),
        ("is every feature ok?", ["income", "age", "region"]),
        ("what moved most in August?", ["income", "age", "region"]),
        ("the most recent daily PSI of age", ["age"]),
    ],
)
def test_which_rows_and_in_what_order(shared_store, question, features):
    assert [row["feature"] for row in ask(question, shared_store).rows] == features


def test_the_rows_of_a_segment_are_no_topic(store):
    store.save(night(15, alert("age", "warning") | {"segment": "channel=web"}))
    assert cells(ask("alerts for web applications", store), "feature") == [("age",)]


def test_ordinary_words_do_not_become_features(store):
    store.save(night(15, alert("annual_inc", "critical"), psi=AWKWARD))
    for question in ("alert status", "status of the alerts"):
        assert cells(ask(question, store), "feature") == [("annual_inc",)]
    assert len(ask("PSI for web customers", store).rows) == len(AWKWARD)
    for question in ("has the status changed?", "rate of drift", "what drifted for new customers?"):
        assert ask(question, store).sql is None
    assert cells(ask("status PSI", store), "psi") == [(0.05,)]
    assert cells(ask("PSI of new customer", store), "psi") == [(0.1,)]


def test_an_abbreviation_in_a_name_may_be_written_out(store):
    store.save(night(15, psi=AWKWARD))
    for name in ("annual income", "income"):
        assert cells(ask(f"PSI of {name}", store), "feature") == [("annual_inc",)]


def test_monitors_are_ranked_and_counted_but_never_taken_for_two_nights(store):
    for number in (13, 14):
        store.save(night(number, alert("limit", "warning"), monitor="cards", psi={"limit": 0.9, "fee": 0.5}))
    assert cells(ask("how many alerts per monitor?", store), "monitor", "alerts") == [
        ("cards", 1),
        ("loans", 2),
    ]
    assert cells(ask("which monitor has the most alerts?", store), "monitor") == [("loans",)]
    assert cells(ask("the worst feature in each monitor", store), "feature") == [("limit",), ("income",)]
    assert cells(ask("which feature drifted most across both monitors?", store), "feature") == [("limit",)]
    assert ask("compare cards and loans", store).sql is None
