"""Alembic's entry point. `Database` passes in a connection that already holds the write lock."""

from alembic import context

from driftgate.store.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
