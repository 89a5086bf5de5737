"""A home that remembers earlier nights gives the tables of one with no snapshots and no cache."""

import os
import shutil
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.monitors import run

from driftline.storage import Store

FIRST_DAY, FIRST_NIGHT = date(2026, 3, 1), date(2026, 3, 17)
MONITOR = """
[current]
source = "days"
last_days = 7

[benchmark]
source = "training.{ending}"

[columns]
time = "applied"
target = "status"
bad_value = "default"
maturity_days = 5
score = "pd"
segments = ["channel"]

[analysis]
grain = "week"
"""


def loans(day, rows=120, days=1, channels=("web", "branch"), statuses=("paid", "default", "late", None)):
    random = np.random.default_rng(day.toordinal())
    minutes = random.integers(0, days * 1440, rows).astype("timedelta64[m]")
    applied = np.datetime64(datetime(day.year, day.month, day.day), "us") + minutes
    return pl.DataFrame(
        {
            "applied": pl.Series(applied).dt.replace_time_zone("UTC"),
            "income": np.where(random.random(rows) < 0.1, -1, random.normal(3000, 500, rows).round()),
            "pd": random.beta(2, 8, rows),
            "channel": random.choice(channels, rows),
            "region": random.choice(["north", "south", "east"], rows),
            "status": [statuses[at] for at in random.integers(0, len(statuses), rows)],
        }
    )


class Lender:
    def __init__(self, folder, ending, monkeypatch):
        self.folder, self.ending, self.monkeypatch = folder, ending, monkeypatch
        self.tonight, self.file, self.homes = FIRST_NIGHT, folder / "loans.toml", 0
        self.file.write_text(MONITOR.format(ending=ending))
        (folder / "days").mkdir()
        self.write("training", loans(date(2026, 1, 1), 2000, days=28))
        for day in pl.date_range(FIRST_DAY, FIRST_NIGHT, closed="left", eager=True):
            self.write(f"days/{day}", loans(day))

    def write(self, name, frame):
        getattr(frame, f"write_{self.ending}")(self.folder / f"{name}.{self.ending}")

    def report(self, home):
        self.monkeypatch.setenv("DRIFTLINE_HOME", str(self.folder / home))
        report_id = run(self.file, "--json", as_of=self.tonight).json["report_id"]
        with Store() as store:
            return store.load(report_id)

    def check(self, before):
        """Tonight's report, which must be a fresh home's, and not that of `before`."""
        self.homes += 1
        home = self.folder / f"fresh{self.homes}"
        # Alerts go on from the night before, so the store is all that the fresh home gets.
        shutil.copytree(self.folder / "kept", home, ignore=shutil.ignore_patterns("snapshots", "reports"))
        kept, fresh = self.report("kept"), self.report(home.name)
        assert before.id not in (kept.id, fresh.id)
        for name, table in kept.tables.items():
            assert_frame_equal(table, fresh.tables[name], check_exact=True)
        assert not kept.tables["bins"].equals(before.tables["bins"])
        return kept

    def next_night(self, **more):
        self.write(f"days/{self.tonight}", loans(self.tonight, **more))
        self.tonight += timedelta(1)

    def kept_files(self, kind):
        return {path: path.stat().st_mtime_ns for path in (self.folder / "kept/snapshots" / kind).iterdir()}


@pytest.fixture(params=["parquet", "csv"])
def lender(request, tmp_path, monkeypatch):
    return Lender(tmp_path, request.param, monkeypatch)


def test_a_new_day_adds_one_part_and_one_count_and_ripens_another_day(lender):
    first = lender.report("kept")
    before = {kind: lender.kept_files(kind) for kind in ("parts", "cache")}
    lender.next_night()
    second = lender.check(first)
    assert second.metadata["outcome_window"]["end"] == "2026-03-12"
    added = [
        path for kind, files in before.items() for path, _ in lender.kept_files(kind).items() - files.items()
    ]
    assert sorted(path.suffix for path in added) == [".counts", ".parquet", ".survey"]


def test_changed_files_are_read_again(lender):
    report = lender.report("kept")
    ripe_day = date(2026, 3, 8)
    path = lender.folder / f"days/{ripe_day}.{lender.ending}"
    written = path.stat()
    # The same labels on other rows, and a copying tool that keeps the file's time.
    lender.write(f"days/{ripe_day}", loans(ripe_day).with_columns(pl.col("status").reverse()))
    os.utime(path, ns=(written.st_atime_ns, written.st_mtime_ns))
    report = lender.check(report)

    (lender.folder / f"days/2026-03-14.{lender.ending}").unlink()
    report = lender.check(report)

    lender.next_night(channels=("app", "web", "branch"))
    report = lender.check(report)
    assert "channel=app" in report.tables["trend"]["segment"]

    lender.write("training", loans(date(2026, 1, 2), 2000, days=28))
    lender.check(report)


def test_changed_settings_are_applied_to_days_that_were_counted(lender):
    report = lender.report("kept")
    for old, new in [
        ("[analysis]", "[analysis]\nn_bins = 4"),
        ("[columns]", "[columns]\nmissing_values = [-1]"),
        ('["channel"]', '["region"]'),
        ('"default"', '["default", "late"]'),
        ("[current]", '[current]\nwhere = "income > 2500"'),
        ("[columns]", '[columns]\ntimezone = "Asia/Tokyo"'),
        ("maturity_days = 5", "maturity_days = 3"),
    ]:
        lender.file.write_text(lender.file.read_text().replace(old, new))
        report = lender.check(report)


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


def test_damaged_files_in_the_home_are_made_again(lender):
    report = lender.report("kept")
    for kinds in (["cache", "manifests"], ["parts"], ["ledgers"], ["cache", "parts", "ledgers"]):
        for kind in kinds:
            for index, path in enumerate(sorted(lender.kept_files(kind))):
                data = path.read_bytes() or b"?"  # one that left the window stays emptied
                path.write_bytes(
                    [flip_a_bit(data), data[: len(data) // 2], b""][(index + len(kinds) - 1) % 3]
                )
        lender.next_night()
        report = lender.check(report)
