"""Removing what is old, and finding what the rest still refers to."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

import sqlalchemy as sa

from .conversations import prune_conversations
from .schema import NEWEST_FIRST, REPORT_TABLES, outbox, reports


@dataclass
class Pruned:
    """What goes from the store, and what must stay because something kept refers to it."""

    reports: list[str] = field(default_factory=list)
    others: dict[str, int] = field(default_factory=dict)  # counts by kind, such as "conversations"
    keep_report_ids: set[str] = field(default_factory=set)
    keep_snapshot_ids: set[str] = field(default_factory=set)
    keep_cache_entries: set[str] = field(default_factory=set)


def _prune_messages(connection: sa.Connection, cutoff: datetime, pruned: Pruned) -> None:
    waiting = sa.select(outbox.c.report_id).where(outbox.c.delivered_at.is_(None))
    pruned.keep_report_ids.update(filter(None, connection.scalars(waiting)))
    pruned.others["delivered messages"] = connection.execute(
        outbox.delete().where(outbox.c.delivered_at < cutoff)
    ).rowcount


# Each removes its own old rows and notes in `Pruned` what its remaining rows refer to.
_BEFORE_REPORTS: list[Callable[[sa.Connection, datetime, Pruned], None]] = [
    _prune_messages,
    prune_conversations,
]


def prune(connection: sa.Connection, cutoff: datetime, *, delete: bool) -> Pruned:
    pruned = Pruned()
    with connection.begin_nested() as trial:
        for step in _BEFORE_REPORTS:
            step(connection, cutoff, pruned)
        if not delete:
            trial.rollback()
    _sort_reports(connection, cutoff, pruned)
    if delete and pruned.reports:
        doomed = [{"doomed": report_id} for report_id in pruned.reports]
        for table in (*REPORT_TABLES.values(), reports):
            connection.execute(table.delete().where(table.c.report_id == sa.bindparam("doomed")), doomed)
    return pruned


def _sort_reports(connection: sa.Connection, cutoff: datetime, pruned: Pruned) -> None:
    """Keep the young, the referred to, and each monitor's newest, which its next run compares with."""
    seen: set[str | None] = {None}
    for row in connection.execute(reports.select().order_by(*NEWEST_FIRST)):
        if row.created_at < cutoff and row.monitor in seen and row.report_id not in pruned.keep_report_ids:
            pruned.reports.append(row.report_id)
            continue
        seen.add(row.monitor)
        pruned.keep_report_ids.add(row.report_id)
        snapshots = [snapshot["id"] for snapshot in row.metadata.get("snapshots", {}).values() if snapshot]
        pruned.keep_snapshot_ids.update(filter(None, [row.dataset_id, row.benchmark_id, *snapshots]))
        pruned.keep_cache_entries.update(row.metadata.get("cache_entries", ()))
