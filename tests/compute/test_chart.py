import re
from xml.etree import ElementTree

import polars as pl
import pytest
from support.exported import ACTIVE_TEXTS, SHOWN_TEXTS, drifted, full_of_markup

from driftline.compute import InputError, monitor

SVG = "{http://www.w3.org/2000/svg}"


def texts(chart):
    return [text.text for text in ElementTree.fromstring(chart._repr_svg_()).iter(f"{SVG}text")]


def loans(**counts):
    """Rows and bads by category."""
    rows = [(name, at < bads) for name, (size, bads) in counts.items() for at in range(size)]
    return pl.DataFrame(rows, ["x", "bad"], orient="row")


def test_a_plot_gives_each_bin_its_shares_and_bad_rates():
    chart = monitor(loans(a=(50, 10), b=(150, 60)), loans(a=(60, 6), b=(40, 12)), target="bad").plot("x")
    figures = [text for text in texts(chart) if text.endswith("%")]
    assert texts(chart)[:2] == ["a", "b"]
    assert figures == ["60.0%", "40.0%", "25.0%", "75.0%", "10.0%", "30.0%", "20.0%", "40.0%"]
    bars = [path.get("d") for path in ElementTree.fromstring(chart.svg).findall(f"{SVG}path")[1:]]
    lengths = [float(length) for bar in bars for length in re.findall(r"h([\d.]+)", bar)[1:]]
    assert [0.75 * each / max(lengths) for each in lengths] == pytest.approx(
        [0.6, 0.4, 0.25, 0.75], abs=0.002
    )


def test_a_bin_is_drawn_if_either_sample_has_rows_in_it():
    report = monitor(pl.DataFrame({"x": [7] * 50}), pl.DataFrame({"x": [5] * 50}), features=["x"])
    assert texts(report.plot("x"))[:3] == ["5", "(5, inf)", "Share of rows"]
    assert "Bad rate" not in texts(report.plot("x"))


def test_a_segment_is_drawn_against_the_benchmark_that_it_was_compared_with():
    def shops(**sizes):
        return pl.concat(
            loans(a=(a, 0), b=(b, 0)).with_columns(shop=pl.lit(s)) for s, (a, b) in sizes.items()
        )

    then = shops(web=(900, 100), branch=(300, 700))
    report = monitor(shops(web=(50, 50), app=(20, 80)), then, features=["x"], segments=["shop"])
    assert texts(report.plot("x", segment="shop=web"))[-4:] == ["90.0%", "10.0%", "50.0%", "50.0%"]
    assert texts(report.plot("x", segment="shop=app"))[-4:] == ["60.0%", "40.0%", "20.0%", "80.0%"]


def test_a_sensitive_feature_shows_no_category():
    data = loans(secret=(50, 5), private=(50, 5))
    assert not re.search("secret|private", monitor(data, data, sensitive=["x"])._repr_html_())


@pytest.mark.parametrize(
    ("feature", "where", "message"),
    [
        ("incme", {}, "Did you mean 'income'"),
        ("income", {"period": "2020"}, "no period '2020'"),
        ("income", {"period": "2026-W12", "segment": "channel=web"}, "crossed"),
    ],
)
def test_what_cannot_be_plotted_is_named(feature, where, message):
    with pytest.raises(InputError, match=message):
        drifted().plot(feature, **where)


def test_a_notebook_shows_the_verdict_the_findings_and_the_worst_feature():
    report = drifted()
    shown = ElementTree.fromstring(report._repr_html_().replace("<br>", ""))
    assert shown.find("h3").text == "Drift report: 2 critical alerts"
    assert all(text in "".join(shown.itertext()) for text in report.tables["findings"]["text"])
    assert shown.find(f"{SVG}svg") is not None


def test_data_stays_text_in_a_notebook():
    report = full_of_markup()
    shown = ElementTree.fromstring(report._repr_html_().replace("<br>", ""))
    assert {cell.text for cell in shown.iter("td")} >= set(SHOWN_TEXTS)
    assert not {"script", "img", "r"} & {element.tag.removeprefix(SVG) for element in shown.iter()}
    assert "<r>&</r>" in texts(report.plot(ACTIVE_TEXTS[0]))
