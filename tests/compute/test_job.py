"""The budget, the cache, cancelling, and input that is refused."""

from dataclasses import FrozenInstanceError, fields
from hashlib import sha256
from pathlib import Path
from threading import Event

import polars as pl
import pyarrow.parquet as pq
import pytest
from support.frames import EARLIER, LOANS, loans, row, rows

from driftline.compute import BudgetExceeded, Cancelled, ComputeBudget, InputError, cache, monitor, scan
from driftline.compute.job import run_job
from driftline.compute.sample import Part, Sample
from driftline.compute.settings import Job

NOW, THEN = loans(1, days=14), loans(2, EARLIER, days=7)
OPTIONS = {"target": "bad", "score": "pd", "segments": "channel"} | LOANS


@pytest.mark.parametrize("value", [0, -1, 1.5, True, "3", None])
def test_each_limit_is_a_positive_integer(value):
    for limit in fields(ComputeBudget):
        with pytest.raises(ValueError, match=limit.name):
            ComputeBudget(**{limit.name: value})
    with pytest.raises(FrozenInstanceError):
        ComputeBudget().max_bins = value


@pytest.mark.parametrize(
    ("limit", "size"),
    [
        ("max_features", 4),
        ("max_current_rows", 2100),
        ("max_benchmark_rows", 1050),
        ("max_input_cells", 3150 * 4),
        ("max_groups", 2 + 1 + 3 + 3),
        ("max_time_windows", 21),
        ("max_bins", 10),
    ],
)
def test_a_refusal_names_the_limit_and_the_size(limit, size):
    assert (
        monitor(NOW, THEN, budget=ComputeBudget(**{limit: size}), **OPTIONS).metadata["estimate"][limit[4:]]
        == size
    )
    with pytest.raises(BudgetExceeded, match=f"{size:,} .* {limit} of {size - 1:,}: .* or raise"):
        monitor(NOW, THEN, budget=ComputeBudget(**{limit: size - 1}), **OPTIONS)


@pytest.mark.parametrize("method", ["quantile", "uniform"])
def test_the_estimate_is_an_upper_bound(method):
    spiky = THEN.with_columns(
        income=pl.when(pl.col("draw") < 0.98).then(pl.int_range(pl.len()) % 9 * 400).otherwise("income")
    )
    report = monitor(
        NOW, spiky, method=method, special_values=[7], budget=ComputeBudget(max_bins=10), **OPTIONS
    )
    assert report.metadata["estimate"]["estimated_rows"] >= sum(
        table.height for table in report.tables.values()
    )
    assert report.metadata["estimate"]["estimated_cells"] >= sum(
        t.height * t.width for t in report.tables.values()
    )


def test_a_refusal_reads_no_column_of_numbers(tmp_path):
    THEN.write_parquet(path := tmp_path / "damaged.parquet")
    column = pq.read_metadata(path).row_group(0).column(THEN.columns.index("income"))
    with path.open("r+b") as file:
        file.seek(column.data_page_offset)
        file.write(b"\xff" * 64)
    with pytest.raises(BudgetExceeded, match="max_estimated_rows"):
        monitor(path, path, budget=ComputeBudget(max_estimated_rows=50), **OPTIONS)
    with pytest.raises(InputError, match=r"damaged\.parquet cannot be read"):
        monitor(path, path, **OPTIONS)


def test_a_scan_stops_between_chunks(monkeypatch):
    cancel, counted, count_chunk = Event(), [], scan._count_chunk

    def count_and_cancel(*arguments):
        cancel.set()
        counted.append(1)
        return count_chunk(*arguments)

    monkeypatch.setattr(scan, "_count_chunk", count_and_cancel)
    with pytest.raises(Cancelled):
        monitor(
            pl.DataFrame({"x": pl.int_range(4_000_000, eager=True) % 9}),
            pl.DataFrame({"x": [1, 2]}),
            cancel=cancel,
        )
    assert len(counted) <= 8


