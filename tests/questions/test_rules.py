import pytest

from driftline.agent.questions.confidence import BANDS, Provenance, score
from driftline.agent.questions.rules import check
from driftline.agent.questions.scope import Scope


@pytest.mark.parametrize(
    ("sql", "problem"),
    [
        ("SELECT avg(psi) FROM daily_history", "cannot be averaged"),
        ("SELECT sum(x) FROM (SELECT missing_rate AS x FROM latest_summary)", "cannot be averaged"),
        ("SELECT sum(observed) FROM latest_labels WHERE period = 'all'", "segment 'all' holds"),
        ("SELECT sum(observed) FROM latest_labels WHERE segment = 'all' AND period <> 'all'", "period 'all'"),
        ("SELECT sum(missing) FROM daily WHERE NOT superseded", "windows overlap"),
        ("SELECT sum(row_count) FROM daily_history", "Every feature"),
        ("SELECT label, share FROM latest_bins", "benchmark and current"),
        ("SELECT feature, psi FROM summary", "superseded"),
        ("SELECT psi FROM latest_summary WHERE feature = 'incme'", "Did you mean 'income'"),
        ("SELECT psi FROM latest_trend WHERE segment IN ('web')", "no segment 'web'"),
        ("SELECT psi FROM latest_trend WHERE period = 'August'", "No period"),
        ("SELECT rule FROM latest_alerts WHERE severity = 'high'", "No severity"),
    ],
)
def test_a_wrong_meaning_is_named(shared_store, sql, problem):
    assert problem in " ".join(check(sql, [], Scope(shared_store)))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT feature, max(psi) FROM daily_history GROUP BY 1",
        "SELECT sum(CASE WHEN psi > 0.1 THEN 1 ELSE 0 END) FROM latest_summary",
        "SELECT feature, sum(missing) / sum(row_count) FROM daily_history GROUP BY 1",
        "SELECT sum(observed) FROM latest_labels WHERE period = 'all' AND segment <> 'all'",
        "SELECT sum(bad) FROM latest_labels WHERE segment = 'all' AND period NOT IN ('all', 'latest')",
        "SELECT sum(share) FROM latest_bins WHERE sample = 'current' AND period = 'all' AND segment = 'all'",
        "SELECT as_of, psi FROM summary WHERE recency <= 3 AND feature = 'age'",
    ],
)
def test_sound_queries_pass(shared_store, sql):
    assert check(sql, [], Scope(shared_store)) == []


def test_values_must_be_in_range(shared_store):
    rows = [{"missing_rate": 12.5, "psi": -1, "auc": None}]
    assert len(check("SELECT 1 FROM latest_summary", rows, Scope(shared_store))) == 2


@pytest.mark.parametrize(
    ("how", "of_sql", "factor"),
    [
        (Provenance("certified"), 0.97, 1),
        (Provenance("reused", no_rows=True), 0.91, 0.7),
        (Provenance("compiled", capped=True), 0.785, 0.85),
        (Provenance("compiled", checked_itself=True), 0.87, 1),
        (Provenance("generated", ("a", "b"), checked_itself=True, close_example=True), 0.42, 1),
        (Provenance("generated", tuple("abcdefg"), from_fallback=True, votes=(2, 3)), 0.05, 2 / 3),
        (Provenance("generated", revisions=2, revisions_of_meaning=1, stalled=True), 0.37, 0.9**3 * 0.8),
        (Provenance("generated", timed_out=True, rules_failed=True), 0.37, 0.35),
        (Provenance("generated", retries_ran_out=True, rules_failed=True, no_rows=True), 0.37, 0.25),
    ],
)
def test_scores_follow_the_table(how, of_sql, factor):
    found = score(how)
    assert found[:2] == pytest.approx((of_sql, of_sql * factor), abs=1e-6)
    assert BANDS[how.source][0] <= found[0] <= BANDS[how.source][1]
    assert how.source in found[2][0]
