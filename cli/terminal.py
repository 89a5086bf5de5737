"""Terminal output in which data stays text: results go to stdout, progress and errors to stderr."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..compute.legible import format_value, visible

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON value on stdout, and nothing else.")]

SEVERITY_STYLES = {"ok": "green", "info": "cyan", "warning": "yellow", "critical": "bold red"}

_BARS = "▁▂▃▄▅▆▇█"
_UNLIMITED_WIDTH = 100_000


def inert(text: str, style: str = "") -> Text:
    """Text with no markup, whose control codes are shown instead of obeyed."""
    return Text(visible(text), style=style)


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(text: str = "", style: str = "", *, stderr: bool = False) -> None:
    """Print text and leave wrapping to the terminal, so that a path or a query can be copied whole."""
    console(stderr=stderr).print(inert(text, style), soft_wrap=True)


def print_json(value: Any) -> None:
    """Print strict JSON: dates as text, NaN and infinity as null."""

    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: finite(member) for key, member in item.items()}
        if isinstance(item, list | tuple):
            return [finite(member) for member in item]
        if isinstance(item, date):
            return item.isoformat()
        return None if isinstance(item, float) and not math.isfinite(item) else item

    sys.stdout.write(json.dumps(finite(value), default=str, allow_nan=False) + "\n")


def print_table(rows: Sequence[Mapping[str, Any]], *, rates: Iterable[str] = ()) -> None:
    """Print row objects, with the `rates` columns as percentages. No number or name is ever cut short."""
    if not rows:
        say("No rows.", "dim")
        return
    percentages = set(rates)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    least_width = 0
    cells = []
    for name in rows[0]:
        values = [row[name] for row in rows]
        texts = [
            inert(format_value(value, rate=name in percentages), _style(name, value)) for value in values
        ]
        numeric = any(isinstance(value, int | float) for value in values)
        width = max(text.cell_len for text in [inert(name), *texts])
        prose = width > 40
        table.add_column(
            inert(name), justify="right" if numeric else "left", no_wrap=not prose, overflow="fold"
        )
        least_width += min(width, 40) + 2
        cells.append(texts)
    for line in zip(*cells, strict=True):
        table.add_row(*line)
    screen = console()
    screen.width = max(screen.width, least_width) if screen.is_terminal else _UNLIMITED_WIDTH
    screen.print(table)


def _style(column: str, value: Any) -> str:
    return SEVERITY_STYLES.get(str(value), "") if column in ("status", "severity", "alert") else ""


def sparkline(values: Sequence[float | None], *, least_top: float = 0.0) -> str:
    """Bars from zero to the largest value, or to `least_top`, so that noise looks flat. A gap is a dot."""
    top = max([least_top, *(value for value in values if value is not None)]) or 1.0
    return "".join(
        "·" if value is None else _BARS[round(max(value, 0) / top * (len(_BARS) - 1))] for value in values
    )


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """A `progress(stage, done, total)` callback: a bar in a terminal, and a line for each stage in a log."""
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    screen = console(stderr=True)
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
    )
    announced = [""]
    with Progress(
        *columns, console=screen, transient=True, redirect_stdout=False, disable=not screen.is_terminal
    ) as bar:
        task = bar.add_task("starting", total=None)

        def advance(stage: str, done: int, total: int) -> None:
            bar.update(task, description=inert(stage).plain, completed=done, total=total or 1)
            if not screen.is_terminal and stage not in announced:
                announced.append(stage)
                say(f"{stage}…", stderr=True)

        yield advance
