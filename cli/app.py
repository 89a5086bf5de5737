"""The `driftline` command: its subcommands, and how a failure becomes an exit status."""

import atexit
import gc
import io
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from ..compute.errors import InputError
from . import ask, chat, reports, runs, upkeep
from .terminal import say

COMMANDS: list[Callable[..., None]] = [
    runs.demo,
    runs.init,
    runs.run,
    runs.serve,
    runs.backfill,
    reports.reports,
    reports.show,
    reports.export,
    ask.ask,
    chat.chat,
    chat.trace,
    upkeep.ack,
    upkeep.prune,
    ask.eval,
]

app = typer.Typer(
    name="driftline",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in COMMANDS:
    app.command()(command)
app.add_typer(ask.memory, name="memory")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"driftline {version('driftline')}")
        raise typer.Exit


@app.callback()
def _driftline(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """The drift monitor that a credit-risk team can leave running. Start with `driftline demo`."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Exit with 2 for bad input and 1 for any other failure, after one message that holds no secret."""
    if arguments is None:
        # Imports make a million lasting objects. Searching them for cycles, then and again at exit,
        # is a quarter of a small run.
        gc.set_threshold(200_000, 20, 20)
        atexit.register(gc.freeze)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # a legacy code page has no sparklines
    try:
        app(arguments, prog_name="driftline")
    except Exception as error:
        from ..storage.environment import scrub

        if os.environ.get("DRIFTLINE_DEBUG"):
            say(scrub(traceback.format_exc()), stderr=True)
        say(f"Error: {scrub(str(error) or type(error).__name__)}", "red", stderr=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
