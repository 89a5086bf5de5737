"""The agent's conversations, with their spans, audit and computed reports."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _of_conversation(*, primary_key: bool = True) -> sa.Column[str]:
    owner = sa.ForeignKey("conversations.conversation_id", ondelete="CASCADE")
    return sa.Column("conversation_id", sa.Text, owner, primary_key=primary_key, nullable=False)


def upgrade() -> None:
    op.create_table(
        "conversations",
        sa.Column("conversation_id", sa.Text, primary_key=True),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("updated_at", sa.DateTime, nullable=False),
        sa.Column("state", sa.JSON, nullable=False),
    )
    op.create_table(
        "spans",
        _of_conversation(),
        sa.Column("step", sa.Integer, primary_key=True),
        sa.Column("parent", sa.Integer),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("started_at", sa.DateTime, nullable=False),
        sa.Column("seconds", sa.Double),
        sa.Column("input_tokens", sa.BigInteger),
        sa.Column("output_tokens", sa.BigInteger),
        sa.Column("sent", sa.JSON),
        sa.Column("received", sa.JSON),
        sa.Column("state", sa.JSON, nullable=False),
    )
    op.create_table(
        "audit",
        sa.Column("number", sa.Integer, primary_key=True),
        _of_conversation(primary_key=False),
        sa.Column("step", sa.Integer, nullable=False),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("tool", sa.Text, nullable=False),
        sa.Column("arguments", sa.JSON),
        sa.Column("decision", sa.Text, nullable=False),
    )
    op.create_index("ix_audit_conversation", "audit", ["conversation_id"])
    op.create_table(
        "conversation_reports",
        _of_conversation(),
        sa.Column("copy_id", sa.Text, primary_key=True),
        sa.Column("heading", sa.JSON, nullable=False),
        sa.Column("tables", sa.LargeBinary, nullable=False),
    )
