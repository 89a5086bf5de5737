"""Alembic runs this file by its path, inside the transaction that `Database` has opened and locked."""

from alembic import context

from driftline.storage.database import VERSION_TABLE

context.configure(
    connection=context.config.attributes["connection"], version_table=VERSION_TABLE, transactional_ddl=True
)
context.run_migrations()
