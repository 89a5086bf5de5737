from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.postgres import database_url, postgres  # noqa: F401
from support.stored import alert, day, report_on

from driftline.compute import Acknowledgement, InputError, Report
from driftline.compute.report import table_from_rows
from driftline.compute.tables import TABLES
from driftline.storage import Store
from driftline.storage import store as store_module
from driftline.storage.schema import now

AWKWARD = ["", "\0", "\ufdd00\0\ufdd01", '"', "a,b\r\n\\.\n", "\\N", "NULL", "' --", "%s ?", "żółć 🙂", None]
DOUBLES = st.floats(allow_nan=False, allow_infinity=False)
CELLS = {
    "text": st.text(max_size=8) | st.sampled_from(AWKWARD),
    "integer": st.integers(-(2**63), 2**63 - 1),
    "float": DOUBLES,
    "rate": DOUBLES,
    "date": st.dates(),
    "boolean": st.booleans(),
}


@pytest.fixture
def store(database_url):  # noqa: F811
    with Store(database_url) as opened:
        yield opened


def current(store):
    return [entry.report_id for entry in store.reports("loans") if not entry.superseded]


@settings(max_examples=12)
@given(st.lists(st.fixed_dictionaries({kind: cell | st.none() for kind, cell in CELLS.items()}), max_size=6))
@example([dict.fromkeys(CELLS) | {"text": text, "float": 5e-324, "rate": 0.1 + 0.2} for text in AWKWARD])
def test_any_report_loads_back_equal(store, rows):
    tables = {
        name: table_from_rows(name, [{key: row[c.type] for key, c in table.columns.items()} for row in rows])
        for name, table in TABLES.items()
    }
    texts = [row["text"] for row in rows]
    report = Report(
        tables, {"notes": texts}, monitor="".join(filter(None, texts)), dataset_id="d", kind="profile"
    )
    loaded = store.load(store.save(report))
    assert loaded == report
    assert [t.schema for t in loaded.tables.values()] == [t.schema for t in tables.values()]


def test_a_table_of_several_batches_keeps_its_order(store):
    report = report_on(1)
    report.tables["daily"] = pl.DataFrame({"missing": range(50_010, 0, -1)})
    loaded = store.load(store.save(report), ["daily", "bins"])
    assert list(loaded.tables) == ["daily"]
    assert loaded.tables["daily"]["missing"].to_list() == list(range(50_010, 0, -1))


def test_a_very_long_feature_name_is_stored(store):
    report = report_on(1, alert("".join(str(hash((n, n))) for n in range(2000))))
    assert store.load(store.save(report)) == report


def test_a_failed_save_leaves_nothing_and_supersedes_nothing(store):
    kept = store.save(report_on(1))
    broken = report_on(1)
    broken.tables["trend"] = pl.DataFrame({"surprise": [1]})
    with pytest.raises(InputError, match="surprise"):
        store.save(broken, run_key="k")
    assert broken.id is None and store.find("k") is None
    assert current(store) == [kept] and store.history("summary").height == 1


def test_data_that_changes_back_makes_its_report_current_again(store):
    a = store.save(report_on(1), run_key="A")
    assert store.find("A") == a == store.save(report_on(1), run_key="A")
    b = store.save(report_on(1), run_key="B")
    assert current(store) == [b] and store.find("A") is None
    assert store.save(report_on(1), run_key="A") == a
    assert current(store) == [a] and len(store.reports()) == 2
    assert store.resolve("loans") == store.resolve("latest") == store.previous("loans", day(2), "") == a


def test_a_backfill_is_not_the_monitors_newest(store):
    tonight = store.save(report_on(20), series="new")
    old = store.save(report_on(3), series="old")
    other = store.save(report_on(10, monitor="cards"))
    assert store.resolve("loans") == tonight and store.resolve("latest") == other
    assert current(store) == [tonight, old]
    assert store.previous("loans", day(20), None) == old
    assert store.previous("loans", day(21), "old") == old
    assert store.previous("loans", day(20), "new") is None


def test_reports_without_a_monitor_do_not_supersede_each_other(store):
    for _ in range(2):
        store.save(report_on(1, monitor=None))
    assert [entry.superseded for entry in store.reports()] == [False, False]


def test_runs_at_once_leave_one_current_report_for_a_date(store):
    keys = ["A", "A", "A", "B", "B", "C"]
    with ThreadPoolExecutor(6) as pool:
        ids = list(pool.map(lambda key: store.save(report_on(1), run_key=key), keys))
    assert len(set(zip(keys, ids, strict=True))) == len(store.reports()) == 3
    assert len(current(store)) == 1


def test_references_that_name_no_single_report_are_refused(store, monkeypatch):
    with pytest.raises(InputError, match="no reports yet"):
        store.load("latest")
    ids = iter(["abc111", "abc222"])
    monkeypatch.setattr(store_module, "token_hex", lambda _: next(ids))
    store.save(report_on(1))
    store.save(report_on(2))
    assert store.resolve("abc1") == "abc111"
    for ref, problem in [
        ("abc", "Several"),
        ("loanz", "mean 'loans'"),
        *((r, "no report") for r in ("", "%", "\0")),
    ]:
        with pytest.raises(InputError, match=problem):
            store.resolve(ref)
    with pytest.raises(InputError, match="mean 'summary'"):
        store.load("latest", ["sumary"])


