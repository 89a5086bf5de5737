"""A month of nightly reports on the demo's loan book, for the built-in question set."""

from datetime import date, timedelta
from pathlib import Path

from ..compute.job import run_job
from ..compute.sample import as_sample
from ..storage.store import Store
from .demo import loan_book, write_demo
from .monitor_file import load_monitor

_ROWS_PER_DAY = 150


def store_demo_nights(store: Store, folder: Path, last_night: date, nights: int = 30) -> None:
    """Compute each night from the book in memory, without snapshots or a cluster."""
    monitor = load_monitor(write_demo(folder, last_night, rows_per_day=1))  # only its settings are used
    book = loan_book(last_night, rows_per_day=_ROWS_PER_DAY)
    day = book["apply_date"]
    benchmark = as_sample(book.filter(day <= monitor.benchmark.end))
    previous = None
    for back in reversed(range(nights)):
        job = monitor.job(last_night - timedelta(back))
        drift, outcomes = job.window, job.outcome_window or job.window
        wanted = day.is_between(drift.start, drift.end) | day.is_between(outcomes.start, outcomes.end)
        report = run_job(as_sample(book.filter(wanted)), benchmark, job, previous=previous)
        report.monitor, previous = monitor.name, report.tables["alerts"]
        store.save(report, series=monitor.series)
