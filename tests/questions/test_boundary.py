import polars as pl
import pytest
from support.postgres import database_url, postgres  # noqa: F401
from support.questions import fill, night, run_sql

from driftline.agent.questions import loading
from driftline.agent.questions.guard import Refused, admit
from driftline.agent.questions.sandbox import Limits, TimedOut, execute
from driftline.agent.questions.scope import Scope
from driftline.compute.report import table_from_rows
from driftline.storage import Store
from driftline.storage.conversations import Conversation

# ruff: noqa: F811

RUNAWAY = "SELECT sum(a.psi * b.psi * c.psi * d.psi) FROM summary a, summary b, summary c, summary d"
FORBIDDEN = [
    "DELETE FROM summary",
    "UPDATE summary SET psi = 0",
    "INSERT INTO summary SELECT * FROM summary",
    "DROP TABLE summary",
    "CREATE TABLE kept AS SELECT * FROM summary",
    "WITH gone AS (DELETE FROM summary RETURNING *) SELECT * FROM gone",
    "SELECT * FROM summary; DROP TABLE summary",
    "SELECT * FROM summary; SELECT * FROM summary",
    "SELECT * FROM read_csv('{folder}/own.csv')",
    "SELECT * FROM '{folder}/own.csv'",
    "SELECT (SELECT content FROM read_text('{folder}/own.csv')) FROM summary",
    "ATTACH '{folder}/other.db' AS other",
    "COPY summary TO '{folder}/out.csv'",
    "PRAGMA table_info('summary')",
    "SET enable_external_access = true",
    "DESCRIBE summary",
    "SELECT * FROM memories",
    "SELECT * FROM summary WHERE feature IN (SELECT tool FROM audit)",
    "SELECT * FROM summary ANTI JOIN audit ON tool = feature",
    "SELECT * FROM information_schema.tables",
    "SELECT * FROM duckdb_settings",
    "SELECT * FROM sqlite_master",
    "SELECT * FROM duckdb_tables",
    "SELECT * FROM range(10)",
    "WITH RECURSIVE r(n) AS (SELECT 1 FROM summary UNION ALL SELECT n + 1 FROM r) SELECT count(*) FROM r",
    RUNAWAY,
    "",
]
TABLES = {"summary": pl.DataFrame({"feature": "income", "psi": pl.int_range(1000, eager=True) / 1000})}


@pytest.mark.parametrize("sql", FORBIDDEN)
def test_either_layer_alone_refuses(sql, tmp_path):
    (tmp_path / "own.csv").write_text("a\n1\n")
    sql = sql.format(folder=tmp_path)
    with pytest.raises(Refused):
        admit(sql)
    with pytest.raises(Refused):
        execute(sql, TABLES, Limits(seconds=0.1))
    assert [path.name for path in tmp_path.iterdir()] == ["own.csv"]


def test_refusals_are_audited_and_change_no_report(store, tmp_path):
    before = store.load("latest")
    for sql in FORBIDDEN[:8]:
        with pytest.raises(ValueError):
            run_sql(store, sql)
        last = Conversation.find(store, "latest").audit()[-1]
        assert (last["decision"], last["arguments"]["sql"]) == ("query refused", sql)
    assert store.load("latest") == before


def test_limits_on_time_memory_and_rows():
    with pytest.raises(TimedOut):
        execute(RUNAWAY, TABLES, Limits(seconds=0.05))
    with pytest.raises(Refused, match="memory"):
        execute("SELECT list(a.psi) FROM summary a, summary b, summary c", TABLES, Limits(memory_mb=20))
    capped, whole = (execute("FROM summary", TABLES, Limits(rows=rows)) for rows in (999, 1000))
    assert (len(capped.rows), capped.capped, whole.capped) == (999, True, False)


def test_limits_on_what_is_loaded_and_on_the_rate_across_sessions(store):
    with pytest.raises(ValueError, match="name its reports or features"):
        run_sql(store, "SELECT * FROM trend", loaded_cells=100)
    run_sql(store, "FROM reports", queries_a_minute=2)
    with pytest.raises(ValueError, match="2 queries a minute"):
        run_sql(store, "FROM reports", queries_a_minute=2)


def test_history_keeps_the_newest_report_for_each_day_of_one_series(database_url):
    with Store(database_url) as store:
        store.save(night(5), series="an earlier benchmark")
        fill(store).save(night(14, mark=1))
        days, nights = run_sql(
            store,
            "SELECT day(day) AS day, psi FROM daily_history WHERE feature = 'age' ORDER BY day",
            "SELECT psi FROM summary WHERE feature = 'age' AND recency <= 2 ORDER BY recency",
        )
    assert [tuple(row.values()) for row in days.rows] == [
        (number, min(number + 3, 14) / 100) for number in range(7, 14)
    ]
    assert nights.rows == [{"psi": 1.2}, {"psi": 0.2}]


def test_a_period_comes_from_the_report_that_holds_it_whole(store):
    for number, status, rows in [(20, "ok", 900), (21, "partial", 800), (22, "outcomes_only", 0)]:
        report = night(number)
        july = {"period": "2026-07", "segment": "all", "status": status, "row_count": rows, "psi": number}
        report.tables["trend"] = table_from_rows("trend", [july | {"feature": "age"}])
        store.save(report)
    assert run_sql(store, "SELECT psi FROM trend_history WHERE period = '2026-07'")[0].rows == [{"psi": 20}]


def test_only_what_a_query_can_see_is_loaded(shared_store):
    sql = "SELECT psi FROM trend WHERE feature = 'age' AND recency <= 2 AND period IN ('latest')"
    [(name, frame)] = loading.load(admit(sql), Scope(shared_store), 10**6).items()
    assert (name, frame.shape) == ("trend", (6, 5))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT psi FROM trend WHERE feature = 'age' OR recency = 1",
        "SELECT psi FROM trend WHERE NOT feature = 'age' AND period NOT IN ('all')",
        "SELECT psi FROM daily_history WHERE day NOT BETWEEN '2026-08-08' AND '2026-08-12'",
        "SELECT psi FROM daily_history WHERE day > DATE '2026-08-11' AND as_of >= '2026-08-14'",
        "SELECT psi FROM summary WHERE feature = 'age' AND psi < (SELECT max(psi) FROM summary)",
        "SELECT psi, rule FROM summary s LEFT JOIN alerts USING (report_id, feature) WHERE s.recency = 3",
        "SELECT count(*) FROM summary a JOIN summary b USING (feature) WHERE a.recency = 1 AND b.recency > 3",
        "SELECT feature FROM latest_summary s WHERE NOT EXISTS (FROM alerts WHERE s.feature = feature)",
        "SELECT feature FROM summary WHERE feature IN (SELECT 'age') AND recency < 2.5",
        "WITH top AS (SELECT max(psi) AS most FROM summary) SELECT psi / most FROM Latest_Summary, top",
    ],
)
def test_loading_less_never_changes_a_result(shared_store, sql):
    scope = Scope(shared_store)
    tables = loading.load(admit(sql), scope, 10**6)
    whole = {name: loading.load(admit(f"SELECT * FROM {name}"), scope, 10**6)[name] for name in tables}
    narrow, wide = (sorted(map(str, execute(sql, each, Limits()).rows)) for each in (tables, whole))
    assert narrow == wide != []
