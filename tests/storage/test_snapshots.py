import os
from datetime import date
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.inputs import day, loans, part_urls, rows_of, source, take
from support.monitors import run, write_monitor

from driftline.compute.errors import InputError
from driftline.compute.settings import Window
from driftline.storage.ingest import intake, ledger
from driftline.storage.readers import files
from driftline.storage.readers.files import DataFile
from driftline.storage.snapshots import Snapshots

BOOK = loans()
ROLES = {"time": "applied", "target": "bad"}


@pytest.fixture
def book(tmp_path):
    BOOK.write_parquet(tmp_path / "book.parquet")
    return tmp_path / "book.parquet"


@pytest.fixture
def opened(monkeypatch):
    """The names of the source files that are opened."""
    names, original = set(), DataFile.open
    monkeypatch.setattr(DataFile, "open", lambda file: names.add(Path(file.name).name) or original(file))
    return names


def halves(path, **current):
    return {"source": path, "start": day(30), **current}, {"source": path, "end": day(29)}


def assert_rows(snapshot, expected):
    assert_frame_equal(rows_of(snapshot), expected, check_dtypes=False, check_column_order=False)
    assert snapshot.rows == len(expected)


def test_a_snapshot_holds_the_window_and_the_features_alone(book):
    pair = take(*halves(book, end=day(39)), **ROLES)
    assert pair.left_out == {"loan_id": "identifier"}
    assert pair.job.columns.features == ["age", "income", "city"]
    assert_rows(pair.current, BOOK[150:200].drop("loan_id"))
    assert_rows(pair.benchmark, BOOK[:150].drop("loan_id"))
    assert Snapshots().open(pair.current.id) == pair.current


@pytest.mark.parametrize(
    ("settings", "start", "end"),
    [
        ({"last_days": 7}, date(2026, 2, 22), date(2026, 2, 28)),
        ({"last_days": 7, "offset_days": 365}, date(2025, 2, 22), date(2025, 2, 28)),
        ({"last_days": 7, "not_before": date(2026, 2, 25)}, date(2026, 2, 25), date(2026, 2, 28)),
        ({}, None, None),
    ],
)
def test_windows(settings, start, end):
    assert source({"source": "x", **settings}).window(date(2026, 3, 1)) == Window(start=start, end=end)


def test_the_outcome_window_is_kept_too_but_nothing_before_going_live(book):
    current = {"source": book, "last_days": 5, "not_before": day(42)}
    pair = take(current, halves(book)[1], outcome_window=Window(start=day(40), end=day(44)), **ROLES)
    assert rows_of(pair.current)["applied"].unique().sort().to_list() == [
        *map(day, [42, 43, 44, *range(55, 60)])
    ]


def test_overlapping_windows_are_refused(book, tmp_path):
    for benchmark in (book, tmp_path / "*.parquet", tmp_path / ".." / tmp_path.name / book.name):
        with pytest.raises(InputError, match=r"overlap .* from 2026-01-31 to 2026-02-02.*allow_overlap"):
            take(halves(book)[0], {"source": benchmark, "end": day(32)}, **ROLES)
    assert take(halves(book, allow_overlap=True)[0], book, **ROLES).benchmark.rows == 300
    assert take(book, book, **ROLES).current.rows == 300


def test_outcomes_are_never_judged_on_the_benchmark_s_own_rows(book):
    def outcome_days(benchmark, **current):
        window = Window(start=day(27), end=day(31))
        pair = take(
            {"source": book, "last_days": 5, **current},
            {"source": book, **benchmark},
            outcome_window=window,
            **ROLES,
        )
        return sorted(set(rows_of(pair.current)["applied"]))[:-5], pair.notes

    days, (note,) = outcome_days({"end": day(29)})
    assert days == [day(30), day(31)]
    assert "from 2026-01-28 to 2026-01-30 were not judged" in note
    assert outcome_days({"end": day(40)})[0] == []
    assert outcome_days({"end": day(29)}, allow_overlap=True) == ([*map(day, range(27, 32))], [])
    with pytest.raises(InputError, match="offset_days"):
        outcome_days({"last_days": 30, "offset_days": 5})


def test_the_report_names_the_outcome_days_that_were_not_judged(tmp_path):
    printed = " ".join(run(write_monitor(tmp_path, "maturity_days = 50")).out.split())
    assert "Outcomes from 2026-01-27 to 2026-01-31 were not judged" in printed
    assert "in 900 labelled rows" in printed


