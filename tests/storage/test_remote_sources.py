from datetime import UTC, datetime
from decimal import Decimal

import polars as pl
import pytest
import s3fs
import sqlalchemy as sa
from polars.testing import assert_frame_equal
from support.inputs import day, loans, part_urls, rows_of, take
from support.postgres import database_url, free_port, postgres  # noqa: F401
from support.s3 import bucket, s3_endpoint  # noqa: F401

from driftline.compute.errors import InputError
from driftline.storage.readers.sql import Query
from driftline.storage.snapshots import Snapshots
from driftline.storage.sources import Source

BOOK = loans(range(80))
ROLES = {"time": "applied", "target": "bad", "features": ["age", "income", "city"]}
TABLE = {"url_env": "DWH_URL", "table": "loans"}


def assert_days(snapshot, first, last):
    expected = BOOK.filter(pl.col("applied").is_between(day(first), day(last))).drop("loan_id")
    rows = rows_of(snapshot).cast(expected.schema)
    assert_frame_equal(rows, expected, check_column_order=False, check_row_order=False)


@pytest.fixture
def warehouse(database_url, monkeypatch):  # noqa: F811
    monkeypatch.setenv("DWH_URL", database_url)
    engine = sa.create_engine(database_url, poolclass=sa.NullPool)
    types = [sa.Integer, sa.Date, sa.Integer, sa.Numeric(12, 2), sa.Text, sa.Integer]
    table = sa.Table("loans", sa.MetaData(), *map(sa.Column, BOOK.columns, types))
    with engine.begin() as connection:
        table.create(connection)
        connection.execute(table.insert(), BOOK.sample(fraction=1, shuffle=True, seed=0).to_dicts())
    return engine


def test_the_window_and_columns_are_pushed_down(warehouse):
    statements = []

    def record(connection, cursor, statement, parameters, context, many):
        statements.append((statement, str(parameters)))

    sa.event.listen(sa.Engine, "before_cursor_execute", record)
    try:
        pair = take(TABLE | {"last_days": 20}, TABLE | {"end": day(9)}, as_of=day(60), **ROLES)
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", record)
    assert_days(pair.current, 40, 59)
    assert_days(pair.benchmark, 0, 9)
    fetches = [(text, parameters) for text, parameters in statements if "income" in text]
    assert len(fetches) == 2
    assert all(
        "applied <" in text and "2026" in parameters and "loan_id" not in text for text, parameters in fetches
    )


def test_a_query_with_labels_from_a_table(warehouse):
    query = (
        "SELECT loan_id, applied, age, income, city FROM loans WHERE city NOT LIKE '%:x%' -- no outcome\n;"
    )
    settings = {"url_env": "DWH_URL", "query": query, "labels": TABLE | {"on": "loan_id"}}
    pair = take(settings, time="applied", target="bad")
    assert_days(pair.current, 0, 79)
    assert pair.left_out == {"loan_id": "key of the labels"}


def test_nights_share_all_but_the_ends_and_see_late_changes(warehouse):
    def night(number):
        return take(TABLE | {"last_days": 64}, TABLE | {"end": day(1)}, as_of=day(number), **ROLES).current

    first, second = night(70), night(71)
    assert len(set(part_urls(second)) - set(part_urls(first))) == 2 < len(part_urls(second))
    with warehouse.begin() as connection:
        connection.execute(sa.text("UPDATE loans SET bad = 1"))
    assert rows_of(night(71))["bad"].min() == 1


@pytest.mark.parametrize(
    ("kind", "written", "expected"),
    [
        ("double precision", ["0.7", "1e-300"], [0.7, 1e-300]),
        ("real", ["0.7", "2"], [0.7, 2.0]),
        ("numeric", ["1.5", "2.125"], [Decimal("1.5"), Decimal("2.125")]),
        ("numeric(40)", ["1", "1e35"], [Decimal(1), Decimal("1e35")]),
        ("varchar(4)", ["żółć", ""], ["żółć", ""]),
        ("timestamptz", ["2026-03-01 23:30-02"], [datetime(2026, 3, 2, 1, 30, tzinfo=UTC)]),
        ("money", ["3"], ["$3.00"]),
    ],
)
def test_postgresql_values_arrive_as_written(postgres, monkeypatch, kind, written, expected):  # noqa: F811
    monkeypatch.setenv("DWH_URL", postgres.new_database())
    cells = ", ".join(["NULL", *(f"'{value}'" for value in written)])
    query = Query(Source(url_env="DWH_URL", query=f"SELECT unnest(ARRAY[{cells}]::{kind}[]) AS x"))
    assert next(query.batches(["x"]))["x"].to_pylist() == [None, *expected]


def test_a_bad_table_is_named(warehouse):
    with pytest.raises(InputError, match=r"table lones at \$DWH_URL"):
        take(TABLE | {"table": "lones"})


@pytest.mark.parametrize(
    ("url", "kind", "cause"),
    [
        ("", InputError, "DWH_URL is not set"),
        ("hunter2-secret", InputError, "does not hold a database URL"),
        ("mysql+pymysql://me:hunter2-secret@127.0.0.1/db", InputError, "pip install pymysql"),
        ("sqlite:///absent.db", InputError, "does not exist"),
        ("postgresql://me:hunter2-secret@127.0.0.1:{port}/db", ConnectionError, "Cannot reach"),
    ],
)
def test_connection_trouble_shows_no_password(monkeypatch, url, kind, cause):
    monkeypatch.setenv("DWH_URL", url.format(port=free_port()))
    with pytest.raises(kind, match=cause) as raised:
        take(TABLE)
    assert "hunter2" not in str(raised.value)


def test_sources_and_snapshots_in_s3(bucket):  # noqa: F811
    files, url = s3fs.S3FileSystem(), f"{bucket}/snapshots"
    with files.open(f"{bucket}/in/old.parquet", "wb") as stream:
        BOOK[:50].drop("loan_id").write_parquet(stream)
    sources = f"{bucket}/in/new/*.csv", f"{bucket}/in/old.parquet"
    nights = []
    for end in (100, 150):
        files.pipe_file(f"{bucket}/in/new/1.csv", BOOK[50:end].write_csv().encode())
        nights.append(take(*sources, url=url, **ROLES))
    assert_days(nights[0].current, 10, 19)
    assert_days(nights[1].current, 10, 29)

    keep = [nights[1].current.id, nights[1].benchmark.id]
    pruned = Snapshots(url).prune(keep, [], delete=True)
    assert (pruned.snapshots, pruned.parts) == (1, 1)
    assert_days(Snapshots(url).open(keep[1]), 0, 9)
    for absent in (f"{bucket}/elsewhere/*.csv", f"{bucket}-absent/loans.csv"):
        with pytest.raises(InputError, match="does not exist"):
            take(absent, sources[1], url=url)
