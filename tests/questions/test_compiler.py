from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.questions import night
from support.stored import alert

from driftline.agent.questions import ask
from driftline.agent.questions.calendar import read_time
from driftline.agent.questions.compiler import compile_question
from driftline.agent.questions.queries import validate
from driftline.agent.questions.reading import Declined
from driftline.agent.questions.scope import Scope
from driftline.agent.questions.vocabulary import DRIFT_RULES, RULES_OF_MEASURES, phrases
from driftline.agent.questions.words import split
from driftline.compute.findings import _TITLES


def cells(answer, *columns):
    return [tuple(row[name] for name in columns) for row in answer.rows]


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("yesterday", "2026-01-06", "2026-01-06"),
        ("last week", "2025-12-29", "2026-01-04"),
        ("last 3 days", "2026-01-04", "2026-01-06"),
        ("last month", "2025-12-01", "2025-12-31"),
        ("3rd of March", "2025-03-03", "2025-03-03"),
        ("Feb 29, 2024", "2024-02-29", "2024-02-29"),
        ("2026-W01", "2025-12-29", "2026-01-04"),
        ("Q4", "2025-10-01", "2025-12-31"),
        ("Monday", "2026-01-05", "2026-01-05"),
        ("since 30 December", "2025-12-30", "2026-01-07"),
        ("between 3 and 9 November", "2025-11-03", "2025-11-09"),
        ("from 1 January to 5 February 2025", "2025-01-01", "2025-02-05"),
        ("between 2 January and now", "2026-01-02", "2026-01-07"),
        ("Dec 20 to Dec 27", "2025-12-20", "2025-12-27"),
        ("from Dec 20 to 27", "2025-12-20", "2025-12-27"),
        ("15-22 Dec", "2025-12-15", "2025-12-22"),
        ("26 dec -> 2 jan", "2025-12-26", "2026-01-02"),
        ("weeks 49 to 50", "2025-12-01", "2025-12-14"),
        ("25/12/2025", "2025-12-25", "2025-12-25"),
        ("12/25", "2025-12-25", "2025-12-25"),
        ("20.12.2025", "2025-12-20", "2025-12-20"),
        ("Saturday 20 December", "2025-12-20", "2025-12-20"),
        ("week ending 30 December", "2025-12-24", "2025-12-30"),
        ("week starting 17 December", "2025-12-17", "2025-12-23"),
        ("week of 17 December", "2025-12-15", "2025-12-21"),
    ],
)
def test_times_count_from_the_newest_report(text, first, last):
    words = split(text)[0]
    length, when = read_time(words, 0, date(2026, 1, 7))
    assert (length, str(when.first), str(when.last)) == (len(words), first, last)


@pytest.mark.parametrize(
    "question",
    [
        "PSI of income for pensioners",
        "PSI of income excluding web",
        "PSI of income on 30 February",
        "PSI of income over 7 days",
        "PSI of income from 12 August",
        "PSI of income for age",
        "PSI of channel",
        "PSI of income_age",
        "which region drifted most in web yesterday",
        "daily PSI of age in the last week of August",
        "how many rows have age above 30",
        "how many applications were declined last week",
        "which days are missing?",
        "features with a missing rate above 5",
        "critical or new alerts",
        "second highest PSI",
        "mean PSI of income",
        "what is PSI",
        "What's PSI?",
        "Which features stand out?",
        "Which features should I look at?",
        "Which segments are affected?",
        "PSI of age by severity",
        "features with zero PSI",
        "how many pending applications?",
        "how many active applications?",
        "PSI of age on 03/08/2026",
        "PSI of age on Monday 12 August",
        "alerts by 12 August",
        "which alerts have been open since 11 August",
        "which features drifted only in web",
        "which features drifted in both web and branch",
        "did age drift more yesterday",
        "is the drift of age waning",
        "PSI of regin",
        "SELECT * FROM summary",
        "?",
    ],
)
def test_a_part_that_is_not_accounted_for_declines_the_whole(shared_store, question):
    with pytest.raises(Declined):
        compile_question(question, Scope(shared_store))


