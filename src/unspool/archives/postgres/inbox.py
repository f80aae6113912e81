"""The inbox as a table of the team's database."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from unspool.archives.inbox import Execute, Inbox
from unspool.archives.postgres.backend import PostgresBackend


class PostgresInbox(Inbox):
    def __init__(self, backend: PostgresBackend) -> None:
        self._database = backend._database

    @contextmanager
    def _transaction(self, *, alone: bool = False) -> Iterator[tuple[Execute, float]]:
        with self._database.session() as session:
            if alone:
                session.lock_until_commit("inbox")
            now = session.value("SELECT date_part('epoch', clock_timestamp())")
            yield (lambda statement, values: session.rows(statement, **values)), now