def test_only_new_changed_or_damaged_parts_are_scanned_again(tmp_path, monkeypatch):
    def sample(*frames):
        parts = []
        for frame in frames:
            name = sha256(frame.write_csv().encode()).hexdigest()
            frame.write_parquet(tmp_path / name)
            parts.append(Part(str(tmp_path / name), name))
        return Sample.from_parts(parts)

    scanned, count = [], cache.count
    monkeypatch.setattr(cache, "count", lambda pieces, scan: scanned.append(pieces) or count(pieces, scan))
    parameters = monitor(NOW, THEN, **OPTIONS).metadata["parameters"]

    def night(days, **changes):
        scanned.clear()
        job = Job.parse(parameters | {"columns": parameters["columns"] | changes})
        report = run_job(sample(*days), sample(THEN), job, cache_url=str(tmp_path / "cache"))
        fresh = run_job(sample(*days), sample(THEN), job)
        for name in ("daily", "labels", "alerts"):
            assert report.tables[name].equals(fresh.tables[name])
        assert row(report, "performance")["auc"] == pytest.approx(row(fresh, "performance")["auc"])
        return report, len(scanned)

    days = NOW.partition_by("day")
    assert night(days[:10])[1] == 11
    assert night(days[1:11])[1] == 1
    report, scans = night([days[1].with_columns(bad=1), *days[2:11]])
    assert scans == 1
    for name in report.metadata["cache_entries"][:2]:
        (tmp_path / "cache" / name).write_bytes((tmp_path / "cache" / name).read_bytes()[:-1] + b"!")
    assert night([days[1].with_columns(bad=1), *days[2:11]])[1] == 1
    assert night(days[1:11], bad_value=[0])[1] == 11


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"features": ["incme"]}, "no column 'incme'. Did you mean 'income'"),
        ({"target": "bda"}, "no column 'bda'"),
        ({"segment": ["channel"]}, "no setting 'segment'. Did you mean 'segments'"),
        ({"cuts": {"income": [2, 1]}}, "cuts must rise"),
        ({"cuts": {"incme": [1]}}, "no column 'incme'"),
        ({"cuts": {"job": [1]}}, "'job' has cuts"),
        ({"score": "job"}, "'job' is the score"),
        ({"time": "job"}, "'job'"),
        ({"grain": "year"}, "grain"),
    ],
)
def test_bad_settings_name_their_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        monitor(NOW, THEN, **options)


def test_bad_samples_name_their_cause(tmp_path):
    for current, benchmark, cause in [
        (NOW, THEN.clear(), "benchmark has no rows"),
        (tmp_path / "none.parquet", THEN, "no Parquet file at .*none"),
        (NOW.drop("day"), THEN, "no time column 'day'"),
        ({"x": [1]}, THEN, "not dict"),
    ]:
        with pytest.raises(InputError, match=cause):
            monitor(current, benchmark, time="day")


def test_default_features_leave_identifiers_out_and_say_so():
    now, then = (frame.drop("draw", "offset").with_row_index("loan_id") for frame in (NOW, THEN))
    report = monitor(now, then, time="day", target="bad", segments="channel")
    assert report.tables["summary"]["feature"].to_list() == ["income", "bureau", "job", "pd"]
    assert list(report.metadata["left_out"]) == ["loan_id"]


def test_a_benchmark_needs_neither_dates_nor_labels():
    report = monitor(NOW, THEN.drop("day", "bad"), target="bad", **LOANS)
    assert row(report, "summary", feature="bureau")["auc"] > 0.65
    assert report.status == "ok"


def test_with_no_benchmark_a_sample_is_described():
    report = monitor(NOW, None, **OPTIONS)
    summary = row(report, "summary", feature="bureau")
    assert (summary["status"], summary["psi"], summary["mean"]) == (
        "no_benchmark",
        None,
        pytest.approx(NOW["bureau"].mean()),
    )
    assert rows(report, "bins", sample="benchmark").is_empty()


def test_the_example_in_the_docs(capsys):
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text("utf-8")
    exec(page.split("```python")[1].split("```")[0], {})
    assert capsys.readouterr().out.startswith("income has drifted")