def test_any_run_of_known_words_is_declined_or_gives_valid_sql(shared_store):
    scope, by_kind = Scope(shared_store), {}
    for phrase, kind, _ in phrases():
        by_kind.setdefault(kind, []).append(phrase)
    named = [
        "income",
        "age",
        "web",
        "by channel",
        "yesterday",
        "last week",
        "August",
        "3",
        "0.1",
        "last 2 reports",
    ]
    word = st.sampled_from(list(by_kind.values())).flatmap(st.sampled_from)
    common = st.sampled_from(["psi", "alerts", "missing rate", "drift", "features", "changed", *named])

    @settings(max_examples=150)
    @given(st.lists(word | common | common, min_size=1, max_size=5))
    def check(words):
        try:
            plan = compile_question(" ".join(words), scope)
        except Declined:
            return
        validate(plan.sql)

    check()


def test_a_week_that_this_year_lacks_is_last_years():
    assert read_time(["week", "53"], 0, date(2027, 1, 4))[1].first == date(2026, 12, 28)


def test_a_span_needs_no_from_but_a_comparison_has_only_its_ends(shared_store):
    days = [("2026-08-10",), ("2026-08-11",), ("2026-08-12",)]
    assert cells(ask("PSI of age 10 Aug to 12 Aug", shared_store), "day") == days
    assert cells(ask("compare the PSI of age on 10 Aug to 12 Aug", shared_store), "day") == days[::2]


@pytest.mark.parametrize(
    ("question", "first", "last"),
    [
        ("what changed from 11 August?", 11, 14),
        ("what changed in the report from 11 August?", 10, 11),
        ("PSI of age vs 11 August", 11, 14),
        ("compare the report of 11 August with that of 13 August", 11, 13),
        ("compare the latest report with the first report", 10, 14),
        ("what changed this week?", 10, 14),
        ("how did the Gini change between 11 and 13 August?", 11, 13),
    ],
)
def test_the_two_reports_of_a_comparison(shared_store, question, first, last):
    reading = compile_question(question, Scope(shared_store)).reading
    assert reading.endswith(f"from the report of 2026-08-{first} to that of 2026-08-{last}")


def test_a_feature_with_its_first_alert_has_got_worse(store):
    store.save(night(15, alert("region", "critical"), psi={"income": 0.4, "age": 0.1, "region": 0.3}))
    assert cells(ask("Which features got worse since yesterday?", store), "feature") == [("region",)]


def test_the_latest_alert_is_the_last_to_begin(store):
    store.save(night(15, alert("age", "critical"), alert("region", "warning") | {"since": date(2026, 8, 13)}))
    assert cells(ask("What is the most recent alert?", store), "feature") == [("region",)]
    assert len(ask("What are the latest alerts?", store).rows) == 2


def test_a_figure_right_now_comes_with_the_latest_periods(shared_store):
    assert cells(ask("PSI of age in web right now", shared_store), "psi", "psi_latest") == [(0.2, 0.2)]


def test_missing_values_are_counted(shared_store):
    assert cells(ask("How many values of age were missing in the last 2 days?", shared_store), "missing") == [
        (20,)
    ]


def test_a_slip_is_mended_and_the_answer_says_so(shared_store):
    answer = ask("wich feature drfited most?", shared_store)
    assert cells(answer, "feature") == [("income",)]
    assert "'drfited' as 'drifted'" in answer.text
    assert cells(ask("PSI of inocme", shared_store), "feature") == [("income",)]


def test_the_rules_that_words_stand_for_exist():
    assert {*DRIFT_RULES, *(rule for rules in RULES_OF_MEASURES.values() for rule in rules)} <= set(_TITLES)


def test_a_quiet_night_or_an_absent_one_ends_a_run(store):
    question = "Which features were critical three nights running?"
    assert cells(ask(question, store), "feature", "nights") == [("income", 4)]
    store.save(night(16, alert("age", "critical")))
    assert cells(ask(question, store), "feature", "still_open") == [("income", False)]
    assert ("age", 3) in cells(ask("features critical in 3 consecutive reports", store), "feature", "nights")


