"""The catalog: what was worked out from each run's file, kept in SQLite so that the file need not be read again.

It is only a cache. A row counts while its file's size and time are unchanged, and when the database is missing,
locked, read-only or damaged, the files are read instead. It holds no prompts or results.
"""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from unspool.store.ids import SUFFIX, Ids

if TYPE_CHECKING:
    from unspool.store.folder import Store

FILE = "catalog.sqlite"

_TABLES = {
    "runs": "(id TEXT PRIMARY KEY, stamp TEXT, info TEXT)",  # a line of a listing: see `analysis.catalog`
    "names": "(id TEXT PRIMARY KEY, stamp TEXT, name TEXT) WITHOUT ROWID",  # see `naming`
}
_ROW_VERSION = 6  # raise it when `RunInfo`, or the way that it is worked out, changes
_BATCH = 500
_PATIENCE = 2.0  # seconds to wait for another process's write
_NOT_DAMAGE = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_FULL", "SQLITE_IOERR")


def stamp_of(path: str | Path) -> str:
    """Take it before reading the file: a row must never look newer than what it was made from."""
    status = os.stat(path)
    return f"{_ROW_VERSION}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def forget(store: Store, run_ids: Iterable[str]) -> None:
    """Overwrite these runs' rows on disk. If that cannot be done, the whole catalog goes."""
    if (store.path / FILE).exists():
        with Catalog(store) as catalog:
            catalog.forget(run_ids)


def forget_the_missing(store: Store) -> None:
    """Likewise the rows of files that somebody removed by hand."""
    if (store.path / FILE).exists():
        with Catalog(store) as catalog:
            catalog.forget(catalog.other_than(store.unordered_ids()))


class Catalog:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._path = store.path / FILE
        self._pending: list[tuple[str, tuple[str, str, str]]] = []
        self._database: sqlite3.Connection | None = None
        self._connect()
        if self._database is None and not os.path.exists(self._path):
            self._connect()  # a damaged one has just been removed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._write_pending()
        self._close()

    def select(self, query: str, *values: str) -> list[Any]:
        with self._optional():
            if self._database:
                return self._database.execute(query, values).fetchall()
        return []

    def put(self, table: str, run_id: str, stamp: str, text: str) -> None:
        if run_id.isprintable():  # a file's name need not be text that SQLite takes
            self._pending.append((table, (run_id, stamp, text)))
        if len(self._pending) >= _BATCH:
            self._write_pending()

    def is_as_stamped(self, run_id: str, stamp: str) -> bool:
        with suppress(OSError):
            return stamp_of(f"{self.store.path}/runs/{run_id}{SUFFIX}") == stamp  # `Path` would cost thrice the `stat`
        return False

    def tidy(self, ids: Ids) -> None:
        """Drop the rows of files that somebody removed by hand, once a count shows that there are some."""
        if any(count > ids.at_most for table in _TABLES for (count,) in self.select(f"SELECT count(*) FROM {table}")):
            self.drop(self.other_than(ids.other_than()))

    def other_than(self, run_ids: Collection[str]) -> list[str]:
        """The runs that have a row, but for these."""
        return [each for table in _TABLES for (each,) in self.select(f"SELECT id FROM {table}") if each not in run_ids]

    def forget(self, run_ids: Iterable[str]) -> None:
        self.drop(run_ids)
        if self._database is None:
            self._discard()

    def drop(self, run_ids: Iterable[str]) -> None:
        """As `forget`, where it can wait for another time."""
        keys = [(each,) for each in run_ids if each.isprintable()]
        with self._optional():
            if keys and (database := self._database):
                database.execute("BEGIN IMMEDIATE")
                for table in _TABLES:
                    database.executemany(f"DELETE FROM {table} WHERE id = ?", keys)
                database.execute("COMMIT")

    def _connect(self) -> None:
        with suppress(OSError):
            # SQLite would create it readable by all. Exclusively, as closing a file drops the process's locks on it.
            os.close(os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        with self._optional():
            self._database = sqlite3.connect(self._path, timeout=_PATIENCE, isolation_level=None)
            self._database.execute("PRAGMA secure_delete = ON")
            for table, columns in _TABLES.items():
                self._database.execute(f"CREATE TABLE IF NOT EXISTS {table} {columns}")

    def _write_pending(self) -> None:
        rows, self._pending = self._pending, []
        with self._optional():
            if rows and (database := self._database):
                database.execute("BEGIN IMMEDIATE")
                # Checked under the write lock: a run deleted or redacted since it was read must not come back as a row.
                for table, row in rows:
                    if self.is_as_stamped(*row[:2]):
                        database.execute(f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?)", row)
                database.execute("COMMIT")

    @contextmanager
    def _optional(self) -> Iterator[None]:
        """After any failure, carry on without the database."""
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError) as error:
            self._close()
            if not getattr(error, "sqlite_errorname", "").startswith(_NOT_DAMAGE):
                with suppress(OSError):
                    self._discard()

    def _close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def _discard(self) -> None:
        for name in (f"{self._path}-journal", self._path):
            if os.path.isfile(name):
                Path(name).unlink(missing_ok=True)