def test_undated_rows_are_counted_once(tmp_path):
    path = tmp_path / "book.csv"
    BOOK.with_columns(applied=pl.when(pl.col("loan_id") % 100 > 0).then("applied")).write_csv(path)
    windowed, whole = take(*halves(path), **ROLES).current, take(path, **ROLES).current
    assert (windowed.rows, windowed.describe()["undated_rows"], windowed.sample().undated_rows) == (149, 3, 3)
    assert (whole.rows, whole.describe()["undated_rows"], whole.sample().undated_rows) == (300, 3, 0)


def test_the_benchmark_settles_the_current_sample_s_dates(tmp_path):
    BOOK[:100].write_csv(tmp_path / "old.csv", date_format="%m/%d/%Y")
    BOOK[160:180].write_csv(tmp_path / "new.csv", date_format="%m/%d/%Y")
    assert_rows(
        take(tmp_path / "new.csv", tmp_path / "old.csv", **ROLES).current, BOOK[160:180].drop("loan_id")
    )
    with pytest.raises(InputError, match="date_format"):
        take(tmp_path / "new.csv", **ROLES)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("where", "condition"),
    [
        ("city = 'New York' AND age >= 30", (pl.col("city") == "New York") & (pl.col("age") >= 30)),
        ("City LIKE 'K%' OR bad", (pl.col("city") == "Kraków") | (pl.col("bad") == 1)),
        ("income / age > 200 -- rich", pl.col("income") / pl.col("age") > 200),
        ("city = 'Krako\u0301w'", pl.col("city") == "Kraków"),
        ("loan_id > age", pl.col("loan_id") > pl.col("age")),
        (
            "applied < '2026-02-10' and age in (20, 30, 40)",
            (pl.col("applied") < day(40)) & pl.col("age").is_in([20, 30, 40]),
        ),
        ("income > '9000'", pl.col("income") > 9000),
        ("greatest(age, 30) > 40", pl.col("age") > 40),
        ("applied >= '2026-02-10 00:00:00'", pl.col("applied") >= day(40)),
        ("applied + INTERVAL 10 DAY < '2026-02-10'", pl.col("applied") < day(30)),
        ("month(applied) = 2", pl.col("applied").dt.month() == 2),
    ],
)
def test_where(tmp_path, ending, where, condition):
    path = tmp_path / f"book.{ending}"
    BOOK.write_csv(path, date_format="%d/%m/%Y") if ending == "csv" else BOOK.write_parquet(path)
    snapshot = take({"source": path, "where": where}, path, **ROLES).current
    assert_rows(snapshot, BOOK.filter(condition).drop("loan_id"))
    assert snapshot.describe()["dropped_by_where"] == len(BOOK) - snapshot.rows


@pytest.mark.parametrize(
    "where",
    [
        "age > 1; COPY sample TO '{out}'",
        "age > 1) IS TRUE FROM sample; COPY sample TO '{out}'; --",
        "age IN (SELECT age FROM read_parquet('{book}'))",
        "EXISTS (FROM '{book}')",
        "length(read_text('{book}')) > age",
        "applied > current_date - 5",
        "age > random()",
        "age >",
        "agee > 1",
        "city > 5",
        "CAST(upper(city) AS INT) > 1",
    ],
)
def test_where_is_one_condition_on_the_row(book, tmp_path, where):
    with pytest.raises(InputError, match=r"^where: ") as raised:
        take({"source": book, "where": where.format(book=book, out=tmp_path / "out.csv")}, book)
    assert not (tmp_path / "out.csv").exists()
    assert "YORK" not in str(raised.value)


def test_where_with_a_time_of_day(tmp_path):
    path = tmp_path / "book.csv"
    source = {"source": path, "where": "seen > '2026-01-01 12:00'"}
    path.write_text("seen,x\n2026-01-01T09:00,1\n2026-01-01T15:00,2\n")
    assert rows_of(take(source, features=["x"]).current)["x"].to_list() == [2]
    path.write_text("seen,x\n31/12/2025 09:00,1\n")
    with pytest.raises(InputError, match="time of day"):
        take(source, features=["x"])


