"""Alembic runs this, on the connection that holds the lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="unspool_version")
context.run_migrations()
