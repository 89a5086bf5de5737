"""Arguments and options that several commands share."""

from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Annotated, Any

import typer

MonitorFile = Annotated[Path, typer.Argument(metavar="MONITOR.toml", help="The monitor file.")]
ReportReference = Annotated[
    str, typer.Argument(metavar="REPORT", help="An id, a unique prefix of one, a monitor's name, or latest.")
]
NoPrefect = Annotated[bool, typer.Option("--no-prefect", help="Run the same stages, untracked by Prefect.")]


def date_option(name: str, meaning: str) -> Any:
    return typer.Option(name, parser=_day, metavar="DATE", help=meaning)


def _day(text: str) -> date:
    with suppress(ValueError):
        if (day := date.fromisoformat(text)).year > 1000:  # windows reach back from it
            return day
    raise typer.BadParameter(f"{text!r} is not a date such as 2026-08-31")