def test_a_rerun_replaces_its_night_unless_the_old_report_is_named(store):
    old = store.resolve("latest")
    new = store.save(night(14, mark=1))
    assert cells(ask("PSI of age", store), "psi") == [(1.2,)]
    assert cells(ask("PSI of age", store, reports=[old]), "psi") == [(0.2,)]
    assert cells(ask("how did the PSI of age change?", store, reports=[old]), "psi") == [(0.14,)] * 3
    changed = ask("what changed?", store, reports=[old, new])
    assert [row["change"] for row in changed.rows] == pytest.approx([1, 1, 1])


def test_monitors_are_kept_apart_and_each_has_its_own_today(store):
    store.save(night(20, monitor="cards", psi={"income": 0.05, "limit": 0.9}))
    assert cells(ask("PSI of income", store), "monitor", "psi") == [("cards", 0.05), ("loans", 0.4)]
    assert cells(ask("which feature drifted most in loans?", store), "feature") == [("income",)]
    assert cells(ask("PSI of age yesterday", store), "day") == [("2026-08-13",)]
    assert ask("PSI of age in cards", store).sql is None


def test_reports_of_two_series_are_not_compared(store):
    store.save(night(15), series="a new model")
    assert "different benchmarks" in ask("what changed since yesterday?", store).text
    history = ask("history of age", store)
    assert (len(history.rows), "left out" in history.text) == (3, True)


def test_names_that_are_words_or_hold_quotes_stay_names(store):
    names = {"month": 0.1, "o'brien; DROP": 0.2, "net_income": 0.3, "gross_income": 0.4, "Größe": 0.5}
    store.save(night(15, psi=names))
    for name, psi in names.items():
        assert cells(ask(f"What is the PSI of {name}?", store), "feature", "psi") == [(name, psi)]
    assert "net_income or gross_income" in ask("PSI of income", store).text


def test_absent_data_never_sounds_healthy(store):
    store.save(night(15, alert(None, "critical", rule="no_data", message="No data arrived.")))
    assert "No data arrived." in ask("Which features drifted?", store).text
    assert ("(whole table)", "critical") in cells(ask("What changed?", store), "feature", "alert_after")
    assert ask("alerts on 20 July", store).confidence == 0


@pytest.mark.parametrize(
    ("question", "features"),
    [
        ("List everything that is critical in the loans monitor", ["age", "income"]),
        ("Which features exceed a PSI of 0.3?", ["income"]),
        ("features with a PSI between 0.1 and 0.3", ["age"]),
        ("Which features have no alerts?", ["region"]),
        ("What drifted in the web channel?", ["income", "income", "age", "age"]),
        ("What's age's PSI?", ["age"]),
        ("Has age been getting worse since the start of August?", ["age"] * 7),
        ("Any alerts against age?", ["age"]),
        ("Which feature is furthest from its baseline distribution?", ["income"]),
        ("age's PSI for each of the last 2 days", ["age", "age"]),
        ("Is the PSI of age getting worse since the start of August?", ["age"] * 7),
    ],
)
def test_a_word_takes_its_sense_from_the_others(shared_store, question, features):
    assert [row["feature"] for row in ask(question, shared_store).rows] == features


def test_alerts_are_counted_by_the_aspect_that_is_named(store):
    store.save(night(15, alert("age", "critical"), alert("income", "warning"), alert("region", "warning")))
    answer = ask("count of alerts by severity", store)
    assert cells(answer, "severity", "alerts") == [("critical", 1), ("warning", 2)]


def test_the_first_alert_is_a_night_and_not_the_onset(store):
    store.save(night(15, alert("region", "warning")))
    assert cells(ask("When did we first get an alert on region?", store), "first_night") == [("2026-08-15",)]


def test_an_alert_that_has_cleared_still_has_its_onset(store):
    store.save(night(15))
    answer = ask("When did income start drifting?", store)
    assert cells(answer, "since", "as_of", "still_open") == [("2026-08-01", "2026-08-14", False)]
    cleared = ask("Which alerts have cleared?", store)
    assert cells(cleared, "feature", "cleared_on") == [("age", "2026-08-15"), ("income", "2026-08-15")]
