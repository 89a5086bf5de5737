"""The agent's recorded sessions: checkpoints as a tree of spans, the audit, and the reports they computed."""

from __future__ import annotations

import json
from datetime import date, datetime
from io import BytesIO
from secrets import token_hex
from typing import TYPE_CHECKING, Any
from zipfile import ZipFile

import sqlalchemy as sa

from ..compute.errors import InputError
from .schema import AnyText, UtcTime, metadata, now

if TYPE_CHECKING:
    from ..compute.report import Report
    from .retention import Pruned
    from .store import Store


def _of_conversation(*, primary_key: bool = True) -> sa.Column[str]:
    owner = sa.ForeignKey("conversations.conversation_id", ondelete="CASCADE")
    return sa.Column("conversation_id", sa.Text, owner, primary_key=primary_key, nullable=False)


# A state is {"messages": [...], "reports": {id in the session: {"stored": id} or {"copy": id}}}.
conversations = sa.Table(
    "conversations",
    metadata,
    sa.Column("conversation_id", sa.Text, primary_key=True),
    sa.Column("title", AnyText, nullable=False),
    sa.Column("updated_at", UtcTime, nullable=False),
    sa.Column("state", sa.JSON, nullable=False),  # without the messages of a turn that has not finished
)

spans = sa.Table(
    "spans",
    metadata,
    _of_conversation(),
    sa.Column("step", sa.Integer, primary_key=True),
    sa.Column("parent", sa.Integer),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("name", AnyText, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("started_at", UtcTime, nullable=False),
    sa.Column("seconds", sa.Double),
    sa.Column("input_tokens", sa.BigInteger),
    sa.Column("output_tokens", sa.BigInteger),
    sa.Column("sent", sa.JSON),
    sa.Column("received", sa.JSON),
    sa.Column("state", sa.JSON, nullable=False),
)

audit = sa.Table(
    "audit",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True),
    _of_conversation(primary_key=False),
    sa.Column("step", sa.Integer, nullable=False),
    sa.Column("at", UtcTime, nullable=False),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("tool", AnyText, nullable=False),
    sa.Column("arguments", sa.JSON),
    sa.Column("decision", sa.Text, nullable=False),
    sa.Index("ix_audit_conversation", "conversation_id"),
)

# Apart from the monitors' reports, so that an experiment never becomes "latest" or part of a history.
copies = sa.Table(
    "conversation_reports",
    metadata,
    _of_conversation(),
    sa.Column("copy_id", sa.Text, primary_key=True),
    sa.Column("heading", sa.JSON, nullable=False),
    sa.Column("tables", sa.LargeBinary, nullable=False),  # a zip of Parquet files
)


def list_conversations(store: Store, limit: int | None = None) -> list[dict[str, Any]]:
    query = sa.select(*conversations.c["conversation_id", "title", "updated_at"])
    return _rows(store, query.order_by(conversations.c.updated_at.desc()).limit(limit))


