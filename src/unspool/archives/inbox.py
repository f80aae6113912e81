"""Where the pieces of a trace wait for the rest. All copies of the server share it.

A trace that has been quiet is *closed*: its pieces become a batch, which no later piece joins. A batch is lent to one
copy at a time, and stays until that copy removes it, so whoever takes over after a crash finds the very same pieces.
"""

from __future__ import annotations

import secrets
import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from importlib import import_module
from typing import Any, NamedTuple

from unspool.archives.backend import Backend
from unspool.archives.folder import FolderBackend
from unspool.store.archive import UnavailableError
from unspool.store.folder import Store

PATIENCE = 10  # a trace whose root has not come is probably at work, so it may be quiet for this many times as long
MAX_TRACE = 128 << 20  # a larger one is closed at once, since it is put together in memory

_AT_ONCE = 20

Execute = Callable[[str, dict[str, Any]], Sequence[Any]]  # a statement with :named values, to its rows


class Piece(NamedTuple):
    """`size` is that of its spans when unpacked."""

    trace: str
    has_root: bool
    size: int
    data: bytes


class Batch(NamedTuple):
    project: str
    trace: str
    closing: str


_OF_BATCH = "project = :project AND trace = :trace AND closing = :closing"
_ADD = """
    INSERT INTO inbox (project, trace, closing, has_root, size, arrived, lent_until, data)
    VALUES (:project, :trace, '', :has_root, :size, :now, 0, :data)"""
_CLOSE = f"""
    UPDATE inbox SET closing = :closing WHERE closing = '' AND (project, trace) IN (
        SELECT project, trace FROM inbox WHERE closing = '' GROUP BY project, trace
        HAVING max(arrived) <= :long_ago OR (max(has_root) = 1 AND max(arrived) <= :ago) OR sum(size) > {MAX_TRACE})"""
_NEVER_LENT = "SELECT 1 FROM inbox WHERE closing > '' AND lent_until = 0 LIMIT 1"
_FREE = f"""
    SELECT project, trace, closing FROM inbox WHERE closing > '' AND lent_until <= :now
    GROUP BY project, trace, closing ORDER BY min(lent_until), min(arrived) LIMIT {_AT_ONCE}"""


class Inbox(ABC):
    """The statements are the same for every database. Where it cannot be reached, a call raises UnavailableError."""

    def add(self, project: str, pieces: Sequence[Piece]) -> None:
        """All or none, and durably."""
        with self._transaction() as (execute, now):
            for piece in pieces:
                execute(_ADD, piece._asdict() | {"project": project, "has_root": int(piece.has_root), "now": now})

    def waiting(self, project: str) -> int:
        """The size of all the project's spans, unpacked."""
        with self._transaction() as (execute, _):
            return int(execute("SELECT sum(size) FROM inbox WHERE project = :project", {"project": project})[0][0] or 0)

    def borrow(self, quiet: float, lease: float) -> list[Batch]:
        """Some batches that nobody else is given for `lease` seconds. New ones go before those that failed."""
        with self._transaction(alone=True) as (execute, now):
            if not execute(_NEVER_LENT, {}):  # closing looks at every open trace, so a backlog goes first
                times = {"ago": now - quiet, "long_ago": now - PATIENCE * quiet}
                execute(_CLOSE, times | {"closing": secrets.token_hex(8)})
            batches = [Batch(*row) for row in execute(_FREE, {"now": now})]
            for batch in batches:
                execute(f"UPDATE inbox SET lent_until = :end WHERE {_OF_BATCH}", batch._asdict() | {"end": now + lease})
        return batches

    def read(self, batch: Batch) -> list[bytes]:
        """In the order of their arrival. There are none if another copy has removed it."""
        with self._transaction() as (execute, _):
            rows = execute(f"SELECT data FROM inbox WHERE {_OF_BATCH} ORDER BY id", batch._asdict())
        return [bytes(data) for (data,) in rows]

    def remove(self, *batches: Batch) -> None:
        with self._transaction() as (execute, _):
            for batch in batches:
                execute(f"DELETE FROM inbox WHERE {_OF_BATCH}", batch._asdict())

    @abstractmethod
    def _transaction(self, *, alone: bool = False) -> AbstractContextManager[tuple[Execute, float]]:
        """With the time by a clock that all copies share. Those that are `alone` take turns."""


class FolderInbox(Inbox):
    """In SQLite and not in files: a request may touch hundreds of traces, and should wait for the disk only once."""

    _SCHEMA = """
        PRAGMA auto_vacuum = FULL;
        PRAGMA secure_delete = ON;
        PRAGMA synchronous = EXTRA;
        CREATE TABLE IF NOT EXISTS inbox (
            id INTEGER PRIMARY KEY, project TEXT, trace TEXT, closing TEXT, has_root INTEGER, size INTEGER,
            arrived REAL, lent_until REAL, data BLOB);
        CREATE INDEX IF NOT EXISTS inbox_by_batch ON inbox (closing, project, trace);"""

    def __init__(self, store: Store) -> None:
        self._store, self._path = store, store.path / "team" / "inbox.sqlite"

    def borrow(self, quiet: float, lease: float) -> list[Batch]:
        return super().borrow(quiet, lease) if self._path.exists() else []

    @contextmanager
    def _transaction(self, *, alone: bool = False) -> Iterator[tuple[Execute, float]]:
        self._store.folder("team")
        try:
            with closing(sqlite3.connect(self._path, timeout=8, isolation_level=None)) as database:
                database.executescript(self._SCHEMA)
                database.execute("BEGIN IMMEDIATE")
                yield (lambda statement, values: database.execute(statement, values).fetchall()), time.time()
                database.execute("COMMIT")
        except sqlite3.Error as error:
            raise UnavailableError(f"the inbox of spans cannot be used ({error}); check the store's disk") from None


def inbox_of(backend: Backend) -> Inbox:
    if isinstance(backend, FolderBackend):
        return FolderInbox(Store(backend.location))
    inbox: Inbox = import_module("unspool.archives.postgres.inbox").PostgresInbox(backend)
    return inbox
