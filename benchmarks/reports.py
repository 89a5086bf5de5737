"""How long the HTML report takes to write and to open, by features and days.

Run: python benchmarks/reports.py    (needs Chromium on PATH and the playwright package)
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from driftline.compute import monitor
from driftline.reporting import export

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.browser import chromium

SIZES = [(100, 60), (500, 60), (2000, 60), (100, 700)]
ROWS_A_DAY = 40
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
SEARCH = "search.value = 'x1'; search.dispatchEvent(new Event('input'))"
SORT = "document.querySelector('.sortable button').click()"


def sample(features, days, seed, drifted=0):
    """Every feature misses some values, which makes both heat maps as large as they get."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(days * ROWS_A_DAY, features))
    values[len(values) // 2 :, :drifted] += 1
    values[random.random(values.shape) < 0.05] = np.nan
    return pl.DataFrame(values, [f"x{at}" for at in range(features)]).with_columns(
        day=np.datetime64("2025-01-01") + np.arange(days).repeat(ROWS_A_DAY),
        bad=random.random(len(values)) < 0.1,
    )


def fastest(action):
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
    return f"{min(seconds):.2f} s"


def measure(browser, file, features, days):
    samples = sample(features, days, 1, drifted=features // 20), sample(features, 60, 2)
    report = monitor(*samples, time="day", target="bad", grain="week")
    page = browser.new_page()
    found = [
        fastest(lambda: export(report, file)),
        f"{file.stat().st_size / 1e6:.1f} MB",
        fastest(lambda: (page.goto(file.as_uri()), page.evaluate(PAINTED))),
        *(fastest(lambda script=script: page.evaluate(f"{script}; {PAINTED}")) for script in (SORT, SEARCH)),
    ]
    page.close()
    return found


if __name__ == "__main__":
    print("| Features | Days | Write | Size | Open | Sort | Search |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for features, days in SIZES:
            found = measure(browser, Path(folder, "report.html"), features, days)
            print(f"| {features:,} | {days} | {' | '.join(found)} |", flush=True)
