import pkgutil
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib import import_module
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from support.postgres import database_url, free_port, postgres  # noqa: F401
from support.stored import alert, day, report_on

import driftline.storage
from driftline.compute import InputError
from driftline.compute.report import table_from_rows
from driftline.storage import Settings, Store, StoreUnavailable, scrub
from driftline.storage.schema import metadata

# ruff: noqa: F811


def test_migrations_lead_to_the_live_schema(database_url):
    for module in pkgutil.iter_modules(driftline.storage.__path__):
        import_module(f"driftline.storage.{module.name}")
    with Store(database_url) as store, store.database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "driftline_version"})
        assert compare_metadata(context, metadata) == []


def test_processes_may_race_to_create_the_schema(database_url):
    script = (
        "import sys, alembic.command; from driftline.storage import Store;"
        "print(flush=True); sys.stdin.read(); print(Store(sys.argv[1]).reports())"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    racers = [subprocess.Popen([sys.executable, "-c", script, database_url], **pipes) for _ in range(3)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()
    for racer in racers:
        with racer:
            assert racer.stdout.read() == "[]\n"


def test_a_failed_migration_leaves_no_half_schema(database_url):
    engine = sa.create_engine(database_url)
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE findings (theirs INTEGER)")
    with pytest.raises(InputError, match=r"findings.* already exists"):
        Store(database_url)
    assert sa.inspect(engine).get_table_names() == ["findings"]
    engine.dispose()


def test_a_store_from_a_newer_release_is_refused(database_url):
    with Store(database_url) as store, store.database.writing() as connection:
        connection.exec_driver_sql("UPDATE driftline_version SET version_num = '9000'")
    with pytest.raises(InputError, match=r"newer release.*9000"):
        Store(database_url)


def test_a_store_of_the_first_format_opens(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript(Path(__file__).with_name("format_0001.sql").read_text(encoding="utf-8"))
    with Store(f"sqlite:///{tmp_path}/old.db") as store:
        report = store.load("loans")
        assert (report.as_of, report.status, report.metadata) == (day(2), "critical", {"version": "0.1.0"})
        assert report.tables["alerts"].select("feature", "since", "value").rows() == [("income", day(1), 0.4)]
        assert store.finished_stages(report.id) == {"narrate"}
        assert [one.reason for one in store.acknowledgements("loans", day(3))] == ["new scale"]
        store.save(report_on(3))
        assert store.history("summary")["psi"].to_list() == [0.01, 0.02, 0.03]


def test_listing_reports_loads_no_heavy_library():
    Store().close()
    script = "import sys; from driftline.storage import Store; Store().reports(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"alembic", "polars", "numpy", "pyarrow"} & set(loaded)


def test_a_reader_holds_up_no_save_and_sees_one_state(database_url):
    with Store(database_url) as store, store.database.reading() as reader:
        assert reader.exec_driver_sql("SELECT count(*) FROM reports").scalar() == 0
        store.save(report_on(1))
        assert reader.exec_driver_sql("SELECT count(*) FROM summary").scalar() == 0


def test_a_full_disk_stores_nothing():
    report = report_on(1, *(alert(f"f{number}") for number in range(5000)))
    with Store() as store:
        with store.database.reading() as connection:
            connection.exec_driver_sql("PRAGMA max_page_count = 1")  # no page beyond those in use
        with pytest.raises(StoreUnavailable, match="full"):
            store.save(report)
    with Store() as store:
        assert store.reports() == []
        assert store.load(store.save(report)) == report


def test_the_documented_queries_run(database_url):
    page = (Path(__file__).parents[2] / "docs" / "store.md").read_text(encoding="utf-8")
    with Store(database_url) as store:
        store.save(report_on(3, alert("term", "critical")))
        for number in (1, 2, 3):
            report = report_on(
                number, alert("income", "critical"), *[alert("age", "critical")] * (number == 2)
            )
            days = [{"feature": "income", "day": day(1), "missing_rate": number / 10}]
            report.tables["daily"] = table_from_rows("daily", days)
            store.save(report)
        with store.database.reading() as connection:
            queries = re.findall(r"```sql\n(.*?)```", page, re.S)
            results = [
                [tuple(map(str, row)) for row in connection.exec_driver_sql(query)] for query in queries
            ]
    assert results == [
        [("2026-08-01", "0.01"), ("2026-08-02", "0.02"), ("2026-08-03", "0.03")],
        [("loans", "critical", "drift", "income", "2026-08-01")],
        [("loans", "income", "3"), ("loans", "age", "1")],
        [("2026-08-01", "0.3")],
        [],
    ]


@pytest.mark.parametrize(
    ("url", "error", "problem"),
    [
        ("hunter22", InputError, "not a URL"),
        ("mysql://ann:hunter22@127.0.0.1/db", InputError, "SQLite or PostgreSQL"),
        ("postgresql://ann:x@hunter22@127.0.0.1/db", InputError, "%40"),
        ("sqlite:///{text_file}", InputError, "not a database"),
        ("postgresql://ann:hunter22@127.0.0.1:{port}/db", StoreUnavailable, "not available"),
    ],
)
def test_a_bad_url_gives_one_message_without_the_password(url, error, problem, tmp_path):
    (tmp_path / "notes.txt").write_text("not a store " * 50)
    with pytest.raises(error, match=problem) as refusal:
        Store(url.format(port=free_port(), text_file=tmp_path / "notes.txt"))
    assert "hunter22" not in str(refusal.value)


def test_the_home_is_private_absolute_and_ignored_by_git(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DRIFTLINE_HOME", "")
    Store().close()
    home = tmp_path / ".driftline"
    assert Settings().home == home and Settings().snapshots == str(home / "snapshots")
    assert home.stat().st_mode & 0o777 == 0o700 and (home / ".gitignore").read_text() == "*\n"
    monkeypatch.setenv("DRIFTLINE_HOME", str(home / ".gitignore"))
    with pytest.raises(InputError, match="DRIFTLINE_HOME"):
        Store()


def test_scrub_hides_secrets_in_any_spelling_and_nothing_else(monkeypatch):
    monkeypatch.setenv("DWH", "postgresql://ann:p%40ss-word@db/loans")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "abc/def+ghi")
    monkeypatch.setenv("USE_TOKEN", "1")
    assert scrub("p@ss-word p%40ss-word abc/def+ghi abc%2Fdef%2Bghi 1 loans") == "*** *** *** *** 1 loans"
    assert scrub("x://bo:pw@host/db?password=pw&a=b") == "x://bo:***@host/db?password=***&a=b"


def test_only_a_write_that_asks_for_it_skips_the_wait_for_the_disk():
    normal, full = 1, 2
    with Store() as store:
        for options, expected in [({"flush": False}, normal), ({}, full)]:
            with store.database.writing(**options) as connection:
                assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == expected
