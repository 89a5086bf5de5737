"""The page in Chromium, offline."""

import os
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import pytest
from support.browser import EXECUTABLE, chromium
from support.exported import SHOWN_TEXTS, drifted, full_of_markup
from support.made_report import made_report
from support.monitors import driftline

from driftline.compute.report import table_from_rows
from driftline.reporting import export

FEATURES = "#feature-rows tr:visible td:first-child a"
IN_VIEW = "e => { const { top, height } = e.getBoundingClientRect(); return height && top >= 0 && top < 860 }"


@pytest.fixture(scope="module")
def browser():
    if not EXECUTABLE:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on PATH")
    with chromium() as started:
        # A window for each set of options, opened once, since a new one costs more than a page.
        size = {"width": 1360, "height": 860}
        yield cache(partial(started.new_context, offline=True, viewport=size))


@contextmanager
def opened(browser, file, **options):
    """A page that must ask for nothing but itself, and log nothing."""
    page, events = browser(**options).new_page(), []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.goto(Path(file).as_uri())
    yield page
    assert events == [Path(file).as_uri()]


def shown(page, selector):
    return page.locator(selector).all_inner_texts()


def test_the_demo_can_be_sorted_searched_and_followed_to_its_evidence(browser):
    file = driftline("demo", "--as-of", "2026-09-01", "--no-prefect", "--json").json["html"]
    summary = driftline("show", "demo", "--table", "summary", "--json").json
    by_psi = [row["feature"] for row in sorted(summary, key=lambda row: -row["psi"])]
    with opened(browser, file) as page:
        for part in (".headline", "#findings article", "#onsets tbody tr"):
            assert page.locator(part).first.evaluate(IN_VIEW)
        assert "critical" in page.inner_text(".headline")
        assert "cannot see a changed relationship" in page.inner_text("#outcomes")

        for expected in (by_psi, by_psi[::-1]):
            page.click(".sortable button:text-is('PSI')")
            assert shown(page, FEATURES) == expected
        page.click(".sortable button:text-is('Feature')")
        assert shown(page, FEATURES) == sorted(by_psi)

        page.fill("#search", "BUREAU_")
        bureau = ["bureau_accounts", "bureau_enquiries", "bureau_score"]
        assert shown(page, FEATURES) == sorted(shown(page, "#psi-rows tr:visible a")) == bureau
        assert page.locator("#bin-cards article:visible").count() == 3

        page.click("#findings article:has-text('monthly_income') .evidence a")
        assert page.locator(":target").evaluate(IN_VIEW)
        assert "monthly_income" in page.inner_text(":target") and "2026-08-28" in page.inner_text(":target")
        page.click(":target a")  # its bins, although the search hides them
        assert page.locator(":target svg").first.evaluate(IN_VIEW)

        broken = "links => links.filter(link => !document.querySelector(link.hash)).length"
        assert page.locator("a").evaluate_all(broken) == 0
        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_long_lists_start_short_but_hide_nothing_from_a_search_a_link_or_a_printer(browser, tmp_path):
    report = made_report(features=[f"x{at}" for at in range(70)], drifted=30)
    with opened(browser, export(report, tmp_path / "report.html")) as page:
        assert len(shown(page, FEATURES)) == 50
        last = page.locator("#feature-rows tr").last.get_attribute("data-name")
        page.fill("#search", last)
        assert last in shown(page, FEATURES)
        page.fill("#search", "")
        page.locator("#findings .evidence a").last.click()
        assert page.locator("#alerts-30").evaluate(IN_VIEW)
        page.emulate_media(media="print")
        assert len(shown(page, FEATURES)) == 70
        page.emulate_media(media="screen")
        page.click("#features .pager button")
        assert len(shown(page, FEATURES)) == 70
    with opened(browser, tmp_path / "report.html", java_script_enabled=False) as page:
        assert len(shown(page, FEATURES)) == 70


def test_a_models_finding_is_marked_and_leads_to_the_cell_that_it_cites(browser, tmp_path):
    report = drifted()
    finding = {
        "title": "t",
        "severity": "info",
        "text": "t",
        "evidence": "trend[3].psi, trend[9999]",
        "author": "m1",
    }
    report.tables["findings"] = table_from_rows("findings", [finding])
    report.metadata["narration"] = {"reason": "The reply was cut off."}
    with opened(browser, export(report, tmp_path / "report.html")) as page:
        assert "Model-written (m1)" in page.inner_text("#findings")
        assert "The reply was cut off." in page.inner_text("#findings")
        page.locator(".evidence a").click()
        assert page.inner_text(":target .cited dd") == f"{report.tables['trend']['psi'][3]:.3f}"


def test_data_stays_text_even_without_the_policy_and_the_policy_stops_other_scripts(browser, tmp_path):
    file = export(full_of_markup(), tmp_path / "report.html")
    with opened(browser, file, bypass_csp=True) as page:
        assert set(shown(page, FEATURES)) >= set(SHOWN_TEXTS)
        assert (page.locator("script").count(), page.locator("img, r").count()) == (1, 0)
        assert page.evaluate("window.ran") is None
    file.write_text(file.read_text("utf-8") + "<script>window.ran = 1</script>", "utf-8")
    with browser().new_page() as page:
        page.goto(file.as_uri())
        assert page.evaluate("window.ran") is None
