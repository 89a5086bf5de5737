"""Commands that make reports."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ..compute.errors import InputError
from .options import MonitorFile, NoPrefect, date_option
from .reports import print_report
from .terminal import SEVERITY_STYLES, JsonFlag, print_json, progress, say

if TYPE_CHECKING:
    from ..flows.monitor_file import Monitor

AsOf = Annotated[
    date | None, date_option("--as-of", "The run's date. By default today, in the monitor's zone.")
]


def _column(meaning: str) -> Any:
    return typer.Option(metavar="COLUMN", help=meaning)


def demo(as_of: AsOf = None, no_prefect: NoPrefect = False, json: JsonFlag = False) -> None:
    """Make a loan book with planted faults, and monitor it."""
    from ..flows.demo import write_demo
    from ..flows.monitor_file import load_monitor
    from ..storage.environment import Settings

    as_of = as_of or datetime.now(UTC).date()
    file = write_demo(Settings().prepare_home() / "demo", as_of)
    say(f"Made a loan book with five planted faults. Its monitor is {file}", stderr=True)
    _run_once(load_monitor(file), as_of, no_prefect, json)


def init(
    file: Annotated[Path, typer.Argument(help="A data file like those to be monitored.")],
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="Where to write it. By default FILE's name with .toml.")
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of a text file that is not UTF-8, such as cp1252.")
    ] = None,
    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="A workbook's sheet, by name or by number from 1.")
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(metavar="MARK", help='"." or ",", where the file does not show which.')
    ] = None,
) -> None:
    """Draft a commented monitor file from a data file."""
    from ..flows.draft import draft_monitor

    out = out or Path(f"{_stem(str(file))}.toml")
    text = draft_monitor(file, out, encoding=encoding, sheet=sheet, decimal=decimal)
    try:
        with out.open("x", encoding="utf-8") as written:
            written.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Name another file with --out.") from None
    say(f"Wrote {out}. Check its guesses, then: driftline run {out}")


def run(
    monitor: Annotated[Path | None, typer.Argument(metavar="MONITOR.toml", help="The monitor file.")] = None,
    current: Annotated[
        str | None, typer.Option(metavar="FILE", help="With no monitor file: the data to check.")
    ] = None,
    benchmark: Annotated[
        str | None, typer.Option(metavar="FILE", help="The data to compare it with.")
    ] = None,
    time: Annotated[str | None, _column("The date of each row.")] = None,
    target: Annotated[str | None, _column("The outcome: 1 or true is bad.")] = None,
    bad_value: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="The bad outcome, if not 1. May be repeated.")
    ] = None,
    score: Annotated[str | None, _column("The model's score.")] = None,
    segment: Annotated[list[str] | None, _column("A column to split by. May be repeated.")] = None,
    as_of: AsOf = None,
    fail_on: Annotated[
        Literal["warning", "critical"] | None,
        typer.Option(help="Exit with 3 if the status is this or worse."),
    ] = None,
    no_prefect: NoPrefect = False,
    json: JsonFlag = False,
) -> None:
    """Run a monitor once, or compare two files."""
    from ..flows.launch import load_for_run
    from ..flows.monitor_file import load_monitor

    columns = {"time": time, "target": target, "bad_value": bad_value, "score": score, "segments": segment}
    if monitor and any([current, benchmark, *columns.values()]):
        raise InputError(
            "Give a monitor file, or --current and --benchmark with their columns, but not both."
        )
    if monitor and monitor.suffix.lower() in (".csv", ".gz", ".parquet", ".xlsx"):
        raise InputError(f"{monitor} is data, not a monitor file. Draft one with: driftline init {monitor}")
    if monitor:
        settings = load_for_run(monitor, as_of)
    elif current and benchmark:
        sources = {"current": _source(current), "benchmark": _source(benchmark)}
        columns = {role: name for role, name in columns.items() if name}
        # The prefix keeps a quick look at loans.csv from superseding a report of the monitor "loans".
        settings = load_monitor({"name": f"adhoc-{_stem(current)}", **sources, "columns": columns})
    else:
        raise InputError("Give a monitor file, or both --current and --benchmark.")
    status = _run_once(settings, as_of or settings.run_date(), no_prefect, json)
    if fail_on and status in (fail_on, "critical"):
        raise typer.Exit(3)


def serve(
    monitors: Annotated[list[Path], typer.Argument(metavar="MONITOR.toml", help="The monitor files.")],
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The loopback port of the Prefect server that it starts.")
    ] = 4200,
) -> None:
    """Run monitors on their schedules until stopped.

    It starts a Prefect server, unless PREFECT_API_URL names one.
    """
    from ..flows import schedules

    schedules.serve(monitors, port=port, tell=lambda text: say(text, stderr=True))


def backfill(
    monitor: MonitorFile,
    first: Annotated[date, date_option("--from", "The first run date.")],
    last: Annotated[date, date_option("--to", "The last run date, included.")],
    no_prefect: NoPrefect = False,
    json: JsonFlag = False,
) -> None:
    """Make one report for each past date.

    It notifies nobody, and when repeated it resumes where it stopped.
    """
    from ..flows.launch import run_dates
    from ..flows.monitor_file import load_monitor

    settings = load_monitor(monitor)
    if not first <= last <= settings.run_date():
        raise InputError("--from must not be after --to, nor --to after today.")
    dates = [first + timedelta(days) for days in range((last - first).days + 1)]
    outcomes = []
    for done in run_dates(settings, dates, tracked=not no_prefect, announce=False):
        outcomes.append(done.outcome())
        line = f"{done.as_of}  {done.report_id}  {done.report.status}{'  (already stored)' * done.repeated}"
        say(line, SEVERITY_STYLES[done.report.status], stderr=json)
    if json:
        print_json(outcomes)


def _run_once(monitor: Monitor, as_of: date, no_prefect: bool, json: bool) -> str:
    from ..flows.launch import run_dates

    with progress() as advance:
        [done] = run_dates(monitor, [as_of], tracked=not no_prefect, progress=advance)
    if done.repeated:
        say("The data and settings are as they were, so this is the stored report.", stderr=True)
    for problem in done.undelivered:
        say(problem, "yellow", stderr=True)
    if json:
        print_json(done.outcome())
    else:
        print_report(done.report)
        say(f"\nThe full report: {done.outcome()['html']}")
    return done.report.status


def _source(location: str) -> dict[str, str]:
    return {"source": location if "://" in location else str(Path(location).expanduser().absolute())}


def _stem(location: str) -> str:
    """The last plain name in a path or glob, without its endings."""
    names = [name.lstrip(".").partition(".")[0] for name in Path(location).absolute().parts[1:]]
    plain = [name for name in names if name and name.isprintable() and not re.search(r"[*?]", name)]
    return plain[-1][:80] if plain else "data"
