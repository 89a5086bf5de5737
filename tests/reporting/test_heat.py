import re
from datetime import date

import polars as pl
from support.exported import benchmark, book, compared, current, drifted

from driftline.compute import Report
from driftline.compute.report import table_from_rows
from driftline.reporting import export, heat, load_history
from driftline.storage import Store


def shades(heat_map, name):
    return re.findall(r"class=(\w+)", dict(heat_map.rows)[name])


def test_psi_is_shaded_only_where_it_is_large_and_beyond_chance():
    cells = [(0.05, 0.0, "ok"), (0.3, 0.005, "ok"), (0.1, 0.0, "partial"), (0.25, 0.0, "ok")]
    cells += [(3.0, 0.0, "too_few_rows"), (None, None, "absent"), (None, None, "outcomes_only")]
    rows = [
        {
            "feature": "x",
            "period": f"2026-0{at}",
            "segment": "all",
            "psi": psi,
            "p_value": p,
            "status": status,
        }
        for at, (psi, p, status) in enumerate(cells, 1)
    ]
    report = Report({"trend": table_from_rows("trend", rows)})
    found = heat.psi_map(report, ["x"])
    assert shades(found, "x") == ["calm", "calm", "raised", "high", "thin", "broken"]
    assert found.columns[1:3] == ["2026-02", "2026-03*"]
    report.metadata = {"parameters": {"alerts": {"psi_warning": 0.01, "psi_critical": 0.1}}}
    assert shades(heat.psi_map(report, ["x"]), "x")[:3] == ["raised", "calm", "high"]


def test_a_day_without_rows_does_not_look_healthy():
    found = heat.missing_map(compared(current().filter(pl.col("day") != date(2026, 3, 3)), benchmark()))
    assert [name for name, _ in found.rows] == ["housing"]
    assert shades(found, "housing") == ["calm", "calm", "none", *["calm"] * 28, *["m5"] * 9]


def test_an_outage_that_fills_most_of_the_window_shows():
    report = drifted()
    report.metadata["window"]["end"] = "2026-12-31"
    assert shades(heat.missing_map(report), "housing")[-1] == "none"
    assert shades(heat.psi_map(report, ["income"]), "income")[-1] == "none"


def test_monthly_dates_get_a_column_each():
    monthly = current().with_columns(pl.col("day").dt.month_start())
    assert heat.missing_map(compared(monthly, benchmark())).columns == ["2026-03-01", "2026-04-01"]


def test_one_bad_day_in_700_survives_pooling():
    outage = pl.when(pl.col("day") != date(2027, 1, 1)).then("income")
    found = heat.missing_map(
        compared(book(2, "2026-03-01", 700, 2).with_columns(outage), benchmark(), score=None)
    )
    assert len(found.columns) <= heat.MOST_COLUMNS
    assert shades(found, "income").count("m5") == 1
    first, last = found.columns[shades(found, "income").index("m5")].split(" to ")
    assert first <= "2027-01-01" <= last


def test_a_map_that_is_too_large_keeps_the_rows_that_moved_and_says_so(monkeypatch, tmp_path):
    monkeypatch.setattr(heat, "MOST_CELLS", 14)
    found = heat.psi_map(drifted(), ["pd", "income", "housing"])
    assert [name for name, _ in found.rows] == ["income", "housing"]
    assert "pd" in found.values
    assert "leaves out its last 1 row" in export(drifted(), tmp_path / "a.html").read_text(encoding="utf-8")


def test_history_shows_the_current_report_of_each_earlier_night(tmp_path):
    def night(day, series="new", alerts=1, monitor="loans", **changed):
        table = drifted().tables["alerts"].filter(feature="income")[:alerts]
        table = table.with_columns(pl.lit(text, pl.String).alias(name) for name, text in changed.items())
        report = Report({"alerts": table}, {"series": series}, monitor=monitor, as_of=date(2026, 5, day))
        store.save(report, series=series)
        return report

    with Store() as store:
        night(1, "old")
        night(1, "old", alerts=0)
        night(2)
        night(3, monitor="cards")
        night(4, state="acknowledged")
        night(5, rule="no_data", feature=None)
        report = night(6)
        night(7)
        history = load_history(store, report)
    found = heat.night_map(report, history)
    assert shades(found, "(status)") == ["calm", "high", "none", "accepted", "high", "high"]
    assert shades(found, "income") == ["calm", "high", "none", "accepted", "none", "high"]
    assert "changed on 2026-05-02" in export(report, tmp_path / "a.html", history=history).read_text("utf-8")
