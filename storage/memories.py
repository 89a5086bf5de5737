"""Facts, saved queries, skills and preferences, with who proposed and who accepted each."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

import sqlalchemy as sa

from ..compute.errors import InputError
from .schema import AnyText, UtcTime, metadata, now

if TYPE_CHECKING:
    from .store import Store

memories = sa.Table(
    "memories",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("text", AnyText, nullable=False),
    sa.Column("name", AnyText),
    sa.Column("sql", AnyText),
    sa.Column("monitor", AnyText),
    sa.Column("author", AnyText, nullable=False),
    sa.Column("created_at", UtcTime, nullable=False),
    sa.Column("decided_by", AnyText),
    sa.Column("decided_at", UtcTime),
)


@dataclass(frozen=True)
class Memory:
    id: int
    kind: str  # fact, query, skill or preference
    status: str  # pending, accepted, certified or rejected
    text: str  # of a query: its question
    name: str | None
    sql: str | None
    monitor: str | None  # None holds for every monitor
    author: str
    created_at: datetime
    decided_by: str | None
    decided_at: datetime | None


def add_pending(store: "Store", author: str, **content: str | None) -> Memory:
    """A new pending entry, or the one that has this content already, whatever was decided about it."""
    with store.database.writing("memories") as connection:
        row = connection.execute(memories.select().filter_by(**content)).first()
        new = memories.insert().values(author=author, status="pending", created_at=now(), **content)
        return Memory(**(row or connection.execute(new.returning(memories)).one())._mapping)


def set_status(store: "Store", memory_id: int, status: str, who: str) -> Memory:
    change = memories.update().filter_by(id=memory_id).values(status=status, decided_by=who, decided_at=now())
    with store.database.writing("memories") as connection:
        return Memory(**connection.execute(change.returning(memories)).one()._mapping)


def list_memories(store: "Store", *statuses: str) -> list[Memory]:
    """Oldest first: all of them, or those with one of the statuses."""
    query = memories.select().where(memories.c.status.in_(statuses) if statuses else sa.true())
    with store.database.reading() as connection:
        return [Memory(*row) for row in connection.execute(query.order_by(memories.c.id))]


def accepted(store: "Store", monitors: Iterable[str | None]) -> list[Memory]:
    """What holds for some monitors, newest first."""
    names = {None, *monitors}
    return [each for each in reversed(list_memories(store, "accepted", "certified")) if each.monitor in names]


def get_memory(store: "Store", memory_id: int) -> Memory:
    for memory in list_memories(store):
        if memory.id == memory_id:
            return memory
    raise InputError(f"There is no memory {memory_id}. `driftline memory list` shows them.")
