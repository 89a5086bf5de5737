"""The command reference: `python -m driftline.cli.reference > docs/commands.md`."""

import inspect
import sys
from typing import Any

from typer.main import get_command

from .app import app

_INTRODUCTION = """\
# Commands

<!-- Written by: python -m driftline.cli.reference > docs/commands.md -->

Results go to stdout; progress and errors go to stderr. With `--json`, stdout holds one JSON value and nothing
else, with dates as ISO text and no NaN. Set `DRIFTLINE_DEBUG=1` to get the traceback of a failure.

| Exit status | Meaning |
|---|---|
| 0 | The command finished, with or without alerts. A fault in the current data is an alert, not a failure. |
| 1 | It failed: for example, the store or the cluster could not be reached. |
| 2 | Bad input, settings or budget. One message names the cause, and no report is stored. |
| 3 | The report's status reached `--fail-on`. |
"""


def reference() -> str:
    return "\n".join([_INTRODUCTION, *_sections("driftline", get_command(app))])


def _sections(path: str, command: Any) -> list[str]:
    if hasattr(command, "commands"):
        return [text for name, each in command.commands.items() for text in _sections(f"{path} {name}", each)]
    context = command.context_class(command, info_name=path)
    usage = " ".join([path, *command.collect_usage_pieces(context)])
    records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    rows = ["| `{}` | {} |".format(*(cell.replace("|", "\\|") for cell in record)) for record in records]
    table = ["", "| Argument or option | Meaning |", "|---|---|", *rows] if rows else []
    return [
        "\n".join([f"## {path}", "", inspect.cleandoc(command.help), "", "```", usage, "```", *table, ""])
    ]


if __name__ == "__main__":
    sys.stdout.write(reference())
