"""The catalog: one SQLite row for each run, so that a listing need not read the runs again.

It is only a cache. A row counts while its file's size and time are unchanged, and when the database
is missing, locked, read-only or damaged, the files are read instead. It holds no prompts or results,
and the row of an encrypted run is encrypted under that run's key.
"""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from unspool.analysis.lineage.usage import Uses
from unspool.analysis.views import RunInfo
from unspool.model.errors import RunFileError
from unspool.store.folder import Store
from unspool.store.keys.data_key import DataKey
from unspool.store.notes import key_of_run

_ROW_VERSION = 6  # raise it when `RunInfo`, or the way that it is worked out, changes
_BATCH = 500
_PATIENCE = 2.0  # seconds to wait for another process's write
_NOT_DAMAGE = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_FULL", "SQLITE_IOERR")


def stamp_of(path: Path) -> str:
    """Take it before reading the file: a row must never look newer than what it was made from."""
    status = path.stat()
    return f"{_ROW_VERSION}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


class Catalog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._path = store.path / "catalog.sqlite"
        self._pending: list[tuple[str, str, str]] = []
        self._database: sqlite3.Connection | None = None
        self._connect()
        if self._database is None and not os.path.exists(self._path):
            self._connect()  # a damaged one has just been removed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._write_pending()
        self._close()

    def get(self, run_id: str, stamp: str) -> tuple[RunInfo, Uses | None] | None:
        """A run's ingredients are worked out only once somebody searches by them."""
        with self._optional(), suppress(ValueError, TypeError, LookupError, RunFileError):
            if self._database:
                query = "SELECT info FROM runs WHERE id = ? AND stamp = ?"
                for (row,) in self._database.execute(query, (run_id, stamp)).fetchall():
                    info = json.loads(row) if row.startswith("{") else self._decrypted(run_id, row)
                    created = info["created"] and datetime.fromisoformat(info["created"])
                    uses = info.pop("uses")
                    return RunInfo(**info | {"created": created, "path": self._store.path_of(run_id)}), uses
        return None

    def put(self, run_id: str, stamp: str, info: RunInfo, uses: Uses | None = None, key: DataKey | None = None) -> None:
        row = info.to_json() | {"created": info.created and info.created.isoformat(), "path": None, "uses": uses}
        if run_id.isprintable():  # a file's name need not be text that SQLite takes
            text = key.encrypt_json(row, "catalog") if key else json.dumps(row, separators=(",", ":"))
            self._pending.append((run_id, stamp, text))
        if len(self._pending) >= _BATCH:
            self._write_pending()

    def forget(self, run_ids: Iterable[str]) -> None:
        """Overwrite these rows on disk. If that cannot be done, the whole catalog goes."""
        self._delete_rows(run_ids)
        if self._database is None:
            self._discard()

    def keep_only(self, run_ids: list[str]) -> None:
        """Drop the rows of files that somebody removed by hand."""
        with self._optional():
            if self._database and self._database.execute("SELECT count(*) FROM runs").fetchone()[0] > len(run_ids):
                self._delete_rows({run_id for (run_id,) in self._database.execute("SELECT id FROM runs")} - {*run_ids})

    def _decrypted(self, run_id: str, row: str) -> Any:
        key = key_of_run(self._store, run_id)
        return key.decrypt_json(row, "catalog") if key else {}

    def _connect(self) -> None:
        with suppress(OSError):
            # SQLite would create it readable by all. Exclusively, as closing a file drops the process's locks on it.
            os.close(os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        with self._optional():
            self._database = sqlite3.connect(self._path, timeout=_PATIENCE, isolation_level=None)
            self._database.execute("PRAGMA secure_delete = ON")
            self._database.execute("CREATE TABLE IF NOT EXISTS runs (id TEXT PRIMARY KEY, stamp TEXT, info TEXT)")

    def _delete_rows(self, run_ids: Iterable[str]) -> None:
        with self._optional():
            if database := self._database:
                database.execute("BEGIN IMMEDIATE")
                database.executemany(
                    "DELETE FROM runs WHERE id = ?", [(each,) for each in run_ids if each.isprintable()]
                )
                database.execute("COMMIT")

    def _write_pending(self) -> None:
        rows, self._pending = self._pending, []
        with self._optional():
            if rows and (database := self._database):
                database.execute("BEGIN IMMEDIATE")
                # Checked under the write lock: a run deleted or redacted since it was read must not come back as a row.
                present = [row for row in rows if self._is_as_stamped(*row[:2])]
                database.executemany("INSERT OR REPLACE INTO runs VALUES (?, ?, ?)", present)
                database.execute("COMMIT")

    def _is_as_stamped(self, run_id: str, stamp: str) -> bool:
        with suppress(OSError):
            return stamp_of(self._store.path_of(run_id)) == stamp
        return False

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
