"""Commands that look after the store: accepting known alerts, and retention."""

import getpass
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated

import typer

from .options import date_option
from .terminal import say


def ack(
    monitor: Annotated[str, typer.Argument(help="The monitor's name or file.")],
    feature: Annotated[
        str, typer.Argument(help="The feature or, for an alert on the whole table, its rule.")
    ],
    reason: Annotated[str, typer.Option(help="Why the alert is accepted.")],
    until: Annotated[date, date_option("--until", "The last run date on which it is accepted.")],
    rule: Annotated[str | None, typer.Option(help="Only the feature's alert of this rule.")] = None,
    who: Annotated[str | None, typer.Option(help="Who accepts it. By default your user name.")] = None,
) -> None:
    """Accept a known alert until a date.

    From the next run it stays visible but leaves the status. It reopens if it worsens.
    """
    from ..storage.store import Store

    if monitor.endswith(".toml") and Path(monitor).is_file():
        from ..flows.monitor_file import load_monitor

        monitor = load_monitor(monitor).name
    with Store() as store:
        who = who or getpass.getuser()
        accepted = store.acknowledge(monitor, feature, who=who, reason=reason, until=until, rule=rule)
    for each in accepted:
        subject = each.feature or "the whole table"
        say(f"Acknowledged {each.rule} ({each.severity}) on {subject}, from the next run until {until}.")


def prune(
    older_than: Annotated[
        int,
        typer.Option(min=0, max=36_500, metavar="DAYS", help="Remove what was stored longer ago than this."),
    ] = 400,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Remove it, instead of only listing it.")] = False,
) -> None:
    """Remove old reports, and the files that nothing needs.

    It also removes old conversations. Without --yes it only says what it would remove.
    """
    from ..flows import retention

    counts, busy = retention.prune(timedelta(older_than), delete=yes)
    if found := ", ".join(f"{kind}: {count:,}" for kind, count in counts.items()):
        say(f"Removed {found}." if yes else f"Would remove {found}. Add --yes to remove them.")
    elif not busy:
        say("Nothing to remove.")
    if busy:
        say("A run is using the snapshots, so they stay until the next prune.")