def test_the_list_counts_alerts(store):
    store.save(report_on(1))
    store.save(report_on(2, alert("a"), alert("b"), alert("c", "critical", state="acknowledged")))
    [entry] = store.reports(limit=1)
    assert (entry.as_of, entry.status) == (day(2), "warning")
    assert (entry.critical, entry.warning, entry.acknowledged) == (0, 2, 1)


def test_history_runs_across_reports_oldest_first(store):
    ids = [store.save(report_on(number)) for number in (3, 1, 3)]
    store.save(report_on(2, monitor="cards"))
    history = store.history("summary", monitor="loans", columns=["psi"])
    assert history.select("as_of", "superseded", "psi").rows() == [
        (day(1), False, 0.01),
        (day(3), True, 0.03),
        (day(3), False, 0.03),
    ]
    assert store.history("summary", report_ids=ids[1:2])["feature"].to_list() == ["income"]
    assert store.history("summary", report_ids=[]).is_empty()


def test_a_monitors_name_stays_text_in_a_query(store):
    name = "'); -- \\' %s %(x)s \0"
    store.save(report_on(1))
    store.save(report_on(2, monitor=name))
    assert store.history("summary", monitor=name).select("monitor", "psi").rows() == [(name, 0.02)]


def test_findings_and_stages_are_added_after_the_save(store):
    report_id = store.save(report_on(1, version="1"))
    for title in ("by rules", "by a model"):
        store.replace_findings(report_id, table_from_rows("findings", [{"title": title}]), {"writer": title})
        store.finish_stage(report_id, "narrate")
    loaded = store.load(report_id)
    assert loaded.tables["findings"]["title"].to_list() == ["by a model"]
    assert loaded.metadata == {"version": "1", "writer": "by a model"}
    assert store.finished_stages(report_id) == {"narrate"}


def test_an_acknowledgement_records_the_newest_alert_and_expires(store):
    store.save(
        report_on(5, alert("income", "critical", value=0.4), alert("income", rule="missing"), alert("age"))
    )
    store.save(report_on(2, alert("income")))
    made = store.acknowledge("loans", "income", who="ann", reason="new scale", until=day(9), rule="drift")
    assert made == [Acknowledgement("drift", "income", "critical", 0.4, "ann", "new scale", day(9))]
    assert [store.acknowledgements("loans", day(n)) for n in (4, 5, 9, 10)] == [[], made, made, []]
    assert store.acknowledgements("cards", day(5)) == []
    assert len(store.acknowledge("loans", "income", who="bo", reason="ends sooner", until=day(6))) == 2
    assert store.acknowledgements("loans", day(7)) == []


def test_a_whole_table_alert_is_acknowledged_by_its_rule(store):
    store.save(report_on(5, alert(None, rule="volume"), alert("income")))
    terms = {"who": "ann", "reason": "campaign", "until": day(9)}
    [made] = store.acknowledge("loans", "volume", **terms)
    assert (made.rule, made.feature) == ("volume", None)
    for monitor, name, changed, problem in [
        ("loanz", "income", {}, "mean 'loans'"),
        ("loans", "incom", {}, "mean 'income'"),
        ("loans", "drift", {}, "Open: 'volume', 'income'"),
        ("loans", "income", {"until": date(2020, 1, 1)}, "before the newest report"),
        ("loans", "income", {"reason": " "}, "a reason"),
    ]:
        with pytest.raises(InputError, match=problem):
            store.acknowledge(monitor, name, **terms | changed)


def test_prune_keeps_the_young_and_each_monitors_newest(store, monkeypatch):
    def save(number, monitor):
        used = {"snapshots": {"current": {"id": f"s{number}"}, "benchmark": {"id": "b"}}}
        return store.save(report_on(number, monitor=monitor, cache_entries=[f"c{number}"], **used))

    with monkeypatch.context() as patch:
        patch.setattr(store_module, "now", lambda: now() - timedelta(days=40))
        newest, old, unnamed, only = save(9, "loans"), save(1, "loans"), save(2, None), save(3, "cards")
    young = save(4, "loans")
    store.finish_stage(old, "narrate")
    preview = store.prune(timedelta(days=30), delete=False)
    assert len(store.reports()) == 5 and set(preview.reports) == {old, unnamed}
    assert (preview.keep_snapshot_ids, preview.keep_cache_entries) == (
        {"b", "s9", "s3", "s4"},
        {"c9", "c3", "c4"},
    )
    assert store.prune(timedelta(days=30), delete=True) == preview
    assert {entry.report_id for entry in store.reports()} == {newest, only, young}
    store.finish_stage(old, "narrate")
    assert store.finished_stages(old) == set()
    with store.database.reading() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM summary").scalar() == 3