class Conversation:
    """One recorded session."""

    def __init__(self, store: Store, conversation_id: str, title: str) -> None:
        self.store, self.id, self.title = store, conversation_id, title

    @classmethod
    def start(cls, store: Store, title: str) -> Conversation:
        started = cls(store, token_hex(6), title)
        state: dict[str, Any] = {"messages": [], "reports": {}}
        started._insert(conversations, title=title, updated_at=now(), state=state)
        return started

    @classmethod
    def find(cls, store: Store, ref: str, *, titled: str = "") -> Conversation:
        """By id or its unique prefix. `latest` is the last one used whose title starts with `titled`."""
        query = sa.select(*conversations.c["conversation_id", "title"]).order_by(
            conversations.c.updated_at.desc()
        )
        if ref == "latest":
            found = _rows(store, query.where(conversations.c.title.startswith(titled)).limit(1))
        else:
            query = query.where(conversations.c.conversation_id.startswith(ref)).limit(2)
            found = _rows(store, query) if ref.isalnum() else []
        if len(found) > 1:
            raise InputError(f"Several sessions' ids start with {ref!r}: give more of the id.")
        if not found:
            raise InputError(f"There is no recorded session {ref!r}. `driftline trace --list` shows them.")
        return cls(store, **found[0])

    def fork(self, step: int) -> Conversation:
        state = self.state(step)
        forked = self.start(self.store, f"{self.title} (from {self.id} step {step})")
        wanted = [kept["copy"] for kept in state["reports"].values() if "copy" in kept]
        for row in self._select(copies, copies.c.copy_id.in_(wanted)):
            forked._insert(copies, **row)
        forked.commit(state)
        return forked

    def state(self, step: int | None = None) -> dict[str, Any]:
        """As the last finished turn left it, or as it was when a step ended."""
        rows = self._select(conversations) if step is None else self._select(spans, spans.c.step == step)
        if not rows:
            raise InputError(f"Session {self.id} has no step {step}.")
        state: dict[str, Any] = rows[0]["state"]
        return state

    def commit(self, state: dict[str, Any]) -> None:
        self._write(conversations.update().filter_by(conversation_id=self.id).values(state=state))

    def open_span(self, *, sent: Any, **columns: Any) -> int:
        """Record a step's start and number it. The store numbers it, as two processes may share a session."""
        last = sa.select(sa.func.coalesce(sa.func.max(spans.c.step), 0)).filter_by(conversation_id=self.id)
        values = {"step": last.scalar_subquery() + 1, "started_at": now(), "sent": _storable(sent), **columns}
        step: int = self._write(
            spans.insert().values(conversation_id=self.id, **values).returning(spans.c.step)
        )
        return step

    def close_span(self, step: int, *, received: Any, **columns: Any) -> None:
        this = spans.update().filter_by(conversation_id=self.id, step=step)
        self._write(this.values(received=_storable(received), **columns))

    def spans(self, step: int | None = None) -> list[dict[str, Any]]:
        """The steps in the order in which they began, or one of them."""
        query = sa.select(*list(spans.c)[1:-1]).filter_by(conversation_id=self.id).order_by(spans.c.step)
        return _rows(self.store, query if step is None else query.filter_by(step=step))

    def add_to_audit(self, *, arguments: Any, **columns: Any) -> None:
        self._insert(audit, arguments=_storable(arguments), **columns)

    def audit(self) -> list[dict[str, Any]]:
        query = sa.select(*list(audit.c)[2:]).filter_by(conversation_id=self.id).order_by(audit.c.number)
        return _rows(self.store, query)

    def keep_report(self, report: Report) -> str:
        packed, copy_id = BytesIO(), token_hex(6)
        with ZipFile(packed, "w") as archive:
            for name, table in report.tables.items():
                table.write_parquet(parquet := BytesIO())
                archive.writestr(name, parquet.getvalue())
        heading = _storable({name: value for name, value in vars(report).items() if name != "tables"})
        self._insert(copies, copy_id=copy_id, heading=heading, tables=packed.getvalue())
        return copy_id

    def kept_report(self, kept_as: dict[str, Any]) -> Report:
        import polars as pl

        from ..compute.report import Report

        if "stored" in kept_as:
            return self.store.load(kept_as["stored"])
        [row] = self._select(copies, copies.c.copy_id == kept_as["copy"])
        with ZipFile(BytesIO(row["tables"])) as archive:
            tables = {name: pl.read_parquet(archive.read(name)) for name in archive.namelist()}
        as_of = row["heading"]["as_of"]
        return Report(tables, **row["heading"] | {"as_of": as_of and date.fromisoformat(as_of)})

    def _select(self, table: sa.Table, *conditions: sa.ColumnElement[bool]) -> list[dict[str, Any]]:
        query = sa.select(*list(table.c)[1:]).where(table.c.conversation_id == self.id, *conditions)
        return _rows(self.store, query)

    def _insert(self, table: sa.Table, **columns: Any) -> None:
        self._write(table.insert().values(conversation_id=self.id, **columns))

    def _write(self, statement: sa.Insert | sa.Update) -> Any:
        touch = conversations.update().filter_by(conversation_id=self.id).values(updated_at=now())
        with self.store.database.writing(f"conversation {self.id}", flush=False) as connection:
            result = connection.execute(statement)
            returned = result.scalar() if result.returns_rows else None
            connection.execute(touch)
            return returned


def prune_conversations(connection: sa.Connection, cutoff: datetime, pruned: Pruned) -> None:
    """A session that stays keeps its reports, and they keep their snapshots, so that it can be resumed."""
    old = conversations.delete().where(conversations.c.updated_at < cutoff)
    pruned.others["conversations"] = connection.execute(old).rowcount
    for state in connection.scalars(sa.select(conversations.c.state)):
        pruned.keep_report_ids.update(
            kept["stored"] for kept in state["reports"].values() if "stored" in kept
        )


def _rows(store: Store, query: sa.Select[Any]) -> list[dict[str, Any]]:
    with store.database.reading() as connection:
        return [dict(row) for row in connection.execute(query).mappings()]


def _storable(value: Any) -> Any:
    """Strict JSON, so that a call is recorded even when its arguments are what is wrong with it."""
    return json.loads(json.dumps(value, default=str, skipkeys=True), parse_constant=str)