@pytest.mark.parametrize(("keys", "labels"), [(["7", "80"], [1, 0]), (["7", "007", "080"], [0, 0])])
def test_leading_zeros_count_in_a_key_only_where_they_tell_keys_apart(tmp_path, keys, labels):
    (tmp_path / "book.csv").write_text("id,x\n007,1\n080,2\n")
    pl.DataFrame({"id": keys, "bad": [1, 0, 0][: len(keys)]}).write_csv(tmp_path / "bad.csv")
    settings = {"source": tmp_path / "book.csv", "labels": {"source": str(tmp_path / "bad.csv"), "on": "id"}}
    assert rows_of(take(settings, target="bad").current)["bad"].to_list() == labels


def test_labels_from_another_table(tmp_path):
    BOOK.drop("bad").write_parquet(tmp_path / "book.parquet")
    arrived = BOOK[:200].select(pl.col("loan_id").cast(float).alias("Loan ID"), "bad").reverse()
    settings = {
        "source": tmp_path / "book.parquet",
        "labels": {"source": str(tmp_path / "bad.csv"), "on": "loan_id"},
    }
    arrived.write_csv(tmp_path / "bad.csv")
    expected = BOOK.with_columns(bad=pl.when(pl.col("loan_id") < 200).then("bad")).drop("loan_id")
    assert_rows(take(settings, **ROLES).current, expected)

    BOOK.select("loan_id", "bad").write_csv(tmp_path / "bad.csv")
    assert_rows(take(settings, **ROLES).current, BOOK.drop("loan_id"))

    pl.concat([arrived, arrived[:2]]).write_csv(tmp_path / "bad.csv")
    with pytest.raises(InputError, match=r"bad\.csv repeats its key loan_id in 2 row"):
        take(settings, **ROLES)


def test_what_is_wrong_with_current_data_is_no_error(book, tmp_path):
    (tmp_path / "new").mkdir()
    assert take(tmp_path / "new" / "*.csv", book, **ROLES).current.rows == 0
    (tmp_path / "new" / "failed.csv").touch()
    BOOK.clear().write_csv(tmp_path / "new" / "header.csv")
    BOOK.clear().write_parquet(tmp_path / "new" / "empty.parquet")
    assert take(tmp_path / "new", book, **ROLES).current.rows == 0
    BOOK.drop("age", "bad").write_csv(tmp_path / "new" / "some.csv")
    assert take(tmp_path / "new", book, **ROLES).current.columns == ["applied", "income", "city"]


def test_the_benchmark_may_lack_time_and_target(book, tmp_path):
    BOOK.drop("applied", "bad").write_csv(tmp_path / "old.csv")
    assert take(book, tmp_path / "old.csv", **ROLES).benchmark.columns == ["age", "income", "city"]
    with pytest.raises(InputError, match=r"old\.csv has no column 'applied'"):
        take(book, {"source": tmp_path / "old.csv", "end": day(5)}, **ROLES)


@pytest.mark.parametrize(
    ("benchmark", "columns", "cause"),
    [
        ({"source": "absent.csv"}, {}, "absent.csv does not exist"),
        ({"source": "absent/*.csv"}, {}, "does not exist"),
        ({"source": "*.csv"}, {}, "benchmark is empty"),
        ({"end": date(2020, 1, 1), "allow_overlap": True}, ROLES, "benchmark is empty"),
        ({"where": "age > 200"}, {"features": ["age"]}, "benchmark is empty"),
        ({}, {"features": ["agee"]}, "no column 'agee'. Did you mean 'age'"),
        ({}, {"target": "badd"}, "no column 'badd'"),
        ({"last_days": 5}, {}, "needs a time column"),
        ({"source": "postgresql://me:secret@host/db"}, {}, "url_env"),
        ({"end": 20260131}, ROLES, "end: write a day like"),
        ({"last_days": 5, "start": day(1)}, ROLES, "not both"),
    ],
)
def test_bad_input_publishes_nothing(book, home, benchmark, columns, cause):
    place = benchmark.get("source", book)
    with pytest.raises(InputError, match=cause):
        take(book, benchmark | {"source": place if "://" in str(place) else book.parent / place}, **columns)
    assert not list(home.glob("snapshots/manifests/*"))


