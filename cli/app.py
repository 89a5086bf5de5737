"""The `driftline` command: its subcommands, and how a failure becomes an exit status."""

import typer

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


def main() -> None:
    app()