def daily(folder, days, ending):
    folder.mkdir(exist_ok=True)
    for number in days:
        getattr(loans([number]), f"write_{ending}")(folder / f"{number:02}.{ending}")
    return {"source": folder, "last_days": 5}, {"source": folder, "end": day(4)}


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_the_second_night_reads_the_new_file_alone(tmp_path, home, opened, ending):
    first = take(*daily(tmp_path / "days", range(12), ending), as_of=day(12), **ROLES)
    stored = set(home.glob("snapshots/parts/*"))
    opened.clear()
    sources = daily(tmp_path / "days", [12], ending)
    second = take(*sources, as_of=day(13), **ROLES)
    assert opened == {f"12.{ending}"}
    assert len(set(home.glob("snapshots/parts/*")) - stored) == 1
    assert second.benchmark == first.benchmark
    assert second.current.id == take(*sources, as_of=day(13), url=tmp_path / "fresh", **ROLES).current.id


@pytest.mark.parametrize("upgraded", ["storage", "compute"])
def test_an_upgrade_reads_the_files_again(book, opened, monkeypatch, upgraded):
    take(*halves(book), **ROLES)
    opened.clear()
    take(*halves(book), **ROLES)
    assert not opened
    installed = ledger.code_version
    monkeypatch.setattr(ledger, "code_version", lambda name="compute": name == upgraded or installed(name))
    take(*halves(book), **ROLES)
    assert opened == {book.name}


def test_a_rewritten_file_is_never_stale_and_changes_no_snapshot(tmp_path):
    path = tmp_path / "book.csv"
    path.write_text("x\n1\n2\n")
    first, before = take(path).current, path.stat()
    path.write_text("x\n3\n4\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert rows_of(take(path).current)["x"].to_list() == [3, 4]
    assert rows_of(first)["x"].to_list() == [1, 2]


@pytest.mark.parametrize("folder", ["parts", "ledgers", "manifests"])
def test_damage_is_mended(book, home, folder):
    first = take(book, **ROLES).current
    for path in home.glob(f"snapshots/{folder}/*"):
        path.write_bytes(path.read_bytes().replace(b"3", b"4"))
    assert take(book, **ROLES).current == first
    assert_rows(Snapshots().open(first.id), BOOK.drop("loan_id"))


def test_a_ready_parquet_file_is_copied_as_it_is(book):
    (part,) = part_urls(take(book, features=["*"], **ROLES).current)
    assert Path(part).read_bytes() == book.read_bytes()
    assert not Path(part).samefile(book)


def test_a_growing_file_shares_its_middle(tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "batch_rows", lambda columns: 40)
    monkeypatch.setattr(files, "batch_rows", lambda columns: 5)
    path, nights = tmp_path / "book.csv", []
    for days in (59, 60):
        loans(range(days)).write_csv(path)
        current = take(
            {"source": path, "last_days": 49}, {"source": path, "end": day(5)}, as_of=day(days), **ROLES
        ).current
        assert_rows(current, BOOK[(days - 49) * 5 : days * 5].drop("loan_id"))
        nights.append(set(part_urls(current)))
    assert (len(nights[1]), len(nights[1] - nights[0])) == (7, 2)


def test_prune_keeps_what_is_referred_to(tmp_path, home):
    sources = daily(tmp_path / "days", range(13), "parquet")
    old, new = (take(*sources, as_of=day(n), **ROLES) for n in (11, 13))
    snapshots = Snapshots()
    Path(snapshots.cache_url).mkdir()
    for name in ("used", "unused"):
        Path(snapshots.cache_url, name).write_text("counts")
    keep = [new.current.id, new.benchmark.id], ["used"]

    planned = snapshots.prune(*keep, delete=False)
    assert (planned.snapshots, planned.parts, planned.cache_entries) == (1, 2, 1)
    assert len(rows_of(snapshots.open(old.current.id))) == 25
    assert snapshots.prune(*keep, delete=True) == planned
    assert len(rows_of(new.current)) == len(rows_of(new.benchmark)) == 25
    assert os.listdir(snapshots.cache_url) == ["used"]
    with pytest.raises(InputError, match=old.current.id):
        snapshots.open(old.current.id)
    assert len(rows_of(take(*sources, as_of=day(11), **ROLES).current)) == 25


def test_prune_removes_nothing_beside_a_run(book):
    with Snapshots().in_use():
        snapshot = take(book).current
        pruning = Snapshots()
        assert pruning.prune([], [], delete=True).busy
    assert pruning.prune([], [], delete=True).busy  # its lists may date from before that run saved its report
    assert len(rows_of(snapshot)) == 300
    assert Snapshots().prune([], [], delete=True).snapshots == 1
